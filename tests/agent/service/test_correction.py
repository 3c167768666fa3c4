"""The correction in a real agent, against node-opcua: from the results to the PLC, `explain` and `replay`."""

import json
from random import Random

import psutil
from pytest import approx

from millside import load_bundle
from tests.support import wait_for


def test_it_follows_the_results_through_restarts_and_replays_exactly(plc, agent, bundle, newer):
    random, model = Random(0), load_bundle(bundle)

    def make(coil):
        speed = round(random.uniform(70, 90))
        own, answer = model.predict([[speed, 100, 1.5]])[0], plc.ask(coil, Speed=speed)
        plc.report(coil, own + 6 + random.gauss(0, 0.5))
        wait_for(lambda: agent.entries(coil_id=coil)[-1].outcome)
        return answer.applied - own

    plc.start()
    agent.start(bundle=str(bundle))
    agent.wait(lambda status: status["bundle"])
    amounts = [make(f"C{number}") for number in range(20)]
    assert amounts[0] == approx(0, abs=1e-3) and amounts[-1] == approx(6, abs=1)
    assert agent.status()["last"]["correction"] == approx(amounts[-1], abs=1e-3)
    assert f"{amounts[-1]:+.3g} from the latest coils" in agent.cli("explain", "C19").stdout

    (worker,) = agent.children("worker")
    worker.kill()
    wait_for(lambda: not psutil.pid_exists(worker.pid) and agent.children("worker"))
    wait_for(lambda: plc.ask("C20").source == 1)
    assert make("C20") == approx(6, abs=1)
    agent.stop(kill=True)
    agent.start().wait(lambda status: status["bundle"])
    assert make("C21") == approx(6, abs=1)

    assert "0 differ" in agent.cli("replay").stdout
    # As a candidate, the same bundle has its correction worked out anew from the records.
    same = json.loads(agent.cli("replay", "--bundle", bundle, "--json", "--show", "999", check=False).stdout)
    assert {each["coil_id"] for each in same["differences"]} <= {"C20"}  # asked for while the model was away
    assert same["scores"]["old_rmse"] == approx(same["scores"]["new_rmse"]) and not same["scores"]["better"]
    other = agent.cli("replay", "--bundle", newer, check=False).stdout
    assert (
        "does not say which coils it has learned" in other and "each model with its correction: old" in other
    )
