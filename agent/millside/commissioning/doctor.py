"""Checks all that the agent needs. It may run beside the agent: it writes no record, tag or message."""

import os
import platform
from collections.abc import AsyncIterator, Callable, Collection
from pathlib import Path

from millside.bundle.store import Store
from millside.commissioning import check_feeds, host_checks, link_checks
from millside.commissioning.access import prepare, wanted_bundle
from millside.core.diagnosis import Diagnosis, Level
from millside.core.faults import Health
from millside.core.line import Line
from millside.core.live import objections
from millside.core.state import LineState
from millside.errors import MillsideError
from millside.journal.state_folder import locate
from millside.linefile import fingerprint, load_line
from millside.service.supervisor import start_worker, stop
from millside.system.processes import give_up_root

Examination = Callable[[Line], AsyncIterator[Diagnosis]]


async def examine(path: Path, only: Collection[str]) -> AsyncIterator[tuple[str, Diagnosis]]:
    try:
        line = load_line(path)
    except (MillsideError, OSError) as error:
        yield "line file", Diagnosis("fail", str(error), "Correct it: the agent will not start like this.")
        return
    yield "line file", Diagnosis("ok", f"{path}: line {line.line}, in {line.mode} mode")
    for key in line.watch.unused_keys:
        yield "line file", Diagnosis("warn", f"{key} is no longer used", "Take it out of the line file.")
    prepare(path)
    examinations: dict[str, Examination] = {
        "agent": lambda line: _agent(line, path),
        "clock": host_checks.clock,
        "certificates": link_checks.certificates,
        "plc": link_checks.plc,
        "broker": link_checks.broker,
        "feeds": check_feeds.feeds,
        "disk": host_checks.disk,
        "model": _model,
    }
    for name, examination in examinations.items():
        if name in only or not only:
            try:
                if name in ("disk", "model"):  # last, because passwords may be for root's eyes only
                    give_up_root(line.state_dir)  # root could read what the agent cannot
                async for check in examination(line):
                    yield name, check
            except PermissionError as error:
                remedy = "Run this with sudo. If you did, give the agent's user access."
                yield name, Diagnosis("fail", str(error), remedy)
            except (MillsideError, OSError) as error:
                yield name, Diagnosis("fail", str(error), "Repair or restore what the message names.")


async def _agent(line: Line, path: Path) -> AsyncIterator[Diagnosis]:
    if (status := locate(path).status()) is None:
        yield Diagnosis(
            "warn", "not running", f"Start it: systemctl start millside@{path.stem}, or `millside run`."
        )
        for check in host_checks.ports(line):
            yield check
        return
    yield Diagnosis("ok", f"running since {status.started}")
    if status.line_hash != fingerprint(path):
        remedy = f"Restart it: systemctl restart millside@{path.stem}."
        yield Diagnosis("warn", "the line file has changed since the agent read it", remedy)
    for alarm in status.alarms:
        level: Level = "fail" if alarm.fault.health == Health.FAILURE else "warn"
        yield Diagnosis(level, f"alarm {alarm.code}: {alarm.text} {alarm.detail}", alarm.action)


async def _model(line: Line) -> AsyncIterator[Diagnosis]:
    if not line.law.formula:
        remedy = "Add setpoint.formula, so that a coil which the model cannot answer still gets a setpoint."
        yield Diagnosis("warn", "there is no fallback formula", remedy)
    if line.law.quality and line.mode == "live" and "measured" not in line.results:
        remedy = (
            "Map it as the result's `measured`. Without it, no new class passes, and no stop ends unaided."
        )
        yield Diagnosis("warn", "no result says which setpoint really ran", remedy)
    card = None
    if (path := wanted_bundle(line)) is None:
        yield Diagnosis(
            "warn", "the line file names no bundle", "Set `bundle`, unless the formula is to answer."
        )
    else:
        try:  # first in a process of its own, where it may crash
            await stop((await start_worker(line, path, LineState(line))).process)
        except MillsideError as error:
            remedy = "Compile the model for this line and machine, and copy it again."
            yield Diagnosis("fail", str(error), remedy)
        else:
            bundle = Store(line).load(path)
            card, signed = bundle.card, "signature, " if line.trusted_keys else ""
            golden = f"{signed}hash and {len(bundle.manifest.golden)} golden vectors are good"
            yield Diagnosis("ok", f"bundle {bundle.id} ({card.model}) fits the line; its {golden}")
            cpu = f"CPU path {bundle.cpu} on {platform.machine()}"
            if "MILLSIDE_CPU" in os.environ and bundle.manifest.engine == "trees":
                yield Diagnosis("warn", cpu, "Unset MILLSIDE_CPU to get the fastest.")
            else:
                yield Diagnosis("ok", cpu)
    level: Level = "fail" if line.mode == "live" else "warn"
    for objection in objections(line, card):
        yield Diagnosis(level, f"it may not run live: {objection}", "Correct that, or stay in shadow.")
