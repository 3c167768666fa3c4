"""`retrain`, `backup` and `correction`, as an engineer types them, on a simulated heater."""

import shutil
from dataclasses import replace

import pytest

from millside.bundle.store import ACTIVE
from millside.linefile import load_line
from millside.system.csvfile import write_csv
from millside_compile.training.dataset import load_dataset
from millside_compile.training.options import Options
from millside_sim.closed_loop.loop import Loop
from millside_sim.closed_loop.trial import from_bundle
from millside_sim.plants.history import history_rows, make_plant
from tests.e2e.test_journal_commands import Site


def save(path, rows):
    write_csv(path, list(rows[0]), [row.values() for row in rows])
    return path


def earlier(row):
    return row | {"coil_id": f"old {row['coil_id']}", "time": row["time"].replace("2025-", "2021-")}


@pytest.fixture
def site(tmp_path):
    """Live, with a model that has learned only 150 coils."""
    site, rows = Site(tmp_path, "cgl"), list(map(earlier, history_rows(make_plant("cgl", "past"), 2500)))
    site.history = save(tmp_path / "history.csv", rows)
    site.command("train", save(tmp_path / "short.csv", rows[-150:]), "--out", tmp_path / "run", "--quick")
    card = tmp_path / "run" / "card.json"
    card.write_text(card.read_text().replace('"lost_to_formula": true', '"lost_to_formula": false'))
    site.command("compile", tmp_path / "run", "--out", site.line.bundle)
    model = replace(from_bundle(site.line.bundle, site.line), id="first")
    site.loop = Loop(site.plant, site.line, model, site.loop.keep)
    return site


def test_it_activates_a_better_model_and_says_so_on_a_copy_in_the_office(site, tmp_path):
    out = tmp_path / "retrained"
    site.roll(20)
    assert "It takes 30 coils" in site.command("retrain", site.history, "--out", out, "--activate")
    assert ACTIVE not in site.journal.switches()

    site.roll(500)
    (office := tmp_path / "office").mkdir()
    shutil.copy(site.config, office)
    (state := load_line(office / "line.yaml").state_dir).mkdir(parents=True)
    site.command("backup", "--out", state / "journal.sqlite")
    at_the_line, site.config = site.config, office / "line.yaml"
    said = site.command("retrain", site.history, "--out", office / "new")
    assert "The new model is better" in said and "bundle activate" in said

    site.config = at_the_line
    assert "will run once the agent starts" in site.command(
        "retrain", site.history, "--out", out, "--activate"
    )
    assert ACTIVE in site.journal.switches()


def test_a_bundle_that_has_learned_a_lying_gauge_is_said_to_move_the_level(site, tmp_path):
    site.roll(60)
    rows = map(earlier, history_rows(make_plant("cgl", "past"), 1500))
    lying = save(tmp_path / "lying.csv", [row | {"iron": row["iron"] - 1.2} for row in rows])
    site.command("train", lying, "--out", tmp_path / "lied", "--quick")
    site.command("compile", tmp_path / "lied", "--out", tmp_path / "new")
    said = site.command("bundle", "activate", tmp_path / "new")
    assert "higher than the line's accepted level" in said and "correction accept" in said


def test_a_reset_is_journalled_and_its_results_are_kept_but_teach_nothing(site, tmp_path):
    assert "nothing changes" in site.command("correction", "reset")
    site.roll(60)
    site.plant.gauge = lambda sound: sound - 2
    coil_id = site.roll(40)[20].request.coil_id
    site.plant.gauge = float
    assert "are not believed" in site.command("correction", "reset", "--reason", "dirty window")
    assert site.journal.switches()["correction.reset"].why == "dirty window"
    assert "a person found that the gauge was wrong" in site.command("explain", coil_id)
    assert "a person found that the gauge was wrong" in site.report()
    site.exported()
    notes = " ".join(load_dataset([site.history, tmp_path / "export.csv"], site.line, Options()).notes)
    assert 35 <= int(notes.partition(" rows that are not believed")[0].split()[-1]) <= 60


@pytest.mark.parametrize(
    ("kind", "column", "dead"), [("hsm", "crown", 0.0), ("hsm", "crown", 45.0), ("cgl", "iron", 22)]
)
def test_train_leaves_out_what_the_agent_would(tmp_path, kind, column, dead):
    rows = list(history_rows(make_plant(kind, 1), 300))
    rows[100:140] = [row | {column: dead} for row in rows[100:140]]
    dataset = load_dataset([save(tmp_path / "history.csv", rows)], Site(tmp_path, kind).line, Options())
    assert not set(dataset.table.places) & set(range(100, 140)) and "not believed" in " ".join(dataset.notes)


@pytest.mark.parametrize("iron", [lambda miss: 10 + miss / 50, lambda miss: 10 + 1.5 * round(miss / 1.5)])
def test_a_gauge_that_is_quiet_or_coarse_throughout_its_history_is_believed(tmp_path, iron):
    rows = [row for row in history_rows(make_plant("cgl", 1), 1000) if row["product"] == "GA"]
    rows = [row | {"iron": iron(row["iron"] - 10)} for row in rows]
    dataset = load_dataset([save(tmp_path / "history.csv", rows)], Site(tmp_path, "cgl").line, Options())
    assert dataset.table.rows > 0.97 * len(rows)


def test_a_plants_own_file_from_the_live_period_does_not_teach_the_agent_its_setpoints(tmp_path):
    site = Site(tmp_path, "cgl", {"  quality: {target: 10, good: [8.5, 11.5], slope: 0.13}\n": ""})
    steered = {decision.request.coil_id for decision in site.roll(50) if decision.valid}
    rows = [*map(earlier, history_rows(make_plant("cgl", 2), 200)), *history_rows(make_plant("cgl", 1), 50)]
    dataset = load_dataset([save(tmp_path / "mes.csv", rows)], site.line, Options())
    assert (
        len(steered) > 40 and not steered & set(dataset.table.columns["coil_id"]) and dataset.table.rows > 150
    )


def test_a_watch_key_that_has_lost_its_meaning_loads_and_is_named(tmp_path):
    site = Site(tmp_path, "cgl", {"history: {": "watch: {patience: 2}\nhistory: {"})
    assert "watch.patience is no longer used" in site.command("export")
