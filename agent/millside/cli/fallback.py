from contextlib import suppress
from pathlib import Path

import click

from millside.cli.options import path_option
from millside.core.faults import Fault
from millside.errors import MillsideError
from millside.journal.database import Journal
from millside.journal.switches import fallback_state, reset_latches, set_fallback, shell_user
from millside.linefile import find_line, load_line, state_dir_of
from millside.system.status_socket import read_status


@click.command()
@click.argument("action", type=click.Choice(["on", "off", "reset"], case_sensitive=False))
@click.option("--reason", default="", help="Why. It goes into the journal with your user name.")
@click.option("--all", "everywhere", is_flag=True, help="With off: also undo the web page's and OPC UA's.")
@path_option
def fallback(action: str, reason: str, everywhere: bool, path: Path | None) -> None:
    """Switch to the formula (on) or back to the model (off), or open the agent's own latches (reset).

    It takes effect at the next coil, and lasts across restarts. The fallback stays on while the PLC, the web
    page or an OPC UA client still asks for it.
    """
    path = find_line(path)
    state_dir = state_dir_of(path)
    running = None
    with suppress(MillsideError):  # the switch must work when the agent hangs, too
        running = read_status(state_dir)
    has_formula = running.has_formula if running else load_line(path).setpoint.formula
    with Journal(state_dir, create=True) as journal:
        if action == "reset":
            opened = reset_latches(journal, shell_user(), reason)
            click.echo(f"Reset: {', '.join(opened)}." if opened else "Nothing was latched.")
        else:
            for channel in ("cli", "web", "opcua") if everywhere and action == "off" else ("cli",):
                set_fallback(journal, channel, action == "on", shell_user(), reason)
        state = fallback_state(journal.switches())
    if state.on:
        asks = "; ".join(f"{ask.who} from {ask.place}" for ask in state.asks)
        gets = "the formula" if has_formula else "no recommendation, as the line has no formula"
        click.echo(
            f"The fallback is {'' if action == 'on' else 'still '}ON, by {asks}. The next coil gets {gets}."
        )
    else:
        click.echo("The fallback is off.")
    for latch in state.latches:
        click.echo(f"{Fault.named(latch).text} {Fault.named(latch).action}")
