"""A rehearsal has a folder of its own, with a line file that leads to nothing of the real line's."""

import socket
import sqlite3
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml

from millside.commissioning.host_checks import named_files
from millside.config.feeds import FeedSettings
from millside.core.line import Line
from millside.errors import MillsideError
from millside.linefile.reading import WrittenSettings
from millside.system.files import write_atomically
from millside.system.outputs import own_output
from millside_sim.plants.plant import Value

LOOPBACK = "127.0.0.1"
STATE = "simulated-state"
KEPT_OF_A_FEED = ("inputs", "result", "timeout_ms", "reused_ids")  # the rest describes the real source
HEADING = "# Written anew by each `millside simulate plc`. Make changes in your own line file.\n"


def write_line_file(line: Line, source: Path, folder: Path, live: bool) -> Path:
    path = folder / "line.yaml"
    if path.resolve() == source.resolve():
        raise MillsideError(f"the simulator writes {path} itself: name your own line file, or another --out")
    settings = WrittenSettings(source).data
    settings |= {"mode": "live" if live else line.mode, "simulated": True, "state_dir": STATE}
    for place, file in (named_files(line) | {("bundle",): line.bundle}).items():
        section: Any = settings
        for key in place[:-1]:
            section = section[key]
        section[place[-1]] = file and str(file)
    for name, feed in line.feeds.items():
        kept = {key: value for key, value in settings["feeds"][name].items() if key in KEPT_OF_A_FEED}
        settings["feeds"][name] = kept | _stand_in(feed)
    if line.mqtt:
        settings["mqtt"] |= {"topic": f"rehearsal/{line.mqtt.topic}", "client_id": None}
        if line.mqtt.sparkplug:
            settings["mqtt"]["sparkplug"]["group"] = "rehearsal"
    for name in ("web", "opcua"):
        if getattr(line, name):
            settings[name]["host"] = LOOPBACK
    folder.mkdir(parents=True, exist_ok=True)
    with own_output(path, "simulate plc"):
        settings["plc"]["url"] = urlsplit(line.plc.url)._replace(netloc=_address(path)).geturl()
        text = yaml.safe_dump(settings, sort_keys=False, allow_unicode=True, default_flow_style=None)
        write_atomically(path, (HEADING + text).encode())
    return path


def _address(path: Path) -> str:
    """Not the real line's, whose agent must never see these coils. It is kept for an agent that runs on."""
    if path.exists():
        return urlsplit(str(WrittenSettings(path).data["plc"]["url"])).netloc
    with socket.create_server((LOOPBACK, 0)) as probe:
        return f"{LOOPBACK}:{probe.getsockname()[1]}"


def _stand_in(feed: FeedSettings) -> dict[str, Any]:
    """A query that gives the columns which the real feed has."""
    columns = {}
    for part, wanted in (("inputs", feed.inputs), ("result", feed.results)):
        for name, rules in wanted.items():
            columns[rules.column or name] = f"{part}.{name}"
    cells = [
        f"max(CASE name WHEN {_quoted(key)} THEN value END) AS {_quoted(column)}"
        for column, key in columns.items()
    ]
    query = f"SELECT {', '.join(cells)} FROM cells WHERE coil_id = :coil_id GROUP BY coil_id"
    return {"sql": f"sqlite:///{STATE}/feed.sqlite", "query": query, "poll_s": 0.1}


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''").replace(":", r"\:") + "'"


def offer(line: Line, coil_id: str, part: str, values: Mapping[str, Value]) -> None:
    """Gives the feeds a coil's `inputs`, or its `result`. New inputs make a new coil of an id used before."""
    if not line.feeds:
        return
    line.state_dir.mkdir(exist_ok=True)
    with closing(sqlite3.connect(line.state_dir / "feed.sqlite")) as db, db:
        db.execute("CREATE TABLE IF NOT EXISTS cells (coil_id, name, value, PRIMARY KEY (coil_id, name))")
        if part == "inputs":
            db.execute("DELETE FROM cells WHERE coil_id = ?", [coil_id])
        for feed in line.feeds.values():
            wanted = feed.inputs if part == "inputs" else feed.results
            for name in wanted.keys() & values.keys():
                cell = (coil_id, f"{part}.{name}", wanted[name].raw(values[name]))
                db.execute("REPLACE INTO cells VALUES (?, ?, ?)", cell)
