"""A bundle's model with its correction: in the model's process on a line, and in the caller's own for
`replay` and the simulators."""

from collections.abc import Callable, Iterable

import numpy as np

from millside.bundle.engines import Floats
from millside.core.coil import Coil
from millside.core.coil_table import CoilTable, CorrectorRules
from millside.core.correction import FIRST_INPUT, FORMULA, MODEL, RIGHT, SERIAL, Correction
from millside.core.decide import Case, decide
from millside.core.faults import Finding
from millside.core.line import Line
from millside.core.model_card import Card
from millside.core.records import Decision
from millside.correction.corrector import Corrector
from millside.correction.probation import Probation
from millside.correction.series import fill_in

Predict = Callable[[list[float]], float]
GAP_SLACK = 1.25


def usual_gap(model: Floats, formula: Floats, right: Floats, max_gap: float) -> float:
    """How far from the formula the model may be: as far as on coils where it was mostly the better one."""
    gaps = np.abs(model - formula)
    far = (gaps > max_gap / GAP_SLACK) & ~np.isnan(right)
    better = np.sort(gaps[far & (np.abs(model - right) < np.abs(formula - right))])
    if 2 * len(better) <= np.count_nonzero(far):
        return 0.0
    return GAP_SLACK * float(better[-3:][0])  # the very largest may come from a faulty input


class CorrectedModel:
    def __init__(self, card: Card, predict: Predict, rules: CorrectorRules) -> None:
        self.predict, self.rules = predict, rules
        self.corrector = Corrector(card, rules.limit, rules.result_lag, rules.level_step)
        self.probation = Probation(card, rules)
        self._answered: dict[float, Floats] = {}  # the columns of other bundles' coils, by their serial
        self.learn(b"")

    def learn(self, packed: bytes) -> None:
        """From what `millside.core.coil_table` has packed."""
        self.table = table = self._with_own_answers(np.frombuffer(packed).reshape(-1, self.corrector.columns))
        self.corrector.learn(table)
        self.usual_gap = usual_gap(table[:, MODEL], table[:, FORMULA], table[:, RIGHT], self.rules.max_gap)

    def answer(self, row: list[float], product: float) -> tuple[float, Correction]:
        """The model's own answer, and its correction."""
        answer, inputs = self.predict(row), np.array(row, float)
        correction = self.corrector.correct(inputs, answer, product)
        correction.usual_gap = self.usual_gap
        if product < 0:
            correction.proven = self.probation.passes(self.table, inputs, product, correction.baseline)
        return answer, correction

    def _with_own_answers(self, table: Floats) -> Floats:
        """Coils that this model was never asked about get what it would have answered."""
        others = np.flatnonzero(np.isnan(table[:, MODEL]))
        if not len(others):
            return table
        table, serials = table.copy(), table[others, SERIAL].tolist()
        for at, serial in zip(others.tolist(), serials, strict=True):
            if serial in self._answered:
                table[at, MODEL:FIRST_INPUT] = self._answered[serial]
            else:
                table[at, MODEL] = self.predict(table[at, FIRST_INPUT:].tolist())
        finite = np.isfinite(table[:, MODEL])
        usable = fill_in(self.corrector, table[finite])
        table[finite] = usable
        self._answered = dict(zip(serials, table[others, MODEL:FIRST_INPUT], strict=True))
        return usable


class LocalModel:
    def __init__(self, line: Line, card: Card, predict: Predict, bundle: str | None = None) -> None:
        self.table = CoilTable(line, card, bundle)
        self.model = CorrectedModel(card, predict, CorrectorRules(card, line))

    def decide(self, case: Case, coils: Iterable[Coil]) -> Decision:
        """`coils` are those of `RecentCoils.learned_from`."""
        if isinstance(case.row, Finding):
            decision = decide(case, case.row)
        else:
            self.model.learn(self.table.pack(coils))
            decision = decide(case, *self.model.answer(case.row, case.product.number))
        decision.bundle = self.table.bundle
        return decision
