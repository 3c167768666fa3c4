"""The handshake's races, with a PLC in memory and a clock that the test owns."""

import asyncio
import math
import random
from asyncio import sleep

import pytest
from pytest import approx

from millside.core.faults import Fault
from tests.support.agent import formula
from tests.support.memory_plc import WALL, MemoryPlc, in_no_time, now, started

NO_CHECKSUM = {"outputs": {"checksum": None}}
NO_BEGIN = {"begin": None}
BOOLEAN = {"trigger": "s=Request", "begin": None, "ack": {"sequence": None}}
BOOLEAN["outputs"] = {"sequence": None, "done": "s=Done", "checksum": None}
ORDERS = [list, lambda tags: list(tags)[::-1]]


def shuffled(seed):
    rng = random.Random(seed)
    return lambda tags: sorted(tags, key=lambda _: rng.random())


@pytest.mark.parametrize(("changes", "calls"), [({}, "RW"), (NO_CHECKSUM, "RRWRWW")])
@in_no_time
async def test_the_reads_and_writes_that_a_plc_waits_for(changes, calls):
    plc, agent = await started(plc=changes)
    await sleep(0.1)
    plc.call_s = 0.02
    del agent.calls[:]
    assert await plc.ask(1) == approx(formula())
    assert "".join(kind[0].upper() for kind, *_ in agent.calls) == calls


@pytest.mark.parametrize("changes", [{}, NO_CHECKSUM, NO_BEGIN])
@pytest.mark.parametrize("seed", range(12))
@in_no_time
async def test_a_request_that_is_replaced_in_mid_read_is_never_given_out_in_any_order(changes, seed):
    def replace(name):
        if name == "Coating" and plc["ReqSeq"] == 1 and plc["Begin"] == 1:
            plc.set(Begin=2, Speed=100, Coating=120, CoilId="TWO")
            asyncio.get_running_loop().call_later(0.02, lambda: plc.set(ReqSeq=2))

    plc, agent = await started(plc=changes)
    plc.order, plc.on_read = shuffled(seed), replace
    plc.raise_request(1, "ONE", Speed=60, Coating=70)
    assert await plc.answer(lambda: plc["RspSeq"] == 2) == approx(formula(100, 120))
    await sleep(1)
    assert [(a.coil_id, a.sequence) for a in agent.answers if a.state == "written"] == [("TWO", 2)]


@pytest.mark.parametrize("seed", range(12))
@in_no_time
async def test_where_a_read_keeps_no_order_mixed_inputs_are_not_even_recorded(seed):
    def replace(name):
        if name == "Coating" and plc["ReqSeq"] == plc["Begin"] == 1:
            plc.set(Begin=2, Speed=100, Coating=120)
            asyncio.get_running_loop().call_later(0.02, lambda: plc.set(CoilId="TWO", ReqSeq=2))

    plc = MemoryPlc()
    plc.polled = True
    plc, agent = await started(plc)
    plc.order, plc.on_read = shuffled(seed), replace
    plc.raise_request(1, "ONE", Speed=60, Coating=70)
    assert await plc.answer(lambda: plc["RspSeq"] == 2) == approx(formula(100, 120))
    assert [answer.coil_id for answer in agent.answers] == ["TWO"]


@in_no_time
async def test_mixed_inputs_are_marked_also_if_their_answer_came_too_late():
    def replace(name):
        if name == "Coating" and plc["Begin"] == 1:
            plc.set(Begin=2, Speed=100, Coating=120)

    plc, agent = await started()
    plc.order, plc.on_read, agent.deciding_s = ORDERS[1], replace, 6
    plc.raise_request(1)
    await sleep(8)
    assert [answer.state for answer in agent.answers] == ["superseded"]


