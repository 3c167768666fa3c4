"""A model that fails, and a model that is changed."""

import json
import shutil
import subprocess
import sys

import psutil
from pytest import approx

from millside import load_bundle
from millside.core.faults import Fault
from tests.support import millside, wait_for
from tests.support.agent import formula


def predicted(bundle):
    return approx(load_bundle(bundle).predict([[80, 100, 1.5]])[0], abs=1e-4)


def modelled(agent):
    agent.wait(lambda status: status["bundle"])


def damaged_copy(bundle, folder):
    shutil.copytree(bundle, folder)
    (library,) = folder.glob("*.so")
    library.write_bytes(library.read_bytes()[:-100])
    return folder


def test_a_worker_that_hangs_or_dies_is_replaced_and_needs_no_one(plc, agent, bundle):
    plc.start()
    agent.start(bundle=str(bundle), model={"deadline_ms": 700})
    modelled(agent)
    (worker,) = agent.children("worker")
    worker.kill()
    wait_for(lambda: agent.children("worker") not in ([], [worker]))
    wait_for(lambda: plc.ask().applied == predicted(bundle))

    for _ in range(3):
        modelled(agent)
        (worker,) = agent.children("worker")
        worker.suspend()
        answer = plc.ask()
        assert (answer.applied, answer.reason) == (approx(formula()), Fault.MODEL_SLOW.code)
        wait_for(lambda worker=worker: not worker.is_running())
    wait_for(lambda: plc.ask().applied == predicted(bundle))

    modelled(agent)
    (worker,) = agent.children("worker")
    worker.suspend()
    agent.stop(kill=True)
    wait_for(lambda: not psutil.pid_exists(worker.pid) or worker.status() == psutil.STATUS_ZOMBIE)
    agent.start(model={"deadline_ms": 5000})
    modelled(agent)
    assert plc.ask().applied == predicted(bundle)


def test_a_missing_or_damaged_bundle_means_the_formula_until_it_is_whole(plc, agent, bundle, newer, tmp_path):
    plc.start()
    agent.start(bundle="bundles/ih")
    assert "bundles/ih" in agent.alarm(Fault.MODEL_MISSING)["detail"]
    answer = plc.ask()
    assert (answer.applied, answer.source, answer.reason) == (approx(formula()), 2, Fault.MODEL_MISSING.code)
    damaged_copy(bundle, tmp_path / "bundles/ih")
    agent.wait(lambda status: ".so" in status["alarms"][0]["detail"])
    assert plc.ask().applied == approx(formula())
    shutil.copytree(bundle, tmp_path / "bundles/ih", dirs_exist_ok=True)
    agent.cleared(Fault.MODEL_MISSING)
    assert plc.ask().applied == predicted(bundle)

    wait_for(lambda: list(agent.state_dir.glob("bundles/*/manifest.json")))
    shutil.copytree(newer, tmp_path / "bundles/ih", dirs_exist_ok=True)  # as a second compile would
    (worker,) = agent.children("worker")
    worker.kill()
    wait_for(lambda: sum("Running bundle" in line for line in agent.log) == 2)
    assert f"is running {load_bundle(bundle).id}" in agent.cli("bundle", "list").stdout
    assert "3 coils replayed: 0 differ" in agent.cli("replay").stdout


def test_a_swap_misses_no_coil_and_can_be_rolled_back(plc, agent, bundle, newer):
    plc.start()
    agent.start(bundle=str(bundle))
    modelled(agent)
    old, new = predicted(bundle), predicted(newer)
    applied = [plc.ask().applied]
    command = [sys.executable, "-m", "millside", "bundle", "activate", newer, "--config", agent.path]
    with subprocess.Popen(command) as activating:
        while activating.poll() is None:
            applied.append(plc.ask().applied)
    applied.append(plc.ask().applied)
    switch = applied.index(new)
    assert (activating.returncode, applied) == (0, [old] * switch + [new] * (len(applied) - switch))
    assert len(agent.children("worker")) == 1

    agent.stop()
    modelled(agent.start())
    assert plc.ask().applied == new
    listed = json.loads(agent.cli("bundle", "list", "--json").stdout)
    assert [(row["id"], row["active"]) for row in listed] == [
        (load_bundle(newer).id, True),
        (load_bundle(bundle).id, False),
    ]
    assert "has no bundle" in agent.configure(bundle=None).cli("bundle", "list").stdout
    agent.configure(bundle=str(bundle)).cli("bundle", "rollback")
    assert plc.ask().applied == old
    assert "no earlier bundle" in agent.cli("bundle", "rollback", check=False).stderr

    assert "0 differ" in agent.cli("replay").stdout
    candidate = json.loads(agent.cli("replay", "--bundle", newer, "--json", check=False).stdout)
    assert candidate["different"] == switch + 1


def test_an_unfit_bundle_is_refused_and_the_old_one_keeps_running(plc, agent, bundle, newer, tmp_path):
    def edited(name, change):
        folder = shutil.copytree(newer, tmp_path / name)
        manifest = json.loads((folder / "manifest.json").read_text())
        change(manifest)
        (folder / "manifest.json").write_text(json.dumps(manifest))
        return folder

    half = shutil.copytree(newer, tmp_path / "half")
    next(half.glob("*.so")).unlink()
    unfit = {
        "model.so": damaged_copy(newer, tmp_path / "damaged"),
        "not a whole bundle": half,
        "line hsm1": edited("line", lambda m: m["card"].update(line="hsm1")),
        "simulated": edited("simulated", lambda m: m["card"].update(origin="simulated")),
        "lost to the formula": edited("lost", lambda m: m["card"].update(lost_to_formula=True)),
        "does not map: width": edited("input", lambda m: m["card"]["inputs"][2].update(name="width")),
        "riscv64": edited("platform", lambda m: m.update(platform="riscv64")),
        "golden": edited("golden", lambda m: m["golden"][0].update(expected=1.0)),
    }
    plc.start()
    modelled(agent.start(bundle=str(bundle)))
    for cause, folder in unfit.items():
        refused = agent.cli("bundle", "activate", folder, check=False)
        assert (refused.returncode, cause in refused.stderr) == (1, True), refused.stderr
    assert plc.ask().applied == predicted(bundle)

    for name in ("simulated", "lost"):  # named in the line file, they load but do not answer
        agent.stop()
        modelled(agent.start(bundle=name))
        answer = plc.ask()
        assert (answer.applied, answer.reason) == (approx(formula()), Fault.MODEL_UNFIT.code)


def test_once_a_key_is_trusted_only_signed_bundles_run(plc, agent, bundle, tmp_path):
    copy = shutil.copytree(bundle, tmp_path / "bundle")
    millside("bundle", "keygen", tmp_path / "office.key")
    (public,) = tmp_path.glob("office*.pub")
    plc.start()
    agent.start(bundle="bundle", trusted_keys=[public.name])
    assert "signed" in agent.alarm(Fault.MODEL_MISSING)["detail"]
    assert plc.ask().applied == approx(formula())
    millside("bundle", "sign", copy, "--key", tmp_path / "office.key")
    modelled(agent)
    assert plc.ask().applied == predicted(bundle)
