"""`millside results import`."""

import json
from dataclasses import asdict
from pathlib import Path

import click

from millside.cli.options import encoding_option, json_option, line_option, note
from millside.core.coil import Doubt
from millside.core.line import Line


@click.group()
def results() -> None:
    """Give the agent results that do not come from the PLC."""


@results.command("import")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@line_option
@encoding_option
@click.option("--query", metavar="SQL", help="What to read, where FILE is a database.")
@json_option
def import_(files: tuple[str, ...], line: Line, query: str | None, as_json: bool) -> None:
    """Take results from a table, such as the lab's. The agent may be running.

    FILE is any table that `train` reads, with the coil id and any result columns, as `history` in the line
    file names them. Repeats are harmless, and a changed value corrects the earlier one.
    """
    from millside.journal.database import Journal
    from millside_compile.results import id_columns, import_results
    from millside_compile.tables import read_table, sources

    for source in sources(files, query):
        table = read_table([source], text=id_columns(line))
        for remark in table.notes:
            note(remark)
        name = source.name if isinstance(source, Path) else str(source)
        with Journal(line.state_dir) as journal:
            report = import_results(journal, line, table, name)
        if as_json:
            click.echo(json.dumps({"file": name} | asdict(report)))
            continue
        click.echo(f"{name}: {report.added} new, {report.known} known already, {report.empty} with no value.")
        for complaint in report.unusable:
            click.echo(f"Left out, {complaint}")
        if report.not_believed:
            click.echo(f"Kept, but not believed, as {Doubt.IMPOSSIBLE}: {', '.join(report.not_believed)}")
        if report.unmatched:
            click.echo(f"{len(report.unmatched)} match no coil in the journal: {', '.join(report.unmatched)}")
