"""10,000 coils a law, with what people do to a running line at random.

$MILLSIDE_PROTOCOL, s7 or modbus, puts in that driver and a real server. $MILLSIDE_SEED picks another run.
"""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.operations.plants import PLANTS
from tests.support.operations.shift import Shift


def main(quick):
    seed, found = int(os.environ.get("MILLSIDE_SEED", 2027)), []
    with TemporaryDirectory() as name:
        for law, plant in PLANTS.items():
            (folder := Path(name, law)).mkdir()
            shift = Shift(plant, folder, Path(name), seed, os.environ.get("MILLSIDE_PROTOCOL", "opcua"))
            faults = shift.run(300 if quick else 10_000, act_share=0.12)
            figures = {"coils": shift.number, "acts": shift.acts.total(), **shift.counts}
            figures |= {kind: len(cases) for kind, cases in faults.items()}
            print(f"{law}:", ", ".join(f"{count} {what}" for what, count in figures.items()), flush=True)
            found += [case for cases in faults.values() for case in cases]
    assert not found, "\n".join(found[:10])
