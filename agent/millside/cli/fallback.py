from contextlib import suppress
from pathlib import Path

import click

from millside.cli.options import path_option, reason_option
from millside.core.faults import Fault
from millside.core.line import Line
from millside.core.state import fallback_switch
from millside.errors import MillsideError
from millside.journal.state_folder import Whereabouts, check_owner, locate
from millside.journal.switches import ALL_LATCHES, Switched, set_switches, shell_user
from millside.linefile import find_line, load_line


@click.command()
@click.argument("action", type=click.Choice(["on", "off", "reset"], case_sensitive=False))
@reason_option
@click.option("--all", "everywhere", is_flag=True, help="With off: also undo the web page's and OPC UA's.")
@path_option
def fallback(action: str, reason: str, everywhere: bool, path: Path | None) -> None:
    """Switch to the formula (on) or back to the model (off), or open the agent's own latches (reset).

    It takes effect at the next coil, and lasts across restarts. It fails unless a running agent confirms it.
    The fallback stays on while the PLC, the web page or an OPC UA client still asks for it.
    """
    path = find_line(path)
    channels = ("cli", "web", "opcua") if everywhere else ("cli",)
    names = {
        "on": [fallback_switch("cli")],
        "off": [*map(fallback_switch, channels), Fault.SWITCHES_LOST.key],
        "reset": list(ALL_LATCHES),
    }[action]
    where = locate(path)
    switched = set_switches(where, names, action == "on", shell_user(), reason)
    _report(action, switched, where.line)
    if switched.agent is None:
        click.echo(
            f"No agent is running. This holds for one that starts with the state in {where.state_dir}."
        )
    elif action == "on" and (line := _moved(path, where.state_dir)):
        set_switches(Whereabouts(line.state_dir, line=line), names, True, shell_user(), reason)
        click.echo(f"It is also on in {line.state_dir}, which the line file now names as state_dir.")


def _moved(path: Path, in_use: Path) -> Line | None:
    """The line, if its next start would be in another state folder."""
    with suppress(MillsideError, OSError):
        line = load_line(path)
        check_owner(line)
        return line if line.state_dir.resolve() != in_use.resolve() else None
    return None


def _report(action: str, switched: Switched, line: Line | None) -> None:
    state = switched.state
    if action == "reset":
        opened = ", ".join(latch.name for latch in switched.changes)
        click.echo(f"Reset: {opened}." if opened else "Nothing was latched.")
    if state.on:
        has_formula = switched.agent.has_formula if switched.agent else line and line.law.formula
        asks = "; ".join(f"{ask.who} from {ask.place}" for ask in state.asks)
        gets = "the formula" if has_formula else "no recommendation, as the line has no formula"
        still = "" if action == "on" else "still "
        click.echo(f"The fallback is {still}ON, by {asks}. The next coil gets {gets}.")
    else:
        click.echo("The fallback is off.")
    for latch in state.latches:
        again = "It closed again, because its cause stands. " if action == "reset" else ""
        click.echo(f"{again}{Fault.named(latch).text} {Fault.named(latch).action}")
