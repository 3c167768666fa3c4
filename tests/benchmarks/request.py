"""The whole request as the PLC times it, from the trigger written to the answer committed."""

import asyncio
import os
import random
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import contextmanager

import lightgbm
import numpy as np

from millside.core.coil_table import CoilTable
from millside.core.decide import decide
from millside.core.records import Ack, Delivery, Outcome, Request
from millside.core.state import LineState
from millside.linefile import load_line
from millside.service.coordinator import Coordinator
from millside.service.supervisor import start_worker, stop
from millside.system.files import shipped_folder
from millside_sim.plants.history import make_plant
from tests.benchmarks.bench_rig import mill_of_72_tags, rig
from tests.benchmarks.forests import PAPER_SIZE
from tests.benchmarks.timing import print_table
from tests.support import free_port, millside, wait_for

RUNS = (0, 6, 200), (20, 2, 100)  # what each read and write takes the PLC in ms, rounds, and coils a round
QUICK_RUNS = (0, 1, 20), (20, 1, 5)
WARM_UP = 20
PLAIN = "Plain script"
GREEDY_WEB = """import sys, urllib.request
while True: urllib.request.urlopen(f"http://127.0.0.1:{sys.argv[1]}/").read()"""
GREEDY_OPCUA = """import logging, sys
logging.disable()
from asyncua.sync import Client
with Client(f"opc.tcp://127.0.0.1:{sys.argv[1]}", timeout=60) as client:
    while True: client.read_values([client.nodes.namespace_array] * 500)"""


@contextmanager
def running(*arguments, idle=False):
    """`idle` is for a client that would be on another machine: it gets only spare CPU time."""
    scheduled = (lambda: os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))) if idle else None
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, preexec_fn=scheduled
    ) as peer:
        try:
            yield peer
            assert peer.poll() is None, "a peer died"
        finally:
            peer.kill()


def timed(ask, coils, call_ms=0):
    """The pause lets a client finish the calls that follow an answer, as the minutes between coils do."""
    times = []
    for _ in range(WARM_UP + coils):
        time.sleep(random.uniform(0.005, 0.015) + random.uniform(3, 5) * call_ms / 1000)
        answer = ask()
        assert answer.applied, answer
        times.append(answer.ms)
    return times[WARM_UP:]


def one_round(agent, ask, coils, call_ms, times):
    for kind, name in (("bare", "Bare client, same calls and one fsync"), ("plain", PLAIN)):
        with running("-m", "tests.benchmarks.request_peers", kind, agent.path, PAPER_SIZE.model()) as peer:
            peer.stdout.readline()
            times[name] += timed(ask, coils, call_ms)
    for name, checksum in (("Millside, with no checksum: read-back", None), ("Millside", "s=Checksum")):
        del agent.log[:]
        agent.start(plc={"outputs": {"checksum": checksum}})
        wait_for(lambda: sum(" is at " in line for line in agent.log) == 2)
        millside("fallback", "reset", "--config", agent.path)  # the plain clients have served this PLC
        times[name] += timed(ask, coils, call_ms)
        if checksum and not call_ms:
            under_load(agent, ask, coils, times)
        agent.stop()


def under_load(agent, ask, coils, times):
    web, opcua = (agent.settings[name]["port"] for name in ("web", "opcua"))
    with running("-c", GREEDY_WEB, web, idle=True), running("-c", GREEDY_OPCUA, opcua, idle=True):
        time.sleep(1.5)
        times["Millside, greedy web and OPC UA clients"] += timed(ask, coils)
    times["Millside, during a bundle swap"] += during_a_swap(agent, ask)


