"""The packed archives on an emulated IPC with a live systemd. A step that fails ends the run.

It needs Debian's qemu-system-x86, mmdebstrap, fakeroot and openssh-client, and the project's git history.
`--quick` leaves out the two lines that begin with release 0.2.0. On a busy machine the emulation is so slow
that the installer's trial of a bundle may time out.
"""

import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import yaml

from millside.core.faults import Fault
from millside.journal.database import FORMAT, Journal
from tests.benchmarks.timing import CACHE
from tests.support import ROOT, millside, wait_for
from tests.support.agent import line_settings, merged
from tests.support.installed_line import COILS, InstalledLine
from tests.support.ipc import DEBIAN, PATIENCE_S, PYTHON, Ipc, build_image, missing_tools
from tests.support.models import make_bundle

RELEASE, RELEASED_FORMAT = "df2bf74", 2  # 0.2.0, and its journal's
DATABASE = "/srv/level2/setup.db"
FEED = {
    "sql": f"sqlite:///{DATABASE}",
    "query": "SELECT id AS coil_id, thickness FROM coils WHERE id = :coil_id",
    "inputs": {"thickness": {"range": [0.3, 3]}},
    "timeout_ms": 10_000,
}
PLC_BESIDE_FEED = {"inputs": {"thickness": None}}


class Office:
    """Compiles and packs with one copy of Millside's source. Its model is `offset` K above the usual one."""

    def __init__(self, source, folder, offset):
        packages = os.pathsep.join(str(source / part) for part in ("agent", "compile", "sim"))
        self.env, self.folder = os.environ | {"PYTHONPATH": packages}, folder
        self.bundle = folder / "own-bundle"
        make_bundle(folder, offset)
        millside("compile", folder / "model.txt", "--out", self.bundle, env=self.env)

    def pack(self, line, **changes):
        own = {"line": line.name, "bundle": str(self.bundle), "plc": {"timeout_ms": 30_000}}
        line_file = self.folder / f"{line.name}.yaml"
        archive = line_file.with_suffix(".tar.gz")
        line_file.write_text(yaml.safe_dump(merged(merged(line_settings(line.plc.port), own), changes)))
        options = ["--out", archive, "--python", PYTHON, "--cache", CACHE / "wheels"]
        millside("pack", "--config", line_file, *options, env=self.env)
        return archive


def released_source(folder):
    folder.mkdir()
    files = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
    subprocess.run(["tar", "x"], cwd=folder, input=files, check=True)
    return folder


@contextmanager
def step(text):
    began = time.monotonic()
    try:
        yield
    except Exception:
        print(f"| {text} | FAILED | |", flush=True)
        raise
    print(f"| {text} | passed | {time.monotonic() - began:.0f} |", flush=True)


@contextmanager
def plant(image, folder):
    """A bare IPC, and three lines with their PLCs. After a failure it shows the agents' log."""
    ipc = Ipc(image, folder)
    with ExitStack() as cleanup:
        cleanup.callback(ipc.cut_power)
        lines = [InstalledLine(name, ipc) for name in ("cgl1", "cgl2", "cgl3")]
        for line in lines:
            cleanup.callback(line.plc.close)
        ipc.power_on()
        try:
            yield ipc, *lines
        except Exception:
            print(ipc.attempt("journalctl --unit 'millside@*' --lines 60").stdout.decode(), file=sys.stderr)
            raise


def level2_database(path):
    """In WAL mode and closed, so that it has no log beside it."""
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("CREATE TABLE coils (id TEXT PRIMARY KEY, thickness REAL)")
        db.executemany("INSERT INTO coils VALUES (?, ?)", [(f"C{k}", row[2]) for k, row in enumerate(COILS)])
    return path.read_bytes()


def put_password(line, password, mode):
    path = f"/etc/millside/{line.name}/plc-password"
    line.ipc.run(f"install -g millside -m {mode} /dev/stdin {path} && sync", f"{password}\n".encode())


def cannot_log_in(status):
    return Fault.PLC_LOGIN.code in [alarm["code"] for alarm in status["alarms"]]


def journal_format(line):
    journal = f"/var/lib/millside/{line.name}/journal.sqlite"
    script = f"import sqlite3; print(*next(sqlite3.connect('{journal}').execute('PRAGMA user_version')))"
    return int(line.ipc.run("runuser -u millside python3", script.encode()))


