"""A line's blocks and tags in one file: PLCopen XML for CODESYS and TwinCAT, or SCL for TIA Portal."""

import re
from collections.abc import Sequence
from datetime import datetime
from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined

from millside.commissioning.blocks.source import Declaration, ProgramUnit, read_units
from millside.commissioning.export_tags import names
from millside.core.line import Line
from millside.core.records import Numbers
from millside.plc.layout import PlcTag, output_nodes

VENDORS = {"xml": "codesys", "scl": "siemens"}
HANDSHAKE_OUTPUTS = ("sequence", "valid", "coil_id", "checksum")
# What SCL takes as it stands: comments, text, a call's own parameters, members and typed numbers.
NAME_OR_OTHER = re.compile(
    r"\(\*.*?\*\)|'(?:\$.|[^'])*'|[(,]\s*\w+ (?::=|=>)|\.\w+|\w+#[\w#]+|(\w+)", re.DOTALL
)


def blocks_file(line: Line, tags: Sequence[PlcTag], form: str) -> str:
    units = read_units("checksum") | read_units(f"vendors/{VENDORS[form]}") | fitted_units(line)
    *_, block = units.values()
    published = block.sections["VAR_IN_OUT"].copy()
    covered = {member.comment for shared in published for member in units[shared.type].declarations()}
    others = [tag for tag in tags if any(f"plc.{key}" not in covered for key in tag.keys)]
    if others:
        members = [
            Declaration(name, tag.kind, tag.length, comment=_printable(f"plc.{next(iter(tag.keys))}"))
            for name, tag in zip(names(others), others, strict=True)
        ]
        comment = f"The other tags of line {line.line}. Write the inputs in the scan in which Load is TRUE."
        units["MS_LineTags"] = ProgramUnit("TYPE", "MS_LineTags", {"STRUCT": members}, comment=comment)
        published.append(Declaration("Line", "MS_LineTags"))
    templates = Environment(
        loader=PackageLoader(__package__),
        undefined=StrictUndefined,
        autoescape=form == "xml",
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return templates.get_template(f"blocks.{form}").render(
        line=line.line,
        types=[unit for unit in units.values() if unit.kind == "TYPE"],
        routines=[unit for unit in units.values() if unit.kind != "TYPE"],
        published=published,
        scl_body=_scl_body,
        version=version("millside"),
        now=datetime.now().isoformat(timespec="seconds"),
    )


def lacking(line: Line) -> list[str]:
    """The outputs that the line file must map, with no scale, before the block takes an answer."""
    applied = [name for name, output in line.law.outputs().items() if output.applied]
    mapped = line.plc.output_tags
    return [name for name in (*HANDSHAKE_OUTPUTS, *applied) if name not in mapped or mapped[name].scale != 1]


def fitted_units(line: Line) -> dict[str, ProgramUnit]:
    """The handshake and the law's block, with this line's heartbeat, limits, timeout and number of stands."""
    source, settings = line.law.plc_block()
    initial = {name: _literals(value) for name, value in settings.items()}
    initial["TIMEOUT"] = [f"T#{round(1000 * line.answer_life_s)}MS"]
    initial["HAS_HEARTBEAT"] = ["TRUE" if "heartbeat" in output_nodes(line) else "FALSE"]
    units = read_units("handshake") | read_units(source)
    for unit in units.values():
        for declaration in unit.declarations():
            declaration.initial = initial.get(declaration.name, declaration.initial)
            if declaration.length:
                declaration.length = line.law.outputs()["setpoint"].length
    return units


def _literals(value: Numbers) -> list[str]:
    """A REAL needs its point, also before an exponent."""
    numbers = value if isinstance(value, list) else [value]
    return [re.sub(r"^(-?\d+)e", r"\1.0e", repr(number)) for number in numbers]


def _printable(text: str) -> str:
    """An input's name must not end its comment, and an SCL source is read as Windows-1252."""
    return re.sub(r"[^\w .#-]", "?", text, flags=re.ASCII)


def _scl_body(unit: ProgramUnit) -> str:
    """SCL marks a local name with #, and puts a block's name in quotes."""
    local = {unit.name, *(declaration.name for declaration in unit.declarations())}

    def marked(found: re.Match[str]) -> str:
        name = found[1] or ""
        if name in local:
            return f"#{name}"
        return f'"{name}"' if name.startswith("MS_") else found[0]

    return NAME_OR_OTHER.sub(marked, unit.body)
