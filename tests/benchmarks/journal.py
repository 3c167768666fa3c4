"""The commands that read a journal, on 13 months of a mill and on a tenth of that, and the journal's size."""

import shutil
import time

from millside.core.line import JournalRules
from millside.journal.database import Journal
from millside.system import clock
from tests.agent.frontend.site import roll_bars
from tests.benchmarks.bench_rig import rig
from tests.benchmarks.pages import BAR_S, BARS, THIRTEEN_MONTHS, grow
from tests.benchmarks.timing import print_table
from tests.support import millside

WEEK_S = 7 * 86400


def measure(agent, bars):
    """Each command's seconds, and the journal's bytes a bar."""
    with Journal(agent.state_dir) as journal:
        grow(journal, bars)
        (newest,) = journal.entries(newest_first=True, limit=1)
    request, out = newest.decision.request, agent.folder
    week = clock.iso(request.time - WEEK_S)
    commands = {  # and what each must say
        "explain": (("explain", request.coil_id), request.coil_id),
        f"replay, the last week ({WEEK_S / BAR_S:,.0f} bars)": (("replay", "--since", week), ": 0 differ"),
        "export": (("export", "--out", out / "coils.csv"), f"Exported {bars} coils"),
        "report, the first time": (("report", "--out", out / "report.html"), "See "),
        "report, again": (("report", "--out", out / "report.html"), "See "),
    }
    figures = {}
    for name, (arguments, expected) in commands.items():
        start = time.perf_counter()
        done = millside(*arguments, "--config", agent.path)
        figures[f"{name}, s"] = time.perf_counter() - start
        assert expected in done.stdout + done.stderr
    return figures | {"The journal, bytes a bar": journal.path.stat().st_size / bars}


def main(quick: bool) -> None:
    sizes = (10 * BARS, 100 * BARS) if quick else (THIRTEEN_MONTHS // 10, THIRTEEN_MONTHS)
    with rig() as (_, agent, _):
        roll_bars(agent, BARS)  # a running agent's own records, which the journal then repeats
        agent.stop()
        with Journal(agent.state_dir) as journal:
            journal.db.execute("VACUUM INTO ?", (str(first := agent.folder / "first"),))
        columns = []
        for bars in sizes:
            shutil.copy(first, journal.path)
            columns.append(measure(agent, bars))
    small, large = columns
    header = ("On the formula", *(f"{bars:,} bars" for bars in sizes), "Ratio")
    print_table(header, [(name, small[name], large[name], large[name] / small[name]) for name in small])
    needed_mb, allowed_mb = large["The journal, bytes a bar"] * THIRTEEN_MONTHS / 1e6, JournalRules().max_mb
    print(f"13 months take {needed_mb:,.0f} MB, and journal.max_mb is {allowed_mb:,.0f} by default.")
    assert needed_mb < allowed_mb
