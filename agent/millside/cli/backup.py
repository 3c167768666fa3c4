from pathlib import Path

import click

from millside.cli.options import line_option
from millside.core.line import Line
from millside.journal.database import FILE, Journal
from millside.system.outputs import own_output


@click.command()
@click.option(
    "--out", type=click.Path(dir_okay=False, path_type=Path), default=FILE, metavar="FILE", help="The copy."
)
@line_option
def backup(out: Path, line: Line) -> None:
    """Copy the journal, whole, while the agent goes on running.

    In the office, put the copy into the line file's state_dir as journal.sqlite, for `report` and `retrain`.
    """
    with own_output(out, "backup"), Journal(line.state_dir) as journal:
        journal.copy_to(out)
    click.echo(f"Copied the journal to {out}.")
