import pytest

from tests.support.chaos import Chaos, byte_chaos
from tests.support.operations.plants import PLANTS
from tests.support.operations.shift import ACTS, Shift


def test_no_wrong_setpoint_is_applied_whatever_goes_wrong(plc, agent, broker, bundle, newer):
    verdict = Chaos(plc, agent, broker, [bundle, newer], seed=1).run(300, quick_share=0.2, slow_share=0.05)
    assert (verdict["wrong"], verdict["unrecorded"], verdict["never published"]) == ([], [], [])
    assert verdict["applied"] > 200


@pytest.mark.parametrize("protocol", ["s7", "modbus"])
def test_nor_is_one_whatever_goes_wrong_with_an_s7_or_modbus_link(protocol, tmp_path, bundle):
    with byte_chaos(protocol, tmp_path, [bundle], seed=1) as chaos:
        chaos.slow_faults = ["refused_write", "late_write", "cut_link", "plc_restart"]
        verdict = chaos.run(60, quick_share=0.35, slow_share=0)
    assert (verdict["wrong"], verdict["unrecorded"], verdict["never published"]) == ([], [], [])
    assert verdict["applied"] > 35


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    return tmp_path_factory.mktemp("bundles")


@pytest.mark.parametrize("law", PLANTS)
def test_nothing_that_people_do_to_a_running_line_gives_a_wrong_setpoint(law, bundles, tmp_path):
    shift = Shift(PLANTS[law], tmp_path, bundles, seed=1)
    faults = shift.run(300, act_share=0.4)
    assert faults == {kind: [] for kind in faults}
    assert min(shift.acts.values()) >= 2
    assert min(shift.counts["model"], shift.counts["formula"], shift.counts["corrected"]) > 10
    assert law != "bending" or shift.counts["trimmed"] > 30


@pytest.mark.parametrize("protocol", ["s7", "modbus"])
@pytest.mark.parametrize("law", PLANTS)
def test_nor_does_anything_that_they_do_to_an_s7_or_modbus_line(law, protocol, bundles, tmp_path):
    shift = Shift(PLANTS[law], tmp_path, bundles, seed=1, protocol=protocol)
    faults = shift.run(90, act_share=0.8)
    assert faults == {kind: [] for kind in faults}
    assert len(shift.acts) >= len(ACTS)
    assert min(shift.counts["model"], shift.counts["formula"]) > 5
