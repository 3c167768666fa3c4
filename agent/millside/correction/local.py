"""A corrected model in the caller's own process, for `replay` and the simulators."""

from collections.abc import Callable, Iterable

import numpy as np

from millside.core.coil import Coil
from millside.core.coil_table import CoilTable, correction_limit
from millside.core.decide import Case, decide
from millside.core.faults import Finding
from millside.core.line import Line
from millside.core.model_card import Card
from millside.core.records import Decision
from millside.correction.corrector import Corrector


class LocalModel:
    def __init__(
        self, line: Line, card: Card, predict: Callable[[list[float]], float], bundle: str | None = None
    ) -> None:
        self.predict = predict
        self.table = CoilTable(line, card, bundle)
        self.corrector = Corrector(card, correction_limit(card, line), line.law.result_lag)

    def decide(self, case: Case, coils: Iterable[tuple[Coil, Decision | None]]) -> Decision:
        """`coils` are the latest ones, as `CoilTable.pack` takes them."""
        if isinstance(case.row, Finding):
            decision = decide(case, case.row)
        else:
            answer = self.predict(case.row)
            self.corrector.learn_packed(self.table.pack(coils))
            decision = decide(case, answer, self.corrector.correct(np.array(case.row, float), answer))
        decision.bundle = self.table.bundle
        return decision
