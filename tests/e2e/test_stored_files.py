"""All that users stored with an earlier release opens whole, and gives the values that it gave then."""

import json
import shutil

import pytest
from pytest import approx

from millside.frontend.users import Users
from millside.journal.bodies import KINDS
from millside.journal.database import Journal
from millside.journal.queries import latest_state
from millside.linefile import load_line
from millside.system.files import shipped_folder
from tests.support.format1 import FOLDER, assert_same, command, copy_to, printed, rows_of


@pytest.fixture
def site(tmp_path):
    return copy_to(tmp_path)


@pytest.mark.parametrize(("kind", "inputs"), [("hsm", 71), ("cgl", 13), ("generic", 3)])
def test_a_line_file_of_each_kind_loads(kind, inputs):
    line = load_line(FOLDER / f"{kind}.yaml")
    assert (line.line, len(line.plc.inputs)) == (kind, inputs)


@pytest.mark.parametrize("kind", ["hsm", "cgl"])
def test_a_tree_and_a_network_bundle_predict_as_they_did(site, kind):
    predicted = command("predict", site / "bundles" / kind, site / f"{kind}.csv")
    assert_same(rows_of(predicted), printed(f"{kind}-predict.csv"))


def test_a_train_folder_compiles_to_the_same_model(site):
    command("compile", site / "train", "--config", site / "cgl.yaml", "--out", site / "new")
    assert_same(rows_of(command("predict", site / "new", site / "cgl.csv")), printed("train-predict.csv"))


def test_a_login_keeps_its_password_and_rights(site):
    user = Users(site / "state/cgl").find("maintenance")
    assert user.has_password("only-for-this-test") and not user.has_password("another")
    assert list(user.rights) == ["fallback"]


def test_the_journal_keeps_its_names_for_the_kinds_of_record(site):
    kinds = {"decision": 26, "delivery": 26, "ack": 20, "outcome": 25, "resync": 1, "switch": 8}
    assert kinds.keys() <= KINDS.keys()
    with Journal(site / "state/hsm") as journal:
        assert {kind: len(list(journal.records(kind=kind))) for kind in kinds} == kinds


def test_the_heaters_journal_exports_and_replays_as_it_did(site):
    config = ("--config", site / "cgl.yaml")
    then = printed("cgl-export.csv")
    then[8]["good"] = ""  # a superseded request is no longer learned from
    assert_same(rows_of(command("export", *config)), then)
    assert "19 coils replayed: 0 differ" in command("replay", *config)


def test_the_mills_journal_exports_as_it_did_and_its_step_test_goes_on(site):
    config = ("--config", site / "hsm.yaml")
    # Release 0.1.0 put today's scale on the first four bars, which ran under another line file.
    right = printed("hsm-earlier-export.csv") + printed("hsm-export.csv")[4:]
    assert_same(rows_of(command("export", *config)), right)
    assert "26 coils replayed: 0 differ" in command("replay", *config)
    then = json.loads((site / "printed/hsm-steptest.json").read_text())
    now = json.loads(command("steptest", "analyse", "--json", *config))
    assert (now["gain"], now["verdict"]) == (approx(then["gain"]), "confirmed")


@pytest.mark.parametrize(
    ("kind", "switches", "bundle"),
    [
        ("hsm", {"fallback.cli", "trims_harm", "step_test"}, "3da5ce9318279a4a"),
        ("cgl", {"fallback.cli", "fallback.web"}, "515db157a2808b5a"),
    ],
)
def test_switches_stay_on_and_the_activated_bundle_stays_chosen(site, kind, switches, bundle):
    with Journal(site / "state" / kind) as journal:
        assert journal.switches().keys() == switches | {"mode", "model", "bundle"}
    listed = command("bundle", "list", "--config", site / f"{kind}.yaml")
    assert any(row.startswith("*") and bundle in row for row in listed.splitlines())


def test_a_journal_of_format_2_exports_as_it_did_and_its_large_correction_waits_for_a_person(tmp_path):
    stored, config = FOLDER.with_name("format2"), tmp_path / "cgl.yaml"
    config.write_text("simulated: true\n" + (shipped_folder("configs") / "cgl.yaml").read_text())
    line = load_line(config)
    line.state_dir.mkdir(parents=True)
    shutil.copy(stored / "journal.sqlite", line.state_dir)
    with Journal(line.state_dir) as journal:
        journal.upgrade()
        state, _ = latest_state(line, journal)
    assert_same(
        rows_of(command("export", "--config", config)),
        rows_of((stored / "export.csv").read_text("utf-8-sig")),
    )
    assert "fallback.cli" in state.switches and (line.state_dir / "journal-format2.sqlite").exists()
    said = command("correction", "accept", "--config", config)
    assert float(said.split()[4]) == approx(9, abs=1.5)
