"""10,000 coils with faults at random, over an encrypted link. $MILLSIDE_SEED picks another run."""

import os

from tests.benchmarks.bench_rig import rig
from tests.support.chaos import Chaos
from tests.support.models import make_bundle


def main(quick):
    with rig() as (plc, agent, broker):
        bundles = [make_bundle(agent.folder / f"model{offset}", offset) for offset in (0, 2)]
        chaos = Chaos(plc, agent, broker, bundles, seed=int(os.environ.get("MILLSIDE_SEED", 2027)))
        verdict = chaos.run(300 if quick else 10_000, quick_share=0.15, slow_share=0.02)
    print("| " + " | ".join(verdict) + " |\n" + "|---" * len(verdict) + "|")
    print("| " + " | ".join(str(len(v) if isinstance(v, list) else v) for v in verdict.values()) + " |\n")
    print(", ".join(f"{name} {count}" for name, count in sorted((+chaos.faults).items())))
    assert not (verdict["wrong"] or verdict["unrecorded"] or verdict["never published"]), verdict
