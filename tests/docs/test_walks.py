import json
import os
import subprocess
import sys

import pytest

from millside.linefile import load_line
from tests.docs import ROOT
from tests.support import millside
from tests.support.isolation import ISOLATED


def walk(page, folder, **environment):
    """Returns the coils that the PLC took from the model."""
    command = [*ISOLATED, sys.executable, "-m", "tests.docs.walk", ROOT / "docs" / page]
    environment |= {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"}
    subprocess.run(command, cwd=folder, env=os.environ | environment, check=True)
    coils = [json.loads(row) for row in (folder / "plc.json").read_text().splitlines()]
    return [coil for coil in coils if coil["applied"] and coil["source"] == "model"]


def test_getting_started_leads_from_a_history_file_to_setpoints_on_a_plc(tmp_path):
    coil = walk("getting-started.md", tmp_path)[0]
    predictions = millside("predict", "bundles/furnace", "history.csv", "--all-columns", cwd=tmp_path).stdout
    (row,) = [row for row in predictions.splitlines() if coil["coil_id"] in row]
    assert coil["setpoint"] == pytest.approx(float(row.rpartition(",")[2]), abs=0.5)
    assert load_line(tmp_path / "furnace.yaml").setpoint.formula.terms["speed"] > 0


def test_commissioning_leads_from_the_office_to_a_live_line(tmp_path):
    millside("simulate", "cgl", "--coils", 1500, "--out", tmp_path / "history.csv")
    assert walk("commissioning.md", tmp_path, MILLSIDE_CONFIG="cgl2.yaml")
    assert load_line(tmp_path / "cgl2.yaml").plc.trigger == "s=Request.Sequence"
    assert (tmp_path / "shadow.html").exists() and (tmp_path / "journal.sqlite").stat().st_size