def one_new_line(office, ipc, line):
    line.plc.start(user="millside", password="right")
    line.thickness_in_plc = False
    archive = office.pack(
        line,
        plc={"username": "millside", "password_in_clear": True} | PLC_BESIDE_FEED,
        feeds={"level2": FEED},
    )
    ipc.run(f"install -D -m 644 /dev/stdin {DATABASE}", level2_database(ipc.folder / "setup.db"))

    with step("Install: the service runs in shadow as `millside`, and the missing password is named"):
        assert "does not hold /etc/millside/cgl1/plc-password" in line.install(archive)
        assert line.service("ActiveState") == "active"
        assert ipc.run(f"stat -c %U /proc/{line.service('MainPID')}") == "millside\n"
        assert line.wait(cannot_log_in)["mode"] == "shadow"

    with step("A corrected password that the group may read counts without a restart"):
        process = line.service("MainPID")
        put_password(line, "right", 640)
        line.wait(lambda status: status["links"]["plc"] and status["bundle"] and not cannot_log_in(status))
        assert line.service("MainPID") == process

    with step("In shadow a coil is recorded, and the PLC gets nothing"):
        assert not line.ask(wait_s=10).answered
        assert line.wait(lambda status: status["last"])["last"]["source"] == "model"
        assert line.plc.call("counts")["writes"] == 0

    with step("A password that only root may read is refused if wrong, and counts after a restart"):
        put_password(line, "wrong", 600)
        line.restart()
        line.wait(cannot_log_in)
        put_password(line, "right", 600)
        line.go_live()
        line.wait_until_ready()

    with step("Coils get the model's setpoints, with an input from an idle SQLite file in WAL mode"):
        line.roll(office.bundle, count=10)
        assert ipc.run(f"ls {DATABASE}*").split() == [DATABASE]
        line.check_journal()

    with step("The watchdog replaces an agent that hangs"):
        assert line.service("NRestarts") == "0"
        ipc.run(f"kill -STOP {line.service('MainPID')}")
        wait_for(lambda: line.service("NRestarts") == "1", PATIENCE_S)
        assert "Watchdog timeout" in ipc.run(f"journalctl --unit {line.unit}")
        line.wait_until_ready()
        line.roll(office.bundle)

    with step("After a power cut the agent starts, with every applied setpoint and the fallback kept"):
        line.command("fallback on")
        line.roll()
        ipc.cut_power()
        ipc.power_on()
        line.wait_until_ready()
        line.check_journal()
        line.roll()
        line.command("fallback off")
        line.roll(office.bundle)


def two_old_lines(old, new, ipc, first, second):
    """The new archives have the first line's feed, so they share its runtime, which is slow to unpack."""
    lines = first, second
    ipc.run("systemctl disable --now millside@cgl1 && rm /usr/local/bin/millside")  # 0.2.0 makes its own

    with step("Two lines are installed with 0.2.0, and go live"):
        for line in lines:
            line.plc.start()
            line.install(old.pack(line))
            line.go_live()
            line.wait_until_ready()
            line.roll(old.bundle)
            assert journal_format(line) == RELEASED_FORMAT
        at_the_upgrade = dict(first.applied)

    with step("Each is upgraded while the other runs on, stays live, and keeps its coils"):
        for line, other, others_bundle in ((first, second, old.bundle), (second, first, new.bundle)):
            process = other.service("MainPID")
            line.install(new.pack(line, plc=PLC_BESIDE_FEED, feeds={"level2": FEED}), "upgrade")
            line.wait_until_ready()
            line.roll(new.bundle)
            line.check_journal()
            assert journal_format(line) == FORMAT
            other.roll(others_bundle)
            assert other.service("MainPID") == process

    with step("One is rolled back to 0.2.0 and its bundle, with alarm 5, and the newer journal is kept"):
        process, newest = second.service("MainPID"), first.applied
        ipc.run(f"python3 {first.home}/current/install.py rollback")
        first.applied = at_the_upgrade
        first.wait_until_ready()
        assert first.wait(bool)["fallback"]["latches"] == [Fault.SWITCHES_LOST.key]
        first.roll()
        first.command("fallback off")
        first.roll(old.bundle)
        first.check_journal()
        assert journal_format(first) == RELEASED_FORMAT
        assert newest.keys() <= set(coils_set_aside(first))
        second.roll(new.bundle)
        assert second.service("MainPID") == process

    with step("`millside fallback on` then works for each line, and for that line alone"):
        first.command("fallback on")
        first.roll()
        second.roll(new.bundle)
        second.command("fallback on")
        second.roll()

    with step("After a power cut both start, each with its own release"):
        ipc.cut_power()
        ipc.power_on()
        for line, bundle, expected in ((first, old.bundle, RELEASED_FORMAT), (second, new.bundle, FORMAT)):
            line.wait_until_ready()
            line.command("fallback off")
            line.roll(bundle)
            line.check_journal()
            assert journal_format(line) == expected


def coils_set_aside(line):
    """The ids in the journal that a rollback has left beside the older one."""
    folder = line.ipc.folder / "set-aside"
    folder.mkdir()
    files = line.ipc.attempt(f"cd /var/lib/millside/{line.name} && tar c journal-until-*").stdout
    subprocess.run(["tar", "x", "--transform=s/-until-[0-9-]*//"], cwd=folder, input=files, check=True)
    with Journal(folder) as journal:
        return [entry.decision.request.coil_id for entry in journal.entries()]


def main(quick):
    if missing := missing_tools():
        print(f"Skipped, for want of {', '.join(missing)}.")
        return
    image = build_image(CACHE / f"ipc-{DEBIAN}")
    print("| Step | Result | Seconds, emulated |\n| --- | --- | --- |", flush=True)
    with tempfile.TemporaryDirectory() as scratch, plant(image, Path(scratch)) as (ipc, line, *others):
        new = Office(ROOT, ipc.folder / "new", offset=2)
        one_new_line(new, ipc, line)
        if not quick:
            old = Office(released_source(ipc.folder / "source"), ipc.folder / "old", offset=0)
            two_old_lines(old, new, ipc, *others)
