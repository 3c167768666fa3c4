"""The plant's own formula: expressions and tables, from the line file to a coil's value."""

import math
import struct
from random import Random

import pytest
import yaml

from millside.core.faults import Fault, Refusal
from millside.core.formula import Calculation
from millside.core.inputs import Inputs
from millside.core.model_card import Card
from millside.errors import MillsideError
from millside.journal.database import Journal
from millside.journal.explain import explain
from millside.linefile import fingerprint, load_line
from tests.support.agent import line_settings, merged
from tests.support.lines import Bench

ROWS = [["IF", [0, 0.7], 395], ["IF", [0.7, "*"], 400.5], ["DP", "*", 410]]
BASE = {"by": ["family", "thickness"], "rows": ROWS}
CARD = Card(model="test", inputs=())
COIL = {"speed": 80.0, "coating": 100.0, "thickness": 1.5, "family": "IF", "grade": 4711.0}


@pytest.fixture
def line_with(tmp_path):
    def load(**formula):
        more = {"family": "s=Family", "grade": "s=Grade", "Al-eff": {"node": "s=Al", "range": [0, 1]}}
        settings = merged(line_settings(4840), {"plc": {"inputs": more}, "setpoint": {"formula": None}})
        settings["setpoint"]["formula"] = formula
        (tmp_path / "line.yaml").write_text(yaml.safe_dump(settings))
        return load_line(tmp_path / "line.yaml")

    return load


def value(line, **changes):
    return Calculation(line.law.formula, Inputs(COIL | changes)).total()


def test_a_band_holds_codes_that_are_categories(line_with):
    groups = {"by": ["grade"], "rows": [[[4000, 5000], 7], ["*", 1]]}
    line = line_with(expression="group", tables={"group": groups})
    assert [value(line, grade=code) for code in ("4711", "5000")] == [7, 1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("395 + 24 * log(speed) + 0.06 * speed * thickness", 395 + 24 * math.log(80) + 7.2),
        ("2 * thickness ^ 2 + 1", 5.5),
        ("-thickness ** 2", -2.25),
        ("sqrt(coating) + exp(0) + abs(-2) + log10(coating)", 15),
        ("min(speed, coating, 90) + max(1, thickness)", 81.5),
        ("5 * (speed > 70) + 7 * (1 < thickness <= 1.2)", 5),
        ("3 if family == 'if' and speed >= 80 else log(-1)", 3),
        ("(family != 'IF' or grade == 4711) + (family == 'a^b')", 1),
    ],
)
def test_an_expression_has_its_textbook_value(line_with, text, expected):
    assert value(line_with(expression=text)) == pytest.approx(expected)


def test_random_expressions_agree_with_plain_arithmetic(line_with):
    rng = Random(1)

    def draw(depth):
        if depth == 0:
            name = rng.choice(["speed", "coating", "thickness"])
            return name, COIL[name]
        (left, a), (right, b), sign = draw(depth - 1), draw(rng.randrange(depth)), rng.choice("+-*")
        return f"({left}) {sign} ({right})", {"+": a + b, "-": a - b, "*": a * b}[sign]

    for _ in range(30):
        text, expected = draw(4)
        assert value(line_with(expression=text)) == expected


def test_the_parts_add_up_and_a_term_may_be_an_expression_or_an_odd_name(line_with):
    terms = {"log(speed)": 2, "Al-eff": 10}
    classes = {"input": "family", "intercepts": {"IF": 3}}
    line = line_with(expression="base", tables={"base": BASE}, intercept=1, terms=terms, classes=classes)
    assert value(line, **{"Al-eff": 0.5}) == pytest.approx(400.5 + 1 + 2 * math.log(80) + 5 + 3)


def test_the_first_row_that_fits_counts_and_a_real_on_a_bands_edge_is_on_it(line_with):
    line = line_with(expression="base", tables={"base": BASE | {"rows": [["*", [2, 3], 1], *ROWS]}})
    [edge] = struct.unpack("f", struct.pack("f", 0.7))
    assert edge < 0.7
    assert [value(line, thickness=mm) for mm in (0.69, edge, 2.0, 3.0)] == [395, 400.5, 1, 400.5]


def test_a_table_may_give_the_word_that_chooses_anothers_row(line_with):
    group = {"by": ["grade"], "rows": [[4711, "DP"], [[1000, 2000], "IF"]]}
    line = line_with(
        expression="base", tables={"base": BASE | {"by": ["group", "thickness"]}, "group": group}
    )
    assert (value(line), value(line, grade=1100.0)) == (410, 400.5)


