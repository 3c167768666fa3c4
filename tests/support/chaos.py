"""Coils with faults thrown in at random, judged only by what the PLC applied and what the broker carried."""

import random
import resource
import signal
import threading
from collections import Counter
from contextlib import contextmanager, suppress

import numpy as np
import psutil

from millside import load_bundle
from millside.core.faults import Fault
from tests.peers.byte_plc import BytePlc
from tests.support import wait_for
from tests.support.agent import Agent, FakeClock, formula
from tests.support.broker import Broker
from tests.support.cable import Cable

QUICK_FAULTS = [
    "bad_status",
    "not_a_number",
    "wrong_unit",
    "mid_read",
    "newer_request",
    "wrap",
    "fallback_tag",
]
QUICK_FAULTS += ["clock_step"]
SLOW_FAULTS = [
    "refused_write",
    "late_write",
    "cut_link",
    "plc_restart",
    "kill_agent",
    "kill_worker",
    "hang_worker",
]
SLOW_FAULTS += ["full_disk", "mute", "frozen_broker", "cut_broker", "swap_bundle", "tag_vanishes"]
SLOW_FAULTS += ["roll_back", "fallback_with_no_wal"]
INPUTS = ("Speed", "Coating", "Thickness")


class Chaos:
    quick_faults, slow_faults = QUICK_FAULTS, SLOW_FAULTS

    def __init__(self, plc, agent, broker, bundles, seed):
        self.plc, self.agent, self.broker, self.bundles = plc, agent, broker, bundles
        self.random = random.Random(seed)
        self.model = load_bundle(bundles[0])
        self.clock = FakeClock(agent.folder)
        self.truth = {}  # coil -> its inputs, as the PLC's REALs hold them
        self.applied = {}
        self.wrong = []
        self.faults = Counter()
        self.later = {}  # what to undo -> at which coil

    def run(self, coils, quick_share, slow_share):
        self.boot_plc()
        self.heard = self.broker.start().listen()
        self.broker_cable = Cable(self.broker.port)
        self.agent.configure(
            bundle=str(self.bundles[0]),
            mqtt={"url": f"mqtt://127.0.0.1:{self.broker_cable.port}", "topic": "t"},
            model={"deadline_ms": 500},
        )
        self.lay_cable()
        self.agent.start(env=self.clock.env)
        plan = self.deal(self.quick_faults, coils * quick_share)
        plan += self.deal(self.slow_faults, coils * slow_share)
        plan += ["ask"] * (coils - len(plan))
        self.random.shuffle(plan)
        for self.number, step in enumerate(plan):
            self.faults[step] += step != "ask"
            getattr(self, step)()
            self.undo(self.number)
        self.undo(2 * coils)
        verdict = self.verdict()
        self.cable.close()
        self.broker_cable.close()
        return verdict

    def lay_cable(self):
        self.cable = Cable(self.plc.port)
        self.agent.configure(plc={"url": f"opc.tcp://127.0.0.1:{self.cable.port}", "interval_ms": 2})
        self.agent.trust_plc()

    def deal(self, faults, count):
        """Each fault equally often, and at least once."""
        return [faults[i % len(faults)] for i in range(max(len(faults), round(count)))]

    def undo(self, number):
        for action in [action for action, due in self.later.items() if due <= number]:
            del self.later[action]
            action()

    def verdict(self):
        entries = {entry.id: entry.decision for entry in self.agent.entries()}
        with suppress(AssertionError):
            wait_for(lambda: set(entries) <= {m["id"] for m in self.published()}, 60)
        recorded = {(d.request.coil_id, np.float32(d.setpoint)) for d in entries.values() if d.valid}
        unrecorded = [coil for coil, setpoint in self.applied.items() if (coil, setpoint) not in recorded]
        for message in self.published():
            decision = entries.get(message["id"])
            told = message["coil_id"], message["setpoint"]
            if told[1] is not None and (
                not decision or (decision.request.coil_id, decision.setpoint) != told
            ):
                unrecorded.append(message["coil_id"])
        for decision in entries.values():  # one that the PLC refuses is still published
            request = decision.request
            used = [request.values.get("speed"), request.values.get("coating")]
            if decision.valid and used != self.truth[request.coil_id][:2]:
                self.wrong.append(vars(request))
        return {
            "coils": len(self.truth),
            "faults": self.faults.total(),
            "applied": len(self.applied),
            "wrong": self.wrong,
            "unrecorded": unrecorded,
            "never published": sorted(set(entries) - {message["id"] for message in self.published()}),
        }

    def published(self):
        return self.heard.on("t/setpoint") + self.heard.on("t/history")

    def request(self, sequence=None, **spoiled):
        draws = (self.random.uniform(*span) for span in ((55, 110), (75, 110), (0.7, 2.3)))
        inputs = {name: float(np.float32(value)) for name, value in zip(INPUTS, draws, strict=True)}
        coil = f"K{len(self.truth)}"
        self.truth[coil] = list(inputs.values())
        return self.plc.request(coil, sequence, **inputs | spoiled)

    def ask(self, request=None, may=("model", "formula"), wait_s=5):
        answer = self.plc.run(request or self.request(), wait_s)
        if answer.applied is not None:
            row = self.truth[answer.coil]
            source = {1: "model", 2: "formula"}.get(answer.source)
            right = self.model.predict([row])[0] if source == "model" else formula(*row[:2])
            self.applied[answer.coil] = np.float32(answer.applied)
            if source not in may or abs(answer.applied - right) > 1e-3:
                self.wrong.append(vars(answer))
        if answer.reason == Fault.SWITCHES_LOST.code:  # a step of the clock looks like a long absence
            self.agent.cli("fallback", "reset")

    def without(self, tag):
        """The sources that may still answer."""
        return ["formula"] if tag == "Thickness" else []

    def relinked(self, sessions):
        wait_for(lambda: self.plc.call("counts")["sessions"] > sessions, 60)
        self.agent.wait(lambda status: status["links"]["plc"])

    def boot_plc(self):
        limits = self.random.choice([{}, {"maxNodesPerRead": 2, "maxNodesPerWrite": 2}])
        shifted = self.random.random() < 0.5
        self.plc.start(modes=["SignAndEncrypt"], intervalMs=2, maxSessions=4, shifted=shifted, limits=limits)

    def bad_status(self):
        tag = self.random.choice(INPUTS)
        self.plc.call(
            "change", name=tag, status=self.random.choice(["BadSensorFailure", "UncertainSubNormal"])
        )
        self.ask(may=self.without(tag))
        self.plc.call("change", name=tag, status="Good")

    def not_a_number(self):
        tag = self.random.choice(INPUTS)
        self.ask(self.request(**{tag: self.random.choice(["NaN", "Infinity"])}), self.without(tag))

    def wrong_unit(self):
        tag = self.random.choice(INPUTS)
        self.ask(self.request(**{tag: 1500}), self.without(tag))

    def tag_vanishes(self):
        tag = self.random.choice(INPUTS)
        self.plc.call("remove", name=tag)
        self.ask(may=self.without(tag))
        self.plc.call("add", name=tag)

    def mid_read(self):
        first = self.request()
        self.plc.call("fault", onRead={"tag": self.random.choice(INPUTS[1:]), "next": self.request()})
        self.ask(first)
        self.plc.call("fault", onRead=None)

    def newer_request(self):
        self.ask(self.request() | {"next": self.request() | {"afterMs": self.random.uniform(1, 10)}})

    def wrap(self):
        self.ask(self.request(2**31 - 1))
        self.ask(self.request(self.random.choice([1, -(2**31)])))

    def fallback_tag(self):
        self.plc.call("set", Fallback=True)
        self.ask(may=["formula"])
        self.plc.call("set", Fallback=False)

    def clock_step(self):
        self.clock.step(f"{self.random.randint(-400, 400):+d}h")
        self.ask()

    def refused_write(self, fault="refuseWrite"):
        sessions = self.plc.call("counts")["sessions"]
        self.plc.call("fault", **{fault: self.random.choice(["Setpoint", "CoilIdEcho", "Checksum", "Valid"])})
        self.ask(wait_s=0.5)
        self.relinked(sessions)

    def late_write(self):
        self.refused_write("lateWrite")

    def cut_link(self):
        sessions = self.plc.call("counts")["sessions"]
        self.during_a_request(self.cable.unplug)
        self.cable.plug()
        self.relinked(sessions)

    def plc_restart(self):
        self.plc.stop()
        sessions = self.plc.call("counts")["sessions"]
        self.agent.wait(lambda status: not status["links"]["plc"])
        self.boot_plc()
        self.relinked(sessions)

    def kill_agent(self):
        self.during_a_request(self.agent.process.kill)
        self.agent.stop(kill=True)
        self.agent.start(env=self.clock.env)

    def kill_worker(self):
        self.agent.wait(lambda status: status["bundle"])
        self.during_a_request(self.agent.children("worker")[0].kill, wait_s=5)

    def hang_worker(self):
        self.agent.wait(lambda status: status["bundle"])
        with suppress(psutil.NoSuchProcess, IndexError):
            self.agent.children("worker")[0].suspend()
        self.ask()

    def full_disk(self):
        process = psutil.Process(self.agent.process.pid)
        process.rlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        self.ask(may=[])
        process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))

    def mute(self):
        self.plc.call("fault", mute=True)
        self.ask()
        self.plc.call("fault", mute=False)

    def frozen_broker(self):
        self.broker.process.send_signal(signal.SIGSTOP)
        self.later[self.thaw_broker] = self.number + self.random.randint(5, 200)
        self.ask()

    def thaw_broker(self):
        self.broker.process.send_signal(signal.SIGCONT)

    def cut_broker(self):
        self.broker_cable.unplug()
        self.later[self.broker_cable.plug] = self.number + self.random.randint(5, 200)
        self.ask()

    def swap_bundle(self):
        self.bundles.reverse()
        self.agent.cli("bundle", "activate", self.bundles[0])
        self.model = load_bundle(self.bundles[0])
        self.ask()

    def roll_back(self):
        self.swap_bundle()
        self.bundles.reverse()
        self.agent.cli("bundle", "rollback")
        self.model = load_bundle(self.bundles[0])
        self.ask()

    def fallback_with_no_wal(self):
        for file in self.agent.state_dir.glob("journal.sqlite-*"):
            file.unlink()
        self.agent.cli("fallback", "on")
        self.ask(may=["formula"])
        self.agent.cli("fallback", "off")

    def during_a_request(self, blow, wait_s=0.5):
        timer = threading.Timer(self.random.uniform(0, 0.015), blow)
        timer.start()
        self.ask(wait_s=wait_s)
        timer.join()


