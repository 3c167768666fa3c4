import datetime
import decimal
import io
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest

from millside import MillsideError
from millside_compile.tables import read_table
from millside_compile.tables.percents import percent_cells
from tests.support import ROOT

NOON = datetime.datetime(2024, 2, 1, 12)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_with_notes_a_title_and_numbers_stored_as_text(tmp_path):
    rows = [
        [None, "Report"],
        [],
        [None, "coil", "time", "thickness", "grade", "good"],
        [None, None, None, "mm"],
        [None, "007", NOON, 1.234, 1008, True],
        [None, "008", NOON.date(), "2,5", 1.4301, False],
        [None, "009", None, "#N/A", "DX51", None],
    ]
    table = read_table([workbook(tmp_path / "a.xlsx", notes=[["Made on Monday"]], data=rows)], text=["grade"])
    assert table.require("coil").tolist() == ["007", "008", "009"]
    assert table.require("time").tolist() == [NOON, NOON.replace(hour=0), None]
    assert table.require("grade").tolist() == ["1008", "1.4301", "DX51"]
    np.testing.assert_equal(table.require("thickness"), [1.234, 2.5, np.nan])
    np.testing.assert_equal(table.require("good"), [1, 0, np.nan])
    assert table.units == {"thickness": "mm"}


def test_a_long_workbook_is_read_to_its_end_whatever_its_extension(tmp_path):
    path = workbook(tmp_path / "a.csv", data=[["a", "b"], *([at, at / 8] for at in range(500))])
    np.testing.assert_equal(read_table([path]).require("b"), np.arange(500) / 8)


def test_two_sheets_of_data_are_not_chosen_between(tmp_path):
    rows = [["a", "b"], [1, 2]]
    with pytest.raises(MillsideError, match="'May' and 'June' both look like the table"):
        read_table([workbook(tmp_path / "a.xlsx", May=rows, June=rows)])


def test_a_stray_cell_far_away_is_refused_before_it_takes_all_memory(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(MillsideError, match="cells up to the last one in use"):
        read_table([tmp_path / "a.xlsx"])


def test_parquet_types(tmp_path):
    columns = {
        " speed": [80, None],
        "force": pa.array([1.5, -9999], pa.float32()),
        "thickness": [decimal.Decimal("1.234"), None],
        "good": [True, None],
        "time": pa.array([NOON, None], pa.timestamp("ns", "Asia/Shanghai")),
        "day": [NOON.date(), None],
        "gap": [datetime.timedelta(minutes=1), None],
        "grade": pa.array(["IF", None]).dictionary_encode(),
        "coil": [2**60 + 1, None],
        "as_text": ["2,5", "---"],
        "class": [3, None],
        "nothing": [None, None],
        "profile": [[1, 2], None],
        "__index_level_0__": [0, 1],
    }
    pyarrow.parquet.write_table(pa.table(columns), tmp_path / "a.parquet")
    table = read_table([tmp_path / "a.parquet"], text=["class"])
    numbers = {
        "speed": 80,
        "force": 1.5,
        "thickness": 1.234,
        "good": 1,
        "gap": 60,
        "as_text": 2.5,
        "nothing": np.nan,
    }
    others = {"time": [NOON, None], "day": [NOON.replace(hour=0), None], "grade": ["IF", ""]}
    others |= {"coil": [str(2**60 + 1), ""], "class": ["3", ""]}
    expected = others | {name: [value, np.nan] for name, value in numbers.items()}
    np.testing.assert_equal({name: column.tolist() for name, column in table.columns.items()}, expected)


def test_files_are_joined_by_name_whatever_their_spelling(read):
    table = read("coil,speed,note,w\n10008,1.5,,1\n", "Speed ;NOTE;Coil;extra\n2,5;hot;00051;7\n")
    columns = {name: column.tolist() for name, column in table.columns.items()}
    expected = {"coil": ["10008", "00051"], "speed": [1.5, 2.5], "note": ["", "hot"]}
    np.testing.assert_equal(columns, expected | {"w": [1, np.nan], "extra": [np.nan, 7]})
    assert table.notes[:2] == ["0.csv: no column 'extra'", "1.csv: no column 'w'"]


def test_one_short_file_of_bad_cells_does_not_turn_a_numeric_column_into_text(read):
    long = "a,b\n" + "".join(f"{at}.5,1\n" for at in range(50))
    table = read(long, "a,b\nGeber defekt,1\nGeber defekt,1\n2.5,1\n")
    np.testing.assert_equal(table.require("a")[49:], [49.5, np.nan, np.nan, 2.5])
    assert "2 cell(s) treated as missing" in table.notes[0]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("c,d\n1,2\n", "1.csv does not have the columns of"),
        ("a,b\nm,kN\n1,2\n", "disagree on column 'a': it has both mm and m"),
        ("a,b\n2024-01-31,2\n", "both numbers and dates"),
    ],
)
def test_files_that_do_not_belong_together_are_refused(read, second, message):
    with pytest.raises(MillsideError, match=message):
        read("a,b\nmm,kN\n1,2\n", second)


