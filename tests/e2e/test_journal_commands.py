"""The commands that work on a journal, which a simulated plant fills here."""

import csv
import json
import re
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

from millside.cli import millside
from millside.core.model_card import Card
from millside.errors import MillsideError
from millside.journal.database import Journal
from millside.laws.bending.features import CAMPAIGN
from millside.linefile import load_line
from millside.system.files import shipped_folder
from millside_compile.features import derive
from millside_compile.features.served import as_served
from millside_compile.tables import read_table
from millside_sim.closed_loop.loop import Loop, Model
from millside_sim.plants.history import history_rows, make_plant, write_history
from millside_sim.plants.plant import Variant

UNNUMBERED = {"  bar_number: bar\n": ""}
UNTIMED = {"  gap: gap\n": "", "    gap: {node: s=Res.Gap, range: [0, 604800]}\n": ""}


class Site:
    """A line file and its journal. Like the running agent, the loop hears of switches through the journal."""

    def __init__(self, folder, kind="hsm", edits=(), mode="live", **variant):
        text = (shipped_folder("configs") / f"{kind}.yaml").read_text("utf-8")
        for old, new in {"mode: shadow": f"simulated: true\nmode: {mode}", **dict(edits)}.items():
            assert old in text
            text = text.replace(old, new)
        self.folder, self.config = folder, folder / "line.yaml"
        self.config.write_text(text, "utf-8")
        self.line, self.plant = load_line(self.config), make_plant(kind, 1, Variant(**variant))
        self.journal = Journal(self.line.state_dir, create=True)
        card = Card(model="perfect", inputs=(), form="error", interval=3.0, scores={"rmse": 3})
        model = Model(card, lambda _: self.plant.hidden_error_um()) if kind == "hsm" else None
        self.loop = Loop(
            self.plant, self.line, model, lambda record: self.journal.append(record, durable=False)
        )

    def roll(self, coils):
        return [turn.decision for turn in self.loop.run(coils)]

    def miss(self, coils):
        self.loop.sequence += coils
        list(history_rows(self.plant, coils))

    def command(self, *arguments, code=0):
        before = self.journal.last_id()
        result = CliRunner().invoke(millside, [*map(str, arguments), "--config", str(self.config)])
        assert result.exit_code == code, result.output
        for _, _, record in self.journal.records(before):
            self.loop.state.note(record)
        return result.output

    def exported(self):
        self.command("export", "--out", self.folder / "export.csv")
        return read_table([self.folder / "export.csv"])

    def report(self, *arguments):
        self.command("report", "--out", self.folder / "report.html", *arguments)
        return (self.folder / "report.html").read_text("utf-8")


def add_derived(table, line):
    return derive.add_derived(as_served(table, line), line)


def history(folder, coils=200, without=()):
    write_history(make_plant("hsm", 1), coils, folder / "history.csv")
    table = read_table([folder / "history.csv"])
    return replace(
        table, columns={name: cells for name, cells in table.columns.items() if name not in without}
    )


@pytest.mark.parametrize("without", [(), ("gap",), ("campaign",)])
def test_derived_campaign_inputs_equal_level_2s_own_in_any_row_order(tmp_path, without):
    line, whole = Site(tmp_path).line, history(tmp_path)
    order = np.random.default_rng(0).permutation([*range(whole.rows), 17])  # and one row is there twice
    derived = add_derived(history(tmp_path, without=(*CAMPAIGN, *without)).take(order), line)
    for name in CAMPAIGN:
        assert derived.columns[name] == pytest.approx(whole.columns[name][order], abs=0.05), name


@pytest.mark.parametrize(
    ("kind", "edits"),
    [
        ("hsm", {}),
        ("hsm", UNNUMBERED | UNTIMED),
        ("hsm", {"  gap: gap\n": "  gap: gap\n  result_lag: 1\n"}),
        ("cgl", {}),
    ],
)
def test_training_on_the_export_sees_exactly_what_was_served(tmp_path, kind, edits):
    site = Site(tmp_path, kind, edits, cobbles=0.03)
    served = site.roll(120)
    site.miss(1)
    served += site.roll(120)
    table = add_derived(site.exported(), site.line)
    for name in site.line.derived_inputs:
        expected = [decision.situation.derived.get(name, np.nan) for decision in served]
        timed = [0, 120] if "  gap: gap\n" in edits else []  # the agent cannot time these two bars' pauses
        seen, expected = np.delete(table.columns[name], timed), np.delete(expected, timed)
        assert seen == pytest.approx(expected, abs=1e-4, nan_ok=True), name
    again = add_derived(table, site.line)
    np.testing.assert_array_equal(again.columns[site.line.target], table.columns[site.line.target])


