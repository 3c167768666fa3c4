"""`retrain`: whether a new model would beat the running one, judged on coils that neither has learned."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from millside.bundle.manifest import read_manifest
from millside.bundle.store import ACTIVE, Store
from millside.core.line import Line
from millside.core.model_card import Learned
from millside.correction.model import LocalModel
from millside.errors import MillsideError
from millside.journal.database import Journal
from millside.journal.export import Export
from millside.journal.old_and_new import FEWEST, ModelScores, score_both
from millside.journal.queries import judged
from millside.journal.replay import decided_by
from millside.system.csvfile import write_csv
from millside.system.outputs import own_output
from millside_compile.training.options import COMPILABLE, Options
from millside_compile.training.train import train

HELD_OUT_SHARE, MOST_HELD_OUT = 1 / 3, 500  # of the journal's coils with a believed result


def running_model(line: Line, journal: Journal) -> str:
    """Its kind. Beside a copied journal the bundle need not be there, and then it is the usual one."""
    with suppress(MillsideError, OSError):
        path = Store(line).wanted(journal.switches().get(ACTIVE))
        if path and (kind := read_manifest(path).card.model) in COMPILABLE:
            return kind
    return Options.model


def export_journal(line: Line, journal: Journal, out: Path) -> int:
    table = Export(line)
    with own_output(out, "retrain"):
        return write_csv(out, table.header, table.rows(journal))


def challenge(line: Line, journal: Journal, data: Sequence[Path], options: Options) -> ModelScores | None:
    """`data` ends with the journal's export. The running bundle's answers are those in the journal, and with
    too few of them there is no verdict."""
    after = max(journal.decision_ids(0, journal.last_id(), -1)[: -10 * MOST_HELD_OUT], default=0)
    coils = [coil for _, coil, _ in judged(line, journal, journal.entries(after=after))]
    taught = [coil.decision for coil in coils if coil.teaches and coil.decision]
    scored = [decision for decision in taught if decision.model is not None]
    count = min(MOST_HELD_OUT, max(2 * FEWEST, round(HELD_OUT_SHARE * len(scored))))
    newest = [decision.id for decision in scored[-count:] if decision.bundle == scored[-1].bundle]
    if len(newest) < FEWEST:
        return None
    held_out = sum(coil.request >= newest[0] for coil in coils)
    result = train(data, None, line=line, options=replace(options, held_out=held_out, page=False))
    challenger = LocalModel(line, result.card, lambda row: float(result.predict(np.array([row]))[0]), "new")
    decided = decided_by(challenger, line, journal, journal.entries(after=newest[0] - 1))
    predictions = {entry.id: new.model for entry, new in decided}
    return score_both(line, journal, predictions, Learned(until=-np.inf))  # it has learned none of them
