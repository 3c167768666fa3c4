"""The tags that a line file asks of its PLC, as a table and as Structured Text declarations."""

import re
from collections.abc import Iterator, Sequence

from millside.core.line import Line
from millside.core.model_card import Card
from millside.plc.layout import OPC_UA_TYPES, PlcTag
from millside.plc.memory.settings import AddressedPlc

HEADER = ("name", "type", "length", "opc_ua_type", "written_by", "unit", "node", "line_file_keys")
STRING = "STRING[80]"
PUBLISHED = "{attribute 'OPC.UA.DA' := '1'}"  # without it, TwinCAT keeps a tag from OPC UA
# The keywords, types and standard functions of IEC 61131-3, and what CODESYS and Siemens add to them.
WORDS = r"""
    abstract action and and_then array at begin by case class configuration const constant continue data_block
    do else elsif en eno exit extends f_edge false final for from function function_?block goto if implements
    initial_step interface internal label method mod namespace nil non_retain not null of on or or_else
    overlap override params persistent pointer private program property protected public r_edge read_only
    read_write ref ref_to reference region repeat resource retain return step struct super task then this to
    transition true type union until using var void while with xor any(_\w+)? bit bool byte w?char
    l?date(_and_time)? l?dt dtl l?real w?string l?time(_of_day)? l?tod s5time u?[sdl]?int [dl]?word variant
    counter timer abs a?(cos|sin|tan) add adr bitadr concat delete div eq exp expt find [gl][et] indexof ini
    insert left len limit ln log max mid min move mul mux ne replace right (ro|sh)[lr] sel sizeof sqrt sub
    trunc ctu?d ctu [fr]_trig rs sr tof ton tp (cal|jmp|ret)(cn?)? (and|ld|or|st|xor)n? in r s
    var_(access|config|external|global|in_out|input|inst|output|stat|temp)
"""
WORD = f"({'|'.join(WORDS.split())})"
RESERVED = re.compile(f"(end_|to_|{WORD}_to_)?{WORD}", re.IGNORECASE)


def text_inputs(card: Card | None) -> list[str]:
    """Categories that are all numbers come from an integer tag."""
    specs = card.inputs if card else ()
    return [spec.name for spec in specs if not all(map(str.isdecimal, spec.categories or ()))]


def names(tags: Sequence[PlcTag]) -> list[str]:
    """A legal name for each tag, no two alike in a language that ignores case."""
    chosen: dict[str, str] = {}
    for tag in tags:
        stem = "_".join(re.findall("[A-Za-z0-9]+", tag.name))
        if not stem[:1].isalpha() or RESERVED.fullmatch(stem):
            stem = f"Tag_{stem}".rstrip("_")
        name, copy = stem, 1
        while name.lower() in chosen:
            copy += 1
            name = f"{stem}_{copy}"
        chosen[name.lower()] = name
    return list(chosen.values())


def _type(line: Line, tag: PlcTag) -> tuple[str, int | None, str]:
    """Its IEC type, its length as an array, and its OPC UA type. An address states them itself."""
    if not isinstance(line.plc, AddressedPlc):
        return tag.kind, tag.length, OPC_UA_TYPES[tag.kind]
    address = line.plc.address(tag.node)
    if "STRING" in tag.node.upper():
        return f"STRING[{address.capacity}]", None, address.type_name
    return address.kind, address.length or address.capacity, address.type_name


def rows(line: Line, tags: Sequence[PlcTag]) -> Iterator[tuple[str | int | None, ...]]:
    for name, tag in zip(names(tags), tags, strict=True):
        keys = " ".join(tag.keys)
        yield name, *_type(line, tag), tag.writer, tag.unit, tag.node, keys


def structured_text(line: Line, tags: Sequence[PlcTag]) -> str:
    is_addressed = isinstance(line.plc, AddressedPlc)
    where = "Put each at the address" if is_addressed else "Publish each over OPC UA at the node id"
    lines = [f"// The tags of line {line.line}. {where} beside it.", "VAR_GLOBAL"]
    named = list(zip(names(tags), tags, strict=True))
    for direction, heading in (("read", "The PLC writes these"), ("write", "The agent writes these")):
        lines.append(f"    // {heading}")
        for name, tag in named:
            if tag.direction == direction:
                kind, length, _ = _type(line, tag)
                kind = STRING if kind == "STRING" else kind
                kind = f"ARRAY[1..{length}] OF {kind}" if length else kind
                keys = list(tag.keys)
                about = [tag.node, keys[0] if len(keys) == 1 else f"{keys[0]} to {keys[-1]}", tag.unit]
                comment = " ".join(", ".join(filter(None, about)).split())
                lines += [f"    {PUBLISHED}", f"    {name} : {kind};".ljust(52) + f" // {comment}"]
    return "\n".join([*lines, "END_VAR", ""])