@pytest.mark.parametrize("without", ["trim_effect", "trim1 trim2 trim3 trim4 trim5 trim6 trim7"])
def test_applied_trims_come_out_of_the_label_by_either_kind_of_column(tmp_path, without):
    site = Site(tmp_path)
    effects = np.array([decision.trim.effect for decision in site.roll(40)])
    table = site.exported()
    bare = replace(table, columns={k: v for k, v in table.columns.items() if k not in without.split()})
    assert effects.any()
    assert add_derived(bare, site.line).columns["crown"] == pytest.approx(table.columns["crown"] - effects)


def test_a_plants_own_headers_are_renamed_and_impossible_values_are_blanked(tmp_path):
    line = Site(tmp_path, edits={"node: s=Req.Width,": "node: s=Req.Width, column: Breite,"}).line
    table = history(tmp_path, 20)
    table.columns["BREITE "] = table.columns.pop("B")
    table.columns["BREITE "][5] = -9999
    derived = add_derived(table, line)
    assert np.flatnonzero(np.isnan(derived.columns["B"])).tolist() == [5]
    assert "outside 600 to 2100" in derived.notes[-1]


@pytest.mark.parametrize(
    ("without", "absent", "cause"),
    [
        (("campaign", "bar"), "last_error", "campaign"),
        (("length",), "Lm", "length"),
        (("gap", "time"), "Lr", "gap"),
    ],
)
def test_an_input_that_cannot_be_worked_out_is_left_out_with_its_cause(tmp_path, without, absent, cause):
    derived = add_derived(history(tmp_path, 20, (*CAMPAIGN, *without)), Site(tmp_path).line)
    assert absent not in derived.columns
    assert f"no column {cause}," in derived.notes[-1]


def test_a_history_that_runs_backwards_with_no_times_is_refused(tmp_path):
    with pytest.raises(MillsideError, match="counts down"):
        add_derived(history(tmp_path, 20, ["time"]).take(np.arange(20)[::-1]), Site(tmp_path).line)


@pytest.mark.parametrize("killed", [False, True])
def test_the_coils_that_an_earlier_release_marked_stay_simulated_and_no_later_one_is(tmp_path, killed):
    site = Site(tmp_path, "cgl", {"simulated: true": ""})
    site.roll(2)
    with Journal(site.line.state_dir) as journal:
        journal.set_mark("rehearsed", 2**62 if killed else journal.last_id())
        journal.db.execute("PRAGMA user_version = 2")
        journal.upgrade()
    site.roll(1)
    assert site.exported().columns["origin"].tolist() == ["simulated", "simulated", "measured"]
    assert "(simulated)" in site.report()


def test_a_closed_loop_serves_scaled_tags_as_the_plc_holds_them(tmp_path):
    site = Site(tmp_path, edits={"node: s=Req.Width,": "node: s=Req.Width, scale: 1000,"})
    request = site.roll(1)[0].request
    assert (request.raw["B"], request.values["B"]) == (1.2, 1200)


def test_shadow_trims_are_exported_as_not_applied(tmp_path):
    site = Site(tmp_path, mode="shadow")
    assert any(decision.trim.effect for decision in site.roll(20))
    table = site.exported()
    assert not any(table.columns[name].any() for name in ("trim_effect", "trim4", "agent_applied"))
    assert set(table.columns["origin"]) == {"simulated"}


def test_the_export_has_one_row_a_coil_and_its_text_stays_text(tmp_path):
    site = Site(tmp_path, "cgl")
    [first] = site.roll(1)
    request = replace(
        first.request, coil_id='=cmd|"x",\n1', values=first.request.values | {"steel_class": "-A"}
    )
    for sequence in (2, 3):
        site.journal.append(replace(first, request=replace(request, sequence=sequence)))
    table = site.exported()
    with (tmp_path / "export.csv").open(newline="") as file:
        assert [row["coil_id"] for row in csv.DictReader(file)] == ["G0000001", '\'=cmd|"x",\n1']
    assert add_derived(table, site.line).columns["steel_class"][1] == "-A"


