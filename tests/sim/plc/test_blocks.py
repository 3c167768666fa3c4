"""The Structured Text blocks, executed, and held against the agent's checksum and the simulated PLC."""

import math
import re
import struct
from dataclasses import astuple, replace

import blark
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as some

from millside.core.inputs import Inputs
from millside.laws.bending.law import ROUNDING_KN
from millside.plc.checksum import checksum
from millside.plc.layout import plc_tags
from millside_sim.plants.cgl import control
from millside_sim.plc import rules
from millside_sim.plc.rules import AnswerTags, Judge, Verdict
from millside_sim.plc.tags import real
from tests.sim.plc import st
from tests.sim.plc.rigs import PRESETS, TRIMS, Rig, shipped_line
from tests.support import ROOT

PAGE = (ROOT / "docs" / "reference" / "plc-interface.md").read_text()
NOT_ACCEPTED = 7  # the simulated PLC has no operator
both_lines = pytest.mark.parametrize("kind", ["hsm", "cgl"])
seeded = settings(derandomize=True, deadline=None, max_examples=60)
reals = some.floats(width=32, allow_nan=False).map(lambda x: x + 0.0)
ascii_ids = some.text(some.characters(min_codepoint=32, max_codepoint=126), max_size=20)


def block_checksum(sequence, valid, coil_id, values):
    held = st.instance("MS_Values")
    held["Count"], held["Item"] = len(values), values + [0.0] * (32 - len(values))
    return st.call("MS_Checksum", Sequence=sequence, Valid=valid, CoilId=coil_id, Values=held)


def test_the_published_vector_holds_in_the_blocks_and_in_the_agent():
    published = dict(re.findall(r"^\| (TRUE|FALSE) \|.*\| (\d+) \|$", PAGE, re.MULTILINE))
    for valid in (True, False):
        vector = 42, valid, "G-0001234a", [531.25, 80.0, -0.375]
        assert checksum(*vector) == block_checksum(*vector) == int(published[str(valid).upper()])
    assert st.call("MS_SelfTest", Sequence=42) and not st.call("MS_SelfTest", Sequence=43)


def test_the_manuals_example_parses_and_names_real_inputs():
    example = re.search(r"```iecst\n(.*?)```", PAGE, re.DOTALL)[1]
    call = (
        blark.parse.parse_source_code(f"PROGRAM P\n{example}END_PROGRAM")
        .transform()
        .items[0]
        .body.statements[0]
    )
    assert {given.name.name.upper() for given in call.parameters} <= st.instance("MS_Heater").inputs


@settings(seeded, max_examples=300)
@given(reals)
@example(math.nan)
def test_a_reals_bits_are_worked_out_exactly(value):
    assert st.call("MS_RealBits", X=value) == struct.unpack("<I", struct.pack("<f", value))[0]


@seeded
@given(some.integers(1, rules.LAST_COUNT), some.booleans(), ascii_ids, some.lists(reals, max_size=4))
@example(1, True, "".join(map(chr, range(32, 127))), [])
@example(1, True, "a trim of minus zero", [-0.0])
def test_the_blocks_checksum_is_the_agents(sequence, valid, coil_id, values):
    assert block_checksum(sequence, valid, coil_id, values) == checksum(sequence, valid, coil_id, values)


@both_lines
def test_the_blocks_have_the_shipped_line_files_tags(kind):
    rig, line = Rig(kind), shipped_line(kind)
    wanted = {
        tag.name.replace(".", "").upper(): tag.kind + (f"[{tag.length}]" if tag.length else "")
        for tag in plc_tags(line)
        if not any(key.startswith("inputs.") for key in tag.keys)
    }
    assert wanted.items() <= (rig.tags.kinds | rig.own.kinds).items()


def test_the_blocks_have_the_simulated_plcs_constants():
    mill, heater, law = st.instance("MS_Mill"), st.instance("MS_Heater"), shipped_line("hsm").law
    assert (mill["Link"]["BEAT"], mill["Link"]["DEAD"]) == (1000 * rules.BEAT_S, 1000 * rules.DEAD_S)
    assert list(zip(mill["Lowest"], mill["Highest"], strict=True)) == law.ranges
    assert (list(mill["Cap"]), mill["ROUNDING"]) == (law.caps, ROUNDING_KN)
    assert mill["NO_CROWN"] < shipped_line("hsm").plc.result.measured.range[0]
    assert (heater["Lowest"], heater["Highest"]) == shipped_line("cgl").setpoint.limits == control.LIMITS_C
    limits = shipped_line("cgl").law.plc_limits(Inputs())
    assert [(heater["SLOWEST"], heater["FASTEST"])] == limits["reference_speed"]
    assert [(0, heater["STEEPEST"])] == limits["speed_slope"]