@pytest.mark.parametrize("settle", [{"RspSeq": 0}, {"AckAccepted": True, "AckSeq": 1}])
@in_no_time
async def test_a_plc_that_takes_its_answer_and_goes_on_at_once_has_not_replaced_the_request(settle):
    def store(**values):
        plc.set(**values)
        if values.get("RspSeq") == 1:
            plc.set(**settle, Begin=2)

    plc, agent = await started()
    plc.store = store
    plc.raise_request(1)
    await sleep(1)
    assert [answer.state for answer in agent.answers] == ["written"]


@pytest.mark.parametrize("order", ORDERS)
@in_no_time
async def test_without_a_checksum_valid_stands_only_beside_the_values_decided(order):
    plc, _ = await started(plc=NO_CHECKSUM)
    plc.order = order
    for sequence, speed in enumerate((60, 0, 100), 1):
        plc.set(Begin=sequence, Speed=speed, CoilId=f"C{sequence}", ReqSeq=sequence)  # it clears nothing
        await sleep(1)
    right = {"C1": approx(formula(60)), "C3": approx(formula(100))}
    assert {tags["CoilIdEcho"] for tags in plc.history if tags["Valid"]} == right.keys()
    assert all(tags["Setpoint"] == right[tags["CoilIdEcho"]] for tags in plc.history if tags["Valid"])
    assert all(tags["Valid"] for tags in plc.history if tags["RspSeq"] == 3)


@pytest.mark.parametrize(("delay_s", "change", "taken"), [(0.3, 0, True), (0, 5, False), (3, 0, False)])
@in_no_time
async def test_a_value_that_is_stored_late_is_awaited_and_one_stored_otherwise_is_not_valid(
    delay_s, change, taken
):
    def store(**values):
        if setpoint := values.pop("Setpoint", None):
            asyncio.get_running_loop().call_later(delay_s, lambda: plc.set(Setpoint=setpoint + change))
        plc.set(**values)

    plc, agent = await started(plc=NO_CHECKSUM)
    plc.store = store
    assert await plc.ask(1) == (approx(formula()) if taken else None)
    await sleep(5)
    assert (plc["RspSeq"], plc["Valid"]) == (1, taken)
    assert agent.answers[0].detail == ("" if taken else "the PLC did not store s=Setpoint as sent")


@in_no_time
async def test_without_a_checksum_nothing_is_valid_while_a_write_with_no_reply_may_still_land():
    async def hold_back(writes, _deadline=None):
        if "s=Setpoint" not in [each.tag for each in writes]:
            return await write(writes)
        late.update({each.tag[2:]: each.value for each in writes})
        raise TimeoutError

    late = {}
    plc, agent = await started(plc=NO_CHECKSUM)
    write, agent.driver.write = agent.driver.write, hold_back
    plc.raise_request(1, Speed=60)
    await sleep(2)
    assert await plc.ask(2, Speed=100) is None
    assert (agent.answers[-1].state, plc["RspSeq"]) == ("failed", 0)
    plc.set(**late)
    assert await plc.ask(3, Speed=100) == approx(formula(100))
    assert len(agent.errors) == 1


@in_no_time
async def test_values_that_stood_already_do_not_show_that_a_lost_write_has_landed():
    async def lose(writes, _deadline=None):
        if "s=Setpoint" in [each.tag for each in writes]:
            raise TimeoutError
        await write(writes)

    plc, agent = await started(plc=NO_CHECKSUM)
    assert await plc.ask(1, "C", Speed=60)
    write, agent.driver.write = agent.driver.write, lose
    plc.raise_request(2, "C", Speed=60)
    await sleep(2)
    assert await plc.ask(3, "C", Speed=100) is None
    await sleep(5)
    assert await plc.ask(4, "C", Speed=100) == approx(formula(100))


@in_no_time
async def test_values_that_were_not_stored_are_not_committed_beside_an_old_valid_flag():
    plc, _ = await started(plc=NO_CHECKSUM)
    assert await plc.ask(1, Speed=60)
    plc.store = lambda Valid=None, Setpoint=None, **others: plc.set(**others)
    plc.set(Begin=2, CoilId="C2", Speed=100, ReqSeq=2)
    assert await plc.answer(lambda: plc["RspSeq"] == 2) is None


