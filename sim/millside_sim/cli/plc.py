import json
import shlex
from collections import Counter
from itertools import count, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from millside.cli.options import PATH, encoding_option, json_option, line_file, line_option, note

if TYPE_CHECKING:
    from millside.core.line import Line
    from millside_sim.plc.feed import Feed


@click.command()
@line_option
@click.option("--out", type=PATH, metavar="DIR", help="The rehearsal's folder. Default: rehearsal-LINE.")
@click.option("--live", is_flag=True, help="Rehearse in live mode, whatever the line file's mode.")
@click.option(
    "--replay",
    type=PATH,
    metavar="DATA",
    help="Take the coils from this history file, in its order. Default: a simulated plant.",
)
@click.option(
    "--coils", type=click.IntRange(min=1), help="Stop after so many. Default: at Ctrl-C or the file's end."
)
@click.option("--pause", type=click.FloatRange(0, 3600), default=2.0, help="Seconds between coils.")
@click.option("--seed", type=int, default=0, help="Of the simulated plant.")
@click.option(
    "--trust", is_flag=True, help="Make the rehearsal's agent trust this PLC, without `millside cert trust`."
)
@encoding_option
@json_option
def plc(
    line: "Line", out: Path | None, live: bool, coils: int | None, pause: float, as_json: bool, **options: Any
) -> None:
    """Serve a simulated PLC for a line file, and print what it applies for each coil.

    It writes a line file for the rehearsal, with a state folder, feeds and a loopback address of its own.
    It has that file's tags, and the rules of the shipped PLC blocks. Coils start once `millside run` has
    connected. With --json, each coil is one line of JSON.
    """
    import asyncio

    from millside.linefile import load_line
    from millside_sim.plc.formatting import HEADING, coil_text, summary_text
    from millside_sim.plc.opcua.access import PlcPki
    from millside_sim.plc.program import simulated_plc
    from millside_sim.plc.rehearsal import write_line_file
    from millside_sim.stopping import run_until_signal

    path = write_line_file(line, line_file(), out or Path(f"rehearsal-{line.line}"), live)
    line, config = load_line(path), f"--config {shlex.quote(str(path))}"
    feed = _feed(line, options["replay"], options["seed"])
    pki = PlcPki(line)
    if pki.plc.security != "none" and not pki.introduce(options["trust"]):
        note(f"Accept this PLC with: millside cert trust {pki.own().fingerprint[:16]} {config}")
    tally: Counter[tuple[str, str | None]] = Counter()
    limit = min((n for n in (coils, feed.length) if n is not None), default=None)

    async def make_coils() -> None:
        async with simulated_plc(line, feed) as program:
            note(f"Simulated PLC at {line.plc.url}: {len(program.tags.tags)} tags, coils from {feed.note}.")
            note(f"Waiting for the agent. Start it with: millside run {config}")
            await program.tags.until(program.has_agent, None)
            if not as_json:
                click.echo(HEADING)
            for number in islice(count(), limit):
                await asyncio.sleep(pause if number else 0)
                coil = await program.make_coil()
                tally[coil.verdict, coil.source] += 1
                click.echo(json.dumps(coil.as_json()) if as_json else coil_text(line, coil))
            await program.let_agent_finish()

    run_until_signal(make_coils())
    note(summary_text(tally))


def _feed(line: "Line", replay: Path | None, seed: int) -> "Feed":
    from millside_sim.plc.feed import Simulated

    if replay is None:
        return Simulated(line, seed)
    from millside_sim.plc.replay import Replay

    feed = Replay(line, replay)
    for remark in feed.table.notes:
        note(remark)
    return feed
