import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from millside import MillsideError

quick = settings(derandomize=True, max_examples=60, deadline=None, suppress_health_check=list(HealthCheck))


def column(*cells, other="7"):
    return "v;w\n" + "".join(f"{cell};{other}\n" for cell in cells)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,5", "1,234"], [1.5, 1.234]),
        (["1.234,5", "1.234", "999"], [1234.5, 1234, 999]),
        (["1,234.5", "1,234", "1,234,567"], [1234.5, 1234, 1234567]),
        (["1\xa0234,5", "1 000", "12'345,5"], [1234.5, 1000, 12345.5]),
        (["1,250", "2,500"], [1.25, 2.5]),
        (["0.125", "1.250"], [0.125, 1.25]),
        (["1,5", "2.5"], [1.5, 2.5]),
        (["\N{MINUS SIGN}2.5", "(2.5)", "2.5-", "+2.5"], [-2.5, -2.5, -2.5, 2.5]),
        (["\uff18\uff10.\uff15", " 81 "], [80.5, 81]),
        (["1,5E+03", "2e-2", ",5"], [1500, 0.02, 0.5]),
        (["TRUE", "false", "Wahr"], [1, 0, 1]),
        (["0950", "1250", "0950"], [950, 1250, 950]),
        (["1,5 mm", "---", "2 mm"], [1.5, np.nan, 2]),
        (["12.5%", "7%"], [12.5, 7]),
    ],
    ids=str,
)
def test_numbers_are_read_as_they_are_spelled(read, cells, values):
    np.testing.assert_equal(read(column(*cells)).require("v"), values)


def test_other_columns_settle_what_a_point_means(read):
    assert read(column("1.250", other="2,5")).require("v").tolist() == [1250]
    assert read(column("1.250", other="2.5")).require("v").tolist() == [1.25]


@pytest.mark.parametrize(
    "text", [column("1.250"), column("1,250", other="1.4301"), 'v,w\n"1,250",7\n', "v\tw\n1,250\t7\n"]
)
def test_a_number_that_nothing_settles_is_refused(read, text):
    with pytest.raises(MillsideError, match=r"column 'v', '1.250' may be 1.25 or 1250.*Save the file"):
        read(text).require("v")


@quick
@given(st.lists(st.integers(-(10**10), 10**10), min_size=1), st.sampled_from([".", ".,", ",", ",.", ", "]))
def test_any_numbers_survive_any_locale(read, cents, marks):
    spelling = str.maketrans({".": marks[0], ",": marks[1:]})
    values = [cent / 100 + 0.001 for cent in cents]  # never one of the codes for no reading
    cells = [f"{value:,.4f}".translate(spelling) for value in values]
    np.testing.assert_allclose(read(column(*cells)).require("v"), values, rtol=1e-14, atol=1e-12)


@pytest.mark.parametrize(
    "mark",
    [
        "---",
        "#N/A",
        "n/a",
        "****",
        "Bad",
        "#DIV/0!",
        "#WERT!",
        "NULL",
        "NaN",
        "inf",
        "I/O Timeout",
        "无",
        "-9999",
        "3.402823E+38",
    ],
)
def test_marks_are_missing_however_many_there_are(read, mark):
    table = read(column("1.5", mark, mark, mark, "2.5"))
    np.testing.assert_equal(table.require("v"), [1.5, np.nan, np.nan, np.nan, 2.5])
    assert "column 'v': 3 cell(s) treated as missing" in table.notes[0]


def test_bad_cells_far_down_are_counted_and_leave_the_column_numeric(read):
    cells = [f"{at}.5" for at in range(3000)]
    cells[2500:2503] = "sensor off", "12..5", "sensor off"
    table = read(column(*cells))
    assert np.flatnonzero(np.isnan(table.require("v"))).tolist() == [2500, 2501, 2502]
    assert table.notes == [
        "0.csv: column 'v': 3 cell(s) treated as missing, such as 'sensor off' x 2, '12..5' x 1"
    ]


def test_a_long_outage_leaves_the_column_numeric(read):
    values = read(column(*["Geber defekt"] * 300, *range(100))).require("v")
    assert np.nansum(values) == sum(range(100))


