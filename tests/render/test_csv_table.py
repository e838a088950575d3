import csv
import io

import pytest

from streamsr.render.csv_table import CsvTable


@pytest.mark.parametrize(
    ("value", "cell"),
    [
        (-18.5, "-18.5"),
        ("-18.5", "'-18.5"),
        (" =1+1", "' =1+1"),
        ("=A1;@B2", "'=A1;'@B2"),
        ("\uff1d1", "'\uff1d1"),
        ('say "AB-12", twice', 'say "AB-12", twice'),
        ("a\r\n=b", "a\ufffd\ufffd=b"),
        (["=street", "yard"], "'=street | yard"),
        (None, ""),
    ],
)
def test_text_stays_text_and_numbers_stay_numbers(value, cell):
    file = io.StringIO()
    CsvTable(file, ["value", "absent"]).add({"value": value, "unwanted": 1})
    assert list(csv.reader(io.StringIO(file.getvalue()))) == [["value", "absent"], [cell, ""]]
