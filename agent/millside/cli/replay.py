import json
from pathlib import Path
from typing import Any

import click

from millside.cli.options import json_option, line_option, since_option, until_option
from millside.core.formatting import setpoint_text
from millside.core.line import Line
from millside.core.records import Decision
from millside.errors import MillsideError
from millside.journal.database import Journal
from millside.system import clock

DIFFERENT = 3


@click.command()
@line_option
@since_option
@until_option
@click.option(
    "--bundle", type=click.Path(path_type=Path), help="A candidate. Default: each coil's own bundle."
)
@click.option("--show", default=20, type=click.IntRange(0), help="How many differences to list.")
@json_option
def replay(
    line: Line, since: float | None, until: float | None, bundle: Path | None, show: int, as_json: bool
) -> None:
    """Decide the journal's coils again with this line file, and list those that come out otherwise.

    Exits with 0 if all are the same, with 3 if some differ, and with 1 if some could not be replayed.
    """
    from millside.journal.replay import Replayer, differs

    coils = different = unknown = 0
    listed: list[dict[str, Any]] = []
    with Journal(line.state_dir) as journal:
        for entry, new in Replayer(line, bundle).replay(journal.entries(since=since, until=until)):
            coils += 1
            old = entry.decision
            if new is None:
                unknown += 1
            elif differs(old, new) and (different := different + 1) <= show:
                when = clock.iso(old.request.time)
                listed.append(
                    {"coil_id": old.request.coil_id, "time": when, "was": _gist(old), "now": _gist(new)}
                )
    if not coils:
        raise MillsideError("the journal has no coils in that stretch")
    if as_json:
        click.echo(
            json.dumps(
                {"coils": coils, "different": different, "not_replayed": unknown, "differences": listed}
            )
        )
    else:
        for row in listed:
            was, now = (_in_words(row[when], line.unit) for when in ("was", "now"))
            click.echo(f"{row['time']}  {row['coil_id']}  was {was}, now {now}")
        click.echo(f"{coils - unknown} coils replayed: {different} differ.")
    if unknown:
        raise MillsideError(
            f"{unknown} coils were not replayed, as their bundle is gone: name one with --bundle"
        )
    if different:
        raise click.exceptions.Exit(DIFFERENT)


def _gist(decision: Decision) -> dict[str, Any]:
    gist = {"source": decision.source, "reason": decision.reason.reason, "setpoint": decision.setpoint}
    return gist | {"reference_speed": None, "speed_slope": None} | decision.outputs


def _in_words(gist: dict[str, Any], unit: str) -> str:
    speed = gist["reference_speed"]
    slope = "" if speed is None else f" at {speed:g} m/min, slope {gist['speed_slope']:g}"
    return f"{setpoint_text(gist['setpoint'], unit)}{slope} ({gist['source']}, {gist['reason']})"
