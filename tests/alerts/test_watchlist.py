import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamsr.alerts.list_file import read_list
from streamsr.alerts.watchlist import Watchlist
from streamsr.errors import InputError


def rows(tmp_path, text, **layout):
    (tmp_path / "list.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    file = read_list(tmp_path / "list.csv", **layout)
    return [file.describe(rows) for rows in file.entries.values()]


@pytest.mark.parametrize(
    "text",
    [
        'Plate,Owner\nAB12 CDE,"Bakery, Ltd"\nKX64 PRT,Café\n',
        "\ufeffPlate;Owner\r\nAB12 CDE;Bakery, Ltd\r\nKX64 PRT;Café",
        "sep=;\nPlate;Owner\rAB12 CDE;Bakery, Ltd\rKX64 PRT;Café\r",
        "Plate\tOwner\nAB12 CDE\tBakery, Ltd\nKX64 PRT\tCafé\n",
        'Expected vans 2027,\n,\nPlate,Owner\n\n AB12 CDE\u00a0, "Bakery, Ltd" \n,\nKX64 PRT ,Café\n,\n',
        "Vans, by owner\nExported 2027-01-02\n\nKennzeichen;Owner;;\nAB12 CDE;Bakery, Ltd;;\nKX64 PRT;Café;;\n",
        '# our vans\n,PLATE,Owner\n,"AB12 CDE","Bakery, Ltd"\n,"KX64 PRT","Café"\n',
    ],
)
def test_a_list_is_the_same_however_it_was_saved(tmp_path, text):
    assert rows(tmp_path, text) == [("AB12 CDE", {"Owner": "Bakery, Ltd"}), ("KX64 PRT", {"Owner": "Café"})]


@pytest.mark.parametrize(
    ("text", "layout", "entries"),
    [
        ("AB12 CDE\nKX64 PRT", {}, ["AB12 CDE", "KX64 PRT"]),
        ("BOSS\nAB12 CDE\nKX64 PRT", {}, ["BOSS", "AB12 CDE", "KX64 PRT"]),
        ("FIRE BRIGADE\nAB12 CDE\nKX64 PRT", {}, ["FIRE BRIGADE", "AB12 CDE", "KX64 PRT"]),
        ("Boss\n\nab12cde\nKX64 PRT", {}, ["Boss", "ab12cde", "KX64 PRT"]),
        ("AB12 CDE\nTEXT\nTAG", {}, ["AB12 CDE", "TEXT", "TAG"]),
        ("No,Plate,Driver\n1,AB12 CDE,Bakery\n2,KX64 PRT,Laundry", {}, ["AB12 CDE", "KX64 PRT"]),
        ("#;Name;Licence plate\n7;Bakery;AB12 CDE", {}, ["AB12 CDE"]),
        ("Container,Ship\nMSCU 123456 7,Ada", {}, ["MSCU 123456 7"]),
        ("5\n-5\n0.5", {}, ["5", "-5", "0.5"]),
        ("Vans\nPlate\nBOSS\nKX64 PRT", {}, ["BOSS", "KX64 PRT"]),
        ("Fire exit\nWet floor\nGate 4", {}, ["Fire exit", "Wet floor", "Gate 4"]),
        ("Fire exit\nGate 4\nBay 7", {}, ["Fire exit", "Gate 4", "Bay 7"]),
        ("Our signs,\nText,Where\nFire exit,Hall", {}, ["Fire exit"]),
        ("Gate list,,\n,Plate,Driver\n,AB12 CDE,Bakery", {}, ["AB12 CDE"]),
        ("AB12 CDE;Smith, J;x\nKX64 PRT;Doe, J", {}, ["AB12 CDE", "KX64 PRT"]),
        ("Ab12 Cde  # bakery\n\tKX64 PRT\nAB 2024", {}, ["Ab12 Cde", "KX64 PRT", "AB 2024"]),
        ("VANS 2027\n03/01/2027\nPlate,Driver\nAB12 CDE,Bakery\nX1,Post", {}, ["AB12 CDE", "X1"]),
        *((f"{heading}\nAB12 CDE", {}, ["AB12 CDE"]) for heading in ("TAG", "LICENSE", "REG NUM", "plate_text")),
        ("SCHILD,NAME\nAB12 CDE,Bakery", {"header_row": 1}, ["AB12 CDE"]),
        ("BOSS,Owner\nAB12 CDE,Driver", {"header_row": 0}, ["BOSS", "AB12 CDE"]),
        ("Plate\n", {}, []),
        ("Plate,Owner\n", {}, []),
        ("Boss\nAB12 CDE", {"header_row": 0}, ["Boss", "AB12 CDE"]),
        ("SCHILD\nAB12 CDE", {"header_row": 1}, ["AB12 CDE"]),
        ("Vans\nOwner;Reg\nSmith, J;AB12 CDE\nNobody;\nJones, K;X1", {"column": " reg"}, ["AB12 CDE", "X1"]),
        ("Bakery,AB12 CDE\nLaundry,KX64 PRT", {"column": 2}, ["AB12 CDE", "KX64 PRT"]),
    ],
)
def test_which_rows_are_entries(tmp_path, text, layout, entries):
    assert [entry for entry, _ in rows(tmp_path, text, **layout)] == entries


def test_a_second_row_for_a_plate_is_merged_and_every_row_is_accounted_for(tmp_path):
    text = "Vans\nPlate,Driver,Bay\nAB12 CDE,Bakery,2\n---\n,Nobody\nab12-cde,Laundry,2\n"
    assert rows(tmp_path, text) == [("AB12 CDE", {"Driver": "Bakery; Laundry", "Bay": "2"})]
    assert read_list(tmp_path / "list.csv").summary() == (
        "entries: 1; the first is 'AB12 CDE'; rows merged with an earlier one of the same text: 1;"
        " rows that are not entries: 4, from line 1 ('Vans'), line 2 ('Plate'), line 4 ('---'), line 5 ('Nobody')"
    )


def test_columns_with_no_heading_go_by_number(tmp_path):
    assert rows(tmp_path, "AB12 CDE,Bakery,,7\nKX64 PRT") == [("AB12 CDE", {"2": "Bakery", "4": "7"}), ("KX64 PRT", {})]


@pytest.mark.parametrize(
    ("text", "layout", "cause"),
    [
        ("", {}, "nothing in it"),
        ("Plate\nAB12 CDE".encode("utf-16"), {}, "UTF-8"),
        ("Café".encode("cp1252"), {}, "UTF-8"),
        (b"PK\x03\x04\x14\x00", {}, "UTF-8"),
        ('A1,x\nB2,"open\nC3,y', {}, "line 2: a quotation mark"),
        ("A1\n1.23457E+11", {}, "line 2: a spreadsheet has rounded"),
        ("Plate\nA1", {"column": "Reg"}, "no column is headed 'Reg'"),
        ("Plate\nA1", {"column": 2}, "no column 2"),
        ("BOSS,Owner\nAB12 CDE,Driver", {}, "line 1 could be headings or an entry; set header_row"),
        ("AB12 CDE\nPlate,Driver\nKX64 PRT,Laundry", {}, "line 1 could be a title or an entry"),
        ("1,AB12 CDE\n2,KX64 PRT", {}, "seems to number the rows"),
        ("No,Van\n1,AB12 CDE\n2,KX64 PRT", {}, "seems to number the rows"),
        ("Driver,Plate,Text\nAda,AB12 CDE,x", {}, "two headings"),
        ("Plate,Driver\n,Bakery\n,Laundry", {}, "no row has a text in column 1"),
        ("AB12 CDE, KX64 PRT", {}, "several entries"),
        ("Plate,Driver\nAB12 CDE,Bakery\n,KX64 PRT", {}, "line 3: an entry seems to be in the wrong column"),
        ("A1," + "x" * 3000, {}, "the limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_list_is_refused_with_its_cause(tmp_path, text, layout, cause):
    with pytest.raises(InputError, match=cause):
        rows(tmp_path, text, **layout)


def test_any_file_is_a_list_or_gets_one_line(tmp_path):
    @given(
        st.text('aA1 ,;\t"#\n\r-', max_size=40), st.sampled_from([None, 0, 1, 3, "a"]), st.sampled_from([None, 0, 9])
    )
    @settings(derandomize=True, deadline=None, max_examples=1000)
    def survives(text, column, header_row):
        try:
            assert all(entry.strip() for entry, _ in rows(tmp_path, text, column=column, header_row=header_row))
        except InputError as error:
            assert "\n" not in str(error)

    survives()


def test_an_edit_is_taken_once_it_is_saved_and_a_broken_one_is_not(tmp_path):
    path = tmp_path / "list.csv"
    path.write_text("AB12 CDE")
    watchlist = Watchlist(path, None, None)
    path.write_text("KX64")
    assert not watchlist.reload()
    path.write_text("KX64 PRT")
    assert [watchlist.reload() for _ in range(3)] == [False, True, False]
    assert not watchlist.find("AB12 CDE", 0)
    for spoil in (lambda: path.write_text(""), lambda: path.write_text('"open'), path.unlink):
        spoil()
        assert [watchlist.reload() for _ in range(2)] == [False, True]
        assert watchlist.fault and watchlist.find("KX64 PRT", 0)