FLAWS = {
    "none": lambda answer: answer,
    "another request's": lambda answer: replace(answer, sequence=answer.sequence + 1),
    "another coil's": lambda answer: replace(answer, coil_id="C0"),
    "valid came late": lambda answer: replace(answer, valid=not answer.valid),
    "a value came late": lambda answer: replace(answer, values=[answer.values[0] + 1, *answer.values[1:]]),
}
LINES = {kind: shipped_line(kind) for kind in ("hsm", "cgl")}


def verdicts(kind, writes=(), beats_until=99, values=None, valid=True):
    """Each side's verdict and the scan in which it came. `writes` has (scan, flaw)."""
    rig, line = Rig(kind, cycle_ms=250), LINES[kind]
    simulated = Judge(line.answer_life_s)
    rig.ask()
    simulated.sequence, simulated.coil_id, simulated.asked = 1, "C1", rig.now_ms / 1000
    simulated.hear(rig.tags["RspHeartbeat"], simulated.asked)
    spans = line.law.plc_limits(Inputs({f"Fb{i}": kn for i, kn in enumerate(PRESETS, 1)}))
    limits = [span for group in spans.values() for span in group]
    values = [real(value) for value in values or rig.good_values()]
    whole = AnswerTags(1, valid, "C1", checksum(1, valid, "C1", values), values)
    answer = AnswerTags(0, False, "", 0, [0.0] * len(values))
    for scan in range(1, 30):
        if flaw := dict(writes).get(scan):
            answer = FLAWS[flaw](whole)
            rig.write(*astuple(answer))
        rig.beating = scan <= beats_until
        rig.scan()
        simulated.hear(rig.tags["RspHeartbeat"], rig.now_ms / 1000)
        ours = simulated.judge(answer, limits, rig.now_ms / 1000)
        theirs = Verdict.APPLIED if rig["Offered"] else rig["Verdict"] or None
        assert ours == theirs, f"in scan {scan}"
        if ours:
            return ours, scan
    raise AssertionError("neither side came to a verdict")


@both_lines
def test_an_answer_is_taken_only_if_it_is_whole_valid_and_in_time(kind):
    last = 6 if kind == "hsm" else 20  # 1.5 and 5 s
    assert verdicts(kind, [(last - 1, "none")]) == (Verdict.APPLIED, last - 1)
    assert verdicts(kind, [(last, "none")]) == (Verdict.TIMEOUT, last)
    assert verdicts(kind, [(1, "another request's")]) == (Verdict.TIMEOUT, last)
    assert verdicts(kind, [(1, "none")], valid=False) == (Verdict.NO_RECOMMENDATION, 1)
    for flaw in ("another coil's", "valid came late", "a value came late"):
        assert verdicts(kind, [(1, flaw)]) == (Verdict.MISMATCH, last)
    assert verdicts(kind, [(1, "valid came late"), (2, "none")]) == (Verdict.APPLIED, 2)


def test_the_agent_is_dead_after_three_seconds_without_a_beat():
    assert verdicts("cgl", [(13, "none")], beats_until=0) == (Verdict.NO_AGENT, 12)


@both_lines
def test_nan_fails_the_limits_in_every_place(kind):
    good = Rig(kind).good_values()
    for place in range(len(good)):
        values = [*good[:place], math.nan, *good[place + 1 :]]
        assert verdicts(kind, [(1, "none")], values=values) == (Verdict.OUTSIDE_LIMITS, 1)


@pytest.mark.parametrize("kind", ["hsm", "cgl", "generic"])
@pytest.mark.parametrize("wild", [math.nan, math.inf])
def test_no_number_that_the_plant_wires_in_stops_the_plc_or_reaches_the_actuator(kind, wild):
    wired = {"hsm": ["Preset", "Crown"], "generic": ["Preset", "Measured"]}
    for name in wired.get(kind, ["Preset", "Speed", "WeldDistance", "ManualSetpoint", "Iron"]):
        value = [wild] * 7 if (kind, name) == ("hsm", "Preset") else wild
        rig = Rig(kind, **{name: value}, **({"Manual": True} if name == "ManualSetpoint" else {}))
        rig.ask()
        rig.answer()
        rig.take_over()
        rig.press("Report")
        assert all(map(math.isfinite, rig["Trim"] if kind == "hsm" else [rig["Setpoint"]])), name
        assert kind != "hsm" or any(rig["Trim"]) == (name != "Preset")


