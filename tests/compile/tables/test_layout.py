import re
import unicodedata

import numpy as np
import pytest

from millside import MillsideError
from millside_compile.tables import files, read_table

HEADER = "coil,time,grade,speed,force\n"
ROWS = [
    "00123,2024-01-02 10:00:00,DX51,80.5,1234.5\n",
    "00124,2024-01-15 11:30:00,IF steel,-79.25,12345.75\n",
    "00125,2024-02-03 12:00:05,Güte,,999\n",
]
BODY = "".join(ROWS)
CLEAN = HEADER + BODY
AS_SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "all quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "spaces and quotes": re.sub(r",([^,\n]+)", r', "\1"', CLEAN),
    "padded": CLEAN.replace(",", " , "),
    "zeros guarded for excel": re.sub(r"(?m)^(\d+)", r'="\1"', CLEAN),
    "header in capitals": HEADER.upper().replace(",", " ,") + BODY,
    "separate accents": unicodedata.normalize("NFD", CLEAN),
    "nul padding": CLEAN.replace("DX51", "DX51\0\0"),
    "title": "Coil report, line 2\n\n" + CLEAN,
    "padded title": "Coil report,,,,\n,,,,\n" + CLEAN,
    "export details": "Exported,2024-03-01\nRows,3\n" + CLEAN,
    "group names": "Coil,Coil,Coil,Process,Process\n" + CLEAN,
    "units": HEADER + "-,-,-,m/min,kN\n" + BODY,
    "units in brackets": HEADER + ",,,[m/min],[kN]\n" + BODY,
    "dashes for units": HEADER + ",,,-,-\n" + BODY,
    "second language": HEADER + "钢卷,时间,钢种,速度,轧制力\n" + BODY,
    "iba": "Time,[1:0],[1:1],[1:2],[1.3]\n" + HEADER + ",sec,,m/min,kN\n" + BODY,
    "details under the header": HEADER + "\nclk,0.01\nversion,8.1\n\n" + BODY,
    "doubled separator in the header": HEADER.replace("grade,", "grade,,") + BODY,
    "empty rows": HEADER + "\n" + ROWS[0] + ",,,,\n  \n" + ROWS[1] + ROWS[2] + "\n,,,,\n,,\n",
    "empty rows of another program": (HEADER + ROWS[0]).replace(",", ";")
    + ",,\n"
    + "".join(ROWS[1:]).replace(",", ";"),
    "pasted files with units": (HEADER + ",,,m/min,kN\n").join(["", ROWS[0], ROWS[1] + ROWS[2]]),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in the rows only": HEADER + BODY.replace("\n", ",\n"),
    "index column": "," + HEADER + "".join(f"{at},{row}" for at, row in enumerate(ROWS)),
    "reversed columns": "".join(",".join(line.split(",")[::-1]) + "\n" for line in CLEAN.splitlines()),
    "pasted files": HEADER + ROWS[0] + "\ufeff" + HEADER + ROWS[1] + ROWS[2],
    "totals": CLEAN + "Total,,,1.25,14579.25\nMittelwert,,,0.6,4859.75\n",
    "footer": CLEAN + "\nEnd of report\n",
    "cut off in the last row": CLEAN + "00126,2024-02-0",
    "copied column": "".join(f"{line},{line.split(',')[3]}\n" for line in CLEAN.splitlines()),
}


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_file_as_saved_reads_like_the_clean_one(read, form):
    table = read(AS_SAVED[form])
    assert len(table.columns) == 5
    assert table.require("coil").tolist() == ["00123", "00124", "00125"]
    assert table.require("grade").tolist() == ["DX51", "IF steel", "Güte"]
    assert table.require("time")[2] == np.datetime64("2024-02-03T12:00:05")
    np.testing.assert_equal(table.require("speed"), [80.5, -79.25, np.nan])
    np.testing.assert_equal(table.require("force"), [1234.5, 12345.75, 999])


@pytest.mark.parametrize(
    "form", ["title", "second language", "pasted files", "totals", "cut off in the last row", "index column"]
)
def test_whatever_is_skipped_is_reported(read, form):
    assert any("skipped" in note for note in read(AS_SAVED[form]).notes)


def test_units_are_kept(read):
    assert read(AS_SAVED["units in brackets"]).units == {"speed": "m/min", "force": "kN"}


@pytest.mark.parametrize(
    "header", ["x,y", "error,Na", "t,m", "T,t", "厚度,速度", "Größe,Dicke µm", "id,1,2,target", "0,1,2", "x"]
)
@pytest.mark.parametrize("rows", [1, 200])
def test_odd_names_are_still_a_header(read, header, rows):
    names = header.split(",")
    table = read(header + "\n" + (",".join(["1.5"] * len(names)) + "\n") * rows)
    assert (list(table.columns), table.rows) == (names, rows)


@pytest.mark.parametrize("first", ["Bad,Bad", "---,n/a", "Bad,Error", "about 3,4", "NA,1"])
def test_a_faulty_first_row_is_still_a_row(read, first):
    table = read(f"a,b\n{first}\n1,2\n3,4\n5,6\n")
    np.testing.assert_equal(table.require("a"), [np.nan, 1, 3, 5])