@pytest.mark.parametrize("left", [("String", "~0"), ("Int32", 2**31 - 1), ("Float", 2**24)])
@in_no_time
async def test_what_release_0_2_left_in_the_echo_is_no_other_agents_answer(left):
    _, agent = await started(MemoryPlc(CoilIdEcho=left))
    assert agent.faults == set()


@in_no_time
async def test_a_valid_flag_that_lands_late_is_taken_back():
    plc, _ = await started()
    plc.set(Valid=True)
    await sleep(0.6)
    assert plc["Valid"] is False


@pytest.mark.parametrize(
    ("limits", "tag", "nothing"),
    [([490, 570], ("Float", 1), 0), ([-50, 600], ("Float", 1), -1e30), ([0, 600], ("UInt16", 1), 65535)],
)
@in_no_time
async def test_no_recommendation_is_a_finite_value_outside_the_limits(limits, tag, nothing):
    plc, _ = await started(MemoryPlc(Setpoint=tag), setpoint={"limits": limits})
    assert await plc.ask(1, Speed=math.nan) is None
    assert (plc["RspSeq"], plc["Valid"], plc["Setpoint"]) == (1, False, approx(nothing))


@pytest.mark.parametrize("timeout_ms", [None, 1000])
@pytest.mark.parametrize("changes", [{}, NO_CHECKSUM])
@pytest.mark.parametrize("slow", ["notice", "decide", "write"])
@in_no_time
async def test_nothing_is_left_valid_that_came_after_the_plcs_timeout(timeout_ms, changes, slow):
    def store_slowly(**values):
        if values.get("Valid"):
            asyncio.get_running_loop().seconds += timeout_s
            plc.store = plc.set
        plc.set(**values)

    timeout_s = (timeout_ms or 5000) / 1000
    plc, agent = await started(plc=changes | {"timeout_ms": timeout_ms})
    await sleep(0.1)
    plc.raise_request(1)
    if slow == "notice":
        asyncio.get_running_loop().seconds += timeout_s
    elif slow == "decide":
        agent.deciding_s = timeout_s
    else:
        plc.store = store_slowly
    await sleep(3 * timeout_s)
    assert not plc["Valid"]
    assert [answer.state for answer in agent.answers] == ([] if slow == "notice" else ["failed"])
    agent.deciding_s = 0
    assert await plc.ask(2) == approx(formula())


@in_no_time
async def test_a_requests_time_is_never_later_than_the_plc_asked_even_with_no_notifications():
    plc, agent = await started()
    plc.notifying = False
    await sleep(0.1)
    asked = now()
    assert await plc.ask(1) == approx(formula())
    await sleep(0.1)
    assert asked - 0.5 <= agent.answers[0].time - WALL <= asked
    await sleep(4)
    assert agent.faults == {Fault.PLC_SILENT}
    await sleep(10)
    assert agent.faults == {Fault.PLC_SILENT}  # a new subscription's first value proves nothing


@in_no_time
async def test_the_request_found_on_connecting_and_a_restart_of_the_plc_are_passed_on_unanswered():
    plc = MemoryPlc()
    plc.raise_request(7, "OLD")
    plc.set(Valid=True)
    plc, agent = await started(plc)
    assert not plc["Valid"]
    assert await plc.ask(8) == approx(formula())
    plc.set(Begin=0, ReqSeq=0, CoilId="")
    await sleep(1)
    assert await plc.ask(1) == approx(formula())
    await sleep(1)
    assert [answer.coil_id for answer in agent.answers] == ["C8", "C1"]
    assert agent.unanswered == [(7, "OLD"), (0, "")]


@in_no_time
async def test_a_heartbeat_that_stops_means_that_coils_may_be_missed():
    plc, agent = await started(plc={"heartbeat": "s=PlcBeat"})
    await sleep(10)
    assert agent.unanswered == [(0, ""), (None, "")]
    assert await plc.ask(1) is None


