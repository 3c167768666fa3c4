"""The empirical fallback: plain arithmetic on coefficients from the line file."""

from millside.config.formula import Classes, Formula
from millside.core.faults import Fault, Refusal
from millside.core.inputs import Inputs
from millside.text import name_key


def class_intercept(classes: Classes, inputs: Inputs) -> float:
    steel_class = inputs.text(classes.input)
    for name, intercept in classes.intercepts.items():
        if name_key(name) == name_key(steel_class):
            return intercept
    raise Refusal(Fault.UNKNOWN_CLASS, steel_class)


def evaluate(formula: Formula | None, inputs: Inputs) -> float:
    if formula is None:
        raise Refusal(Fault.NO_FORMULA)
    intercept = formula.intercept + (class_intercept(formula.classes, inputs) if formula.classes else 0)
    return intercept + sum(weight * inputs.number(name) for name, weight in formula.terms.items())