def test_a_file_given_twice_is_refused(tmp_path):
    with pytest.raises(MillsideError, match="given twice"):
        read_table([tmp_path / "a.csv", tmp_path / "b" / ".." / "a.csv"])


def test_columns_are_found_by_name_and_rows_taken_by_position(read):
    table = read("Strip Speed,T,t\n1,2,3\n4,5,6\n")
    assert [table.find(name) for name in ("strip_speed", "T", "t", "t ", "u")] == [
        "Strip Speed",
        "T",
        "t",
        None,
        None,
    ]
    assert table.take(np.array([1])).require("t").tolist() == [6]
    with pytest.raises(MillsideError, match="Did you mean 'Strip Speed'"):
        table.require("strip_sped")


def test_the_five_gas_turbine_years_are_one_table(public_data):
    table = read_table(sorted((public_data / "gas-turbine").glob("*.csv")))
    assert (table.rows, len(table.columns), table.notes) == (36733, 11, [])
    assert not any(np.isnan(column).any() for column in table.columns.values())


@pytest.mark.parametrize(("top", "left"), [(1, 1), (4, 3)])
def test_a_cell_in_percent_is_read_as_it_is_shown(tmp_path, top, left):
    book = openpyxl.Workbook()
    sheet = book.create_sheet("lab")
    formats = {"usual": "0.00%", "own": "0.0 %", "label": '0.000"%"', "plain": "General"}
    for column, (name, code) in enumerate(formats.items(), left):
        sheet.cell(top, column, name)
        sheet.cell(top + 1, column, 0.105).number_format = code
        sheet.cell(top + 2, column, 9.5)
    book.save(tmp_path / "a.xlsx")
    table = read_table([tmp_path / "a.xlsx"])
    assert [column.tolist() for column in table.columns.values()] == [[10.5, 9.5]] * 2 + [[0.105, 9.5]] * 2
    assert table.units == {"usual": "%", "own": "%"}


@pytest.mark.parametrize("kind", ["xls", "ods"])
def test_so_it_is_in_the_other_kinds_of_workbook(kind):
    """LibreOffice saved these. The table starts at C4 of the second sheet, and has equal and empty rows."""
    table = read_table([ROOT / f"tests/fixtures/workbooks/percents.{kind}"])
    shown, plain = [10.5, 10.5, 9.5, 2], [0.105, 0.105, 9.5, 0.02]
    read = {name: column.tolist() for name, column in table.columns.items()}
    assert read == {"usual": shown, "twin": shown, "own": shown, "label": plain, "plain": plain}


def test_a_workbook_whose_percent_cells_cannot_be_seen_is_refused():
    binary = zipfile.ZipFile(io.BytesIO(), "w")
    binary.writestr("xl/workbook.bin", b"")
    with pytest.raises(ValueError, match="only xlsx, xls and ods"):
        percent_cells(b"", binary, "lab")
