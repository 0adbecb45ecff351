import csv
import re
from contextlib import suppress

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from hil import archives, tables_text
from hil.errors import InputError
from hil.tables import read_table

CLEAN = "x,y,kind\n1.5,-2,red\n0.25,3e2,blue\n4,5.125,red\n"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("tables") / "table.csv"


def read(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    table = read_table(path)
    values = table.numbers([table.find("x"), table.find("y")])
    return values.tolist(), table.text(table.find("kind"))


SAVED_AS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": re.sub(r"(\d)\.(\d+)", r'"\1,\2"', CLEAN),
    "aligned with spaces": "  " + CLEAN.replace(",", "   ").replace("\n", " \n  "),
    "padded": CLEAN.replace(",", " , "),
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "title": "Run 7; second try\nExported,2024\n\n" + CLEAN,
    "padded title": "Flowers,,\n,,\n" + CLEAN,
    "wide title": "Flowers, picked, dried, weighed\n" + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "savetxt header": "# " + CLEAN.replace(",", " "),
    "savetxt header with commas": "# " + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "empty first column": "," + CLEAN.replace("\n", "\n,"),
    "quotes": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "upper-case names": CLEAN.replace("x,y,kind", "X,Y,KIND"),
    "typographic minus": CLEAN.replace("-", "−"),
    "unused notes": 'x,y,kind,note\n1.5,-2,red,\n0.25,3e2,blue,"a,\nb"\n4,5.125,red,\n',
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_the_same_table_saved_in_another_way(path, form):
    expected = [[1.5, -2], [0.25, 300], [4, 5.125]], ["red", "blue", "red"]
    assert read(path, SAVED_AS[form]) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("x,y,kind\n", "no rows below"),
        (CLEAN.encode("utf-16"), "save it as UTF-8"),
        (CLEAN.encode("utf-16-le"), "save it as UTF-8"),
        (CLEAN.replace("red", "rosé").encode("latin-1"), "save it as UTF-8"),
        (CLEAN.partition("\n")[2], "line 1: .*'1.5'.* names above"),
        (CLEAN.replace(".", ","), "line 2: .*separator"),
        (CLEAN.replace("0.25,", ""), "line 3: .*2 cell"),
        (CLEAN.replace("blue", "blue,7"), "line 3: .*4 cell"),
        (CLEAN.replace("blue", '"blue'), "line 3: .*quote"),
        (CLEAN.replace("x,y", "x,X"), "2 columns named 'x'"),
        (CLEAN.replace("x,", "z,"), "no column 'x'.*'z', 'y', 'kind'"),
        ("Title\n\n" + CLEAN.replace("3e2", ""), "line 5, column 'y': '' is missing"),
        (CLEAN.replace("3e2", "NaN"), "line 3, column 'y': 'NaN' is missing"),
        (CLEAN.replace("3e2", "-inf"), "line 3, column 'y': '-inf' is missing"),
        (CLEAN.replace("blue", "NA"), "line 3, column 'kind': 'NA' is missing"),
        (CLEAN.replace("3e2", "3 mm"), "line 3, column 'y': '3 mm' is not a number"),
        (CLEAN.replace("3e2", "1_2"), "'1_2' is not a number"),
        (CLEAN.replace("3e2", '"1,234.5"'), "'1,234.5' is not a number.*thousands"),
        (CLEAN.replace("3e2", '"1,234"'), "line 3, column 'y': '1,234' has a comma"),
        ('x,y,kind\n7,1,a\n"1,234",2,b\n', "line 3, column 'x': '1,234' is ambiguous"),
        ("x;y;kind\n7;1;a\n1.234;2;b\n", "line 3, column 'x': '1.234' is ambiguous"),
        ("x\ty\tkind\n7\t1\ta\n1.234\t2\tb\n", "line 3, column 'x': '1.234' is ambiguous"),
    ],
)
def test_faults_are_named(path, content, message):
    with pytest.raises(InputError, match=message):
        read(path, content)


def test_accents_match_however_they_are_composed(path):
    assert read(path, "x,y,kind\n1,2,ros\xe9\n3,4,rose\u0301\n")[1] == ["rosé", "rosé"]


def test_one_plain_decimal_settles_the_mark_for_the_table(path):
    assert read(path, "x;y;kind\n1,234;0,5;a\n")[0] == [[1.234, 0.5]]


def test_names_may_be_numbers_and_a_table_may_have_one_column(path):
    path.write_text("1550,1551,kind\n1,2,a\n3,4,b\n")
    assert read_table(path).names == ("1550", "1551", "kind")
    path.write_text("line power\n1.5\n2\n")
    table = read_table(path)
    assert (table.names, table.numbers([0]).tolist()) == (("line power",), [[1.5], [2]])


def test_a_long_table_keeps_its_order_and_line_numbers(path):
    content = "x,y,kind\n" + "".join(f"{row},1,a\n\n" for row in range(8000))
    assert read(path, content)[0] == [[row, 1] for row in range(8000)]
    with pytest.raises(InputError, match="line 16002, column 'y'"):
        read(path, content + "1,,a\n")


finite = st.floats(allow_nan=False, allow_infinity=False)