def test_an_export_that_fails_leaves_the_old_file(tmp_path):
    site = Site(tmp_path, "cgl")
    site.roll(3)
    site.journal.db.execute("UPDATE records SET body = '{' WHERE id = 9")
    (tmp_path / "export.csv").write_text("old")
    site.command("export", "--out", tmp_path / "export.csv", code=1)
    assert [path.read_text() for path in tmp_path.glob("*export*")] == ["old"]


@pytest.mark.parametrize("edits", [{}, UNNUMBERED])
def test_missed_bars_are_estimated_close_to_the_totals_that_level_2_has(tmp_path, edits):
    site, rows = Site(tmp_path, edits=edits), list(history_rows(make_plant("hsm", 1), 200))
    second = next(at for at, row in enumerate(rows) if row["campaign"] == 2)
    site.roll(second + 20)
    site.miss(3)
    [decision] = site.roll(1)
    assert decision.source == "model"
    for name in ("NO", "Lm", "Lw"):
        assert decision.situation.derived[name] == pytest.approx(rows[second + 23][name], rel=0.1)


@pytest.mark.parametrize(
    ("gain", "verdict", "code"), [(1, "confirmed", 0), (2, "rescale", 0), (-1, "reversed", 1)]
)
def test_a_step_test_finds_the_true_gain_inside_the_limits(tmp_path, monkeypatch, gain, verdict, code):
    monkeypatch.setattr("secrets.randbits", lambda _: 1)
    site = Site(tmp_path, gain=gain)
    site.command("steptest", "start", "--bars", 60)
    assert "running already" in site.command("steptest", "start", code=1)
    assert not any(turn.result.truth["violation"] for turn in site.loop.run(90))
    found = json.loads(site.command("steptest", "analyse", "--json", code=code))
    assert (found["verdict"], found["bars"], found["running"]) == (verdict, 60, False)
    assert ("trims_harm" in site.loop.state.switches) == (verdict == "reversed")
    assert found["gain"]["low"] < gain < found["gain"]["high"] < found["gain"]["low"] + 0.5


def test_a_step_test_can_be_planned_and_stopped_and_needs_a_live_mill(tmp_path):
    site = Site(tmp_path)
    assert "±0.20" in site.command("steptest", "plan")
    assert "no step test" in site.command("steptest", "analyse", code=1)
    site.command("steptest", "start")
    assert any(decision.step for decision in site.roll(6))
    site.command("steptest", "stop")
    assert not any(decision.step for decision in site.roll(6))
    assert "too few" in site.command("steptest", "analyse", code=1)
    assert "mode: live" in Site(tmp_path, mode="shadow").command("steptest", "start", code=1)
    no_quality = {"  quality: {target: 10, good: [8.5, 11.5], slope: 0.13}\n": ""}
    assert "is neither" in Site(tmp_path, "cgl", no_quality).command("steptest", "start", code=1)


@pytest.mark.parametrize("stated", [0.08, -0.13])
def test_a_step_test_measures_a_heaters_slope_and_that_widens_the_authority(tmp_path, monkeypatch, stated):
    monkeypatch.setattr("secrets.randbits", lambda _: 1)
    site = Site(tmp_path, "cgl", {"slope: 0.13": f"slope: {stated}"})
    assert "at most" in site.command("steptest", "start", "--size", 12, code=2)
    site.command("steptest", "start", "--coils", 120, "--size", 4)
    site.roll(150)
    said = site.command("steptest", "analyse", code=int(stated < 0))
    card = Card(model="any", inputs=())
    authority = site.loop.state.trust.authority(card, site.loop.state.switches)
    if stated < 0:
        assert "REVERSED" in said and authority == pytest.approx(2.9, abs=0.1)
    else:
        assert float(re.search(r"quality.slope to ([\d.]+\d)", said)[1]) == pytest.approx(0.13, abs=0.035)
        assert authority == pytest.approx(5.5, abs=1)
