import pytest


@pytest.fixture
def vans(tmp_path):
    (tmp_path / "vans.csv").write_text("Plate,Owner\nAB12 CDE,Bakery\nIO-1.5,Odd\n")
    return tmp_path / "vans.csv"
