import pytest
import trustme


@pytest.fixture
def authority(tmp_path):
    """A certificate authority, which is in `ca.pem`."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    return authority
