import asyncio
import json
from types import SimpleNamespace

import pytest
from asyncua import ua
from asyncua.ua.uaerrors import BadInvalidArgument, BadTypeMismatch, BadUserAccessDenied

from millside.core.faults import Fault
from tests.agent.frontend.site import PASSWORD
from tests.agent.frontend.ua import client_for, eventually, node, read
from tests.support.agent import formula

ANSWER = ("Answer.Valid", "Answer.CoilId", "Answer.Setpoint")


async def test_a_client_browses_to_the_setpoint_that_the_plc_took_and_its_unit(site):
    async with client_for(site.opcua_url) as client:
        applied = site.plc.ask("B-17").applied
        await eventually(lambda: read(client, "Answer.CoilId", "Answer.Source"), ["B-17", "formula"])
        index = await client.get_namespace_index("urn:millside")
        setpoint = await client.nodes.objects.get_child(
            [f"{index}:{n}" for n in ("Millside", "Answer", "Setpoint")]
        )
        assert await setpoint.read_value() == pytest.approx(applied)
        unit = await (await setpoint.get_child("EngineeringUnits")).read_value()
        assert (unit.DisplayName.Text, unit.UnitId) == ("°C", 4408652)
        (whole,) = await read(client, "Answer.Json")
        assert json.loads(whole)["setpoint"] == pytest.approx(applied)


async def test_a_coil_with_no_recommendation_leaves_no_setpoint_behind(site):
    async with client_for(site.opcua_url) as client:
        site.plc.ask("good")
        site.plc.ask("bad", Speed=999)
        await eventually(lambda: read(client, *ANSWER), [False, "bad", "BadNoData"])
        names = "Status.Health", "Status.HealthCode", "Alarms.Active.input_range", "Alarms.Action"
        assert await read(client, *names) == ["out_of_specification", 3, True, Fault.INPUT_RANGE.action]
        site.plc.ask()
        await eventually(lambda: read(client, *names), ["good", 0, False, ""])


async def test_no_reader_sees_a_mixed_answer_as_valid_and_an_old_one_expires(site):
    """The subscriber is the plainest kind: it keeps the latest value of each node."""
    latest, seen = {}, []

    def notified(changed, value, _):
        latest[changed.nodeid.Identifier] = value
        seen.append([latest.get(name) for name in ANSWER])

    async with client_for(site.opcua_url) as client:
        subscription = await client.create_subscription(
            100, SimpleNamespace(datachange_notification=notified)
        )
        await subscription.subscribe_data_change([node(client, name) for name in ANSWER])
        asking = asyncio.create_task(
            asyncio.to_thread(lambda: [site.plc.ask(f"M{v}", Speed=v) for v in range(60, 80)])
        )
        while not asking.done():
            seen.append(await read(client, *ANSWER))
        await eventually(lambda: read(client, *ANSWER[:2]), [False, "M79"])
        await eventually(lambda: asyncio.sleep(0, latest["Answer.Valid"]), False)
    valid = [(int(coil[1:]), setpoint) for on, coil, setpoint in seen if on and coil and coil[0] == "M"]
    assert len(set(valid)) > 3
    assert [setpoint for _, setpoint in valid] == pytest.approx([formula(speed) for speed, _ in valid])


async def test_values_go_bad_while_the_agent_is_silent(site):
    async with client_for(site.opcua_url) as client:
        site.plc.ask("S1")
        names = *ANSWER, "Status.Online", "Status.Health", "Fallback.On"
        with site.frozen():
            bad = "BadNoCommunication"
            await eventually(lambda: read(client, *names), [False, bad, bad, False, "failure", bad])
        await eventually(lambda: read(client, "Answer.CoilId", "Status.Online"), ["S1", True])


async def test_a_user_with_the_right_switches_the_fallback_by_method_or_by_writing(site):
    async with client_for(site.opcua_url, "anna") as client:
        await node(client, "Fallback").call_method("2:Switch", True, "gauge is being calibrated")
        switch = site.switches()["fallback.opcua"]
        assert (switch.who, switch.why) == ("anna", "gauge is being calibrated")
        await eventually(lambda: read(client, "Fallback.On", "Fallback.Request"), [True, True])
        await node(client, "Fallback.Request").write_value(True)
        assert site.switches()["fallback.opcua"] == switch
        await node(client, "Fallback.Request").write_value(False)
        assert not site.switches()


@pytest.mark.parametrize("user", [None, "visitor"])
async def test_others_cannot_switch_it(site, user):
    async with client_for(site.opcua_url, user) as client:
        with pytest.raises(BadUserAccessDenied):
            await node(client, "Fallback.Request").write_value(True)
        with pytest.raises(BadUserAccessDenied):
            await node(client, "Fallback").call_method("2:Switch", True, "why not")
    assert not site.switches()


async def test_a_user_who_was_removed_loses_the_right_in_an_open_session(site):
    site.users.add("leaver", PASSWORD, ["fallback"])
    async with client_for(site.opcua_url, "leaver") as client:
        site.users.remove("leaver")
        with pytest.raises(BadUserAccessDenied):
            await node(client, "Fallback.Request").write_value(True)


async def test_the_switch_takes_only_a_plain_boolean_and_a_proper_reason(site):
    bad_status = ua.DataValue(ua.Variant(True), ua.StatusCode(ua.StatusCodes.BadSensorFailure))
    async with client_for(site.opcua_url, "anna") as client:
        for value in ("false", 2, 1.0, [True], bad_status):
            with pytest.raises(BadTypeMismatch):
                await node(client, "Fallback.Request").write_value(value)
        for arguments in ([True], [True, " "], ["on", "why"], [True, "x" * 501]):
            with pytest.raises(BadInvalidArgument):
                await node(client, "Fallback").call_method("2:Switch", *arguments)
    assert not site.switches()


async def test_resetting_a_latch_takes_a_right_of_its_own(site):
    site.switch("fallback_latched", True)
    async with client_for(site.opcua_url, "anna") as client:
        with pytest.raises(BadUserAccessDenied):
            await node(client, "Fallback").call_method("2:Reset", "looks fine")
    async with client_for(site.opcua_url, "engineer") as client:
        await node(client, "Fallback").call_method("2:Reset", "new bundle")
    assert not site.switches()
