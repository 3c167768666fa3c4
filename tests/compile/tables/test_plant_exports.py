import datetime
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from millside.errors import MillsideError
from millside.system.csvfile import write_csv
from millside_compile.tables import read_table, sources, timed

ARCHIVE = """"VarName";"TimeString";"VarValue";"Validity";"Time_ms"
"Speed";"2/3/2025 6:00:00";80,5;1;45691250000,0000
"Zone 1";"2/3/2025 6:00:00";531;1;45691250000,0000
"$RT_OFF$";"2/3/2025 6:00:30";0;2;45691250347,2222
"Zone 1";"2/3/2025 6:01:00";0;0;45691250694,4444
"SPEED ";"2/3/2025 6:01:00";82;1;45691250694,4444
"Speed";"2/3/2025 6:01:00";83;1;45691250700,0000
"$RT_COUNT$";7;;;;
"""


def in_order(table, column="bar", time=None):
    return table.require(column)[timed(table, time).order].tolist()


def test_an_archive_gets_a_column_for_each_tag(read):
    table = read(ARCHIVE.encode("utf-16"))
    assert table.require("speed").tolist() == [80.5, 82, 83]
    np.testing.assert_array_equal(table.require("zone 1"), [531, np.nan, np.nan])
    assert table.require(timed(table).time)[1] == np.datetime64("2025-02-03T06:01")
    assert table.find("VarValue") is None


def test_a_table_that_only_has_such_names_stays_as_it_is(read):
    assert list(read("name,value,width\nA,1,900\nA,2,950\nB,3,1000\n").columns) == ["name", "value", "width"]


def test_only_a_column_that_is_used_can_refuse_a_file(read):
    table = read('day,width,speed\n01/02/2025,"1,250",80\n02/01/2025,"1,300",90\n')
    assert table.require("speed").tolist() == [80, 90]
    with pytest.raises(MillsideError, match=r"0\.csv: in column 'width', '1,250' may be"):
        table.require("width")
    with pytest.raises(MillsideError, match="more than one date"):
        timed(table)
    assert timed(table.ignoring(["Day"])).time is None


@pytest.mark.parametrize("empty", [";;\r\n", "\n"])
def test_many_empty_rows_hide_nothing(read, empty):
    table = read(f"{empty * 300}a;b;c\n{empty * 300}1;2,5;3\n4;5;6\n")
    assert table.require("b").tolist() == [2.5, 5]


def test_a_byte_order_mark_outranks_the_named_encoding(read, monkeypatch, tmp_path):
    monkeypatch.setenv("MILLSIDE_ENCODING", "cp1252")
    text = "Güte;Dicke\nSüd;1,5\n"
    write_csv(tmp_path / "export", ["Güte", "Dicke"], [["Süd", 1.5]])
    table = read(text.encode("cp1252"), (tmp_path / "export").read_bytes(), text.encode("utf-16"))
    assert table.require("Güte").tolist() == ["Süd"] * 3


@pytest.mark.parametrize("clocks", [("0:10", "23:50:30", "6:05"), ("12:10 AM", "11:50:30 PM", "6:05 AM")])
def test_date_and_time_of_day_are_one_time(read, clocks):
    rows = zip(("02.03.2025", "01.03.2025", "01.03.2025"), clocks, "321", strict=True)
    table = read("Takt;Datum;Einlaufzeit;bar\n" + "".join(f"0:01:30;{';'.join(row)}\n" for row in rows))
    assert table.require("Datum")[1] == np.datetime64("2025-03-01T23:50:30")
    assert in_order(table) == [1, 2, 3]


def test_the_pair_can_be_named(read):
    table = read("day,due,rolled,bar\n2025-03-01,08:00,07:30,2\n2025-03-01,09:00,07:10,1\n")
    assert in_order(table) == [2, 1]
    assert in_order(table, time=("day", "rolled")) == [1, 2]
    with pytest.raises(MillsideError, match="'bar' holds no times of day"):
        in_order(table, time=("day", "bar"))


@pytest.mark.parametrize("seed", range(20))
def test_rows_with_equal_times_follow_their_own_file(read, seed):
    days = np.repeat(np.arange("2025-01-01", "2025-01-25", dtype="datetime64[D]"), 1 + seed % 5)
    rows = [f"{day},{bar}\n" for bar, day in enumerate(days)]
    cut = (1 + seed % 5) * np.random.default_rng(seed).integers(6, 18)
    table = read("day,bar\n" + "".join(rows[:cut][::-1]), "day,bar\n" + "".join(rows[cut:]))
    assert in_order(table) == list(range(len(rows)))