@pytest.mark.parametrize("lag_s", [0.02, 0.05, 0.1])
@in_no_time
async def test_a_coil_id_trigger_waits_for_its_inputs(lag_s):
    plc, agent = await started(mode="shadow", plc=NO_BEGIN | {"trigger": "s=CoilId"})
    for speed in (60, 70, 80):
        plc.set(CoilId=f"at {speed}")
        await sleep(lag_s)
        plc.set(Speed=speed)
        await sleep(0.2)
    assert [(a.coil_id, a.values["speed"]) for a in agent.answers] == [(f"at {v}", v) for v in (60, 70, 80)]
    assert agent.writes == []


@pytest.mark.parametrize("mode", ["shadow", "live"])
@in_no_time
async def test_without_begin_a_request_that_is_being_written_over_is_not_decided(mode):
    plc, agent = await started(mode=mode, plc=NO_BEGIN)
    plc.set(CoilId="A", Speed=60, Coating=75, ReqSeq=1)
    plc.set(CoilId="B", Speed=115)
    await sleep(0.1)
    plc.set(Coating=108, ReqSeq=2)
    await sleep(1)
    assert [(a.coil_id, a.sequence, a.decision.setpoint) for a in agent.answers] == [
        ("B", 2, approx(formula(115, 108)))
    ]


@in_no_time
async def test_without_begin_a_live_measurement_does_not_hold_up_the_answer_for_ever():
    plc, _ = await started(plc=NO_BEGIN)
    plc.on_read = lambda _: plc.set(Thickness=plc["Thickness"] + 1e-6)
    asked = now()
    assert await plc.ask(1) == approx(formula())
    assert now() - asked < 0.6


@pytest.mark.parametrize("changes", [NO_BEGIN, BOOLEAN])
@in_no_time
async def test_in_shadow_a_plc_that_hurries_on_loses_no_coil_and_no_result(changes):
    plc, agent = await started(mode="shadow", plc=changes)
    for count in range(1, 6):
        plc.set(Speed=60 + count, CoilId=f"C{count}", ReqSeq=count, Request=True)
        await sleep(0.02)
        plc.set(ResCoilId=f"C{count}", Measured=500 + count, ResSeq=count)
        await sleep(0.04)
        plc.set(Request=False)
    await sleep(1)
    assert [(a.coil_id, a.values["speed"]) for a in agent.answers] == [(f"C{n}", 60 + n) for n in range(1, 6)]
    assert [(o.coil_id, o.after) for o in agent.outcomes] == [(f"C{n}", n) for n in range(1, 6)]


@pytest.mark.parametrize("order", ORDERS)
@in_no_time
async def test_an_acknowledgement_that_comes_in_mid_read_keeps_its_own_flag(order):
    def acknowledge(name):
        if name == "AckSeq":
            plc.set(AckAccepted=True, AckSeq=1)

    plc, agent = await started()
    await plc.ask(1)
    plc.notifying = False
    plc.order, plc.on_read = order, acknowledge
    await sleep(1)
    assert agent.acks == [("C1", 1, True)]


@pytest.mark.parametrize(
    ("acknowledged", "passed_on"), [(5, [("NOW", 5, True)]), (4, [(None, 4, True)]), (3, []), (6, [])]
)
@in_no_time
async def test_an_acknowledgement_found_on_connecting_counts_only_for_the_request_beside_it_or_before_it(
    acknowledged, passed_on
):
    plc = MemoryPlc()
    plc.raise_request(5, "NOW")
    plc.set(AckAccepted=True, AckSeq=acknowledged, ResCoilId="OLD", ResSeq=3)
    plc, agent = await started(plc)
    await plc.ask(6)
    await sleep(1)
    assert agent.acks == passed_on
    assert [(outcome.coil_id, outcome.counter, outcome.found) for outcome in agent.outcomes] == [
        ("OLD", 3, True)
    ]


