import json
import textwrap
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from millside.cli.options import PATH, json_option, line_file, line_option, note, path_option
from millside.errors import MillsideError

if TYPE_CHECKING:
    from millside.commissioning.match_tags import Proposal
    from millside.core.line import Line
    from millside.core.model_card import Card

SHOWN_ELEMENTS = 8
LAYOUTS = {"db": "s7", "map": "modbus"}
FORMS = ("csv", "st", "xml", "scl", *LAYOUTS)


@click.group()
def tags() -> None:
    """Find, check and list the PLC's tags. Nothing here writes to the PLC."""


@tags.command()
@click.argument("search", nargs=-1)
@click.option("--under", metavar="NODE", help="Start at this node id. Default: the Objects folder.")
@click.option("--limit", default=20_000, type=click.IntRange(1), help="The most nodes to visit.")
@click.option("--propose", is_flag=True, help="Match the line file's keys to the PLC's variables by name.")
@click.option("--out", type=PATH, help="Write the line file with the proposals to this new file.")
@path_option
@json_option
def browse(
    search: tuple[str, ...],
    under: str | None,
    limit: int,
    propose: bool,
    out: Path | None,
    path: Path | None,
    as_json: bool,
) -> None:
    """List the PLC's variables, or those with every SEARCH word in their path or node id.

    The line file needs only plc.url. Exits with 1 if nothing is found, or if --propose leaves a key open.
    """
    from millside.commissioning import match_tags
    from millside.commissioning.written_tags import read_draft, wanted_tags
    from millside.linefile import editing, find_line
    from millside.plc.inspection import TypeRules
    from millside.plc.opcua.browsing import find_variables

    path = find_line(path)
    text = editing.read_text(path)
    settings, line = read_draft(path, text)
    variables, namespace, notes = _at_plc(path, line, lambda plc: find_variables(plc, search, under, limit))
    for remark in notes:
        note(remark)
    if propose or out:
        proposals = match_tags.propose(list(wanted_tags(settings)), variables, TypeRules(line))
        if out:
            found = {p.wanted.place: p.variables[0].node for p in proposals if p.verdict == "proposed"}
            if namespace != settings["plc"].get("namespace") and namespace:
                found["plc", "namespace"] = namespace
            editing.write_new(out, editing.with_values(text, found))
        _show_proposals(proposals, as_json)
        return
    if as_json:
        click.echo(json.dumps([asdict(variable) for variable in variables], indent=2))
    elif variables:
        table = [(v.node, v.path, v.type_text, v.access, v.status, _cell(v.value)) for v in variables]
        _show(("node", "path", "type", "access", "status", "value"), table)
    if not variables:
        raise MillsideError("no variable was found")


@tags.command()
@line_option
@json_option
def check(line: "Line", as_json: bool) -> None:
    """Show each mapped tag's value, type, status and access beside its training range.

    It points out likely unit slips, and only reads, even in live mode. Exits with 1 if a tag fails.
    """
    from millside.commissioning.check_feeds import feed_rows
    from millside.commissioning.check_tags import TagCheck, check_tags
    from millside.plc.values import clean, identity

    async def read(driver: Any) -> list[TagCheck]:
        rows = await check_tags(driver, line, card)
        (coil,) = await driver.read([line.plc.coil_id])
        return rows + await feed_rows(line, card, clean(identity(coil)) or None)

    card = _card(line)
    rows = _at_plc(line_file(), line, read)
    if as_json:
        click.echo(json.dumps([asdict(row) for row in rows], indent=2))
    else:
        table = []
        for row in rows:
            value = _cell(row.value) + ("" if row.scaled is None else f" -> {_cell(row.scaled)}")
            trained = list(row.trained or ())
            categories = any(isinstance(item, str) for item in trained)
            span = _cell(trained) if categories else " to ".join(map(_cell, trained))
            mark = "" if row.level == "ok" else row.level.upper()
            status = textwrap.shorten(row.status, 40)  # the note has the whole of it
            table.append((mark, row.key, row.node, row.type, row.access, status, value, span))
        _show(("", "key", "node", "type", "access", "status", "value", "trained on"), table)
        for row in rows:
            if row.note:
                click.echo(f"{row.level.upper()}  {row.key}: {row.note}")
    if failed := sum(row.level == "fail" for row in rows):
        raise MillsideError(f"{failed} of {len(rows)} tags fail")