@given(
    st.lists(st.tuples(finite, finite, st.text('ab,;"|\t ').map("k{}k".format)), min_size=1),
    st.sampled_from(",;\t|"),
    st.sampled_from(".,"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_a_csv_writer_saves_comes_back_exactly(path, rows, delimiter, mark, quoting):
    rows = [(0.5, 0.5, "k"), *rows]
    with path.open("w", newline="") as stream:
        writer = csv.writer(stream, delimiter=delimiter, quoting=quoting)
        writer.writerow(["x", "y", "kind"])
        writer.writerows([str(cell).replace(".", mark) for cell in row] for row in rows)
    values, kinds = read(path, path.read_bytes())
    assert values == [[x, y] for x, y, _ in rows]
    assert kinds == [" ".join(kind.split()) for *_, kind in rows]


@given(st.integers(0, len(CLEAN)), st.text('1a.,;"#\t\r\n\0 ', max_size=6))
def test_a_damaged_file_gives_whole_rows_or_an_input_error(path, position, junk):
    with suppress(InputError):
        values, kinds = read(path, CLEAN[:position] + junk + CLEAN[position:])
        assert len(values) == len(kinds) >= 3


@pytest.mark.parametrize(
    ("module", "limit"),
    [(archives, "MAX_BYTES")]
    + [(tables_text, f"MAX_{name}") for name in ("ROWS", "COLUMNS", "CELLS", "LINE_LENGTH")],
)
def test_size_limits(path, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 2)
    with pytest.raises(InputError, match="over the limit"):
        read(path, CLEAN)


def test_other_paths_are_refused(tmp_path):
    for name in ("book.xls", "book.xlsx", "broken.npz"):
        (tmp_path / name).write_text(CLEAN)
    for name, message in [
        ("absent.csv", "not a file"),
        (".", "not a file"),
        ("book.xls", "save it as CSV"),
        ("book.xlsx", "save it again"),
        ("broken.npz", "numpy.savez"),
    ]:
        with pytest.raises(InputError, match=message):
            read_table(tmp_path / name)


def test_an_archive_gives_a_column_for_each_vector(tmp_path):
    matrix = np.array([[1.5, 2], [3, 4]])
    np.savez(tmp_path / "a.npz", X=matrix, kind=["a", "b"], bad=[1, np.nan])
    table = read_table(tmp_path / "a.npz")
    assert table.names == ("X_0", "X_1", "kind", "bad")
    assert_array_equal(table.numbers([0, 1]), matrix)
    assert table.text(2) == ["a", "b"]
    with pytest.raises(InputError, match="row 2, column 'bad': 'nan' is missing"):
        table.numbers([3])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({}, "no arrays"),
        ({"x": [1, 2], "y": [1]}, "'y' has 1 rows"),
        ({"x": np.array([{}])}, "numbers or strings"),
        ({"x": [1j]}, "real numbers"),
        ({"x": np.ones((2, 2, 2))}, "1-D or 2-D"),
        ({"x": np.zeros(10_000)}, "over the limit"),
    ],
)
def test_unusable_archives_are_refused(tmp_path, monkeypatch, arrays, message):
    monkeypatch.setattr(archives, "MAX_BYTES", 5000)
    np.savez_compressed(tmp_path / "a.npz", **arrays)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "a.npz")


def save_workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_gives_what_the_text_file_gives(tmp_path):
    rows = [["My flowers"], [], [None, "X", "y", "kind"]]
    rows += [[None, 1.5, -2, "red"], [], [None, 0.25, 300, "blue"], [None, 4, 5.125, "red"]]
    table = read_table(save_workbook(tmp_path / "Book.XLSX", flowers=rows))
    values = table.numbers([table.find("x"), table.find("y")]).tolist()
    assert (values, table.text(table.find("kind"))) == read(tmp_path / "clean.csv", CLEAN)


def test_a_workbooks_gaps_are_placed_and_its_sheets_must_be_told_apart(tmp_path):
    rows = [["x", "y"], [1, 2], [None, 3], [4, 5]]
    path = save_workbook(tmp_path / "book.xlsx", Monday=rows, Tuesday=rows[:2])
    with pytest.raises(InputError, match=r"sheets 'Monday', 'Tuesday'.*book\.xlsx#Monday"):
        read_table(path)
    assert read_table(f"{path}#tuesday").numbers([0, 1]).tolist() == [[1, 2]]
    with pytest.raises(InputError, match="row 3, column 'x': '' is missing"):
        read_table(f"{path}#Monday").numbers([0])


def test_a_stray_cell_far_out_in_a_workbook_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["NTP1000000"] = "x", 1
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(InputError, match="over the limit"):
        read_table(tmp_path / "book.xlsx")


@given(st.lists(st.complex_numbers(allow_nan=False, allow_infinity=False), min_size=4, max_size=4))
def test_complex_cells_without_a_header_round_trip(path, values):
    for spelling in ("{0.real!r}{0.imag:+}i", " ({0.real:.17e}{0.imag:+.17e}j)"):
        cells = list(map(spelling.format, values))
        path.write_text("A title\n{},{}\n{},{}\n".format(*cells))
        table = read_table(path, header_optional=True)
        assert table.complex_numbers([0, 1]).ravel().tolist() == values


@pytest.mark.parametrize("cell", ["nan", "NaN+NaNi", "inf", ""])
def test_a_first_row_with_a_gap_is_not_taken_for_a_header(path, cell):
    path.write_text(f"{cell},1+2i\n1-1i,2i\n3,4\n")
    with pytest.raises(InputError, match=r"line 1.*missing or not finite"):
        read_table(path, header_optional=True).complex_numbers([0, 1])
