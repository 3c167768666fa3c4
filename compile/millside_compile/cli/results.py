"""`millside results import`."""

import json
from dataclasses import asdict
from pathlib import Path

import click

from millside.cli.options import encoding_option, json_option, line_option, note
from millside.core.line import Line
from millside.errors import MillsideError


@click.group()
def results() -> None:
    """Give the agent results that do not come from the PLC."""


@results.command("import")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@line_option
@encoding_option
@click.option("--query", metavar="SQL", help="What to read, where FILE is a database.")
@click.option("--time", metavar="COLUMN", help="When each test was made. Default: the first column of times.")
@click.option(
    "--rows",
    multiple=True,
    metavar="mean|last|COLUMN=VALUE",
    help="What to make of several rows of one test, such as three positions. It may be repeated.",
)
@json_option
def import_(
    files: tuple[str, ...],
    line: Line,
    query: str | None,
    time: str | None,
    rows: tuple[str, ...],
    as_json: bool,
) -> None:
    """Take results from a table, such as the lab's. The agent may be running.

    FILE is any table that `train` reads, with the coil id and any result columns, as `history` in the line
    file names them. Repeats are harmless, and a coil's latest test counts.
    """
    from millside.journal.database import Journal
    from millside_compile.results import id_columns, import_results
    from millside_compile.tables import read_table, sources

    refused = []
    for source in sources(files, query):
        name = source.name if isinstance(source, Path) else str(source)
        try:
            table = read_table([source], text=id_columns(line), as_written=True)
            with Journal(line.state_dir) as journal:
                report = import_results(journal, line, table, name, rows, time)
        except MillsideError as error:  # the other files are taken all the same
            refused.append(str(error))
            continue
        for remark in table.notes:
            if ": column '" not in remark:  # the report names each cell that was left out
                note(remark)
        click.echo(json.dumps({"file": name} | asdict(report)) if as_json else f"{name}: {report}")
        if report.unusable and not (report.added or report.known):
            refused.append(f"none of the results in {name} can be used")
    if refused:
        raise MillsideError("\n".join(refused))