@tags.command()
@click.option("--format", "form", type=click.Choice(FORMS), help="Default: by the ending of --out, else csv.")
@click.option("--out", default="-", type=PATH, help="The file to write.")
@line_option
@json_option
def export(form: str | None, out: Path, line: "Line", as_json: bool) -> None:
    """Write the tags that the line file asks of the PLC.

    csv is a table of them, and st declares them in Structured Text. xml (PLCopen, for CODESYS and TwinCAT)
    and scl (Siemens) hold the tags and the function blocks, fitted to the line.

    db (an S7 data block) and map (Modbus registers) lay the tags out anew. With them, the line file with the
    matching addresses is printed: on standard output if --out is a file, else on standard error.
    """
    from millside.commissioning import export_tags
    from millside.commissioning.blocks.export import VENDORS, blocks_file, lacking
    from millside.commissioning.fixed_layout import lay_out
    from millside.linefile.editing import read_text
    from millside.plc.layout import plc_tags
    from millside.plc.protocols import ADDRESSED
    from millside.system.csvfile import write_csv
    from millside.system.files import write_atomically
    from millside.system.outputs import own_output

    listed = plc_tags(line, export_tags.text_inputs(_card(line)))
    form = form or out.suffix[1:].lower()
    if as_json:
        rows = [dict(zip(export_tags.HEADER, row, strict=True)) for row in export_tags.rows(line, listed)]
        output = json.dumps(rows) + "\n"
    elif form == "st":
        output = export_tags.structured_text(line, listed)
    elif form in LAYOUTS:
        protocol = ADDRESSED[LAYOUTS[form]]
        slots, matching = lay_out(read_text(line_file()), line, listed, protocol)
        output = protocol.declare(slots)
        click.echo(matching, nl=False, err=str(out) == "-")
        if str(out) != "-":  # or it would end up in the line file
            area = protocol.parse(slots[0].node).area
            note(f"This takes {area} from its start: make sure that the PLC keeps nothing else there.")
    elif form in VENDORS:
        output = blocks_file(line, listed, form)
        if keys := ", ".join(lacking(line)):
            note(f"The block takes no answer until plc.outputs maps these, with no scale: {keys}")
    else:
        with own_output(out, "tags export"):
            write_csv(out, export_tags.HEADER, export_tags.rows(line, listed))
        return
    if str(out) == "-":
        click.echo(output, nl=False)
    else:
        with own_output(out, "tags export"):
            write_atomically(out, output.encode())


def _card(line: "Line") -> "Card | None":
    from millside.commissioning.access import wanted_card

    try:
        return wanted_card(line)
    except MillsideError as error:
        note(f"Going on without the model's inputs: {error}")
        return None


def _at_plc(path: Path, line: "Line", job: Callable[[Any], Awaitable[Any]]) -> Any:
    import asyncio

    from millside.commissioning import access
    from millside.plc.driver import LinkError

    async def visit() -> Any:
        async with access.visit(line) as driver:
            return await job(driver)

    access.prepare(path)
    try:
        return asyncio.run(visit())
    except LinkError as error:
        raise MillsideError(f"{error}\n{access.remedy(error, line)}") from error


def _show_proposals(proposals: list["Proposal"], as_json: bool) -> None:
    if as_json:
        listed = [
            {"key": p.wanted.key, "verdict": p.verdict, "nodes": [v.node for v in p.variables]}
            for p in proposals
        ]
        click.echo(json.dumps(listed, indent=2))
    else:
        table = [
            (p.wanted.key, p.verdict, " or ".join(f"{v.node} = {_cell(v.value)}" for v in p.variables))
            for p in proposals
        ]
        _show(("key", "verdict", "node"), table)
        note("A name is only a hint: have each checked by someone who knows the PLC program.")
    if left := [p.wanted.key for p in proposals if p.verdict not in ("kept", "proposed")]:
        raise MillsideError(f"map these by hand: {', '.join(left)}")


def _cell(value: Any) -> str:
    if isinstance(value, list):
        more = ", ..." if len(value) > SHOWN_ELEMENTS else ""
        return f"[{', '.join(map(_cell, value[:SHOWN_ELEMENTS]))}{more}]"
    if isinstance(value, float):
        return f"{value:.7g}"
    return "" if value is None else str(value)


def _show(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    from millside.plc.values import clean

    # A PLC's text must not work the terminal.
    cells = [header, *([clean(cell) for cell in row] for row in rows)]
    widths = [min(48, max(map(len, column))) for column in zip(*cells, strict=True)]
    click.echo("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells))
