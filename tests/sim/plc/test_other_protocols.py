"""`millside simulate plc` for S7 and Modbus line files, against a real agent."""

import pytest
import yaml

from millside_sim.plants.history import make_plant
from tests.support import millside
from tests.support.agent import formula

# A Boolean handshake, with what old PLCs have: scaled integers, flags that share a word, and short ids.
OLD_PLCS = {
    "s7": """
        url: s7://plc?slot=2
        trigger: M3.1:BOOL
        coil_id: DB1:0:DINT
        inputs:
          speed: {node: 'I4:INT', scale: 0.1, range: [20, 200]}
          coating: {node: 'DB2:0:LREAL', range: [40, 200]}
        outputs:
          {setpoint: {node: 'DB1:4:INT', scale: 0.1}, valid: 'M3.0:BOOL', done: 'M3.2:BOOL',
           coil_id: 'DB1:6:DINT'}
        ack: {accepted: 'Q0.7:BOOL'}
    """,
    "modbus": """
        url: modbus://plc?unit=7&word_order=little
        trigger: discrete:9
        coil_id: input:0:STRING[4]
        inputs:
          speed: {node: 'input:4:INT', scale: 0.1, range: [20, 200]}
          coating: {node: 'input:400:REAL', range: [40, 200]}
        outputs:
          {setpoint: {node: 'holding:1:INT', scale: 0.1}, valid: 'holding:0.3', done: 'holding:0.9',
           coil_id: 'holding:2:STRING[4]'}
        ack: {accepted: 'holding:0.4'}
    """,
}


def use(rehearsal, settings):
    rehearsal.url = settings["plc"]["url"]
    rehearsal.use(settings)


@pytest.mark.parametrize(("protocol", "kind"), [("s7", "cgl"), ("modbus", "hsm")])
def test_a_shipped_line_gets_its_setpoints_applied_and_its_results_recorded(rehearsal, protocol, kind):
    path = rehearsal.agent.folder / "shipped.yaml"
    millside("init", kind, "--protocol", protocol, "--out", path)
    settings = yaml.safe_load(path.read_bytes()) | {"mode": "live", "bundle": None}
    settings["plc"]["timeout_ms"] = 20_000
    use(rehearsal, settings)
    coils, plant = rehearsal.coils("--coils", 5), make_plant(kind)
    entries = rehearsal.agent.entries()
    first, asked = plant.next_coil().values, entries[0].decision.request.values
    assert asked == pytest.approx({name: first[name] for name in asked}) and len(asked) > 12
    for coil, entry in zip(coils, entries, strict=True):
        assert (coil["coil_id"], coil["applied"]) == (entry.decision.request.coil_id, entry.ack.accepted)
        assert coil["setpoint"] == pytest.approx(entry.decision.setpoint, abs=0.01)
        assert coil["measured"] == pytest.approx(entry.outcome.measured) and coil["applied"]


@pytest.mark.parametrize(("protocol", "ids"), [("s7", ["1", "2", "3"]), ("modbus", ["0001", "0002", "0003"])])
def test_a_boolean_handshake_is_served_in_the_types_that_its_addresses_state(rehearsal, protocol, ids):
    plc = yaml.safe_load(OLD_PLCS[protocol]) | {"timeout_ms": 20_000}
    use(rehearsal, rehearsal.agent.settings | {"plc": plc})
    coils, entries = rehearsal.coils("--coils", 3), rehearsal.agent.entries()
    requests = [entry.decision.request for entry in entries]
    assert [coil["coil_id"] for coil in coils] == [request.coil_id for request in requests] == ids
    expected = [formula(request.values["speed"], request.values["coating"]) for request in requests]
    assert [coil["setpoint"] for coil in coils] == pytest.approx(expected, abs=0.051)
    assert requests[0].values["speed"] == pytest.approx(make_plant("cgl").next_coil().values["speed"])
    assert [entry.ack.accepted for entry in entries] == [True] * 3
