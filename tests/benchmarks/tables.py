"""The table reader's time and memory on 72 columns, beside pyarrow reading a clean file with its defaults."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tests.benchmarks.timing import print_table

BLOCK = 10_000
READERS = {
    "pyarrow": "from pyarrow.csv import read_csv; read = lambda: [c.to_numpy() for c in read_csv(path)]",
    "Millside": "from millside_compile import tables\n"
    "read = lambda: list(tables.read_table([path]).columns.values())",
}
# Each read has a process of its own, so that the peak of memory is its own too.
SCRIPT = """
import pathlib, re, sys, time, numpy
path = pathlib.Path(sys.argv[1])
{reader}
start = time.perf_counter()
columns = read()
seconds = time.perf_counter() - start
peak_kb = re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]
print(seconds, int(peak_kb) / 1024, sum(numpy.nansum(column) for column in columns[3:]))
"""


def write_files(folder: Path, rows: int) -> tuple[Path, Path]:
    """The same values twice: clean, and with a title, semicolons, decimal commas and marks in the gaps."""
    random = np.random.default_rng(0)
    values = (random.normal(5, 1, (BLOCK, 69)) * 10.0 ** random.integers(0, 3, 69)).round(2).astype(str)
    values[random.random(values.shape) < 0.001] = "GAP"
    lines = [
        f"C@{at:05},2026-01-13 {at % 24:02}:{at % 60:02}:00,S{at % 7}," + ",".join(row)
        for at, row in enumerate(values)
    ]
    header, block = (
        ",".join(["coil", "time", "grade", *(f"x{at}" for at in range(69))]) + "\n",
        "\n".join(lines) + "\n",
    )
    german = str.maketrans(",.", ";,")
    forms = {
        folder / "clean.csv": (header, block.replace("GAP", "")),
        folder / "plant.csv": (
            "Export\n\n" + header.translate(german),
            block.translate(german).replace("GAP", "---"),
        ),
    }
    for path, (top, body) in forms.items():
        with path.open("w") as file:
            file.write(top)
            file.writelines(body.replace("@", str(part)) for part in range(rows // BLOCK))
    return tuple(forms)


def measure(reader: str, path: Path) -> list[float]:
    command = [sys.executable, "-c", SCRIPT.format(reader=READERS[reader]), path]
    return [
        float(word) for word in subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split()
    ]


def main(quick: bool) -> None:
    table = []
    for rows in (10**4, 10**5) if quick else (10**5, 10**6):
        with TemporaryDirectory() as folder:
            clean, plant = write_files(Path(folder), rows)
            runs = [
                (reader, path.stem, measure(reader, path))
                for reader, path in (("pyarrow", clean), ("Millside", clean), ("Millside", plant))
            ]
        base_seconds, base_mb, base_sum = runs[0][2]
        for reader, form, (seconds, mb, total) in runs:
            assert np.isclose(total, base_sum, rtol=1e-12), "the readers disagree"
            table.append([f"{rows:,}", reader, form, seconds, seconds / base_seconds, mb, mb / base_mb])
    print_table(["Rows", "Reader", "File", "Seconds", "Against pyarrow", "Peak MB", "Against pyarrow"], table)
