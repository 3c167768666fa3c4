"""One real run of `millside demo`, and its ends: a signal at each stage, and a failure."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from dataclasses import replace
from types import SimpleNamespace
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest

from millside.journal.database import Journal
from millside_sim.demo.lineside import agree, shortcoming
from millside_sim.plc.program import PlcCoil
from tests.support import millside, wait_for

pytestmark = pytest.mark.xdist_group("demo")

# The same command, with the first run's bundles in place of training again.
PRETRAINED = """
import shutil, sys
from millside.cli import main
from millside_sim.demo import script
first = sys.argv.pop(1)
async def make_bundle(folder, kind):
    shutil.copy(f"{first}/{kind}.yaml", folder)
    shutil.copytree(f"{first}/bundles/{kind}", folder / "bundles" / kind)
script.make_bundle = make_bundle
main()
"""


def processes_of(folder):
    """All that the demo started, however far removed: each inherits its TMPDIR."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            found += [process] * (process.environ().get("TMPDIR") == str(folder))
    return found


@contextmanager
def demo(folder, *options, pretrained=None):
    start = ["-c", PRETRAINED, str(pretrained)] if pretrained else ["-m", "millside"]
    process = subprocess.Popen(
        [sys.executable, *start, "demo", *options],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        cwd=folder,
        env=os.environ | {"TMPDIR": str(folder)},
        start_new_session=True,
    )
    try:
        yield process
        wait_for(lambda: not processes_of(folder), 10)
    finally:
        process.stdout.close()
        for left in processes_of(folder):
            left.kill()
        process.wait()


def read_to(process, words):
    rows = []
    for row in process.stdout:
        rows.append(row)
        if words in row:
            return "".join(rows)
    pytest.fail(f"the demo ended without saying {words!r}:\n{''.join(rows)}")


def ending(process):
    text = process.stdout.read()
    assert "Traceback" not in text, text
    return process.wait(), text


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    with demo(folder, "--coils", "6", "--stay", "--out", "out") as process:
        text = read_to(process, "Coils keep coming") + read_to(process, "cgl  http")
        fetch = build_opener(ProxyHandler({})).open
        pages = {url: fetch(url).read().decode() for url in set(re.findall(r"http://127\S+", text))}
        everyone = processes_of(folder)
        listening = {c.laddr.ip for p in everyone for c in p.net_connections() if c.status == "LISTEN"}
        agents = sum(p.cmdline()[2:5] == ["-m", "millside", "run"] for p in everyone)
        process.terminate()
        status, _ = ending(process)
    return SimpleNamespace(**locals(), out=folder / "out")


def test_the_coils_that_it_shows_are_those_that_the_agents_journalled(run):
    assert (run.status, run.agents, run.listening) == (0, 2, {"127.0.0.1"})
    for kind in ("hsm", "cgl"):
        shown = re.findall(rf"^   {kind}  (\w+) +(model|formula) +[\d.]+ ms +(\d+)", run.text, re.MULTILINE)
        with Journal(run.out / "state" / kind) as journal:
            entries = {entry.decision.request.coil_id: entry for entry in journal.entries()}
        for coil_id, source, number in shown:
            decision = entries[coil_id].decision
            first = decision.setpoint[0] if kind == "hsm" else decision.setpoint
            assert (decision.source, entries[coil_id].ack.accepted) == (source, True)
            assert first == pytest.approx(int(number), abs=1)
        assert {source for _, source, _ in shown} == {"model", "formula"}
        assert re.search(rf"{kind}  6 coils: .* MQTT messages that match: {len(shown)}\.", run.text)
    assert re.findall(r"millside fallback (\w+)", run.text) == ["on", "off"]


def test_it_compares_with_the_plants_practice_and_says_that_this_is_simulated(run):
    for figures in json.loads((run.out / "comparison.json").read_text()).values():
        assert figures["rmse"] < figures["baseline_rmse"] and figures["violations"] == 0
        assert f"{figures['rmse']:.2f} {figures['unit']}" in run.text.partition("SIMULATED")[2]
    assert re.search(r"was followed; .* came at coil \d+", run.text)
    assert int(re.search(r"was held for (\d+) coils", run.text)[1]) > 250
    assert (run.out / "comparison.html").read_text("utf-8").count("<path") == 5


def test_it_stays_up_with_a_page_for_each_line(run):
    assert sorted(re.search(r"[HG]000000", page)[0] for page in run.pages.values()) == ["G000000", "H000000"]


@pytest.mark.parametrize(
    ("number", "words"),
    [
        (signal.SIGINT, "millside simulate hsm"),
        (signal.SIGTERM, "millside train"),
        (signal.SIGINT, "2. Start"),
        (signal.SIGTERM, "millside fallback on"),
    ],
)
def test_a_signal_at_any_stage_leaves_nothing_behind(request, tmp_path, number, words):
    training = words.startswith(("millside simulate", "millside train"))
    with demo(tmp_path, pretrained=None if training else request.getfixturevalue("run").out) as process:
        read_to(process, words)
        wait_for(lambda: len(processes_of(tmp_path)) > 2)
        for _ in range(2):  # people press it twice
            os.killpg(process.pid, number)
        status, text = ending(process)
        assert (status, "Stopped" in text) == (128 + number, True)
    assert not list(tmp_path.glob("millside-demo-*"))


def test_even_a_killed_demo_takes_its_children_with_it(tmp_path):
    with demo(tmp_path) as process:
        read_to(process, "millside train")
        wait_for(lambda: len(processes_of(tmp_path)) > 1)
        process.kill()
        wait_for(lambda: not processes_of(tmp_path), 3)


def test_it_fails_with_the_cause_when_an_agent_dies(run, tmp_path):
    with demo(tmp_path, pretrained=run.out) as process:
        read_to(process, "2. Start")
        wait_for(psutil.Process(process.pid).children)
        wait_for(lambda: [p for p in processes_of(tmp_path) if "run" in p.cmdline()])[0].kill()
        status, text = ending(process)
    assert status == 1 and re.search(r"(hsm|cgl)-agent ended with status -9", text)


def test_it_writes_into_no_folder_that_holds_files(tmp_path):
    (tmp_path / "hsm.yaml").write_text("mine")
    assert "is not empty" in millside("demo", "--out", tmp_path, check=False).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_wrong_answer_fails_the_demo_and_a_late_one_does_not():
    model = PlcCoil("C1", 1, "applied", "model", setpoint=530.0)
    formula, late = replace(model, source="formula"), PlcCoil("C2", 2, "timeout")
    assert shortcoming([model, late], [formula, late]) is None
    assert "no setpoint from the model" in shortcoming([formula], [formula])
    assert "did not bring the formula" in shortcoming([model], [model])
    assert "refuse" in shortcoming([model, replace(late, verdict="mismatch")], [formula])
    message = {"source": "model", "sequence": 1, "setpoint": 530.001}
    assert agree(model, message) and not agree(model, message | {"setpoint": 530.1})
