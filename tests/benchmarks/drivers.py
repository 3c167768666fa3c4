"""The S7 and Modbus drivers with 72 inputs and 10 ms a call: an answer's time, and what idle polling costs.

The time runs from the trigger until the PLC has a whole answer, so it includes the wait for the next poll.
"""

import random
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from tests.benchmarks.timing import print_table
from tests.peers.byte_plc import BytePlc
from tests.support.agent import Agent, formula
from tests.support.cable import Cable
from tests.support.models import make_bundle
from tests.support.plc import HANDSHAKE

CALL_S = 0.01
WARM_UP = 3
MORE_INPUTS = [f"Input{number}" for number in range(4, 73)]
# The order of the layout that `tags export` writes: signals, the answer, the result, and then the inputs.
ORDER = "ReqSeq Begin CoilId PlcBeat Fallback AckSeq AckAccepted ResSeq"
ORDER += " Setpoint CoilIdEcho Checksum RspSeq Source Reason Valid AgentBeat"
ORDER += " ResCoilId Measured Speed Coating Thickness"
SCRIPTS = {"tags": "Plain script, a call for each tag", "blocks": "Script that reads the inputs as a block"}


class SlowCable(Cable):
    """The PLC works on one request at a time, even if a client sends several at once."""

    def _carry(self, source, sink, generation):
        if source.getpeername()[1] == self.target:
            return super()._carry(source, sink, generation)
        with suppress(OSError), source.makefile("rb") as stream:
            while head := stream.read(6):
                is_modbus = head[2:4] == b"\0\0"
                rest = int.from_bytes(head[4:]) if is_modbus else int.from_bytes(head[2:4]) - 6
                request = head + stream.read(rest)
                time.sleep(CALL_S)
                sink.sendall(request)
        return None


def timed(plc, coils):
    times = []
    for _ in range(WARM_UP + coils):
        time.sleep(random.uniform(0.08, 0.13))
        answer = plc.ask(Speed=(speed := random.uniform(60, 100)))
        assert abs(answer.applied - formula(speed)) < 10, answer
        times.append(answer.ms)
    return times[WARM_UP:]


def idle_share(agent, seconds):
    """Of one core, for the agent with its children."""
    processes = [process := psutil.Process(agent.process.pid), *process.children()]

    def used():
        return sum(sum(each.cpu_times()[:2]) for each in processes)

    before, began = used(), time.monotonic()
    time.sleep(seconds)
    return (used() - before) / (time.monotonic() - began)


def measure(protocol, folder, bundle, quick):
    tags = {name: HANDSHAKE[name] for name in ORDER.split()} | dict.fromkeys(MORE_INPUTS, ("Float", 1.0))
    if protocol == "modbus":  # there, that layout gives each flag a register
        tags |= {name: ("Int16", 0) for name, (kind, _) in tags.items() if kind == "Boolean"}
    with closing(BytePlc(protocol, tags, SlowCable).start()) as plc:
        inputs = {name: {"node": f"s={name}", "range": [0, 9], "model": False} for name in MORE_INPUTS}
        result = {"measured": {"node": "s=Measured", "range": [400, 700]}}
        agent = Agent(folder, plc.port).configure(plc={"inputs": inputs, "result": result})
        agent.settings["plc"] = plc.memory.addressed(agent.settings["plc"], plc.port)
        try:
            agent.start(bundle=str(bundle)).wait(lambda status: status["source"] == "model")
            times = {"Millside": timed(plc, 5 if quick else 40)}
            share = idle_share(agent, 2 if quick else 10)
        finally:
            agent.stop()
        assert {entry.decision.source for entry in agent.entries()} == {"model"}
        for way, name in SCRIPTS.items():
            command = [sys.executable, "-m", "tests.benchmarks.drivers_peer", agent.path, way]
            with subprocess.Popen(command, stdout=subprocess.PIPE) as script:
                try:
                    script.stdout.readline()
                    times[name] = timed(plc, 2 if quick else {"tags": 4, "blocks": 20}[way])
                finally:
                    script.kill()
    ours = np.median(times["Millside"])
    rows = [[name, len(ms), np.median(ms), max(ms), ours / np.median(ms)] for name, ms in times.items()]
    print_table([protocol, "Coils", "p50, ms", "Worst, ms", "Millside's p50 / this"], rows)
    print(f"Idle polling over {protocol}: {100 * share:.1f} % of a core.\n")


def main(quick):
    print("The targets: at most half of a plain script's time, and at most 2 % of a core.\n")
    with TemporaryDirectory() as name:
        bundle = make_bundle(Path(name, "model"))
        for protocol in ("s7", "modbus"):
            (folder := Path(name, protocol)).mkdir()
            measure(protocol, folder, bundle, quick)
