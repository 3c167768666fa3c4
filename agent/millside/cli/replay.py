import json
from dataclasses import asdict
from pathlib import Path

import click

from millside.bundle.store import Store
from millside.cli.options import PATH, json_option, line_option, since_option, until_option
from millside.core.formatting import setpoint_text
from millside.core.line import Line
from millside.core.records import Decision
from millside.errors import MillsideError
from millside.journal.database import Journal
from millside.journal.old_and_new import score_both, verdict
from millside.journal.replay import decided_again, differs
from millside.system import clock

DIFFERENT = 3


@click.command()
@line_option
@since_option
@until_option
@click.option("--bundle", type=PATH, help="A candidate. Default: each coil's own bundle.")
@click.option("--show", default=20, type=click.IntRange(0), help="How many differences to list.")
@json_option
def replay(
    line: Line, since: float | None, until: float | None, bundle: Path | None, show: int, as_json: bool
) -> None:
    """Decide the journal's coils again with this line file, and list those that come out otherwise.

    With --bundle, it also scores both models against the results, and says which is better.

    Exits with 0 if all are the same, with 3 if some differ, and with 1 if some could not be replayed.
    """
    different = unknown = 0
    listed: list[tuple[Decision, Decision]] = []
    predictions: dict[int, float | None] = {}  # of each coil that was replayed
    with Journal(line.state_dir) as journal:
        candidate = Store(line).load(bundle) if bundle else None
        for entry, new in decided_again(line, journal, journal.entries(since=since, until=until), candidate):
            if new is None:
                unknown += 1
                continue
            predictions[entry.id] = new.model
            if differs(entry.decision, new):
                different += 1
                if different <= show:
                    listed.append((entry.decision, new))
        if not (coils := len(predictions) + unknown):
            raise MillsideError("the journal has no coils in that stretch")
        scores = score_both(line, journal, predictions, candidate.card.learned) if candidate else None
    if as_json:
        differences = [_difference(line, old, new) for old, new in listed]
        found = {"coils": coils, "different": different, "not_replayed": unknown, "differences": differences}
        click.echo(json.dumps(found | {"scores": asdict(scores)} if scores else found))
    else:
        for old, new in listed:
            coil = f"{clock.iso(old.request.time)}  {old.request.coil_id}"
            click.echo(f"{coil}  was {_in_words(line, old)}, now {_in_words(line, new)}")
        click.echo(f"{len(predictions)} coils replayed: {different} differ.")
        if scores:
            click.echo("\n".join(verdict(scores, line.predicted_unit)))
    if unknown:
        raise MillsideError(
            f"{unknown} coils were not replayed, as their bundle is gone: name one with --bundle"
        )
    if different:
        raise click.exceptions.Exit(DIFFERENT)


def _difference(line: Line, old: Decision, new: Decision) -> dict[str, object]:
    def gist(decision: Decision) -> dict[str, object]:
        why = {"source": decision.source, "reason": decision.reason.reason}
        return {**why, **line.law.output_values(decision)}

    when = clock.iso(old.request.time)
    return {"coil_id": old.request.coil_id, "time": when, "was": gist(old), "now": gist(new)}


def _in_words(line: Line, decision: Decision) -> str:
    values = [setpoint_text(decision.setpoint, line.unit)]
    values += [f"{name} {setpoint_text(value, '')}" for name, value in decision.outputs.items()]
    return f"{', '.join(values)} ({decision.source}, {decision.reason.reason})"
