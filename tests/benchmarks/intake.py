"""Results by a file, an SQL list and MQTT, and inputs by SQL and MQTT, at a usual size and at ten times that.

The coils are the simulated galvannealing line's. Starting Python is not timed.
"""

import asyncio
import logging
import random
import shutil
import sqlite3
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

from click.testing import CliRunner

from millside.cli import millside
from millside.core.records import Request
from millside.journal.database import FILE
from millside.system.files import shipped_folder
from tests.benchmarks.features import heater, run_coils
from tests.benchmarks.timing import print_table
from tests.support.broker import Broker
from tests.support.intake import Rig

REQUESTS = 200


def irons(coil_ids):
    dice = random.Random(1)
    return {coil_id: dice.gauss(10, 0.3) for coil_id in coil_ids}


def by_file(agent, coil_ids):
    rows = "".join(f"{coil_id},{iron}\n" for coil_id, iron in irons(coil_ids).items())
    (path := agent.folder / "lab.csv").write_text(f"coil_id,iron\n{rows}")
    began = time.perf_counter()
    done = CliRunner().invoke(millside, ["results", "import", str(path), "--config", str(agent.path)])
    assert f"{len(coil_ids)} new" in done.output, done.output
    return time.perf_counter() - began


async def by_feed(agent, coil_ids, broker):
    folder = Path(tempfile.mkdtemp(dir=agent.folder))
    (folder / "state").mkdir()
    shutil.copy(agent.state_dir / FILE, folder / "state")
    with closing(sqlite3.connect(folder / "lab.db")) as db, db:
        db.execute("CREATE TABLE lab (coil_id, fe)")
        db.executemany("INSERT INTO lab VALUES (?, ?)", irons(coil_ids).items())
    feed = {"mqtt": folder.name} if broker else {"sql": "sqlite:///lab.db", "query": "SELECT * FROM lab"}
    rig = Rig(folder, feed | {"result": {"quality": "fe"}}, broker)
    if broker:  # they wait at the broker, so that the sender is not timed
        async with rig.running():
            pass
        await rig.send(*({"coil_id": coil_id, "fe": iron} for coil_id, iron in irons(coil_ids).items()))
    last, began = rig.journal.last_id() + len(coil_ids), time.perf_counter()
    async with rig.running(linked=False):
        while rig.journal.last_id() < last:
            await asyncio.sleep(0.005)
        took = time.perf_counter() - began
    assert rig.qualities() == irons(coil_ids)
    return took


async def request_ms(folder, rows, broker):
    folder = Path(tempfile.mkdtemp(dir=folder))
    with closing(sqlite3.connect(folder / "level2.db")) as db, db:
        db.execute("CREATE TABLE coils (id TEXT PRIMARY KEY, carbon REAL)")
        db.executemany("INSERT INTO coils VALUES (?, 0.05)", ([f"C{number}"] for number in range(rows)))
    feed = {"sql": "sqlite:///level2.db", "query": "SELECT carbon FROM coils WHERE id = :coil_id"}
    feed = {"mqtt": folder.name} if broker else feed
    rig, times = Rig(folder, feed | {"inputs": {"carbon": {}}, "timeout_ms": 2000}, broker), []
    async with rig.running():
        if broker:
            await rig.send(*({"coil_id": f"C{number}", "carbon": 0.05} for number in range(rows)))
            await rig.caught_up()
        for number in range(0, rows, max(1, rows // REQUESTS)):
            request, began = Request(f"C{number}", 1, 0, 0, {}), time.perf_counter()
            await rig.feeds.complete(request)
            times.append(time.perf_counter() - began)
            assert request.values == {"carbon": 0.05}, request.flaws
    return 1000 * statistics.median(times)


def measure(folder, size, broker):
    agent = heater(folder, shipped_folder("configs") / "cgl.yaml").configure(bundle=None)
    coil_ids = run_coils(agent, None, size)
    return {
        "A result by an SQL list, ms": 1000 * asyncio.run(by_feed(agent, coil_ids, None)) / size,
        "A result by MQTT, ms": 1000 * asyncio.run(by_feed(agent, coil_ids, broker)) / size,
        "A result by `results import`, ms": 1000 * by_file(agent, coil_ids) / size,
        "A request's inputs from SQLite, ms": asyncio.run(request_ms(folder, size, None)),
        "A request's inputs from MQTT, ms": asyncio.run(request_ms(folder, size, broker)),
    }


def main(quick: bool) -> None:
    logging.disable()
    size = 50 if quick else 1000
    with tempfile.TemporaryDirectory() as scratch:
        broker = Broker(Path(scratch)).start()
        try:
            sizes = 20, size, 10 * size  # the first run only loads the libraries
            _, once, tenfold = (measure(Path(tempfile.mkdtemp(dir=scratch)), n, broker) for n in sizes)
        finally:
            broker.stop()
    rows = [[name, took, tenfold[name]] for name, took in once.items()]
    print_table(["What", f"{size:,} coils", f"{10 * size:,} coils"], rows)