@in_no_time
async def test_an_unreadable_good_is_unknown():
    plc, agent = await started(MemoryPlc(Good=("Boolean", True)), plc={"result": {"good": "s=Good"}})
    for count, (good, unreadable) in enumerate([(True, ()), (False, ()), (True, {"Good"})], 1):
        plc.unreadable = unreadable
        plc.set(Good=good, ResCoilId="C", ResSeq=count)
        await sleep(0.1)
    assert [outcome.good for outcome in agent.outcomes] == [True, False, None]


@pytest.mark.parametrize(
    ("rules", "goods"), [({"map": {1: "true", 2: "false"}}, [None, True, False]), ({}, [False, True, True])]
)
@in_no_time
async def test_a_coded_good_is_read_through_its_map_as_in_a_feed(rules, goods):
    result = {"good": {"node": "s=Good"} | rules}
    plc, agent = await started(MemoryPlc(Good=("Int32", 0)), plc={"result": result})
    for code in range(3):
        plc.set(Good=code, ResCoilId="C", ResSeq=code + 1)
        await sleep(0.1)
    assert [outcome.good for outcome in agent.outcomes] == goods


@in_no_time
async def test_coil_ids_that_are_not_utf_8_stay_distinct_and_are_echoed_as_they_came():
    buffers = dict.fromkeys(["CoilId", "CoilIdEcho"], ("Byte", bytes(4)))
    plc, agent = await started(MemoryPlc(**buffers), plc=NO_CHECKSUM)
    for sequence, coil in enumerate([b"\xbe\xed7\0", b"\xbe\xee7\0", b"A\x01  ", b"A\x02  "], 1):
        assert await plc.ask(sequence, coil) == approx(formula())
    await sleep(0.1)
    assert [answer.coil_id for answer in agent.answers] == [r"\xbe\xed7", r"\xbe\xee7", r"A\x01", r"A\x02"]


async def raise_flag(plc, coil, **inputs):
    plc.set(**inputs, CoilId=coil, Request=True)
    await sleep(0.01)
    return await plc.answer(lambda: plc["Done"])


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("checksum", [None, "s=Checksum"])
@pytest.mark.parametrize("notifying", [True, False])
@in_no_time
async def test_a_boolean_request_gets_its_answer_then_done_and_its_fall_acknowledges(
    order, checksum, notifying
):
    plc, agent = await started(plc=BOOLEAN | {"outputs": BOOLEAN["outputs"] | {"checksum": checksum}})
    plc.order, plc.notifying = order, notifying
    for coil, speed, taken in (("A", 60, True), ("A", 70, False), ("B", 0, False)):
        assert await raise_flag(plc, coil, Speed=speed) == (approx(formula(speed)) if speed else None)
        first_done = next(tags for tags in plc.history if tags["Done"])
        assert (first_done["Setpoint"], first_done["Valid"]) == (plc["Setpoint"], bool(speed))
        await sleep(6)
        assert plc["Valid"] is bool(speed)  # for as long as the PLC holds its request
        plc.set(AckAccepted=taken, Request=False)
        await sleep(0.6)
        assert (plc["Done"], plc["Valid"]) == (False, False)
        del plc.history[:]
    assert agent.acks == [("A", None, True), ("A", None, False), ("B", None, False)]
    assert (len(agent.answers), agent.unanswered) == (3, [(None, "")])


@in_no_time
async def test_a_count_that_acknowledges_ends_the_answer_before_a_hasty_plc_asks_again():
    plc, agent = await started(plc=BOOLEAN | {"ack": {"sequence": "s=AckSeq"}})
    for count in range(1, 4):
        assert (plc["Done"], plc["Valid"]) == (False, False)
        assert await raise_flag(plc, f"C{count}", Speed=60 + count) == approx(formula(60 + count))
        plc.set(AckAccepted=count != 2, AckSeq=count)
        await sleep(0.06)
        plc.set(Request=False)
    await sleep(1)
    assert agent.acks == [("C1", None, True), ("C2", None, False), ("C3", None, True)]


