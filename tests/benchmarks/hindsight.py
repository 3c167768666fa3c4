"""`simulate`, `export` and `report` on a mill, at the usual size and ten times that."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from millside import shipped
from millside.journal import Journal
from millside.linefile import load_line
from millside_sim.history import make_plant
from millside_sim.loop import Loop
from millside_sim.trial import live
from tests.benchmarks.timing import print_table, seconds

BLOCK = 1000  # bars that are really decided; the journal repeats them
THIRTEEN_MONTHS = 180_000


def millside(*arguments):
    subprocess.run([sys.executable, "-m", "millside", *map(str, arguments)], check=True, capture_output=True)


def grow(journal, block_records, bars):
    while journal.last_id() < bars // BLOCK * block_records:
        copy = "SELECT id + ?1, time, kind, coil_id, decision + ?1, body FROM records WHERE id <= ?2"
        journal.db.execute(f"INSERT INTO records {copy}", (journal.last_id(), block_records))


def main(quick: bool) -> None:
    sizes, times = (BLOCK, 2 * BLOCK) if quick else (THIRTEEN_MONTHS // 10, THIRTEEN_MONTHS), {}
    with tempfile.TemporaryDirectory() as folder:
        config, out = Path(shutil.copy(shipped.folder("configs") / "hsm.yaml", folder)), Path(folder, "out")
        line = live(load_line(config))
        with Journal(line.state_dir, create=True) as journal:
            list(Loop(make_plant("hsm"), line, None, lambda r: journal.append(r, durable=False)).run(BLOCK))
            block_records = journal.last_id()
            for bars in sizes:
                grow(journal, block_records, bars)
                commands = {
                    "simulate hsm": ("simulate", "hsm", "--coils", bars),
                    "export": ("export", "--config", config),
                    "report": ("report", "--config", config),
                    "report, whole journal": ("report", "--config", config, "--since", "2000-01-01"),
                }
                for name, arguments in commands.items():
                    times.setdefault(name, []).append(seconds(millside, *arguments, "--out", out))
                    if "report" not in name:
                        with out.open() as file:
                            assert sum(1 for _ in file) == bars + 1
    header = ("Command", *(f"{bars:,} bars, s" for bars in sizes), "Ratio")
    print_table(header, [(name, small, large, large / small) for name, (small, large) in times.items()])
