from contextlib import suppress
from pathlib import Path

import click

from millside.cli.options import path_option, reason_option
from millside.core.faults import Fault
from millside.core.line import Line
from millside.core.state import fallback_switch
from millside.errors import MillsideError
from millside.frontend.web import effects
from millside.journal.state_folder import Whereabouts, check_owner, locate
from millside.journal.switches import ALL_LATCHES, set_switches, shell_user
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
    click.echo(effects.outcome(switched))
    for latch in map(Fault.named, switched.state.latches):
        click.echo(f"{latch.text} {latch.action}")
    if switched.agent is None:
        click.echo(f"It must start with the state in {where.state_dir}.")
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
