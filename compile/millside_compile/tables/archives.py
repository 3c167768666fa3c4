"""Turns a process archive, which has one row for each tag and time, into a column for each tag."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from millside.text import bare_name, name_key
from millside_compile.tables.cells import tidy
from millside_compile.tables.files import MAX_CELLS, MAX_COLUMNS, Sheet, check_limit
from millside_compile.tables.layout import Layout

_ROLES = {
    "tag": ("varname", "tagname", "tag", "variable", "signal", "parameter", "name", "merkmal"),
    "value": ("varvalue", "realvalue", "tagvalue", "value", "wert", "messwert"),
    "validity": ("validity",),
    "quality": ("quality",),
    "stamp": ("timems",),
    "unused": ("unit", "einheit", "flags"),
}
_ROLE_OF = {name: role for role, names in _ROLES.items() for name in names}
_FAILED = {"validity": r"^\s*[02-9]\s*$", "quality": r"(?i)^\s*(0\s*$|bad|uncertain)"}  # WinCC's, and OPC's


def spread_tags(sheet: Sheet, names: dict[int, str]) -> dict[int, str]:
    """Returns the names of the sheet's columns as they then are. Any other table is left alone."""
    roles = {_ROLE_OF.get(bare_name(name), "key"): at for at, name in reversed(names.items())}
    if not {"tag", "value", "key"} <= roles.keys():
        return names
    if len(roles) < len(names) and bare_name(names[roles["tag"]]) != "varname":
        return names  # further columns, and only WinCC's own header rules out an ordinary table
    cells = {role: sheet.columns[at].combine_chunks() for role, at in roles.items()}
    tags = _one_spelling(cells["tag"].cast(pa.string()).fill_null("")).dictionary_encode()
    keys = cells["key"].cast(pa.string()).fill_null("").dictionary_encode()
    if len(tags.dictionary) == len(tags) or len(keys.dictionary) == len(keys):
        return names  # no tag comes twice, or no two share a time
    values = cells["value"]
    for role in _FAILED.keys() & cells.keys():
        failed = pc.match_substring_regex(cells[role].cast(pa.string()), _FAILED[role]).fill_null(False)
        values = pc.if_else(failed, None, values)
    tag_of = tags.indices.to_numpy()
    first, row_of = _rows(keys.indices.to_numpy(), tag_of)
    check_limit(len(tags.dictionary), MAX_COLUMNS, "tags")
    check_limit(len(tags.dictionary) * len(first), MAX_CELLS // 10, "cells, once each tag is a column")
    places = np.full((len(tags.dictionary), len(first)), -1)
    places[tag_of, row_of] = np.arange(len(tag_of))
    columns = {names[roles[role]]: cells[role].take(first) for role in ("key", "stamp") if role in roles}
    for tag, own in zip(tags.dictionary.to_pylist(), places, strict=True):
        columns[tag or "(no name)"] = values.take(pa.array(own, mask=own < 0))
    sheet.notes.append(
        f"each {names[roles['tag']]} became a column, with a row for each {names[roles['key']]}"
    )
    sheet.columns = [pa.chunked_array([column]) for column in columns.values()]
    sheet.layout, sheet.percents = Layout(list(columns), [], 0, 0), set()
    return dict(enumerate(columns))


def _one_spelling(cells: pa.Array) -> pa.Array:
    coded = cells.dictionary_encode()
    first: dict[str, str] = {}
    spelt = [first.setdefault(name_key(tag), tag) for tag in map(tidy, coded.dictionary.to_pylist())]
    return pa.array(spelt).take(coded.indices)


def _rows(keys: np.ndarray, tags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each new row's first old row, and each old row's new one. A tag's second value at one time gets a
    second row."""
    seen: Counter[tuple[int, int]] = Counter()
    repeats = np.zeros(len(keys), np.int64)
    for at, pair in enumerate(zip(keys.tolist(), tags.tolist(), strict=True)):
        repeats[at] = seen[pair]
        seen[pair] += 1
    _, first, row_of = np.unique(keys * (repeats.max() + 1) + repeats, return_index=True, return_inverse=True)
    return first, row_of
