"""Small histories whose truth is known."""

import numpy as np
from click.testing import CliRunner

from millside.cli import millside
from millside.linefile import load_line
from millside.system.csvfile import write_csv
from millside.system.files import shipped_folder
from millside_compile.tables import Table
from millside_compile.training.options import Options

QUICK = {"quick": True, "page": False}
FEW = Options(target="y", **QUICK)


def curved(rows=400, seed=0, **extra):
    """A slope, a bend that no linear formula follows, a level for each grade, and noise of 0.3."""
    random = np.random.default_rng(seed)
    a, b = random.uniform(0, 10, (2, rows))
    grade = random.integers(3, size=rows)
    y = 100 + 2 * a + 3 * np.abs(b - 5) + np.array([0, 6, -4])[grade] + random.normal(0, 0.3, rows)
    return Table({"a": a, "b": b, "grade": np.array(["IF", "CQ", "DP"], dtype=object)[grade], "y": y} | extra)


def copying_heater():
    """The shipped heater with no quality and the paper's formula: it learns its operators' setpoints."""
    line = shipped("cgl")
    formula = line.law.formula.model_copy(update={"terms": {"coating_target": 0.557, "speed": 0.4}})
    intercepts = {"IF": 439.8, "CQ": 446.1, "BH": 451.1, "HSLA": 452.0, "DP": 458.4}
    formula = formula.model_copy(
        update={"classes": formula.classes.model_copy(update={"intercepts": intercepts})}
    )
    law = line.law.model_copy(update={"quality": None, "formula": formula})
    return line.model_copy(update={"setpoint": law})


def changed(table, **columns):
    return Table(table.columns | columns)


def save(table, path):
    write_csv(
        path, list(table.columns), zip(*(column.tolist() for column in table.columns.values()), strict=True)
    )
    return path


def shipped(kind):
    return load_line(shipped_folder("configs") / f"{kind}.yaml")


def run(*arguments):
    return CliRunner().invoke(millside, [str(argument) for argument in arguments])