@pytest.mark.parametrize("answered", [True, False])
@in_no_time
async def test_a_flag_that_is_high_on_connecting_gets_done_and_no_valid_answer(answered):
    plc = MemoryPlc()
    plc.set(CoilId="OLD", Request=True, Valid=answered, Done=answered)
    plc, agent = await started(plc, plc=BOOLEAN)
    await sleep(1)
    assert (plc["Done"], plc["Valid"], agent.answers) == (True, False, [])
    plc.set(Request=False)
    await sleep(0.1)
    assert await raise_flag(plc, "NEW") == approx(formula())


@pytest.mark.parametrize("notifying", [False, True])
@in_no_time
async def test_a_fall_that_no_read_sees_still_ends_the_answer(notifying):
    plc, _ = await started(plc=BOOLEAN)
    await raise_flag(plc, "A", Speed=60)
    plc.notifying = notifying
    plc.set(Request=False)
    plc.set(Speed=100, CoilId="B", Request=True)
    await sleep(1)
    assert await plc.answer(lambda: plc["Done"]) == approx(formula(100))


@pytest.mark.parametrize("ack", [None, {"sequence": None}])
@pytest.mark.parametrize("held_s", [0, 0.02])
@pytest.mark.parametrize("low_s", [0, 0.001, 0.002, 0.003, 0.004, 0.005, 0.02])
@in_no_time
async def test_a_plc_that_takes_the_old_answer_for_the_same_coil_closes_the_latch(ack, held_s, low_s):
    plc, agent = await started(plc=BOOLEAN | {"ack": ack})
    await raise_flag(plc, "A", Speed=60)
    plc.set(AckAccepted=True, Request=False)
    await sleep(low_s)
    plc.set(Speed=100, AckAccepted=False, Request=True)
    taken = await plc.answer(lambda: plc["Done"])
    await sleep(held_s)
    plc.set(AckAccepted=True, Request=False)
    await sleep(1)
    assert (taken, agent.faults) in [
        (approx(formula(100)), set()),
        (approx(formula(60)), {Fault.PLC_TOOK_OLD_ANSWER}),
    ]


@pytest.mark.parametrize("changes", [{}, NO_BEGIN, BOOLEAN])
@pytest.mark.parametrize("polled", [False, True])
@pytest.mark.parametrize("lead_s", [0, 0.3])
@in_no_time
async def test_a_result_that_comes_with_its_request_or_just_before_follows_the_decision(
    changes, polled, lead_s
):
    plc = MemoryPlc()
    plc.polled = polled
    plc, agent = await started(plc, mode="shadow", plc=changes)
    for count, coil in enumerate("ABCD", 1):
        plc.set(Begin=count, CoilId=coil, ResCoilId=coil, Measured=500 + count, ResSeq=count)
        await sleep(lead_s)
        plc.set(ReqSeq=count, Request=True)
        await sleep(0.5)
        plc.set(Request=False)
    assert [(o.coil_id, o.after) for o in agent.outcomes] == list(zip("ABCD", range(1, 5), strict=True))


@in_no_time
async def test_a_plc_with_no_subscriptions_is_polled_and_that_is_no_fault():
    plc = MemoryPlc()
    plc.polled = True
    plc, agent = await started(plc)
    for count in range(1, 4):
        asked = now()
        assert await plc.ask(count) == approx(formula())
        assert now() - asked < 0.15
        plc.set(ResCoilId=f"C{count}", ResSeq=count)
        await sleep(5)
    assert (agent.faults, len(agent.outcomes), agent.driver.watched) == (set(), 3, set())


