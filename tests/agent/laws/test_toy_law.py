"""A law that Millside does not ship. It takes this file and one registration, and no other edit."""

import csv
from random import Random
from typing import ClassVar, Literal

import numpy as np
import pytest
import yaml
from click.testing import CliRunner

from millside.cli import millside
from millside.config.fields import InputName, Positive
from millside.config.links import Web
from millside.core.formatting import setpoint_text
from millside.core.law import HistoryRules, Law, LawDefaults, LawMemory, LawOutput
from millside.core.model_card import Card
from millside.errors import MillsideError
from millside.frontend.points import answer_points
from millside.frontend.reports import AgentReports
from millside.frontend.web.pages import Pages
from millside.frontend.web.rows import coil_row
from millside.journal.database import Journal
from millside.journal.export import Export
from millside.laws import LAWS
from millside.linefile import load_line, parse_line
from millside.plc.layout import plc_tags
from millside.review.listing import Search
from millside.system.csvfile import write_csv
from millside_compile.features.labels import right_labels
from millside_compile.tables import read_table
from millside_compile.training.options import Options
from millside_compile.training.train import train
from millside_sim.closed_loop.loop import Loop, Model
from millside_sim.demo.office import free_ports
from millside_sim.plants.plant import Order, Result
from millside_sim.plc.feed import Simulated
from millside_sim.plc.program import simulated_plc
from tests.support.lines import SIGNALS


class LastWidth(LawMemory):
    def __init__(self, name):
        self.name = name

    def describe(self, arrival, situation):
        now = arrival.coil.number(self.name)
        before = arrival.previous.number(self.name) if arrival.previous else now
        situation.derived["widening"] = now - before


class Tension(Law):
    """The model predicts the right stress, and the coiler needs it as a force."""

    defaults: ClassVar = LawDefaults(label="stress")
    derivable = frozenset(["widening"])

    law: Literal["tension"]
    unit: str = "kN"
    width: InputName = "width"
    thickness_mm: Positive = 2

    @property
    def predicted_unit(self):
        return "MPa"

    def derived_inputs(self, results):
        return ["widening"]

    def new_memory(self, inputs, results):
        return LastWidth(self.width)

    def history_rules(self, inputs, results, label):
        return HistoryRules(looked_back_on=[self.width])

    def outputs(self):
        return {
            "setpoint": LawOutput("Setpoint", "The coiler's pull.", self.unit, (0, 200), 0.5, applied=True),
            "stress": LawOutput("Stress", "The strip's stress.", "MPa", self.limits, 0.1),
        }

    def set_point(self, decision, prediction, inputs):
        decision.setpoint = prediction * inputs.number(self.width) * self.thickness_mm / 1000
        decision.outputs["stress"] = prediction

    def right_value(self, coil):
        """The gauge reads the stress that would have been right, whatever was applied."""
        return coil.outcome.measured if coil.outcome else None


class Coiler:
    def __init__(self, seed):
        self.rng, self.count, self.width = Random(seed), 0, 1200.0

    def next_coil(self):
        before, self.width = self.width, float(self.rng.randrange(900, 1500))
        self.count += 1
        self.stress = 20 + abs(self.width - before) / 60
        return Order(f"T{self.count}", 1e9 + 60 * self.count, {"width": self.width})

    def finish(self, setpoint=None):
        return Result(1e9 + 60 * self.count + 30, {"measured": self.stress}, {})


@pytest.fixture
def line_file(tmp_path):
    outputs = {name: f"s={name}" for name in ("valid", "coil_id", "sequence", "setpoint", "stress")}
    plc = SIGNALS | {"inputs": {"width": {"node": "s=Width", "range": [600, 2000]}}, "outputs": outputs}
    plc["result"] = {"trigger": "s=ResSeq", "coil_id": "s=ResCoil", "measured": "s=Gauge"}
    setpoint = {"law": "tension", "limits": [0, 60], "formula": {"terms": {"widening": 0}}}
    path = tmp_path / "line.yaml"
    path.write_text(yaml.safe_dump({"line": "coiler", "mode": "live", "plc": plc, "setpoint": setpoint}))
    return path


@pytest.fixture
def registered():
    LAWS.append(Tension)
    yield
    LAWS.remove(Tension)


def test_a_law_that_is_not_registered_does_not_act_as_another(line_file):
    with pytest.raises(MillsideError, match="must be direct or bending"):
        load_line(line_file)


