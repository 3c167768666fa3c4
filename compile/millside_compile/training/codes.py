"""Numbers that are names. Grade 4711 is no more than grade 4140, and a new one is not in between."""

import re

import numpy as np

from millside.text import bare_name
from millside_compile.features.inputs import numbers, unit_of
from millside_compile.tables import Table

CODE_NAME = re.compile(
    "(code|grade|class|family|group|type|kind|recipe|product|material|g(ü|ue)te|sorte|klasse|gruppe|werkstoff"
    "|nuance|钢种|牌号|代码)-?(id|no|nr|number|nummer)?[.]?$"
)
ROWS_PER_CODE = 5
FEW_CODES = 30


def code_columns(table: Table, inputs: list[str]) -> tuple[list[str], list[str]]:
    """Of the inputs that hold recurring whole numbers: those named as codes, and the doubtful ones."""
    named, doubtful = [], []
    for name in inputs:
        if table.require(name).dtype.kind != "f" or unit_of(table, name):
            continue
        values = numbers(table, name)
        levels = np.unique(known := values[~np.isnan(values)])
        if not 0 < len(levels) <= len(known) / ROWS_PER_CODE or np.any(levels != np.round(levels)):
            continue
        if CODE_NAME.search(bare_name(name)):
            named.append(name)
        elif 2 < len(levels) <= FEW_CODES:
            doubtful.append(name)
    return named, doubtful
