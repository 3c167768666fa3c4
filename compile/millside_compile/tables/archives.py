"""Turns a process archive, which has one row for each tag and time, into a column for each tag."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from millside.text import bare_name, name_key
from millside_compile.tables.cells import tidy
from millside_compile.tables.files import MAX_CELLS, MAX_COLUMNS, check_limit
from millside_compile.tables.layout import Cells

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


def spread_tags(cells: Cells, notes: list[str]) -> Cells:
    """Any other table is left alone."""
    names = {_ROLE_OF.get(bare_name(name), "key"): name for name in reversed(cells)}
    if not {"tag", "value", "key"} <= names.keys():
        return cells
    if len(names) < len(cells) and bare_name(names["tag"]) != "varname":
        return cells  # further columns, and only WinCC's own header rules out an ordinary table
    texts = {role: cells[name].cast(pa.string()).fill_null("") for role, name in names.items()}
    tags = _one_spelling(texts["tag"].combine_chunks()).dictionary_encode()
    keys = texts["key"].combine_chunks().dictionary_encode()
    if len(tags.dictionary) == len(tags) or len(keys.dictionary) == len(keys):
        return cells  # no tag comes twice, or no two share a time
    values = cells[names["value"]]
    for role in _FAILED.keys() & names.keys():
        values = pc.if_else(pc.match_substring_regex(texts[role], _FAILED[role]), None, values)
    tag_of = tags.indices.to_numpy()
    first, row_of = _rows(keys.indices.to_numpy().astype(int), tag_of)
    check_limit(len(tags.dictionary), MAX_COLUMNS, "tags")
    check_limit(len(tags.dictionary) * len(first), MAX_CELLS // 10, "cells, once each tag is a column")
    places = np.full((len(tags.dictionary), len(first)), -1)
    places[tag_of, row_of] = np.arange(len(tag_of))
    spread = {names[role]: cells[names[role]].take(first) for role in ("key", "stamp") if role in names}
    values = pa.chunked_array([values.combine_chunks()])  # once, and not for each tag
    for tag, own in zip(tags.dictionary.to_pylist(), places, strict=True):
        spread[tag or "(no name)"] = values.take(pa.array(own, mask=own < 0))
    notes.append(f"each {names['tag']} became a column, with a row for each {names['key']}")
    return spread


def _one_spelling(cells: pa.Array) -> pa.Array:
    coded = cells.dictionary_encode()
    first: dict[str, str] = {}
    spelt = [first.setdefault(name_key(tag), tag) for tag in map(tidy, coded.dictionary.to_pylist())]
    return pa.array(spelt, pa.string()).take(coded.indices)


def _rows(keys: np.ndarray, tags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each new row's first old row, and each old row's new one. A tag's second value at one time gets a
    second row."""
    pairs = keys * len(tags) + tags
    order = np.argsort(pairs, kind="stable")
    repeats = np.argsort(order) - np.searchsorted(pairs[order], pairs)
    _, first, row_of = np.unique(keys * len(keys) + repeats, return_index=True, return_inverse=True)
    return first, row_of
