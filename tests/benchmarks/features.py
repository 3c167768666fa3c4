"""Each feature through its command or its Python interface, at a usual size and at ten times that.

The data is that of the simulated galvannealing line. A command's time includes starting Python.
"""

import shutil
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import yaml

from millside.bundle import load_bundle
from millside.core.decide import NO_MODEL, decide
from millside.core.records import Request
from millside.core.state import LineState
from millside.journal.database import Journal
from millside.linefile import load_line, parse_line
from millside.system.files import shipped_folder
from millside_sim.closed_loop.loop import Loop, Model
from millside_sim.plants.history import make_plant, write_history
from tests.agent.frontend.browsing import fetch
from tests.benchmarks.pages import grow
from tests.benchmarks.timing import print_table, seconds
from tests.support import format1, free_port, millside, wait_for
from tests.support.agent import Agent, line_settings, merged

RUN_COILS = 100  # a longer journal repeats these
REQUESTS = 200
BANDS = 10  # of thickness, for each grade of a formula's table


def formula_request(folder, rows):
    grades = [f"G{number}" for number in range(rows // BANDS)]
    table = [[grade, [band, band + 1], 400] for grade in grades for band in range(BANDS)]
    formula = {"expression": "base + 24 * log(speed) + 0.06 * speed * thickness", "intercept": None}
    formula |= {"terms": None, "tables": {"base": {"by": ["grade", "thickness"], "rows": table}}}
    changes = {"plc": {"inputs": {"grade": "s=Grade"}}, "setpoint": {"formula": formula}}
    state = LineState(parse_line(merged(line_settings(1), changes), folder))

    def request():
        values = {"speed": 80.0, "coating": 100.0, "thickness": 2.5, "grade": grades[-1]}
        assert decide(state.open(NO_MODEL, Request("C1", 1, 0, 0, values)), NO_MODEL).valid

    return {"A request to a formula with a table, ms": median_ms(seconds(request) for _ in range(REQUESTS))}


def median_ms(times):
    return 1000 * statistics.median(times)


def heater(folder, line_file):
    """An agent of this line that has no PLC and no broker."""
    agent = Agent(folder, free_port())
    own = {"mode": "live", "simulated": True, "mqtt": None, "opcua": None, "web": {"port": free_port()}}
    own["plc"] = {"url": agent.settings["plc"]["url"]}
    agent.settings = yaml.safe_load(line_file.read_text("utf-8"))
    agent.state_dir = folder / agent.settings["state_dir"]
    return agent.configure(**own)


def command(agent, *arguments, says):
    """Its seconds. `replay` exits with 3 where answers differ, so what it says is the check."""
    began = time.perf_counter()
    done = agent.cli(*arguments, check=False, cwd=agent.folder)
    assert says in done.stdout + done.stderr, done.stdout[-2000:] + done.stderr
    return time.perf_counter() - began


def run_coils(agent, model, coils):
    with Journal(agent.state_dir, create=True) as journal:
        keep = partial(journal.append, durable=False)
        turns = Loop(make_plant("cgl", 2), load_line(agent.path), model, keep).run(coils)
        return [turn.decision.request.coil_id for turn in turns]


def until_started(agent):
    agent.spawn()
    agent.wait(lambda status: status["last"])


class Features:
    """A heater line with a model and a short journal. Each measurement works on a copy."""

    def __init__(self, folder):
        self.site, self.config = folder, shipped_folder("configs") / "cgl.yaml"
        folder.mkdir()
        agent = heater(folder, self.config)
        write_history(make_plant("cgl", 1), 1000, folder / "history.csv")
        agent.cli("train", "history.csv", "--out", "model", "--quick", cwd=folder)
        agent.cli("compile", "model", "--out", "bundles/cgl", cwd=folder)
        bundle = load_bundle(folder / "bundles/cgl")
        run_coils(agent, Model(bundle.card, lambda row: float(bundle.predict([row])[0])), RUN_COILS)

    def copy(self, folder, coils=RUN_COILS):
        shutil.copytree(self.site, folder, dirs_exist_ok=True)
        agent = heater(folder, self.config)
        with Journal(agent.state_dir) as journal:
            if coils > RUN_COILS:
                grow(journal, coils)
        return agent

    def journal_commands(self, folder, coils):
        agent = self.copy(folder, coils)
        return {
            "`replay --bundle`, s": command(
                agent, "replay", "--bundle", "bundles/cgl", says=f"{coils} coils"
            ),
            "`export`, s": command(agent, "export", "--out", "coils.csv", says=f"Exported {coils} coils"),
            "`report`, s": command(agent, "report", "--out", "report.html", says="See "),
        }

    def results_import(self, folder, rows):
        agent = heater(folder, self.config).configure(bundle=None)
        results = "".join(f"{coil_id},9.8765\n" for coil_id in run_coils(agent, None, rows))
        (folder / "lab.csv").write_text(f"coil_id,iron\n{results}")
        took = command(agent, "results", "import", "lab.csv", says="new, 0 known already")
        return {"`results import`, s": took}

    def long_journal(self, folder, coils):
        agent = self.copy(folder, coils)
        with Journal(agent.state_dir) as journal:
            query = "SELECT id, coil_id FROM records WHERE kind = 'decision' ORDER BY id LIMIT 1"
            number, coil_id = journal.db.execute(query).fetchone()
        try:
            start = seconds(until_started, agent)
            wait_for(lambda: "The web page is at" in "".join(agent.log))
            url = f"http://127.0.0.1:{agent.settings['web']['port']}/coils?id={coil_id}"
            search = median_ms(seconds(fetch, url) for _ in range(5))
            assert f"/coils/{number}" in fetch(url).text
        finally:
            agent.stop(kill=True)
        return {"The agent's start, s": start, "The page's search for the oldest coil, ms": search}

    def old_journal(self, folder, coils):
        site = format1.copy_to(folder)
        agent = heater(site, site / "cgl.yaml")
        with Journal(agent.state_dir) as journal:
            grow(journal, coils)
            assert journal.version() == 1
        try:
            return {"The agent's first start on a journal of 0.1.0, s": seconds(until_started, agent)}
        finally:
            agent.stop(kill=True)

    def predict(self, folder, rows):
        agent = self.copy(folder)
        write_history(make_plant("cgl", 3), rows, folder / "new.csv")
        took = command(agent, "predict", "bundles/cgl", "new.csv", "--result-lag", 2, says="low,high")
        return {"`predict --result-lag`, s": took}

    def learning(self, folder, rows):
        write_history(make_plant("cgl", 3), rows, history := folder / "history.csv")
        times = {}
        for words in (["train"], ["compare", "--quick"]):
            arguments = (*words, history, "--config", self.config, "--out", folder / words[0])
            times[f"`{' '.join(words)}`, s"] = seconds(millside, *arguments)
        return times


def main(quick: bool) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        features = Features(Path(scratch, "site"))
        runs = [  # each with what is counted, its usual size, and its size with --quick
            (formula_request, "table rows", 100, 100),
            (features.results_import, "results", 100, 20),
            (features.predict, "rows", 1000, 100),
            (features.journal_commands, "coils", 300, 100),
            (features.long_journal, "coils", 10_000, 200),
            (features.old_journal, "coils", 10_000, 200),
        ]
        if not quick:
            runs.append((features.learning, "rows", 300, None))
        for measure, counted, usual, small in runs:
            size = small if quick else usual
            once, tenfold = (measure(Path(tempfile.mkdtemp(dir=scratch)), n) for n in (size, 10 * size))
            for name, took in once.items():
                rows.append([name, f"{size:,} {counted}", took, tenfold[name], tenfold[name] / took])
    print_table(["Feature", "Size", "At that size", "At ten times that", "Ratio"], rows)
