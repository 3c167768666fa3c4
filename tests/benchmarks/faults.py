"""10,000 coils with faults at random, over encrypted OPC UA, or with $MILLSIDE_PROTOCOL over s7 or modbus.

$MILLSIDE_SEED picks another run.
"""

import os
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.benchmarks.bench_rig import rig
from tests.support.chaos import Chaos, byte_chaos
from tests.support.models import make_bundle


def main(quick):
    seed, protocol = int(os.environ.get("MILLSIDE_SEED", 2027)), os.environ.get("MILLSIDE_PROTOCOL", "opcua")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        bundles = [make_bundle(folder / f"model{offset}", offset) for offset in (0, 2)]
        if protocol == "opcua":
            chaos = Chaos(*stack.enter_context(rig()), bundles, seed)
        else:
            chaos = stack.enter_context(byte_chaos(protocol, folder, bundles, seed))
        verdict = chaos.run(300 if quick else 10_000, quick_share=0.15, slow_share=0.02)
    print("| " + " | ".join(verdict) + " |\n" + "|---" * len(verdict) + "|")
    print("| " + " | ".join(str(len(v) if isinstance(v, list) else v) for v in verdict.values()) + " |\n")
    print(", ".join(f"{name} {count}" for name, count in sorted((+chaos.faults).items())))
    assert not (verdict["wrong"] or verdict["unrecorded"] or verdict["never published"]), verdict
