"""The empirical fallback, worked out for one coil."""

from typing import NamedTuple

from millside.config.expression import DomainError, expression
from millside.config.formula import Formula, is_expression
from millside.config.table import TableRow
from millside.core.faults import Fault, Finding, Refusal
from millside.core.inputs import Inputs
from millside.text import name_key


class FormulaAnswer(NamedTuple):
    value: float | Finding  # or why it has none
    table_rows: dict[str, str]  # the row of each table that it used


def by_formula(formula: Formula | None, inputs: Inputs) -> FormulaAnswer:
    if formula is None:
        return FormulaAnswer(Finding.of(Fault.NO_FORMULA), {})
    calculation = Calculation(formula, inputs)
    try:
        return FormulaAnswer(calculation.total(), {name: str(row) for name, row in calculation.rows.items()})
    except Refusal as refusal:
        return FormulaAnswer(refusal.finding, {})


class Calculation:
    """Each step raises a Refusal that names the cause where the coil has no value."""

    def __init__(self, formula: Formula, inputs: Inputs) -> None:
        self.formula = formula
        self.inputs = inputs
        self.rows: dict[str, TableRow] = {}  # those that were used, by table

    def total(self) -> float:
        terms = sum(weight * self.term(key) for key, weight in self.formula.terms.items())
        return self.own_part() + self.formula.intercept + self.class_intercept() + terms

    def own_part(self) -> float:
        """The plant's own expression."""
        return self._value_of(self.formula.expression) if self.formula.expression else 0.0

    def term(self, key: str) -> float:
        """Before its coefficient."""
        if key in self.inputs.bad or not is_expression(key, self.inputs.good):
            return self.number(key)
        return self._value_of(key)

    def class_intercept(self) -> float:
        classes = self.formula.classes
        if classes is None:
            return 0.0
        steel_class = self.text(classes.input)
        for name, intercept in classes.intercepts.items():
            if name_key(name) == name_key(steel_class):
                return intercept
        raise Refusal(Fault.UNKNOWN_CLASS, steel_class)

    def number(self, name: str) -> float:
        return float(self._row(name).value) if name in self.formula.tables else self.inputs.number(name)

    def text(self, name: str) -> str:
        return self._row(name).value if name in self.formula.tables else self.inputs.text(name)

    def _row(self, name: str) -> TableRow:
        if name not in self.rows:
            table = self.formula.tables[name]
            row = table.find(self)
            if row is None:
                coil = ", ".join(f"{by} {self.text(by)}" for by in table.by)
                raise Refusal(Fault.NO_TABLE_ROW, f"table {name}: {coil}")
            self.rows[name] = row
        return self.rows[name]

    def _value_of(self, text: str) -> float:
        try:
            return expression(text).evaluate(self)
        except DomainError as error:
            raise Refusal(Fault.FORMULA_UNDEFINED, str(error)) from None