@pytest.mark.parametrize(
    ("text", "fault", "cause"),
    [
        ("log(speed - 80)", Fault.FORMULA_UNDEFINED, "log(speed - 80) has no value for 0"),
        ("1 / (speed - 80)", Fault.FORMULA_UNDEFINED, "has no value for 1 and 0"),
        ("(-speed) ^ 0.5", Fault.FORMULA_UNDEFINED, "for -80 and 0.5"),
        ("min(9 ^ 9 ^ 9 ^ 9, 530)", Fault.FORMULA_UNDEFINED, "has no value"),
        ("base", Fault.NO_TABLE_ROW, "table base: family BH, thickness 1.5"),
    ],
)
def test_a_coil_with_no_value_gets_no_recommendation_even_from_the_model(line_with, text, fault, cause):
    line = line_with(expression=text, tables={"base": BASE})
    with pytest.raises(Refusal):
        value(line, family="BH")
    decision = Bench(line, card=CARD).ask(model=530, **COIL | {"family": "BH"})
    assert (decision.source, decision.reason.fault) == ("none", fault)
    assert cause in decision.reason.detail


def test_explain_shows_the_row_that_was_used(line_with):
    line = line_with(expression="base + 130", tables={"base": BASE})
    decision = Bench(line, card=CARD).ask(model=530, **COIL)
    with Journal(line.state_dir, create=True) as journal:
        why = dict(explain(line, journal, journal.entry(journal.append(decision))))["Why"]
    assert "In table base, row 2 (IF, 0.7 and above) gave 400.5." in why


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ({"expression": "24 * log(sped)"}, "did you mean 'speed'"),
        ({"expression": "0,06 * speed"}, "near"),
        ({"expression": "1,5 * speed"}, "decimals with a point"),
        ({"expression": "LOG(speed)"}, "cannot call LOG(speed)"),
        ({"expression": "log(speed, 10)"}, "take one value"),
        ({"expression": "speed.real"}, "cannot use speed.real"),
        ({"expression": "open('x')"}, "cannot call"),
        ({"expression": "[1] * 9"}, "cannot use"),
        ({"expression": "1e999"}, "too large"),
        ({"expression": "-" * 1500 + "1"}, "inside each other"),
        ({"expression": "1+" * 1500 + "1"}, "longer than"),
        ({"expression": "Al-eff"}, "'Al' is not one of the line's inputs"),
        ({"terms": {"log(speed": 1}}, "cannot be read near"),
        ({"tables": {"speed": BASE}}, "both a table and an input"),
        ({"tables": {"a": BASE | {"rows": [["IF", 1]]}}}, "row 1 needs a cell for each"),
        ({"tables": {"a": BASE | {"rows": [["IF", [2, 1], 1]]}}}, "is no band"),
        ({"tables": {"a": {"by": ["a"], "rows": [[1, 1]]}}}, "a -> a"),
        ({"tables": {"a": {"by": ["grade"], "file": "absent.csv"}}}, "cannot read"),
        (
            {"expression": "a * speed", "tables": {"a": {"by": ["speed"], "rows": [["1 bis 2", 1]]}}},
            "no band",
        ),
        (
            {"expression": "a", "tables": {"a": {"by": ["grade"], "rows": [[1, "IF"]]}}},
            "as a number, and row 1 (1) gave IF",
        ),
        ({"expression": "a == 'FI'", "tables": {"a": {"by": ["grade"], "rows": [[1, "IF"]]}}}, "no row of"),
    ],
)
def test_a_slip_is_named_when_the_file_is_loaded(line_with, formula, cause):
    with pytest.raises(MillsideError) as raised:
        line_with(**formula)
    assert cause in str(raised.value)