def test_a_generic_line_follows_its_preset_except_for_a_coil_that_was_answered():
    rig = Rig("generic")
    rig.ask()
    rig.answer()
    assert (rig["Offered"], rig["Setpoint"]) == (True, 534)
    rig.take_over()
    rig.ask("C2", Preset=520.0)
    assert (rig["Setpoint"], rig.ack) == (540, (1, True))
    rig.answer([571.0])
    rig.take_over()
    assert (rig["Setpoint"], rig["Verdict"], rig.ack) == (520, Verdict.OUTSIDE_LIMITS, (2, False))
    rig.press("Report", ReportCoilId="C1", Measured=538.0)
    assert (rig.tags["ResCounter"], rig.tags["ResCoilId"], rig.own["ResMeasured"]) == (1, "C1", 538)


def test_only_the_two_functions_that_vendors_replace_call_what_differs_between_dialects():
    differs = re.compile(r"\b(SH[LR]|LIMIT|SEL|MUX|MIN|MAX|MID|FIND|ADR|REAL_TO_\w+)\(")
    found = {name for name, unit in st.units().items() if differs.search(str(getattr(unit, "body", "")))}
    assert found == {"MS_REALBITS", "MS_CHARCODE"}


@seeded
@given(some.data(), some.sampled_from(["hsm", "cgl"]), some.integers(0, 20), some.booleans())
def test_the_blocks_and_the_simulated_plc_agree_scan_by_scan(data, kind, beats_until, valid):
    writes = data.draw(
        some.lists(some.tuples(some.integers(1, 14), some.sampled_from(list(FLAWS))), max_size=2)
    )
    values = Rig(kind).good_values()
    steps = some.sampled_from([0.0, 0.5, 0.7, 30.0, 30.25, -50.25, 121.5, 121.75, -500.0, math.inf])
    values[data.draw(some.integers(0, len(values) - 1))] += data.draw(steps)
    assert verdicts(kind, [*writes, (data.draw(some.integers(2, 7)), "none")], beats_until, values, valid)


@both_lines
def test_begin_and_the_inputs_come_a_scan_before_the_trigger_and_the_old_answer_is_gone(kind):
    rig = Rig(kind)
    rig.write(7, True, "retained", 1, rig.good_values())
    rig.scan()
    assert (rig.tags["RspValid"], rig.tags["RspSequence"], rig["AgentAlive"]) == (False, 0, False)
    rig.ask()
    rig.answer()
    rig.scan(Request=True, CoilId="C2")
    assert (rig.tags["ReqBegin"], rig.tags["ReqSequence"], rig["Load"]) == (2, 1, True)
    assert (rig.tags["RspValid"], rig.tags["RspCoilId"], rig["Offered"], rig.ack) == (
        False,
        "",
        False,
        (1, False),
    )
    rig.scan()
    assert (rig.tags["ReqSequence"], rig.tags["ReqCoilId"], rig["Load"]) == (2, "C2", False)


def test_the_sequence_wraps_to_one():
    rig = Rig("cgl")
    rig.tags["ReqSequence"] = rules.LAST_COUNT - 1
    for expected in (rules.LAST_COUNT, 1, 2):
        assert rules.next_count(rig.tags["ReqSequence"]) == expected
        rig.ask()
        rig.answer()
        rig.take_over()
        assert rig.ack == (expected, True)


def test_the_plcs_heartbeat_moves_at_least_once_a_second():
    rig, beats = Rig("cgl"), []
    for _ in range(4):
        rig.scan(10)
        beats.append(rig.tags["PlcHeartbeat"])
    assert len(set(beats)) == 4


