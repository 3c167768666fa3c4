"""Coils with acts drawn at random between them. Answers and records are held against the plant's truth."""

import csv
import json
import math
import random
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field, replace

import yaml

from millside.core.state import fallback_switch
from millside.journal.database import Journal
from millside.journal.state_folder import Whereabouts
from millside.journal.switches import set_switches
from tests.support import free_port
from tests.support.operations.plants import CLOSE, OFFSETS, Edits, Mill, models
from tests.support.operations.program import Program
from tests.support.operations.stage import Stage, StagedAgent
from tests.support.operations.wire import Wired

EITHER = ("model", "formula")
SETTLING_S = 3.5  # after which an agent has its link, its lease and its model
ACTS = ["edit_line_file", "edit_bundle", "compile_over", "change_scale", "activate", "rollback", "fallback"]
ACTS += ["restart", "outage", "clock_goes_back", "second_agent", "import_results", "mistakes"]
ACTS += ["backup", "restore", "lose_journal", "delete_wal", "lock_journal", "damage_record"]
ACTS += ["reuse_id", "bad_input", "cut_link", "slow_plc", "kill_agent", "kill_worker", "plc_restart"]
MILL_ACTS = ["long_stop"]


@dataclass
class Wishes:
    """What people have asked for, and have been told is so."""

    fallback: frozenset = frozenset()  # the channels that are on
    activated: list = field(default_factory=list)  # the bundles, from the one that the first replaced
    activated_over: str | None = None  # the line file's bundle at the time


