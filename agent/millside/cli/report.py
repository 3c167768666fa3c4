import math
from pathlib import Path

import click

from millside.cli.options import line_option, since_option, until_option
from millside.core.line import Line
from millside.frontend.web.rendering import environment
from millside.frontend.web.results import shown
from millside.journal.database import Journal
from millside.review.figures import Review
from millside.system.files import write_atomically
from millside.system.outputs import own_output


@click.command()
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE.html",
    help="Default: LINE-report.html.",
)
@since_option
@until_option
@line_option
def report(out: Path | None, since: float | None, until: float | None, line: Line) -> None:
    """Write one HTML page on how the line has done, with the checks for leaving shadow mode.

    It is the page's Results tab as one file, from the journal in the line file's state_dir, or a copy of it.
    """
    out = out or Path(f"{line.line}-report.html")
    with own_output(out, "report"), Journal(line.state_dir) as journal:
        values = shown(Review(line, journal, (since or 0, until or math.inf)))
        write_atomically(out, environment().get_template("report.html").render(values).encode())
    click.echo(f"{values['advice']} See {out}.")