def test_it_runs_through_train_decide_journal_and_export(registered, line_file, tmp_path):
    plant, rows = Coiler(1), ["width,stress"]
    for _ in range(800):
        rows.append(f"{plant.next_coil().values['width']},{plant.stress}")
    (tmp_path / "history.csv").write_text("\n".join(rows))
    options = Options(page=False, quick=True)
    trained = train(tmp_path / "history.csv", None, line=load_line(line_file), options=options)
    assert [spec.name for spec in trained.card.inputs] == ["width", "widening"]
    assert "outputs.stress" in {key for tag in plc_tags(trained.line) for key in tag.keys}

    model = Model(trained.card, lambda row: float(trained.predict(np.array([row]))[0]))
    with Journal(trained.line.state_dir, create=True) as journal:
        _, *turns = Loop(Coiler(2), trained.line, model, journal.append).run(20)
    for turn in turns:
        decision, stress = turn.decision, turn.result.values["measured"]
        assert decision.source == "model"
        assert decision.outputs["stress"] == pytest.approx(stress, abs=2)
        assert decision.setpoint == pytest.approx(stress * decision.request.values["width"] / 500, abs=6)

    def run(*arguments):
        done = CliRunner().invoke(millside, [*arguments, "--config", str(line_file)])
        assert done.exit_code == 0, done.output
        return done.stdout

    _, *exported = csv.DictReader(run("export").splitlines())
    for row, turn in zip(exported, turns, strict=True):
        assert float(row["stress"]) == pytest.approx(turn.result.values["measured"])
        assert float(row["agent_setpoint"]) == pytest.approx(turn.decision.setpoint)
    assert " kN from the model" in run("explain", "T5")


async def test_it_gets_a_page_and_its_own_points(registered, line_file):
    line = load_line(line_file)
    with Journal(line.state_dir, create=True) as journal:
        model = Model(Card(model="test", inputs=()), lambda _: 21.0)
        list(Loop(Coiler(2), line.model_copy(update={"mode": "shadow"}), model, journal.append).run(5))
        (entry,) = journal.entries(newest_first=True, limit=1)
    pages = Pages(AgentReports(line), Web())
    setpoint, answer = f"{entry.decision.setpoint:.1f}", coil_row(line, entry).answer
    _, overview = await pages.overview()
    for page in (overview, pages.coil(entry.id, Search())):
        assert f"<b>{setpoint}</b> <span>kN</span>" in page
    assert overview.count('<line class="predicted"') == 5 and "T5" in pages.coils(Search())
    values = {point.name: point.value(answer) for point in answer_points(line)}
    assert values["Answer.Stress"] == entry.decision.outputs["stress"]


class Leveller(Law):
    """It overrides only the step to its two gaps, so that every other default is tried."""

    law: Literal["leveller"]

    def outputs(self):
        return {
            "setpoint": LawOutput("Gaps", "Entry and exit.", "mm", (0, 40), 0.05, length=2, applied=True),
            "trim": LawOutput("Trim", "It has a name that the mill has too.", "mm", (0, 9), 0.05),
        }

    def set_point(self, decision, prediction, inputs):
        decision.setpoint = [30 - prediction, 30 - prediction / 10]
        decision.outputs["trim"] = prediction


@pytest.fixture
def leveller(tmp_path, monkeypatch):
    monkeypatch.setattr("millside.linefile.schema.LAWS", [*LAWS, Leveller])
    outputs = {name: f"s={name}" for name in ("valid", "coil_id", "sequence", "setpoint")}
    plc = SIGNALS | {"inputs": {"width": {"node": "s=Width", "range": [600, 2000]}}, "outputs": outputs}
    plc |= {"url": f"opc.tcp://127.0.0.1:{free_ports(1)[0]}", "security": "none"}
    setpoint = {"law": "leveller", "unit": "mm", "limits": [0, 9], "formula": {"intercept": 2.5}}
    return parse_line({"line": "leveller", "mode": "live", "plc": plc, "setpoint": setpoint}, tmp_path)


@pytest.mark.parametrize("reported", [{}, {"measured": 2.5}])
def test_a_converted_setpoint_is_never_taken_for_the_right_prediction(leveller, reported):
    plant = Coiler(1)
    plant.finish = lambda _: Result(0, {"good": 1} | reported, {})
    with Journal(leveller.state_dir, create=True) as journal:
        loop = Loop(plant, leveller, None, journal.append)
        list(loop.run(3))
        export = Export(leveller)
        write_csv(leveller.state_dir / "export.csv", export.header, export.rows(journal))
        answer = coil_row(leveller, next(journal.entries())).answer
    assert [(coil.setpoint_used, coil.right_value) for coil in loop.state.recent.coils] == [(2.5, None)] * 3
    table = read_table([leveller.state_dir / "export.csv"])
    assert np.isnan(right_labels(table, leveller, np.arange(table.rows))).all()
    assert [table.require(f"agent_setpoint{gap}")[0] for gap in (1, 2)] == [27.5, 29.75]
    assert "binding" not in answer.model_dump()


async def test_the_simulated_plc_shows_every_value_of_a_setpoint(leveller):
    async with simulated_plc(leveller, Simulated(leveller)) as program:
        await program.tags.set({"outputs.setpoint": [27.5, 29.75]})
        setpoint = program._setpoint(program.first)
    assert setpoint_text(setpoint.value, "mm") == "27.5, 29.75 mm"
