"""The Results tab on 13 months of a mill, and what opening it costs the answers."""

import statistics
import threading
from contextlib import suppress
from http.client import HTTPException
from random import random

import numpy as np

from millside.core.records import Outcome
from millside.journal.database import Journal
from tests.agent.frontend.browsing import fetch
from tests.agent.frontend.site import roll_bars, roll_on
from tests.benchmarks.bench_rig import rig
from tests.benchmarks.pages import BARS, THIRTEEN_MONTHS, grow
from tests.benchmarks.timing import print_table, seconds

PATHS = ("/results", "/results?by=B", "/coils?only=bad")


def opened(url):
    assert fetch(url).status == 200


def main(quick: bool) -> None:
    bars, coils = (THIRTEEN_MONTHS // 20, 20) if quick else (THIRTEEN_MONTHS, 200)
    with rig() as (_, agent, _):
        url = f"http://127.0.0.1:{roll_bars(agent, BARS)[0]}"
        agent.stop()
        with Journal(agent.state_dir) as journal:
            grow(journal, bars)

        def answers():
            """Each call starts the agent anew, beside a PLC that rolls more bars."""
            agent.stop()
            roll_on(agent, coils)
            taken = [entry.delivery.latency_ms for entry in agent.entries(newest_first=True, limit=coils)]
            return [float(value) for value in np.percentile(taken, [50, 99])]

        latencies = {"While the ledger is first made": answers()}
        first_s = seconds(agent.cli, "report", "--out", agent.folder / "report.html")
        latencies["With no client"] = answers()
        done, pages = threading.Event(), []

        def keep_opening():
            while not done.wait(0.01):
                with suppress(OSError, HTTPException):  # the agent restarts
                    pages.append(fetch(url + "/results").status)

        (client := threading.Thread(target=keep_opening)).start()
        try:
            latencies["With a client that keeps opening the tab"] = answers()
        finally:
            done.set()
            client.join()
        assert 200 in pages

        def after_a_result(path):
            with Journal(agent.state_dir) as journal:  # so that the newest block is made again
                (last,) = journal.entries(newest_first=True, limit=1)
                journal.append(Outcome(last.decision.request.coil_id, measured=40 + random(), origin="lab"))
            return seconds(opened, url + path)

        times = [(path, statistics.median(after_a_result(path) for _ in range(5))) for path in PATHS]
        (panel,) = agent.children("millside.frontend")
        ledger_mb = sum(path.stat().st_size for path in agent.state_dir.glob("review/*")) / 1e6
        print_table([f"{bars:,} bars", "s"], [*times, ("Making the rest of the ledger", first_s)])
        print_table(["Answer, ms", "p50", "p99"], [(name, *each) for name, each in latencies.items()])
        panel_mb = panel.memory_info().rss / 1e6
        print(f"The ledger has {ledger_mb:.1f} MB, and the page's process {panel_mb:.0f} MB.")
        print("The bars repeat, so a real ledger packs less well.")