def main(quick):
    with rig() as (plc, agent, broker):
        ask = mill_of_72_tags(plc, agent, broker, interval_ms=1)
        other_bundle(agent.folder)
        agent.configure(web={"port": free_port()}, opcua={"port": free_port()})
        for call_ms, rounds, coils in QUICK_RUNS if quick else RUNS:
            plc.call("fault", callMs=call_ms)
            times = defaultdict(list)
            for _ in range(rounds):
                one_round(agent, ask, coils, call_ms, times)
            plain = np.percentile(times[PLAIN], [50, 99])
            rows = [
                [name, len(ms), *np.percentile(ms, [50, 99, 100]), *np.percentile(ms, [50, 99]) / plain]
                for name, ms in times.items()
            ]
            title = f"Client, PLC at {call_ms} ms a call" if call_ms else "Client"
            print_table(
                [title, "Coils", "p50, ms", "p99, ms", "Worst, ms", "p50 / plain", "p99 / plain"], rows
            )
        assert {entry.decision.source for entry in agent.entries()} == {"model"}
        asyncio.run(own_computing(agent, 100 if quick else 2000))


def other_bundle(folder):
    lightgbm.Booster(model_file=PAPER_SIZE.model()).save_model(folder / "other.txt", PAPER_SIZE.trees - 1)
    millside("compile", folder / "other.txt", "--out", folder / "other")


def during_a_swap(agent, ask):
    times = []
    for command in (["activate", agent.folder / "other"], ["rollback"]):
        arguments = [sys.executable, "-m", "millside", "bundle", *command, "--config", agent.path]
        with subprocess.Popen(arguments, stdout=subprocess.DEVNULL) as swap:
            while swap.poll() is None:
                time.sleep(0.01)
                times.append(ask().ms)
        time.sleep(0.01)
        assert swap.returncode == 0
    return times


async def own_computing(agent, coils):
    """The steps between the snapshot and the write, for the shipped mill with its campaign history."""
    line = load_line(shipped_folder("configs") / "hsm.yaml").model_copy(
        update={"state_dir": agent.folder / "hsm"}
    )
    coordinator, plant, times = Coordinator(line, ""), make_plant("hsm", 1), defaultdict(list)
    worker = await start_worker(line := load_line(agent.path), agent.folder / "bundle", LineState(line))
    inputs = [name for name, tag in line.plc.inputs.items() if tag.model] + ["NO", "Lm", "Lw", "Lr"] * 6
    specs = [
        s.model_copy(update={"name": n, "low": -1e9, "high": 1e9})
        for s, n in zip(worker.card.inputs, inputs, strict=False)
    ]
    card = worker.card.model_copy(update={"inputs": tuple(specs), "form": "error"})
    worker.table = CoilTable(line, card, None)  # the correction learns the mill's last 400 bars
    coordinator.recorder.catch_up()
    for number, row in enumerate(PAPER_SIZE.rows(coils, seed=8)[0].tolist(), 1):
        order = plant.next_coil()
        request = Request(order.coil_id, number, order.time, order.time, order.values)
        worker.teach(coordinator.recorder.state)
        await asyncio.sleep(0.005)
        marks = [time.perf_counter()]
        case = coordinator.recorder.state.open(card, request)
        marks.append(time.perf_counter())
        crown, correction = await worker.predict(row, case.product.number)
        marks.append(time.perf_counter())
        decision = decide(case, crown - 40, correction)
        marks.append(time.perf_counter())
        coordinator.recorder.append(decision, durable=True)
        marks.append(time.perf_counter())
        steps = (
            "Check and derive",
            "Model and correction, with the trip to its worker",
            "Formula and law",
            "Journal, with fsync",
        )
        for step, spent in (
            *zip(steps, np.diff(marks), strict=True),
            ("Own computing: the first three", marks[3] - marks[0]),
        ):
            times[step].append(1000 * spent)
        result = plant.finish()
        coordinator.recorder.record(Delivery(order.coil_id, "not written", 0))
        coordinator.recorder.record(Ack(order.coil_id, number, False))
        coordinator.recorder.record(Outcome(order.coil_id, number, result.time, **result.values))
    await stop(worker.process)
    print_table(
        ["Step", "p50, ms", "p99, ms"], [[step, *np.percentile(t, [50, 99])] for step, t in times.items()]
    )
