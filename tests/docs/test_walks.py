import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from millside.bundle.manifest import read_manifest
from millside.linefile import load_line
from millside_sim.plants.history import history_rows, make_plant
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


def fill_level2(path):
    """A history, and the bars that the simulated PLC will ask about."""
    stands, bars = range(1, 8), {}
    for prefix, seed, count in (("old", 5, 1500), ("", 0, 600)):
        for row in history_rows(make_plant("hsm", seed), count):
            bar = {name: row[name] for name in ("campaign", "bar", "target", "level2_crown")}
            bar |= {"width": row["B"]} | {f"h{k}": row[f"h{k}"] for k in stands}
            bar |= {f"bend{k}_t": row[f"Fb{k}"] / 19.62 for k in stands}
            bars[prefix + row["coil_id"]] = bar, row
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(f"CREATE TABLE setups (coil_id, {', '.join(bar)})")
        db.execute("CREATE TABLE crowns (coil_id, time, crown, length, rolling_time)")
        for coil_id, (bar, row) in bars.items():
            db.execute(f"INSERT INTO setups VALUES (?{', ?' * len(bar)})", [coil_id, *bar.values()])
            when = row["time"] if coil_id.startswith("old") else None  # so that only those are the history
            result = [row[name] for name in ("crown", "length", "rolling_time")]
            db.execute("INSERT INTO crowns VALUES (?, ?, ?, ?, ?)", [coil_id, when, *result])
    return {coil_id: row for coil_id, (_, row) in bars.items()}


def test_the_mill_leads_from_level_2s_database_to_trims_in_tonnes(tmp_path):
    bars = fill_level2(tmp_path / "level2.db")
    (tmp_path / "mill.yaml").write_text("{simulated: true, plc: {security: none}}")
    coil = walk("mill.md", tmp_path, MILLSIDE_CONFIG="mill.yaml")[0]
    presets = [bars[coil["coil_id"]][f"Fb{stand}"] for stand in range(1, 8)]
    assert coil["setpoint"] == pytest.approx(presets, abs=301)
    inputs = {each.name: each for each in read_manifest(tmp_path / "bundles" / "mill").card.inputs}
    assert inputs["Fb1"].low <= presets[0] <= inputs["Fb1"].high  # it has learned kN, and not tonnes