@both_lines
@pytest.mark.parametrize(
    ("automatic", "held", "buttons", "verdict"),
    [
        (True, False, [], Verdict.APPLIED),
        (True, False, ["Reject"], NOT_ACCEPTED),
        (False, False, [], NOT_ACCEPTED),
        (False, False, ["Accept"], Verdict.APPLIED),
        (False, False, ["Accept", "Reject"], NOT_ACCEPTED),
        (False, True, [], NOT_ACCEPTED),
    ],
)
def test_the_operator_has_the_last_word(kind, automatic, held, buttons, verdict):
    rig = Rig(kind, Automatic=automatic, Accept=held)
    rig.ask()
    rig.answer()
    for button in buttons:
        rig.press(button)
    rig.take_over()
    applied = verdict == Verdict.APPLIED
    assert (rig["Verdict"], rig.ack) == (verdict, (1, applied))
    assert applied == (any(rig["Trim"]) if kind == "hsm" else rig["Active"]["Outlet"] == 540)


def test_an_acceptance_does_not_carry_over_to_the_next_coil():
    rig = Rig("hsm", Automatic=False)
    rig.ask()
    rig.answer()
    rig.press("Accept")
    rig.ask("C2")
    rig.answer()
    rig.take_over()
    assert rig.ack == (2, False)


def test_a_trim_ramps_in_at_apply_and_out_for_a_bar_with_no_answer():
    rig = Rig("hsm")
    rig.ask()
    rig.answer()
    rig.own["RspBending"] = [2000.0] * 7  # a late write changes nothing that has been checked
    rig.scan(3)
    assert not any(rig["Trim"])
    rig.take_over()
    assert list(rig["Trim"]) == pytest.approx([0] + [20] * 6)
    rig.scan(17)
    assert list(rig["Trim"]) == TRIMS
    rig.ask("C2")
    rig.scan(20)
    assert (list(rig["Trim"]), rig.ack) == (TRIMS, (2, False))
    rig.take_over()
    rig.scan(17)
    assert not any(rig["Trim"])


@pytest.mark.parametrize("change", [{"CoilId": "C9"}, {"Preset": [1010.0, *PRESETS[1:]]}, {"Withdraw": True}])
def test_a_trim_is_dropped_if_its_bar_or_preset_changes(change):
    rig = Rig("hsm")
    rig.ask()
    rig.answer()
    rig.scan(**change)
    rig.take_over()
    assert (rig.ack, any(rig["Trim"])) == ((1, False), False)


def test_a_result_is_written_a_scan_before_its_counter():
    rig = Rig("hsm", ReportCoilId="C1", Crown=41.5, RolledLength=600.0, RollingTime=90.0, Gap=60.0)
    rig.scan(Report=True)
    assert [rig.own[f"Res{name}"] for name in ("Crown", "Length", "RollingTime", "Gap")] == [
        41.5,
        600,
        90,
        60,
    ]
    assert (rig.tags["ResCoilId"], rig.tags["ResCounter"]) == ("C1", 0)
    rig.scan(Report=False)
    rig.press("Report", Cobble=True)
    assert (rig.own["ResCrown"], rig.tags["ResCounter"]) == (-9999, 2)


@pytest.mark.parametrize("answered", [True, False])
def test_the_heater_follows_the_weld_and_the_speed_as_the_simulated_line_does(answered):
    rig = Rig("cgl", cycle_ms=500)
    simulated = control.HeaterControl(control.Recipe(534, 60, 0))
    rig.ask(WeldDistance=20.0, Preset=528.0)
    rig.answer() if answered else rig.scan()
    simulated.queue(control.Recipe(540 if answered else 528, 60), float(rig["ToWeld"]))
    seen = []
    for seconds, speed in ((15, 60), (10, 60), (15, 60), (10, 30), (20, 30), (90, 200)):
        rig.scan(2 * seconds, Speed=float(speed))
        simulated.run(seconds * speed / 60, speed)
        assert rig["Setpoint"] == pytest.approx(simulated.outlet_c, abs=0.26)  # one scan of the ramp
        seen.append(float(rig["Setpoint"]))
    assert (seen[0], seen[2], seen[4]) == ((534, 540, 528) if answered else (534, 528, 516))


def test_the_heater_rides_out_a_broken_speed_and_reports_the_setpoint_that_was_used():
    rig = Rig("cgl", Rate=100.0)
    rig.ask()
    rig.answer()
    rig.take_over()
    rig.scan(3, Speed=math.nan)
    assert rig["Setpoint"] == 540
    rig.press("Manual", ManualSetpoint=545.0)
    rig.ask("C2")
    rig.take_over()
    rig.press("Report", Good=True)
    assert (rig.tags["ResCoilId"], rig.own["ResSetpoint"], rig.own["ResGood"]) == ("C1", 545, True)
