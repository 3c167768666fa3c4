"""The fallback switch, as the command line, the web page and the OPC UA server all work it."""

import getpass
import json
import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from millside.core.faults import Fault
from millside.core.records import Switch
from millside.core.state import RESETTABLE, fallback_requests, fallback_switch
from millside.core.status import FallbackState, Status
from millside.errors import MillsideError
from millside.journal.database import JournalError
from millside.journal.state_folder import Whereabouts

MAX_REASON = 500
CONFIRM_S = 10  # an agent that is just starting needs most of it
ALL_LATCHES = tuple(latch.key for latch in (*RESETTABLE, Fault.FORMULA_OFF))


@dataclass(frozen=True)
class Switched:
    changes: list[Switch]  # those that did not stand so already
    before: FallbackState
    state: FallbackState  # now
    agent: Status | None  # None if the line has no running agent


def shell_user() -> str:
    try:
        name = os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):
        return f"uid {os.getuid()}"
    return one_line(name[:MAX_REASON])


def one_line(why: str) -> str:
    if len(why) > MAX_REASON:
        raise MillsideError(f"a reason may have {MAX_REASON} characters at most")
    text = why.encode(errors="replace").decode()  # a terminal may send bytes that are not UTF-8
    return "".join(c if c.isprintable() else " " for c in text).strip()


def set_switches(
    where: Whereabouts, names: Collection[str], on: bool, who: str, why: str, only: Collection[str] = ()
) -> Switched:
    """Works fallback switches, or opens latches. It returns only when the line's running agent has confirmed
    them, or when there is none: an agent that starts later reads them before its first coil.

    With `only`, switching off leaves each request standing that is not one of those.
    """

    def held(state: FallbackState) -> set[str]:
        return {*state.latches, *(fallback_switch(ask.channel) for ask in state.asks)} & set(names)

    def taken(status: Status) -> bool:
        if on:
            return held(status.fallback) == set(names)
        with where.open_journal() as journal:  # the agent may have closed a latch again by now
            return held(status.fallback) == held(fallback_state(journal.switches()))

    wanted = [Switch(name, on, who, one_line(why)) for name in names]
    with where.open_journal() as journal:
        before = journal.switches()
        changes = [change for switch in wanted if (change := _change(before.get(switch.name), switch))]
        asks = fallback_requests({change.name: before[change.name] for change in changes}) if only else []
        if left := [(ask.who, ask.why) for ask in asks if str(ask) not in only]:
            changes.append(Switch(changes[0].name, True, *left[-1], json.dumps(left[:-1])))
        if changes:
            journal.record_switches(*changes)
        state = fallback_state(journal.switches())
    agent = confirmed(where, taken)
    if on and agent and agent.alarm(Fault.SECOND_AGENT):
        raise JournalError(
            "the switch is recorded, but it does NOT ACT: another agent is serving this PLC, and this one "
            "only stands by. Work the switch on that agent, or stop it"
        )
    return Switched(changes, fallback_state(before), agent.fallback if agent else state, agent)


def confirmed(where: Whereabouts, taken: Callable[[Status], bool]) -> Status | None:
    """The status of the agent once it has taken a switch, or None if no agent runs."""
    try:
        return where.wait_until(taken, CONFIRM_S)
    except MillsideError as error:
        raise JournalError(
            f"the switch is recorded, but NOT CONFIRMED: {error}. Restart the agent, or stop it"
        ) from None


def _change(standing: Switch | None, wanted: Switch) -> Switch | None:
    """Switching on joins those who ask through that channel already, and switching off ends it for all."""
    if standing is None:
        return wanted if wanted.on else None
    if not wanted.on:
        return wanted
    asks = [(ask.who, ask.why) for ask in fallback_requests({standing.name: standing})]
    if (wanted.who, wanted.why) in asks:  # a SCADA may write the same every second
        return None
    others = [(who, why) for who, why in asks if who != wanted.who]
    return replace(wanted, value=json.dumps(others) if others else "")


def fallback_state(switches: dict[str, Switch]) -> FallbackState:
    asks = tuple(fallback_requests(switches))
    latches = tuple(latch.key for latch in RESETTABLE if latch.key in switches)
    return FallbackState(on=bool(asks), asks=asks, latches=latches)
