import pytest

from tests.support.chaos import Chaos
from tests.support.operations.plants import PLANTS
from tests.support.operations.shift import Shift


def test_no_wrong_setpoint_is_applied_whatever_goes_wrong(plc, agent, broker, bundle, newer):
    verdict = Chaos(plc, agent, broker, [bundle, newer], seed=1).run(300, quick_share=0.2, slow_share=0.05)
    assert (verdict["wrong"], verdict["unrecorded"], verdict["never published"]) == ([], [], [])
    assert verdict["applied"] > 200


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
