"""The simulated PLC in the place of a plant's own: `python -m tests.support.plant_plc LINE PAUSE [COILS]`."""

import sys
from pathlib import Path

from millside_sim.cli.plc import serve

if __name__ == "__main__":
    path, pause, *coils = sys.argv[1:]
    serve(Path(path), None, int(coils[0]) if coils else None, float(pause), 0, trust=False, as_json=True)
