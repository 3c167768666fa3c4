"""The later rows on which the agent would not use the model, by input, and what would cure that."""

from dataclasses import dataclass

import numpy as np

from millside.core.line import ModelRules
from millside.core.model_card import CardInput
from millside.correction.model import usual_gap
from millside_compile.features.inputs import Flags, describe_inputs, encode, is_missing
from millside_compile.tables import Table
from millside_compile.training.columns import follows_the_rows
from millside_compile.training.evaluation import Evaluation

KEEPS_COMING = 0.1  # the share of the rows before the later ones in which an input was new as well


@dataclass(frozen=True)
class Unanswered:
    share: float  # percent
    lasting: float  # the same, less what was new only once: the delivered model has learned that
    causes: str  # the worst, each with its cure


def unanswered(evaluation: Evaluation) -> Unanswered:
    task = evaluation.task
    table, line, names = task.dataset.table, task.dataset.line, [spec.name for spec in task.inputs]
    margin = (line.model if line else ModelRules()).range_margin
    later = table.take(task.split.test)
    before, after = map(table.take, np.split(task.split.train, [3 * len(task.split.train) // 4]))
    leave_out = "`model: false`" if line else "--ignore"
    read = names
    if line:  # a derived input may be missing, and the formula's inputs may not
        formula = line.law.formula.names(line.inputs) if line.law.formula else []
        read = [name for name in line.inputs if name in names or name in formula]
    lasting = {}
    for name in read:
        bad = is_missing(later.require(name)) | task.test_faults.get(name, False)
        lasting[f"{name} is empty or impossible: mend it, or leave it out with {leave_out}"] = bad
    once = {}
    for spec, earlier in zip(task.inputs, describe_inputs(before, names), strict=True):
        new = _untrained(later, spec, margin) & ~np.asarray(task.test_faults.get(spec.name, False))
        # A quantity that only scatters, such as a roll's diameter, soon has no new values left.
        endless = spec.categories or follows_the_rows(table.require(spec.name))
        if endless and _untrained(after, earlier, margin).mean() > KEEPS_COMING:
            lasting[f"{spec.name} keeps taking new values, like an id: leave it out with {leave_out}"] = new
        else:
            once[f"{spec.name} is outside its training"] = new
    if line:  # the agent's two checks of an answer
        answers, fallback = evaluation.best.predicted, evaluation.formula.predicted
        asked = ~np.any(list((lasting | once).values()), axis=0)
        own = answers - task.dataset.aim[task.split.test]
        lasting["its answer is outside setpoint.limits"] = asked & (own != own.clip(*line.law.limits))
        seen = usual_gap(answers, fallback, evaluation.measured, line.max_gap)
        far = abs(answers - fallback) > (line.model.max_gap or max(line.max_gap, seen))
        lasting["it is further from the formula than model.max_gap"] = asked & far & evaluation.has_formula
    causes = sorted(((rows.sum(), why) for why, rows in (lasting | once).items() if rows.any()), reverse=True)
    listed = "; ".join(f"in {count}, {why}" for count, why in causes[:5])
    return Unanswered(_percent(lasting | once), _percent(lasting), listed)


def _untrained(table: Table, spec: CardInput, margin: float) -> Flags:
    """A new category, or a value past the training range or in its gap."""
    values = encode(table, [spec])[:, 0]
    low, high = spec.allowed(margin) or (-np.inf, np.inf)
    start, end = spec.left_out(margin)
    known = (low <= values) & (values <= high) & ~((start < values) & (values < end))
    return ~is_missing(table.require(spec.name)) & ~known


def _percent(reasons: dict[str, Flags]) -> float:
    return 100 * float(np.any(list(reasons.values()), axis=0).mean())
