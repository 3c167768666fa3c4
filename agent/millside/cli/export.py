from pathlib import Path

import click

from millside.cli.options import PATH, line_option, note, since_option, until_option
from millside.core.line import Line
from millside.journal.database import Journal
from millside.journal.export import Export
from millside.system.csvfile import write_csv
from millside.system.outputs import own_output


@click.command()
@click.option("--out", type=PATH, default="-", metavar="FILE.csv", help="- is stdout.")
@since_option
@until_option
@line_option
def export(out: Path, since: float | None, until: float | None, line: Line) -> None:
    """Write the journal as a CSV table, one row a coil, for `millside train --config` or a spreadsheet.

    It holds each coil's inputs, its result, any trim that was applied, and what the agent said. The agent may
    go on running.
    """
    table = Export(line)
    with own_output(out, "export"), Journal(line.state_dir) as journal:
        count = write_csv(out, table.header, table.rows(journal, since, until))
    note(f"Exported {count} coils, {table.labelled} of them with a result.")
    if not table.labelled and not line.results:
        advice = "Map plc.result or a feed, or use `millside results import`."
        note(f"With no results, `{line.target}` is empty and cannot be learned. {advice}")
