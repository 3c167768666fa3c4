"""The files that release 0.1.0 wrote, and the commands run on them."""

import csv
import io
import shutil

from click.testing import CliRunner
from pytest import approx

from millside.cli import millside
from tests.support import ROOT

FOLDER = ROOT / "tests/fixtures/format1"


def copy_to(folder):
    return shutil.copytree(FOLDER, folder / "site")


def command(*arguments, code=0):
    """Its standard output, or all that it said if it was meant to fail."""
    result = CliRunner().invoke(millside, list(map(str, arguments)))
    assert result.exit_code == code, result.output
    return result.output if code else result.stdout


def rows_of(text):
    return [{name: _cell(cell) for name, cell in row.items()} for row in csv.DictReader(io.StringIO(text))]


def printed(name):
    return rows_of((FOLDER / "printed" / name).read_text("utf-8"))


def assert_same(rows, expected):
    """Later releases may add columns."""
    assert len(rows) == len(expected)
    for row, old in zip(rows, expected, strict=True):
        near = {name: cell if isinstance(cell, str) else approx(cell, rel=1e-5) for name, cell in old.items()}
        assert {name: row[name] for name in old} == near


def _cell(text):
    try:
        return float(text)
    except ValueError:
        return text
