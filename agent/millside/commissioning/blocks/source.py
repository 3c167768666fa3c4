"""Reads the Structured Text in configs/plc. It knows only the plain layout that those files keep to."""

import re
from dataclasses import dataclass, field

from millside.system.files import shipped_folder

UNIT = re.compile(
    r"(?:^\(\* (?P<comment>(?:(?!\*\)).)*) \*\)\n)?"
    r"^(?P<kind>TYPE|FUNCTION_BLOCK|FUNCTION) (?P<name>\w+)[ :]*(?P<returns>\w*)\n"
    r"(?P<rest>.*?)^END_(?P=kind)$",
    re.DOTALL | re.MULTILINE,
)
SECTION = re.compile(r"^(STRUCT|VAR[\w ]*)\n(.*?)^END_(?:STRUCT;|VAR)\n", re.DOTALL | re.MULTILINE)
DECLARATION = re.compile(
    r" +(?P<names>[\w, ]+) : (?:ARRAY\[1\.\.(?P<length>\d+)\] OF )?(?P<type>[\w ]+?)"
    r"(?: := \[?(?P<initial>.+?)\]?)?; *(?:\(\* (?P<comment>.*) \*\))?"
)


@dataclass
class Declaration:
    name: str
    type: str
    length: int | None = None  # of an array, which starts at 1
    initial: list[str] = field(default_factory=list)  # one value, or one for each element
    comment: str = ""


@dataclass
class ProgramUnit:
    kind: str  # TYPE, FUNCTION or FUNCTION_BLOCK
    name: str
    sections: dict[str, list[Declaration]]  # such as VAR_INPUT; a TYPE has just STRUCT
    returns: str = ""
    comment: str = ""
    body: str = ""

    def declarations(self) -> list[Declaration]:
        return [declaration for section in self.sections.values() for declaration in section]


def read_units(name: str) -> dict[str, ProgramUnit]:
    text = (shipped_folder("configs") / "plc" / f"{name}.st").read_text("ascii")
    units = {}
    for found in UNIT.finditer(text):
        sections = {
            keyword: [declaration for row in rows.splitlines() for declaration in _declarations(row)]
            for keyword, rows in SECTION.findall(found["rest"])
        }
        comment = " ".join((found["comment"] or "").split())
        body = SECTION.sub("", found["rest"]).strip()
        units[found["name"]] = ProgramUnit(
            found["kind"], found["name"], sections, found["returns"], comment, body
        )
    return units


def _declarations(row: str) -> list[Declaration]:
    found = DECLARATION.fullmatch(row)
    assert found, row
    length = int(found["length"]) if found["length"] else None
    initial = found["initial"].split(", ") if found["initial"] else []
    names = found["names"].split(", ")
    return [Declaration(name, found["type"], length, initial, found["comment"] or "") for name in names]
