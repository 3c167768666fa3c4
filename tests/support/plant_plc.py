"""The simulated PLC in the place of a plant's own: `python -m tests.support.plant_plc LINE PAUSE [COILS]`."""

import sys
from pathlib import Path
from unittest.mock import patch

from millside_sim.cli.plc import plc

if __name__ == "__main__":
    path, pause, *coils = sys.argv[1:]
    with patch("millside_sim.plc.rehearsal.write_line_file", return_value=Path(path)):
        plc(["--json", "--config", path, "--pause", pause, *(f"--coils={count}" for count in coils)])
