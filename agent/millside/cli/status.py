import json
from pathlib import Path
from typing import Any

import click

from millside.cli.options import json_option, path_option
from millside.core.formatting import setpoint_text
from millside.core.line import Line
from millside.linefile import find_line, fingerprint, load_line, state_dir_of
from millside.system.status_socket import read_status

NOT_RUNNING = 3


@click.command()
@path_option
@json_option
def status(path: Path | None, as_json: bool) -> None:
    """Show the mode, the source, the links, the fallback and any alarms.

    Exits with 0 if the agent is running, and with 3 if it is not.
    """
    path = find_line(path)
    now = read_status(state_dir_of(path)) or _stopped(load_line(path))
    click.echo(
        json.dumps(now, indent=2) if as_json else "\n".join(f"{k:<10} {v}" for k, v in _rows(now, path))
    )
    if not now["online"]:
        raise click.exceptions.Exit(NOT_RUNNING)


def _stopped(line: Line) -> dict[str, Any]:
    from millside.journal.database import FILE, Journal
    from millside.journal.switches import fallback_state

    switches = {}
    if (line.state_dir / FILE).exists():
        with Journal(line.state_dir) as journal:
            switches = journal.switches()
    return {"line": line.line, "online": False, "mode": line.mode, "fallback": fallback_state(switches)}


def _rows(now: dict[str, Any], path: Path) -> list[tuple[str, str]]:
    fallback = now["fallback"]
    asks = "; ".join(
        f"{a['who']} from {a['from']}" + (a["why"] and f": {a['why']}") for a in fallback["asks"]
    )
    rows = [
        ("Line", f"{now['line']}, in {now['mode']} mode"),
        ("Fallback", f"ON, by {asks}" if asks else "off"),
    ]
    if fallback["latches"]:
        rows.append(("Latched", ", ".join(fallback["latches"])))
    if not now["online"]:
        return [*rows, ("Agent", "NOT RUNNING: the PLC uses its own presets")]
    links, bundle, last = now["links"], now["bundle"], now["last"]
    rows += [
        ("Health", now["health"].replace("_", " ")),
        ("Source", now["source"]),
        ("PLC", f"connected, {now['plc_interval_ms']:g} ms interval" if links["plc"] else "NOT CONNECTED"),
        ("MQTT", {None: "not configured", True: "connected", False: "NOT CONNECTED"}[links["mqtt"]]),
        ("Bundle", f"{bundle['id']} ({bundle['model']})" if bundle else "none"),
        ("Coils", f"{sum(count['coils'] for count in now['counts'])} since {now['started']}"),
    ]
    if last:
        answer = setpoint_text(last["setpoint"], last["unit"])
        rows.append(("Last coil", f"{last['coil_id']} at {last['time']}: {answer}. {last['reason_text']}"))
    if now["line_hash"] != fingerprint(path):
        rows.append(("Line file", "CHANGED since the agent started; restart the agent to use it"))
    for alarm in now["alarms"]:
        detail = alarm["detail"] and f" ({alarm['detail']})"
        rows += [(f"Alarm {alarm['code']}", alarm["text"] + detail), ("", f"What to do: {alarm['action']}")]
    return rows