@pytest.mark.parametrize(
    ("others", "code", "missing"),
    [
        (500, 9999, True),
        (8000, 9999, False),
        (500, 65535, True),
        (-900, -999, False),
        (900, -999, True),
        (5, 999, False),
    ],
)
def test_a_code_is_missing_only_where_it_stands_alone(read, others, code, missing):
    assert np.isnan(read(column(code, *range(others, others + 30))).require("v")[0]) == missing


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "008", "100"],
        ["00123", "00123"],
        ["12345678901234567", "12345678901234568"],
        ["1008", "DX51", "1010", "IF"] * 5,
        ["304L", "316L"],
        ["Good", "Bad", "Good"],
        ["=1+1", "<b>x</b>", "'; DROP TABLE"],
    ],
    ids=lambda cells: cells[0],
)
def test_ids_and_names_stay_as_written(read, cells):
    assert read(column(*(f'"{cell}"' for cell in cells))).require("v").tolist() == cells


def test_a_column_can_be_kept_as_text(read):
    assert read(column("1.4301", "", "n/a", "12"), text=["V "]).require("v").tolist() == [
        "1.4301",
        "",
        "",
        "12",
    ]


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%dT%H:%M:%S",
        "%Y-%m-%d %H:%M:%S.000000000",
        "%Y-%m-%dT%H:%M:%SZ",
        "%d.%m.%Y %H:%M:%S",
        "%d.%m.%y %H:%M:%S,0",
        "%d/%m/%Y %H:%M:%S",
        "%m/%d/%Y %I:%M:%S %p",
        "%m/%d/%y %H:%M:%S",
        "%Y/%m/%d %H:%M:%S",
        "%d %b %Y %H:%M:%S",
        "%B %d, %Y %H:%M:%S",
        "%d-%b-%y %H:%M:%S",
        "%Y年%m月%d日 %H:%M:%S",
        "DT#%Y-%m-%d-%H:%M:%S",
    ],
)
def test_dates_are_read_as_they_are_spelled(read, spelling):
    times = np.array(["2024-02-01T00:05:09", "2024-03-31T12:30:00", "2024-12-05T23:59:59"], "datetime64[ms]")
    table = read(column(*(time.strftime(spelling) for time in times.tolist())))
    np.testing.assert_equal(table.require("v"), times)


@pytest.mark.parametrize("last", ["2024-10-27T02:00:00.25+01:00", "27.10.2024 02:00:00,25 +0100"])
def test_times_with_zones_keep_their_order_when_the_clocks_go_back(read, last):
    times = read(column("2024-10-27T02:30:00+02:00", last)).require("v")
    assert times.astype(str).tolist() == ["2024-10-27T00:30:00.000", "2024-10-27T01:00:00.250"]


def test_an_impossible_date_is_missing(read):
    table = read(column("30.01.2024", "30.02.2024", "01.03.2024 25:00", "02.03.2024", "03.03.2024"))
    assert np.isnat(table.require("v")).tolist() == [False, True, True, False, False]


@pytest.mark.parametrize("cells", [["01/02/2024", "03/02/2024"], ["13/01/2024", "01/14/2024"], ["24/01/31"]])
def test_dates_of_unknown_order_are_refused(read, cells):
    with pytest.raises(MillsideError, match=f"column 'v', '{cells[0]}' can be read as .* like 2024-01-31"):
        read(column(*cells)).require("v")


def test_serial_numbers_are_dates_only_under_a_name_that_says_so(read):
    table = read("Datum,rolling_time\n45322.5,45322.5\n")
    assert table.require("datum")[0] == np.datetime64("2024-01-31T12:00")
    assert table.require("rolling_time")[0] == 45322.5


@settings(quick, max_examples=250)
@given(
    st.lists(st.sampled_from([*'ab1 ,;."-\n\n\r\t\0\x1f²', "2024-01-31", "1,5", "mm", "٣", "1e999", "Total"]))
)
def test_any_text_gives_a_table_or_a_message(read, pieces):
    try:
        table = read("".join(pieces))
    except MillsideError as error:
        assert "0.csv" in str(error)
    else:
        assert {len(values) for values in table.columns.values()} == {table.rows} != {0}