def test_a_file_with_no_header_loses_no_row(read):
    table = read("0\tNA\t3\tDX51\n7\t1\t0\tIF\n2\t5\t1\tIF\n")
    assert table.headerless
    assert table.require("Column_0").tolist() == [0, 7, 2]


def test_different_columns_of_one_name_cannot_be_confused(read):
    table = read("temp,speed,temp\n1,2,3\n")
    assert table.require("temp (column 3)").tolist() == [3]
    with pytest.raises(MillsideError, match=r"Did you mean 'temp \(column 1\)', 'temp \(column 3\)'"):
        table.require("temp")


def test_rows_are_found_below_cells_of_several_lines(read):
    table = read('\n"a\nmm",b,note\n\n1,2,"ends in a break\n"\n3,4,"x\n\ny"\n5,6,z\n')
    assert table.require("a mm").tolist() == [1, 3, 5]


def test_a_line_break_in_quotes_stays_in_its_cell(read):
    assert read('a,b,note\n1,2,"two\nlines"\n3,4,one\n').require("note").tolist() == ["two\nlines", "one"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows of data"),
        (HEADER, "no rows of data"),
        (HEADER + ",,,,\n", "no rows of data"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n9,1,2\n", "line 3 does not have the 3 fields"),
        ("a,b,c\r\n1,2,3\r\n6,7,8\r\n4,5,6,7\r\n", "line 4 does not have the 3 fields"),
        ("a,b\n" + "1,2\n" * 150 + "1,2,3\n" * 150, "line 152 does not have the 2 fields"),
        ("a,b,c\n" + "1,2,3\n" * 150 + "1,2\n" * 150, "line 152 does not have the 3 fields"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "the header has 2 fields, but the rows have 4"),
        ("a,b,c\n1,2\n3,4\n", "the header has 3 fields, but the rows have 2"),
        ('a,b,c\n1,2,x\n3,4,"y\n5,6,z\n7,8,z\n', "a quote is opened and not closed"),
        ("a,Güte\n1,2\n".encode("cp1252"), "--encoding cp1252"),
        (bytes(range(255, 0, -1)), "not text in the expected encoding"),
        (b"PK\x03\x04 and no more", "cannot be opened as a workbook"),
        (b"PAR1\0 and no more", "Parquet"),
        ("a," * 3000 + "\n" + "1," * 3000, "3,001 columns, and the limit for one file is 2,000"),
        ("a" * 2**21, "bytes in one line"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 45 else "",
)
def test_a_doubtful_file_is_refused_with_the_cause(read, text, message):
    with pytest.raises(MillsideError, match=f"(?s)0.csv: .*{message}"):
        read(text)


def test_a_file_past_the_size_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(files.MAX_BYTES + 1)
    with pytest.raises(MillsideError, match="bytes, and the limit"):
        read_table([tmp_path / "huge.csv"])


def test_a_missing_file_or_a_folder_is_named(tmp_path):
    for path, cause in ((tmp_path / "none.csv", "No such file"), (tmp_path, "Is a directory")):
        with pytest.raises(MillsideError, match=cause):
            read_table([path])


@pytest.mark.parametrize(("encoding", "name"), [("cp1252", "Güte"), ("gbk", "厚度"), ("utf-16", "厚度")])
def test_another_encoding_can_be_named(read, monkeypatch, encoding, name):
    monkeypatch.setenv("MILLSIDE_ENCODING", encoding)
    assert read(f"{name};b\n1,5;2\n".encode(encoding)).require(name).tolist() == [1.5]


def test_the_real_iba_export(public_data):
    table = read_table([public_data / "pilot-mill" / "iba-export.txt"])
    assert (table.rows, len(table.columns)) == (2000, 22)
    assert table.require("Walzkraft  Walzgerüst 1")[0] == -0.220062
    assert table.require("time")[1] == np.datetime64("2022-10-20T10:45:48.638")
    assert table.units["Temperatur 1 (Rollgang)"] == "°C"


@pytest.mark.parametrize("rows", [1, 100])
def test_fifty_lines_of_export_details_are_skipped(read, rows):
    details = "".join(f"Setting {at},{at}\n" for at in range(50))
    table = read(details + HEADER + BODY * rows)
    assert (list(table.columns), table.rows) == (HEADER.strip().split(","), 3 * rows)


def test_details_as_wide_as_the_table_are_skipped_but_rows_with_odd_ids_are_not(read):
    rows = "".join(f"{at};1.5;{at};2.5\n" for at in range(20))
    details = "".join(f"{key};8;{key};8\n" for key in ("Size", "SampleTime[ms]", "Port"))
    assert read("Name;speed;Name;force\n" + details + rows).require("force").tolist() == [2.5] * 20
    assert read("a;b;c;d\nA1;1;1;1\nA2;1;1;1\nA3;1;1;1\n" + rows).rows == 23