def test_an_sqlite_file_is_read_whole_or_by_a_query(tmp_path):
    file = tmp_path / "mes 100%?.db"
    with closing(sqlite3.connect(file, isolation_level=None)) as database:
        database.execute('CREATE TABLE "all coils" (id, made, gauge)')
        rows = [("00123", "2025-03-01 06:00:00", 1.25), ("00124", "2025-03-01 07:00:00", None)]
        database.executemany('INSERT INTO "all coils" VALUES (?, ?, ?)', rows)
        whole = read_table([file])
        database.execute("CREATE TABLE notes (text)")
    assert whole.require("id").tolist() == ["00123", "00124"]
    assert whole.require("made")[1] == np.datetime64("2025-03-01T07:00")
    np.testing.assert_array_equal(whole.require("gauge"), [1.25, np.nan])
    with pytest.raises(MillsideError, match=r"2 tables \(all coils, notes\)"):
        read_table([file])
    plain = file.rename(tmp_path / "mes.db")
    for source in (str(plain), f"sqlite:///{plain}"):
        table = read_table(sources([source], 'SELECT gauge * 2 AS twice FROM "all coils" LIMIT 1'))
        assert table.require("twice").tolist() == [2.5]
        with pytest.raises(MillsideError, match="readonly"):
            read_table(sources([source], "DROP TABLE notes"))


@pytest.mark.parametrize(
    "spelling",
    [
        *(
            "%Y%m%d%H%M%S",
            "%Y%m%d%H%M",
            "%Y%m%dT%H%M%S",
            "%Y%m%d %H:%M:%S",
            "%Y%m%d%H%M%S000",
            "%d%b%Y:%H:%M:%S",
        ),
        *("%d%b%y:%H:%M", "EPOCH", "EPOCH.0", "EPOCH000", "EPOCH000000", "EPOCH000000000"),
        *("%d-%m-%y %H:%M", "%y-%m-%d %H:%M", "%m/%d/%y %H:%M", "%d/%m/%y,%H:%M", "%Y%m%d,%H:%M"),
        *("%d.%m.%y %H:%M", "%y.%m.%d %H:%M", "%y-%b-%d %H:%M"),
    ],
)
def test_shuffled_rows_get_their_times_in_any_spelling(read, spelling):
    seconds = 1751328000 + 18000 * np.random.default_rng(1).permutation(200)
    times = [datetime.datetime.fromtimestamp(second, datetime.UTC) for second in seconds]
    cells = [time.strftime(spelling).upper().replace("EPOCH", f"{time.timestamp():.0f}") for time in times]
    header = "prod_start,clock" if "," in spelling else "prod_start"
    found = timed(read(f"{header},speed\n" + "".join(f"{cell},80\n" for cell in cells)))
    assert (found.time, found.ambiguous_time) == ("prod_start", False)
    np.testing.assert_array_equal(found.seconds, seconds)


def test_a_count_of_seconds_needs_a_telling_name_or_to_be_named(read):
    table = read("vendor,bar\n1751328900,2\n1751328000,1\n")
    assert timed(table).time is None
    assert timed(table, "vendor").seconds.tolist() == [1751328900, 1751328000]
    assert in_order(read("made,bar\n20250701060000,2\n20250630235959,1\n")) == [1, 2]


def test_ambiguous_dates_that_give_one_order_are_used_and_marked(read):
    table = read("day,clock,bar\n03/02/2025,06:00,3\n01/02/2025,23:00,2\n01/02/2025,07:00,1\n")
    assert in_order(table) == [1, 2, 3]
    assert timed(table).ambiguous_time


@pytest.mark.parametrize("text", ["Coil,Fe\n", "Coil;Fe", "Lab report\n\nCoil;Fe\r\n;\r\n"])
def test_a_header_alone_is_a_table_where_the_caller_allows_it(read, text):
    table = read(text, as_written=True)
    assert (list(table.columns), table.rows, len(timed(table).order)) == (["Coil", "Fe"], 0, 0)
    assert read(text, "Coil,Fe\nA1,9.5\n", as_written=True).require("Fe").tolist() == [9.5]
    with pytest.raises(MillsideError, match="no rows of data"):
        read("", as_written=True)
