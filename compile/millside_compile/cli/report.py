from pathlib import Path

import click

from millside.cli.options import line_option, since_option, until_option
from millside.core.line import Line
from millside.journal.database import Journal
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

    It reads the journal in the line file's state_dir, or a copy of it. With no --since or --until, it covers
    the latest 20,000 coils.
    """
    from millside_compile.report.running import running_page

    out = out or Path(f"{line.line}-report.html")
    with own_output(out, "report"), Journal(line.state_dir) as journal:
        page, verdict = running_page(line, journal, since, until)
        write_atomically(out, page.encode())
    click.echo(f"{verdict} See {out}.")
