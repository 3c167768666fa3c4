"""The web pages on a small journal and on 13 months of a mill, and what greedy clients cost a request."""

import asyncio
import multiprocessing
import statistics

import numpy as np

from millside.core.records import Switch
from millside.journal.database import Journal
from tests.agent.frontend.browsing import fetch
from tests.agent.frontend.site import roll_bars, start_panel
from tests.agent.frontend.ua import client_for, read
from tests.benchmarks.bench_rig import rig
from tests.benchmarks.timing import print_table, seconds
from tests.support import free_port

BARS = 60
THIRTEEN_MONTHS = 300_000  # at 32 bars an hour
BAR_S = 3600 / 32


def grow(journal, bars):
    """Puts copies of the journal's bars before them in time, until it has so many."""
    held = len(journal.decision_ids(0, journal.last_id(), -1))
    (span,) = journal.db.execute("SELECT max(id) FROM records").fetchone()
    copies = bars // held - 1
    shift = copies * span
    journal.db.executescript(f"""
        BEGIN;
        UPDATE records SET id = id + {shift}, decision = decision + {shift};
        WITH RECURSIVE copies(k) AS (SELECT {copies} UNION ALL SELECT k - 1 FROM copies WHERE k > 1)
        INSERT INTO records SELECT id - k * {span}, time - k * {held * BAR_S}, kind, coil_id || '-' || k,
            decision - k * {span}, body FROM copies CROSS JOIN records WHERE id > {shift};
        COMMIT;""")


def page_times(url, journal):
    (newest,) = journal.entries(newest_first=True, limit=1)
    oldest = next(journal.db.execute("SELECT id FROM records ORDER BY id"))[0]
    paths = {
        "Overview, drawn anew": "/",
        "One coil": f"/coils/{newest.id}",
        "Search for a coil": f"/coils?id={newest.decision.request.coil_id}",
        "A filter that finds nothing": "/coils?only=refused",
        "The newest 50 coils": "/coils",
        "The oldest coils": f"/coils?before={oldest + 400}",
        "Metrics": "/metrics",
    }

    def once(path):
        journal.append(Switch("benchmark", False, "benchmark"), durable=False)  # so that nothing is cached
        return seconds(fetch, url + path)

    assert all(fetch(url + path).status == 200 for path in paths.values())
    return {name: 1000 * statistics.median(once(path) for _ in range(7)) for name, path in paths.items()}


def be_greedy(web, opcua, rounds):
    async def forever():
        async with client_for(f"opc.tcp://127.0.0.1:{opcua}") as client:
            while True:
                page = asyncio.to_thread(fetch, f"http://127.0.0.1:{web}/coils")
                await asyncio.gather(page, *(read(client, *["Answer.Json"] * 500) for _ in range(2)))
                rounds.value += 1

    asyncio.run(forever())


def latencies(plc, agent, coils):
    assert all(plc.ask().applied for _ in range(coils))
    taken = [entry.delivery.latency_ms for entry in agent.entries(newest_first=True, limit=coils)[1:]]
    return [float(value) for value in np.percentile(taken, [50, 99])]


def main(quick: bool) -> None:
    bars, coils = (THIRTEEN_MONTHS // 50, 50) if quick else (THIRTEEN_MONTHS, 1000)
    with rig() as (_, agent, _):
        url = f"http://127.0.0.1:{roll_bars(agent, BARS)[0]}"
        with Journal(agent.state_dir) as journal:
            small = page_times(url, journal)
            agent.stop()
            agent.log.clear()
            # The timing's own switches would be copied too, until there were nearly as many as bars.
            journal.db.execute("DELETE FROM records WHERE kind = 'switch' AND instr(body, 'benchmark')")
            grow(journal, bars)
            agent.cli("report", "--out", agent.folder / "report.html")  # the filters need its index
            start_panel(agent, linked=False, web={})
            large = page_times(url, journal)
    rows = [(name, small[name], large[name], large[name] / small[name]) for name in small]
    print_table(["Page", f"{BARS} bars, ms", f"{bars:,} bars, ms", "Ratio"], rows)

    with rig() as (plc, agent, _):
        plc.start()
        web, opcua = free_port(), free_port()
        start_panel(agent, web={"port": web}, opcua={"port": opcua})
        alone, rounds = latencies(plc, agent, coils), multiprocessing.Value("i")
        client = multiprocessing.Process(target=be_greedy, args=(web, opcua, rounds))
        client.start()
        try:
            pressed = latencies(plc, agent, coils)
            assert client.is_alive() and rounds.value
        finally:
            client.kill()
    rows = [(name, a, b, b / a) for name, a, b in zip(("p50", "p99"), alone, pressed, strict=True)]
    print_table(["Request latency", "No client, ms", "A greedy OPC UA and web client, ms", "Ratio"], rows)