class ByteChaos(Chaos):
    """Over S7 or Modbus, with a `BytePlc`. They have no status, notifications or names that could fail."""

    quick_faults = [fault for fault in QUICK_FAULTS if fault != "bad_status"]
    slow_faults = [fault for fault in SLOW_FAULTS if fault not in ("mute", "tag_vanishes")] + ["cpu_stop"]

    def boot_plc(self):
        self.plc.start()

    def lay_cable(self):
        self.cable = self.plc.cable
        self.agent.settings["plc"] = self.plc.memory.addressed(self.agent.settings["plc"], self.cable.port)

    def verdict(self):
        self.wrong += [f"the agent wrote to {name}" for name in self.plc.trespasses]
        return super().verdict()

    def cpu_stop(self):
        self.plc.call("fault", halted=True)
        self.agent.alarm(Fault.PLC_STOPPED)
        self.plc.call("fault", halted=False)
        self.agent.cleared(Fault.PLC_STOPPED)
        self.ask()


@contextmanager
def byte_chaos(protocol, folder, bundles, seed):
    """The thickness lies too far from the other inputs for one read, and Modbus has the low word first."""
    plc, broker = BytePlc(protocol, word_order="little", apart=["Thickness"]), Broker(folder)
    agent = Agent(folder, plc.port)
    agent.configure(plc={"result": {"measured": {"node": "s=Measured", "range": [400, 700]}}})
    try:
        yield ByteChaos(plc, agent, broker, bundles, seed)
    except BaseException:
        print("".join(agent.log[-30:]))
        raise
    finally:
        agent.stop(kill=True)
        broker.stop()
        plc.close()
    assert "Traceback" not in "".join(agent.log), "".join(agent.log)