class Shift:
    def __init__(self, plant, folder, bundles, seed, protocol="opcua"):
        self.protocol = protocol
        # How long the PLC holds an acknowledgement or a result. One that is polled must wait for the poll.
        self.hold_s = 0.05 if protocol == "opcua" else 0.1
        self.dice, self.folder = random.Random(seed), folder
        self.bundles, boosters = models(plant, bundles)
        self.seed, self.plant = seed, plant(random.Random(f"plant {seed}"), folder, boosters)
        self.path, self.state = folder / "line.yaml", folder / "state"
        self.journal_file = self.state / "journal.sqlite"
        self.url = f"opc.tcp://127.0.0.1:{free_port()}"  # only a name: no socket is opened
        self.written = self.loaded = Edits()  # in the file, and in the running agent
        self.own, self.running = "A", None  # the bundle in the folder `own`, and the one that should run
        self.wishes, self.in_doubt, self.saved = Wishes(), False, None
        self.agent, self.number, self.unchecked, self.act = None, 0, [], "none"
        self.counts, self.acts = Counter(), Counter()
        self.faults = {
            "wrong": [],
            "lost records": [],
            "fallback requests ignored": [],
            "failed commands": [],
        }

    def run(self, coils, act_share):
        acts = ACTS + MILL_ACTS if isinstance(self.plant, Mill) else ACTS
        shutil.copytree(self.bundles / "A", self.folder / "own")
        with Stage(self.seed) as self.stage:
            # With dice of its own, so that one more call by the agent does not change every later act.
            self.plc = Program(self.plant, random.Random(f"plc {self.seed}"))
            if self.protocol != "opcua":
                self.stage.wired = self.stage.enter_context(closing(Wired(self.protocol, self.plc)))
            self.edit()
            self.start()
            try:
                deck = []
                while self.number < coils:
                    if self.dice.random() < act_share:
                        deck = deck or self.dice.sample(acts, len(acts))  # so that each comes equally often
                        self.act = deck.pop()
                        self.acts[self.act] += 1
                        getattr(self, self.act)()
                    self.coil()
                    self.put_right()
                self.check_records()
            finally:
                self.stop()
        assert self.stage.crashes == [], self.stage.crashes
        if self.plc.late:
            self.note("wrong", f"{self.plc.late} answers were valid after the PLC's timeout")
        return self.faults

    def note(self, kind, text):
        self.faults[kind].append(f"coil {self.number}, after {self.act}: {text}")

    # One coil, and the judgement on it.

    def coil(self, coil_id=None, spoiler=None, disturbed=False):
        self.number += 1
        coil = self.plant.next_coil(coil_id or f"K{self.number}")
        tags, may = self.plant.request_tags(coil, self.loaded), EITHER
        if spoiler:
            may = self.spoil(coil, tags, *spoiler)
        self.stage.loop.run_until_complete(self.plc.serve(coil, tags, refuse=self.dice.random() < 0.04))
        self.plc.unreadable.clear()
        self.stage.pass_time(self.hold_s)
        result = self.plant.finish(coil, self.loaded)
        self.stage.loop.call_soon(self.plc.report, coil, result)
        self.stage.pass_time(self.hold_s)
        coil.hidden["bundle"] = self.running
        coil.watched = self.agent is not None and not disturbed
        self.unchecked.append(coil)
        self.judge(coil, may)
        return coil

    def spoil(self, coil, tags, name, value, may):
        coil.hidden["spoilt"] = True
        if name not in tags:
            self.plant.level2.execute("DELETE FROM coils WHERE id = ?", (coil.id,))
        elif self.dice.random() < 0.3 and self.protocol == "opcua":  # the others have no status
            self.plc.unreadable.add(name)
        else:
            tags[name] = value
        return may

    def judge(self, coil, may):
        self.counts[coil.source if coil.applied else "not applied"] += 1
        if coil.answer is None:
            return
        if coil.applied and any(coil.answer.get("Trim", ())):
            self.counts["trimmed"] += 1
        if coil.source == "model" and (self.wishes.fallback or self.in_doubt):
            self.note("fallback requests ignored", f"{set(self.wishes.fallback)}, in doubt: {self.in_doubt}")
        if (
            coil.source not in may
            or self.loaded.mode == "shadow"
            or (coil.source == "model" and not self.running)
        ):
            self.note("wrong", f"the {coil.source} may not answer: {coil}")
        elif complaint := self.plant.complaint(coil, self.loaded, self.running):
            self.note("wrong", f"{complaint}: {coil}")

    def check_records(self):
        """Before anything is done to the journal, and at the end."""
        coils, self.unchecked = self.unchecked, []
        with Journal(self.state) as journal:
            for coil in coils:
                key = coil.inputs[self.plant.key]
                entries = journal.entries(coil_id=coil.id)
                own = [e for e in entries if same(e.decision.request.values.get(self.plant.key), key)]
                if own:
                    self.check_entry(coil, own[-1])
                elif coil.answer or coil.watched:
                    self.note("lost records", f"no decision: {coil}")

    def check_entry(self, coil, entry):
        decision = entry.decision
        recorded = decision.request.values | (entry.outcome.values() if entry.outcome else {})
        truth = coil.result if "spoilt" in coil.hidden else coil.inputs | coil.result
        untrue = [name for name in truth.keys() & recorded.keys() if not same(recorded[name], truth[name])]
        if entry.ack and entry.ack.accepted != coil.applied:
            untrue.append("ack")
        if coil.answer and not same(decision.setpoint, coil.answer["Setpoint"]):
            untrue.append("setpoint")
        if coil.source == "model" and decision.correction and decision.correction.amount:
            self.counts["corrected"] += 1
            uncorrected = decision.model - decision.correction.amount
            as_seen = replace(coil, hidden=coil.hidden | decision.situation.derived)  # after missed bars, too
            if abs(uncorrected - self.plant.model(coil.hidden["bundle"] or "A", as_seen)) > CLOSE:
                untrue.append("model")
        if untrue:
            self.note("wrong", f"its record has another {untrue}: {coil}, {entry}")
        missing = [name for name in coil.result if name not in recorded]
        missing += [] if entry.ack else ["ack"]
        if missing and coil.watched:
            self.note("lost records", f"no {missing}: {coil}")

    # What the acts are made of.

    def command(self, *arguments, works=True, config=None):
        done = self.stage.command(*arguments, config=config or self.path)
        if (done.exit_code == 0) != works:
            self.note("failed commands", f"{arguments}: {done.output}")
        return done.exit_code == 0

    def edit(self, path=None, more=None, **changes):
        edits = replace(self.written, **changes)
        settings = self.plant.line_file(edits) | (more or {})
        settings["plc"]["url"] = self.url
        if self.stage.wired:
            settings["plc"] = self.stage.wired.addressed(settings["plc"])
        (path or self.path).write_text(yaml.dump(settings, Dumper=yaml.CSafeDumper))
        if path is None:
            self.written = edits

    def named_bundle(self):
        """The one that the line file names now, if it is there."""
        return {"own": self.own, "typo": None}.get(self.written.bundle, self.written.bundle[-1])

    def start(self):
        if self.wishes.activated_over != self.named_bundle():
            self.wishes = replace(self.wishes, activated=[])
        self.running = self.wishes.activated[-1] if self.wishes.activated else self.named_bundle()
        self.loaded = self.written
        self.agent = StagedAgent(self.stage, self.path, self.plc)
        self.stage.pass_time(SETTLING_S)

    def stop(self, kill=False):
        agent, self.agent = self.agent, None
        if agent:
            agent.stop(kill)

    def restarted(self, kill):
        self.stop(kill)
        self.start()

    def put_right(self):
        """People undo what keeps the corrected model from answering, sooner or later."""
        if self.dice.random() < 0.25:
            if self.wishes.fallback:
                self.switch(self.dice.choice(sorted(self.wishes.fallback)), on=False)
            elif self.loaded.mode == "shadow" or self.running is None:
                self.edit(mode="live", bundle="own")
                self.restart()
        if not self.loaded.corrected and self.dice.random() < 0.1:
            self.edit(corrected=True)
            self.restart()
        if self.number % 100 == 0 and (latches := self.agent.coordinator.status().fallback.latches):
            self.counts.update(latches)
            self.command("fallback", "reset")

    def switch(self, channel, on, config=None):
        if channel == "cli":
            done = self.command("fallback", "on" if on else "off", config=config)
        elif channel == "web":  # as the web page and the OPC UA server do
            done = set_switches(Whereabouts(self.state), [fallback_switch("web")], on, "anna", "powdering")
        else:
            done = self.stage.loop.call_soon(lambda: self.plc.set(Fallback=on))
        if done:
            asking = self.wishes.fallback | {channel} if on else self.wishes.fallback - {channel}
            self.wishes = replace(self.wishes, fallback=asking)

    def doubt(self):
        """The journal has lost something, so only a person may let the model answer again."""
        self.in_doubt = True
        for _ in range(2):
            self.coil()
        self.in_doubt = not self.command("fallback", "reset")

    def soon(self, blow):
        """At some moment of the next request."""
        self.stage.loop.call_later(self.dice.uniform(0, 0.12 if self.plant.boolean else 0.02), blow)

    def table(self, rows):
        with (self.folder / "table.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        return self.folder / "table.csv"

    # The acts.

    def edit_line_file(self):
        mode = "shadow" if self.dice.random() < 0.15 else "live"
        self.edit(mode=mode, intercept=self.dice.choice([-1.0, 0.0, 1.0]), corrected=self.dice.random() < 0.5)
        if self.dice.random() < 0.7:
            self.restart()

    def edit_bundle(self):
        self.edit(
            bundle=self.dice.choice(["own", "own", "typo", *(f"{self.bundles}/{name}" for name in "AB")])
        )
        if self.dice.random() < 0.7:
            self.restart()

    def compile_over(self):
        self.own = self.dice.choice(list(OFFSETS))
        shutil.copytree(self.bundles / self.own, self.folder / "own", dirs_exist_ok=True)
        if self.dice.random() < 0.5:
            self.activate(self.own, self.folder / "own")
            self.coil()
            self.rollback()

    def change_scale(self):
        self.edit(scale=0.1 if self.written.scale == 1 else 1.0)
        self.restart()

    def restart(self):
        self.restarted(kill=self.dice.random() < 0.3)

    def outage(self):
        self.stop(kill=self.dice.random() < 0.5)
        earlier = self.unchecked[-1].id if self.unchecked and not isinstance(self.plant, Mill) else None
        for _ in range(self.dice.randint(1, 3)):
            self.coil(earlier if self.dice.random() < 0.3 else None)
        self.start()

    def clock_goes_back(self):
        self.stop()
        self.stage.clock_step -= 3600
        if isinstance(self.plant, Mill):
            self.long_stop()
        self.start()

    def activate(self, name=None, folder=None):
        name = name or self.dice.choice(list(OFFSETS))
        if self.command("bundle", "activate", folder or self.bundles / name):
            earlier = self.wishes.activated or [self.running or self.named_bundle()]
            self.choose([*(other for other in earlier if other not in (name, None)), name])

    def rollback(self):
        if self.command("bundle", "rollback", works=len(self.wishes.activated) > 1):
            self.choose(self.wishes.activated[:-1] or [None])

    def choose(self, activated):
        self.wishes = replace(self.wishes, activated=activated, activated_over=self.named_bundle())
        self.running = activated[-1]

    def fallback(self):
        way = self.dice.choice(["cli", "web", "plc", "link", "other state_dir", "stopped"])
        if way == "link":
            (self.folder / "home").mkdir(exist_ok=True)
            (link := self.folder / "home/line.yaml").symlink_to(self.path)
            self.switch("cli", True, config=link)
            link.unlink()
        elif way == "other state_dir":
            self.edit(more={"state_dir": "elsewhere"})
            self.switch("cli", True)
            self.edit()
        elif way == "stopped":
            self.stop()
            self.switch("cli", True)
            self.start()
        else:
            self.switch(way, True)

    def mistakes(self):
        """Each must be refused."""
        other = shutil.copytree(self.bundles / "B", self.folder / "other", dirs_exist_ok=True)
        manifest = json.loads((other / "manifest.json").read_text())
        manifest["card"]["target"] = "exit_temperature"
        (other / "manifest.json").write_text(json.dumps(manifest))
        if self.written.mode == "live":
            self.command("bundle", "activate", other, works=False)
        self.edit(self.folder / "other.yaml", {"line": "line2"})
        self.command("fallback", "off", config=self.folder / "other.yaml", works=False)
        self.command("export", "--out", self.folder / "state/line-name", works=False)

    def backup(self):
        target = self.folder / "backup"
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(self.state, target, ignore=shutil.ignore_patterns("journal.*", "*.sock", "damaged*"))
        copy_database(self.journal_file, target / "journal.sqlite")
        self.saved = self.wishes

    def restore(self):
        if self.saved is None:
            self.backup()
        self.switch("cli", False)  # so that the backup is behind in any case
        self.switch("cli", True)
        self.coil()
        self.check_records()
        backup, way = self.folder / "backup", self.dice.choice(["folder", "file", "moved in", "by SQLite"])
        if way == "by SQLite":
            copy_database(backup / "journal.sqlite", self.journal_file)
        elif way == "moved in":
            shutil.copy(backup / "journal.sqlite", self.folder / "restored")
            (self.folder / "restored").rename(self.journal_file)
        else:
            self.stop()
            if way == "folder":  # all is as it was then, and the person who resets the latch accepts that
                shutil.rmtree(self.state)
                shutil.copytree(backup, self.state)
                at_the_plc = self.wishes.fallback & {"plc"}
                self.wishes = replace(self.saved, fallback=self.saved.fallback - {"plc"} | at_the_plc)
            else:
                shutil.copy(backup / "journal.sqlite", self.journal_file)
            self.start()
        self.saved = None
        self.doubt()

    def lose_journal(self):
        self.check_records()
        way = self.dice.choice(["deleted under the agent", "deleted", "empty", "overwritten"])
        if way != "deleted under the agent":
            self.stop()
        if way.startswith("deleted"):
            for file in self.state.glob("journal.*"):
                file.unlink()
        else:
            self.journal_file.write_text("" if way == "empty" else "no database " * 99)
        if self.agent is None:
            self.start()
        self.doubt()

    def delete_wal(self):
        for file in self.state.glob(self.dice.choice(["*-wal", "journal.sqlite-*"])):
            file.unlink()
        self.switch("cli", True)
        self.coil()
        if self.dice.random() < 0.5:
            self.restarted(kill=True)

    def lock_journal(self):
        with closing(sqlite3.connect(self.journal_file, isolation_level=None)) as other:
            self.soon(lambda: other.execute("BEGIN IMMEDIATE"))
            self.coil()
            self.stage.pass_time(0.1)
            self.coil()
        self.stage.pass_time(1)

    def damage_record(self):
        self.check_records()
        with closing(sqlite3.connect(self.journal_file)) as other, other:
            latest = "SELECT id FROM records WHERE kind = 'outcome' ORDER BY id DESC LIMIT 1 OFFSET 2"
            other.execute(f"UPDATE records SET body = substr(body, 1, 30) WHERE id = ({latest})")
        self.restart()

    def import_results(self):
        ids = Counter(coil.id for coil in self.unchecked)
        coils = [coil for coil in self.unchecked[-8:] if coil.watched and ids[coil.id] == 1]
        rows = [{"coil_id": coil.id} | self.plant.late_results(coil)[0] for coil in coils]
        if rows and self.command("results", "import", self.table(self.dice.sample(rows, len(rows)))):
            for coil in coils:
                coil.result |= self.plant.late_results(coil)[1]

    def second_agent(self):
        """Under another name, with another formula, as if on another machine."""
        self.coil()
        (folder := self.folder / f"second{self.number}").mkdir()
        self.edit(
            folder / "line.yaml",
            {"line": "line2"},
            intercept=7.0,
            bundle="typo",
            mode="live",
            scale=self.loaded.scale,
        )
        if self.loaded.mode == "live":
            second = StagedAgent(self.stage, folder / "line.yaml", self.plc)
            for _ in range(3):
                self.stage.pass_time(self.dice.uniform(0, 3))
                self.coil()
            second.stop(kill=self.dice.random() < 0.5)
            if second.writes:
                self.note("wrong", "a second agent wrote to the PLC")
        shutil.rmtree(folder)

    def reuse_id(self):
        earlier = self.coil()
        for _ in range(self.dice.randint(0, 2)):
            self.coil()
        self.coil(earlier.id)

    def bad_input(self):
        self.coil(spoiler=self.dice.choice(self.plant.spoilers))

    def cut_link(self):
        self.soon(lambda: setattr(self.agent, "cable", None))
        self.coil(disturbed=True)
        self.stage.pass_time(0.1)
        self.agent.cable = object()
        self.stage.pass_time(SETTLING_S)

    def slow_plc(self):
        usual, self.plc.call_s = self.plc.call_s, self.dice.uniform(0.1, 0.9)
        self.coil(disturbed=True)
        self.stage.pass_time(2)
        self.plc.call_s = usual
        self.stage.pass_time(SETTLING_S)

    def kill_agent(self):
        self.soon(self.agent.die)
        self.coil(disturbed=True)
        self.stage.pass_time(0.1)
        self.restarted(kill=True)

    def kill_worker(self):
        if worker := self.agent.coordinator.supervisor.worker:
            self.soon(worker.process.kill)
        self.coil()
        self.stage.pass_time(1)

    def plc_restart(self):
        self.agent.cable = None
        self.plc.boot()
        self.wishes = replace(self.wishes, fallback=self.wishes.fallback - {"plc"})
        if isinstance(self.plant, Mill):
            self.long_stop()
        self.agent.cable = object()
        self.stage.pass_time(SETTLING_S)

    def long_stop(self):
        self.stage.pass_time(31)
        self.plant.stopped()


def same(recorded, true):
    if isinstance(true, list):
        return isinstance(recorded, list) and all(map(same, recorded, true))
    if isinstance(true, str) or recorded is None:
        return recorded == true
    return math.isclose(recorded, true, rel_tol=2e-7)


def copy_database(source, target):
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)
