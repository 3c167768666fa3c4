from tests.support.chaos import Chaos


def test_no_wrong_setpoint_is_applied_whatever_goes_wrong(plc, agent, broker, bundle, newer):
    verdict = Chaos(plc, agent, broker, [bundle, newer], seed=1).run(300, quick_share=0.2, slow_share=0.05)
    assert (verdict["wrong"], verdict["unrecorded"], verdict["never published"]) == ([], [], [])
    assert verdict["applied"] > 200
