"""Checks all that the agent needs. It may run beside the agent: it writes no record, tag or message."""

import asyncio
import os
import platform
import pwd
from collections.abc import AsyncIterator, Callable, Collection
from dataclasses import replace
from pathlib import Path

from millside.commissioning import check_broker, host_checks, link_checks
from millside.commissioning.access import prepare, wanted_bundle
from millside.commissioning.host_checks import Check
from millside.core.decide import unfit_for_live
from millside.core.line import Line
from millside.errors import MillsideError
from millside.linefile import fingerprint, load_line
from millside.service.supervisor import start_worker, stop
from millside.system.status_socket import read_status

Examination = Callable[[Line], AsyncIterator[Check]]


async def examine(path: Path, only: Collection[str]) -> AsyncIterator[tuple[str, Check]]:
    try:
        line = load_line(path)
    except (MillsideError, OSError) as error:
        yield "line file", Check("fail", str(error), "Correct it: the agent will not start like this.")
        return
    yield "line file", Check("ok", f"{path}: line {line.line}, in {line.mode} mode")
    prepare(path)
    examinations: dict[str, Examination] = {
        "agent": lambda line: _agent(line, path),
        "clock": host_checks.clock,
        "certificates": link_checks.certificates,
        "plc": link_checks.plc,
        "broker": check_broker.broker,
        "disk": host_checks.disk,
        "model": _model,
    }
    for name, examination in examinations.items():
        if name in only or not only:
            try:
                if name in ("disk", "model"):  # last, because passwords may be for root's eyes only
                    _become_owner(line.state_dir)
                async for check in examination(line):
                    yield name, check
            except (MillsideError, OSError) as error:
                yield name, _unexpected(error)


def _unexpected(error: Exception) -> Check:
    if isinstance(error, PermissionError):
        return Check("fail", str(error), "Run this with sudo. If you did, give the agent's user access.")
    return Check("fail", str(error), "Repair or restore what the message names.")


def _become_owner(state_dir: Path) -> None:
    """Root could read what the agent cannot, and must not run native code from the agent's folder."""
    if os.geteuid() == 0 and state_dir.exists() and (owner := state_dir.stat()).st_uid:
        name = next((user.pw_name for user in pwd.getpwall() if user.pw_uid == owner.st_uid), None)
        os.setgroups(os.getgrouplist(name, owner.st_gid) if name else [])
        os.setgid(owner.st_gid)
        os.setuid(owner.st_uid)


async def _agent(line: Line, path: Path) -> AsyncIterator[Check]:
    if (status := read_status(line.state_dir)) is None:
        yield Check(
            "warn", "not running", f"Start it: systemctl start millside@{path.stem}, or `millside run`."
        )
        for check in host_checks.ports(line):
            yield check
        return
    yield Check("ok", f"running since {status.started}")
    if status.line_hash != fingerprint(path):
        remedy = f"Restart it: systemctl restart millside@{path.stem}."
        yield Check("warn", "the line file has changed since the agent read it", remedy)
    for alarm in status.alarms:
        yield Check("warn", f"alarm {alarm.code}: {alarm.text} {alarm.detail}", alarm.action)


async def _model(line: Line) -> AsyncIterator[Check]:
    if not line.setpoint.formula:
        remedy = "Add setpoint.formula, so that a coil which the model cannot answer still gets a setpoint."
        yield Check("warn", "there is no fallback formula", remedy)
    if (path := wanted_bundle(line)) is None:
        yield Check("warn", "the line file names no bundle", "Set `bundle`, unless the formula is to answer.")
        return
    try:
        worker = await start_worker(line, path)  # first in a process of its own, where it may crash
        await stop(worker.process)
    except MillsideError as error:
        yield Check("fail", str(error), "Compile the model for this line and machine, and copy it again.")
        return
    from millside.bundle import load_bundle

    bundle = await asyncio.to_thread(load_bundle, path, line.trusted_keys)
    signed = "signature, " if line.trusted_keys else ""
    golden = f"{signed}hash and {len(bundle.manifest.golden)} golden vectors are good"
    yield Check("ok", f"bundle {bundle.id} ({bundle.card.model}) fits the line; its {golden}")
    cpu = Check("ok", f"CPU path {bundle.cpu} on {platform.machine()}")
    forced = "MILLSIDE_CPU" in os.environ and bundle.manifest.engine == "trees"
    yield replace(cpu, level="warn", remedy="Unset MILLSIDE_CPU to get the fastest.") if forced else cpu
    if unfit := unfit_for_live(line.model_copy(update={"mode": "live"}), bundle.card):
        text = f"the model may not run live: {unfit.detail}"
        yield Check("fail" if line.mode == "live" else "warn", text, unfit.fault.action)
