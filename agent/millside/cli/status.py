from pathlib import Path

import click

from millside.cli.options import json_option, path_option
from millside.core.account import gap_text
from millside.core.formatting import setpoint_text
from millside.core.status import BasicStatus, Status
from millside.journal.state_folder import Whereabouts, locate
from millside.linefile import find_line, fingerprint, load_line
from millside.system import clock

NOT_RUNNING = 3


@click.command()
@path_option
@json_option
def status(path: Path | None, as_json: bool) -> None:
    """Show the mode, the source, the links, the fallback and any alarms.

    Exits with 0 if the agent is running, and with 3 if it is not.
    """
    path = find_line(path)
    where = locate(path)
    now = where.status() or _stopped(path, where)
    if as_json:
        click.echo(now.to_json(indent=2))
    else:
        click.echo("\n".join(f"{label:<10} {text}" for label, text in _rows(now, path)))
    if not now.online:
        raise click.exceptions.Exit(NOT_RUNNING)


def _stopped(path: Path, where: Whereabouts) -> BasicStatus:
    from millside.journal.database import FILE
    from millside.journal.switch_copy import SWITCHES_FILE
    from millside.journal.switches import fallback_state

    line, switches = load_line(path), {}
    if any((where.state_dir / name).exists() for name in (FILE, SWITCHES_FILE)):
        with where.open_journal() as journal:
            switches = journal.switches()
    return BasicStatus(line=line.line, online=False, mode=line.mode, fallback=fallback_state(switches))


def _local(iso_time: str) -> str:
    return clock.local(clock.seconds(iso_time))


def _rows(now: BasicStatus, path: Path) -> list[tuple[str, str]]:
    asks = now.fallback.who_asks
    rows = [("Line", f"{now.line}, in {now.mode} mode"), ("Fallback", f"ON, by {asks}" if asks else "off")]
    if now.fallback.latches:
        rows.append(("Latched", ", ".join(now.fallback.latches)))
    if not isinstance(now, Status):
        return [*rows, ("Agent", "NOT RUNNING: the PLC uses its own presets")]
    rows += [
        ("State", f"{now.headline}. {now.meaning}"),
        ("Health", now.health.replace("_", " ")),
        ("Source", now.source),
        ("PLC", f"connected, {now.plc_interval_ms:g} ms interval" if now.links.plc else "NOT CONNECTED"),
        ("MQTT", {None: "not configured", True: "connected", False: "NOT CONNECTED"}[now.links.mqtt]),
        ("Bundle", f"{now.bundle.id} ({now.bundle.model})" if now.bundle else "none"),
        ("Coils", f"{now.coils} since {_local(now.started)}"),
    ]
    if now.missed:
        rows.append(("Missed", gap_text(now.missed)))
    if last := now.last:
        answer = setpoint_text(last.setpoint, last.unit)
        rows.append(("Last coil", f"{last.coil_id} at {_local(last.time)}: {answer}. {last.reason_text}"))
        rows.append(("", last.fate.sentence))
    for why, count in now.not_believed.items():
        rows.append(("Results", f"{count} of the latest are not believed: {why}"))
    rows += [("Left out", str(count)) for count in now.left_out]
    if now.retraining:
        rows.append(("Model", f"`millside retrain` would pay: {now.retraining}"))
    if now.line_hash != fingerprint(path):
        rows.append(("Line file", "CHANGED since the agent started; restart the agent to use it"))
    for alarm in now.alarms:
        rows += [(f"Alarm {alarm.code}", str(alarm)), ("", f"What to do: {alarm.action}")]
    return rows
