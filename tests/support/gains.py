"""The review's gain on a simulated line, beside the true one: that over its twin, which runs alone."""

import math
import tempfile
from pathlib import Path

from millside.core.scores import rms
from millside.journal.database import Journal
from millside.review.figures import Review
from millside_sim.closed_loop.loop import Loop
from millside_sim.plants.history import make_plant
from millside_sim.plants.plant import ORDINARY


def stated_and_true(kind, line, model, seed, shadow, live, variant=ORDINARY):
    """The review's estimate, the true gain by the gauge, and the true gain in the steel itself."""
    twin, pairs = make_plant(kind, seed, variant), []
    with tempfile.TemporaryDirectory() as folder, Journal(Path(folder), create=True) as journal:
        line = line.model_copy(update={"state_dir": Path(folder), "mode": "shadow"})
        loop = Loop(
            make_plant(kind, seed, variant), line, model, lambda record: journal.append(record, durable=False)
        )
        for number in range(shadow + live):
            if number == shadow:
                loop.line = loop.state.line = line.model_copy(update={"mode": "live"})
            [turn] = loop.run(1)
            twin.next_coil()
            alone = twin.finish()
            if turn.decision.valid and not math.isnan(alone.truth["error"]):
                pairs.append((turn.result, alone))
        stated = Review(line, journal).whole.misses.rms_cut()

    def gain(miss):
        own, other = (rms(map(miss, results)) for results in zip(*pairs, strict=True))
        return 1 - own / other

    in_the_steel = gain(lambda result: result.truth["error"])
    if quality := line.law.quality:
        return stated, gain(lambda result: result.values["quality"] - quality.target), in_the_steel
    return stated, in_the_steel, in_the_steel