@in_no_time
async def test_the_same_coil_asked_for_over_its_old_answer_closes_the_latch_whatever_the_plc_does_next():
    plc, agent = await started(plc=BOOLEAN)
    await raise_flag(plc, "A", Speed=60)
    plc.set(Request=False)
    plc.set(Speed=100, Request=True)
    await sleep(1)
    assert (plc["Done"], plc["Valid"], agent.faults) == (True, False, {Fault.PLC_TOOK_OLD_ANSWER})


async def ask_again_at_once():
    plc, agent = await started(plc=BOOLEAN)
    await raise_flag(plc, "A", Speed=60)
    plc.set(AckAccepted=True, Request=False)
    plc.set(Speed=100, CoilId="B", Request=True)
    return plc, agent


@pytest.mark.parametrize(("held_s", "accepted"), [(1, True), (0.06, False)])
@in_no_time
async def test_a_plc_that_may_have_taken_the_last_answer_raises_an_alarm_and_is_not_believed(
    held_s, accepted
):
    plc, agent = await ask_again_at_once()
    await sleep(held_s)
    plc.set(AckAccepted=accepted, Request=False)
    await sleep(1)
    assert agent.faults == {Fault.PLC_HASTY} and ("B", None, True) not in agent.acks
    assert await raise_flag(plc, "C") == approx(formula(100))
    plc.set(AckAccepted=True, Request=False)
    await sleep(1)
    assert agent.acks[-1] == ("C", None, True)


@pytest.mark.parametrize("pause_s", [0, 1])
@in_no_time
async def test_a_plc_that_has_accepted_the_last_coils_answer_gets_no_more(pause_s):
    plc, agent = await ask_again_at_once()
    await sleep(0.06)
    plc.set(Request=False)
    await sleep(pause_s)
    assert await raise_flag(plc, "C") is None and plc["Done"]
    await sleep(1)
    assert agent.faults == {Fault.PLC_TOOK_OLD_ANSWER}


@in_no_time
async def test_a_pulse_that_no_read_sees_is_a_missed_coil():
    plc, agent = await started(mode="shadow", plc=BOOLEAN)
    plc.set(CoilId="A", Request=True)
    plc.set(Request=False)
    await sleep(1)
    assert (agent.answers, agent.unanswered[1:]) == ([], [(None, "")])


@pytest.mark.parametrize(
    ("changes", "tags", "complaint"),
    [
        ({"trigger": "s=Request", "begin": None}, {}, "answered with outputs.done"),
        (BOOLEAN | {"trigger": "s=ReqSeq"}, {}, "must be a Boolean"),
        (BOOLEAN | {"begin": "s=Begin"}, {}, "plc.begin goes only with a counter"),
        ({"ack": {"sequence": None}}, {}, "plc.ack needs its sequence"),
        (
            {"outputs": {"setpoint": {"node": "s=Setpoint", "scale": 10}}},
            {"Setpoint": ("Int16", 0)},
            "within 4",
        ),
    ],
)
@in_no_time
async def test_tags_that_cannot_do_their_job_are_refused(changes, tags, complaint):
    _, agent = await started(MemoryPlc(**tags), plc=changes)
    assert (agent.errors[0].fault, agent.writes) == (Fault.PLC_MAPPING, [])
    assert complaint in str(agent.errors[0])


@pytest.mark.parametrize(("kind", "scale"), [("Int16", 1000), ("Int16", 0.01), ("SByte", 1)])
@in_no_time
async def test_a_mill_is_refused_integer_forces_that_are_too_coarse_or_too_short(kind, scale):
    law = {"law": "bending", "ranges": [[100, 2300]] * 2, "limits": None, "unit": None, "formula": None}
    inputs = dict.fromkeys(["B", "target", "h1", "h2", "Fb1", "Fb2"], "s=Speed")
    outputs = {"setpoint": {"node": "s=Setpoint", "scale": scale}}
    plc = MemoryPlc(Setpoint=(kind, [0, 0]))
    _, agent = await started(plc, plc={"inputs": inputs, "outputs": outputs}, setpoint=law)
    assert "cannot hold 100 to 2300" in str(agent.errors[0])