@pytest.mark.parametrize(
    "content",
    [
        b'family,thickness,base\nIF,"[0, 0.7]",395\nIF,"[0.7, *]",400.5\nDP,*,410\n',
        b"family,thickness,base\nIF,0..0.7,395\nIF,0.7..*,400.5\nDP,*,410\n",
        b"note,family,thickness,base\n,IF,0..0.7,395\n,IF,0.7..*,400.5\n,DP,*,410\nGrand Total:,,,1205.5\n",
        "Heater table\r\n\r\nFamily;Thickness [mm];Soll (°C)\r\n"
        "if;<0,7;395\r\n;;\r\nIF;>=0,7;400,5\r\nDP;*;410\r\n".encode("utf-8-sig"),
        "BASE\tfamily\tthickness_from\tthickness to\tnote\n"
        "395\tIF\t0\t0.7\t\n400.5\tIF\t0.7\t\tx\n410\tDP\t*\t\t\n".encode("utf-16"),
    ],
)
def test_a_table_file_reads_the_same_however_it_was_saved(line_with, tmp_path, content):
    (tmp_path / "base.csv").write_bytes(content)
    line = line_with(expression="base", tables={"base": {"by": BASE["by"], "file": "base.csv"}})
    assert [value(line, thickness=0.5), value(line), value(line, family="DP")] == [395, 400.5, 410]
    before = fingerprint(tmp_path / "line.yaml")
    (tmp_path / "base.csv").write_bytes(content + content[-2:])
    assert fingerprint(tmp_path / "line.yaml") != before


def test_a_table_file_is_utf8_whatever_encoding_the_history_has(line_with, tmp_path, monkeypatch):
    monkeypatch.setenv("MILLSIDE_ENCODING", "cp1252")
    formula = {"expression": "500 + base", "tables": {"base": {"by": ["family"], "file": "base.csv"}}}
    (tmp_path / "base.csv").write_text("family,base\nZäh,\N{MINUS SIGN}4.5\n*,0\n", "utf-8")
    assert value(line_with(**formula), family="Zäh") == 495.5
    (tmp_path / "base.csv").write_text("family,base\nZäh,4\n", "cp1252")
    with pytest.raises(MillsideError, match="save it as 'CSV UTF-8'"):
        line_with(**formula)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("family;thickness;base\nIF;<1;395\nIF;1 bis 2;400\n*;*;405\n", "'1 bis 2' is no band"),
        ("family,thickness from,thickness below,base\nIF,0,1,395\nDP,,,400\n", "line 3 has an empty cell"),
        ("family;thickness;base\nIF;*;1.250\n", "1.250 may have a thousands separator"),
        ("family;thickness;base\nIF;0,5-1;400.5\n", "both decimal points and decimal commas"),
        ("family,thickness,base\nIF,*,400,5\n", "line 2 has another number of cells"),
        ("family;thickness;base\nIF;<=1;400\n", "with < or >="),
        ("family;thickness;base\n;*;400\n", "line 2 has an empty cell"),
        pytest.param("family;thickness;base\n" + "IF;*;400\n" * 10_001, "at most 10000", id="too long"),
        ("grade;base\n1;400\n", "needs a header with the columns family, thickness and base"),
    ],
)
def test_a_doubtful_table_file_is_refused_with_its_cause(line_with, tmp_path, content, cause):
    (tmp_path / "base.csv").write_text(content)
    with pytest.raises(MillsideError) as raised:
        line_with(expression="base", tables={"base": {"by": BASE["by"], "file": "base.csv"}})
    assert cause in str(raised.value)


@pytest.mark.parametrize(
    "content",
    [
        "thickness min;thickness max;base\n0,50;0,99;510\n1;1,49;520\n2;2;530\n*;*;545\n",
        "thickness from,thickness to,base\n0.5,0.99,510\n1.00,1.49,520\n2,2,530\n*,*,545\n",
        "thickness min,thickness max,base\n0.500,0.990,510\n1.000,1.490,520\n2.000,2.000,530\n*,*,545\n",
        "thickness min;thickness max;base\n5,00E-01;9,90E-01;510\n1,00E+00;1,49E+00;520\n2;2;530\n*;*;545\n",
        "thickness,base\n0.50 to 0.99,510\n1.00-1.49,520\n2,530\n*,545\n",
    ],
)
def test_max_and_to_hold_their_end_and_leave_no_crack_before_the_next_band(line_with, tmp_path, content):
    (tmp_path / "base.csv").write_text(content)
    line = line_with(expression="base", tables={"base": {"by": ["thickness"], "file": "base.csv"}})
    expected = {0.5: 510, 0.99: 510, 0.995: 510, 1.0: 520, 1.49: 520, 1.5: 545, 2.0: 530}
    for mm, base in expected.items():
        assert value(line, thickness=struct.unpack("f", struct.pack("f", mm))[0]) == base
