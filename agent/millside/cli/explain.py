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
from millside.plc.values import clean


@click.command()
@click.argument("coil")
@line_option
@json_option
@click.option(
    "--last", default=3, type=click.IntRange(1, 1000), help="How many of the coil's requests to show."
)
def explain(coil: str, line: Line, as_json: bool, last: int) -> None:
    """Say in plain words why COIL got its setpoint. With --json, print its whole journal record."""
    coil = clean(coil)  # as the PLC link spells an id
    with Journal(line.state_dir) as journal:
        entries = list(journal.entries(coil_id=coil, newest_first=True, limit=last))
        if not entries:
            from millside.review.listing import why_not_found  # numpy is slow to import

            raise MillsideError(f"the journal has no coil {coil!r}. {' '.join(why_not_found(journal, coil))}")
        explained = [in_words(line, journal, entry, fingerprint(line_file())) for entry in entries]
    if as_json:
        click.echo(json.dumps([asdict(entry) | {"fate": entry.fate} for entry in entries], indent=2))
        return
    for position, parts in enumerate(explained):
        if position:
            click.echo("\n--- An earlier request for the same coil ---\n")
        for heading, sentences in parts:
            click.secho(heading, bold=True)
            for sentence in ["; ".join(sentences)] if heading == "Inputs" else sentences:
                click.echo(textwrap.fill(sentence, 100, initial_indent="  ", subsequent_indent="  "))
