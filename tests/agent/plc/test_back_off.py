"""How often the agent tries again."""

import pytest

from millside.core.faults import Fault
from millside.plc.driver import LinkError
from millside.plc.link import BackOff


def tries_within(seconds, error, session_s=None):
    back_off, now, tries = BackOff(), 0, 0
    while now < seconds:
        tries += 1
        now += back_off.pause_s(error, session_s)
    return tries


@pytest.mark.parametrize(
    "error",
    [
        LinkError("", Fault.PLC_MAPPING),
        LinkError("", Fault.PLC_WRITE),
        LinkError("", Fault.PLC_FULL),
        ConnectionResetError(),
        ValueError("nonsense from the peer"),
    ],
)
def test_a_plc_that_refuses_gets_at_most_8_sessions_in_20_s(error):
    assert 4 <= tries_within(20, error, session_s=0) <= 8


def test_a_wrong_password_stays_under_five_logins_for_minutes():
    assert tries_within(240, LinkError("", Fault.PLC_LOGIN)) == 4


@pytest.mark.parametrize(
    ("error", "session_s"),
    [(TimeoutError(), 2), (ConnectionRefusedError(), None), (LinkError("moved"), 3600)],
)
def test_a_link_that_is_lost_is_tried_again_at_once_whatever_came_before(error, session_s):
    back_off = BackOff()
    for _ in range(9):
        back_off.pause_s(LinkError("", Fault.PLC_LOGIN), None)
    assert back_off.pause_s(error, session_s) == 0.5
