import json
import textwrap
from dataclasses import asdict

import click

from millside.cli.options import json_option, line_file, line_option
from millside.core.line import Line
from millside.errors import MillsideError
from millside.journal.database import Journal
from millside.journal.explain import explain as in_words
from millside.linefile import fingerprint


@click.command()
@click.argument("coil")
@line_option
@json_option
@click.option("--last", default=3, type=click.IntRange(1), help="How many of the coil's requests to show.")
def explain(coil: str, line: Line, as_json: bool, last: int) -> None:
    """Say in plain words why COIL got its setpoint. With --json, print its whole journal record."""
    with Journal(line.state_dir) as journal:
        entries = list(journal.entries(coil_id=coil.strip(), newest_first=True, limit=last))
        if not entries:
            recent = [entry.decision.request.coil_id for entry in journal.entries(newest_first=True, limit=3)]
            hint = f"; the latest coils are {', '.join(recent)}" if recent else ""
            raise MillsideError(
                f"the journal has no coil {coil!r}{hint}. "
                "A coil that came while the agent was stopped or cut off from the PLC got no answer."
            )
    if as_json:
        click.echo(json.dumps([asdict(entry) for entry in entries], indent=2))
        return
    for position, entry in enumerate(entries):
        if position:
            click.echo("\n--- An earlier request for the same coil ---\n")
        for heading, sentences in in_words(line, entry, fingerprint(line_file())):
            click.secho(heading, bold=True)
            for sentence in ["; ".join(sentences)] if heading == "Inputs" else sentences:
                click.echo(textwrap.fill(sentence, 100, initial_indent="  ", subsequent_indent="  "))
