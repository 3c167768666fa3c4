"""The empirical fallback, worked out for one coil. It extrapolates, so it gets no dead sensor's value."""

from millside.config.expression import DomainError, expression
from millside.config.formula import Formula, is_expression
from millside.config.inputs import InputRules
from millside.config.table import TableRow
from millside.core.faults import Fault, Refusal
from millside.core.inputs import Inputs
from millside.core.line import Line
from millside.core.model_card import Card
from millside.text import name_key


def by_formula(line: Line, card: Card | None, inputs: Inputs) -> tuple[float, dict[str, str]]:
    """Its value, and the row of each table that it used."""
    if line.law.formula is None:
        raise Refusal(Fault.NO_FORMULA)
    _check_inputs(line, card, inputs)
    calculation = Calculation(line.law.formula, inputs)
    return calculation.total(), {name: str(row) for name, row in calculation.rows.items()}


def formula_quantities(line: Line) -> dict[str, InputRules]:
    """The inputs that the formula takes as quantities, itself or through a derived input."""
    formula, inputs = line.law.formula, line.inputs
    names = []
    for name in formula.quantities(inputs) if formula else []:
        names += [name] if name in inputs else line.law.derived_from(name)
    return {name: inputs[name] for name in names if not (inputs[name].map or inputs[name].category)}


def without_a_check(quantities: dict[str, InputRules], card: Card | None) -> list[str]:
    """Those that have neither a `range` nor a training range."""
    unranged = [name for name, rules in quantities.items() if not rules.range]
    if not unranged or card is None:
        return unranged
    trained = {spec.name for spec in card.inputs if spec.believable()}
    return [name for name in unranged if name not in trained]


def _check_inputs(line: Line, card: Card | None, inputs: Inputs) -> None:
    """Inside its `range`, an input may go well past what was trained on: the formula is there for such coils.
    With no `range`, it may go only as far as the model may."""
    quantities = formula_quantities(line)
    if line.mode == "live" and (unchecked := without_a_check(quantities, card)):
        raise Refusal(Fault.INPUT_RANGE, f"{unchecked[0]} has no range, and no model to take one from")
    for spec in card.inputs if card else ():
        value = inputs.good.get(spec.name)
        if spec.name not in quantities or not isinstance(value, float):
            continue
        near, far = spec.allowed(line.model.range_margin), spec.believable()
        spans = [near, far] if quantities[spec.name].range else [near or far]
        if any(spans) and not any(low <= value <= high for low, high in filter(None, spans)):
            detail = f"{spec.name} is {value:g}, and the history has {spec.low:g} to {spec.high:g}"
            raise Refusal(Fault.INPUT_IMPLAUSIBLE, detail)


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
