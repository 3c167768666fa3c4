"""A plant's own arithmetic, such as `base + 24 * log(speed)`.

Python's parser reads it, and only the kinds of node that are listed here are turned into functions. Nothing
is passed to `eval`. Every number is a float, so no step can take long.
"""

import ast
import math
import operator
import re
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise
from typing import Any, Protocol

from millside.text import name_key

MAX_LENGTH = 2000
MAX_DEPTH = 100

SIGNS: dict[type, Callable[[float], float]] = {ast.UAdd: operator.pos, ast.USub: operator.neg}
ARITHMETIC: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
}
COMPARISONS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
FUNCTIONS: dict[str, Callable[[float], float]] = {
    "log": math.log,
    "ln": math.log,
    "log10": math.log10,
    "exp": math.exp,
    "sqrt": math.sqrt,
    "abs": abs,
}
CHOICES: dict[str, Callable[..., float]] = {"min": min, "max": max}


class NamedValues(Protocol):
    def number(self, name: str) -> float: ...

    def text(self, name: str) -> str: ...


Function = Callable[[NamedValues], float]


class DomainError(ArithmeticError):
    """A step has no finite result for these values. The message shows the step."""


class Expression:
    """Raises ValueError, with the cause, for text that is not such an expression."""

    def __init__(self, text: str) -> None:
        self.numbers: list[str] = []  # the names that it reads as numbers
        self.words: list[tuple[str, str]] = []  # each name that it compares with a word, and the word
        self.evaluate = self._function(_parse(text), 0)
        self.names = self.numbers + [name for name, _ in self.words]

    def _function(self, node: ast.expr, depth: int) -> Function:
        if depth > MAX_DEPTH:
            raise ValueError(f"has more than {MAX_DEPTH} steps inside each other")

        def inner(child: ast.expr) -> Function:
            return self._function(child, depth + 1)

        match node:
            case ast.Constant(value=int() | float() as written) if not isinstance(written, bool):
                if not abs(written) < 1e300:
                    raise ValueError("holds a number that is too large")
                constant = float(written)
                return lambda _: constant
            case ast.Name(id=name):
                self.numbers.append(name)
                return lambda values: values.number(name)
            case ast.UnaryOp() if type(node.op) in SIGNS:
                return _step(node, SIGNS[type(node.op)], [inner(node.operand)])
            case ast.BinOp() if type(node.op) in ARITHMETIC:
                return _step(node, ARITHMETIC[type(node.op)], [inner(node.left), inner(node.right)])
            case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]) if name in FUNCTIONS:
                return _step(node, FUNCTIONS[name], [inner(argument)])
            case ast.Call(func=ast.Name(id=name), args=[_, _, *_], keywords=[]) if name in CHOICES:
                return _step(node, CHOICES[name], [inner(argument) for argument in node.args])
            case ast.Compare(
                left=ast.Name(id=name),
                ops=[ast.Eq() | ast.NotEq() as test],
                comparators=[ast.Constant(value=str() as word)],
            ):
                self.words.append((name, word))
                compare = COMPARISONS[type(test)]
                return lambda values: float(compare(name_key(values.text(name)), name_key(word)))
            case ast.Compare() if all(type(test) in COMPARISONS for test in node.ops):
                tests = [COMPARISONS[type(test)] for test in node.ops]
                return _comparison(tests, [inner(side) for side in (node.left, *node.comparators)])
            case ast.BoolOp():
                join = all if isinstance(node.op, ast.And) else any
                conditions = [inner(condition) for condition in node.values]
                return lambda values: float(join(condition(values) for condition in conditions))
            case ast.IfExp():
                condition, then, otherwise = inner(node.test), inner(node.body), inner(node.orelse)
                return lambda values: then(values) if condition(values) else otherwise(values)
        raise ValueError(_why_not(node))


@lru_cache(maxsize=1024)
def expression(text: str) -> Expression:
    return Expression(text)


def _parse(text: str) -> ast.expr:
    if len(text) > MAX_LENGTH:
        raise ValueError(f"is longer than {MAX_LENGTH} characters")
    # Outside quotes, ^ is a power. Python would read it as another operation, which binds more loosely.
    source = re.sub(r"""("[^"]*"|'[^']*')|\^""", lambda part: part[1] or "**", " ".join(text.split()))
    try:
        return ast.parse(source, mode="eval").body
    except SyntaxError as error:
        near = source[max(0, (error.offset or 1) - 8) :][:24]
        raise ValueError(f"cannot be read near {near!r}: {error.msg.partition(';')[0]}") from None
    except (RecursionError, MemoryError):
        raise ValueError(f"has more than {MAX_DEPTH} steps inside each other") from None


def _step(node: ast.expr, operation: Callable[..., float], arguments: list[Function]) -> Function:
    def evaluate(values: NamedValues) -> float:
        operands = [argument(values) for argument in arguments]
        try:
            result = operation(*operands)
        except (ValueError, ArithmeticError):
            result = math.nan
        if not math.isfinite(result):
            shown = " and ".join(f"{operand:g}" for operand in operands)
            raise DomainError(f"{ast.unparse(node)} has no value for {shown}")
        return result

    return evaluate


def _comparison(tests: list[Callable[[Any, Any], bool]], sides: list[Function]) -> Function:
    """1 where it is true, else 0. A PLC's REAL holds 0.7 as 0.69999999, which must still equal 0.7."""

    def evaluate(values: NamedValues) -> float:
        pairs = pairwise(as_written(side(values)) for side in sides)
        return float(all(test(left, right) for test, (left, right) in zip(tests, pairs, strict=True)))

    return evaluate


def as_written(value: float) -> float:
    """Without the digits that a REAL or a scale has added. Whole numbers keep all theirs."""
    return value if value % 1 == 0 else float(f"{value:.7g}")


def _why_not(node: ast.expr) -> str:
    if isinstance(node, ast.Tuple):
        return "has a comma outside min and max; write decimals with a point"
    if isinstance(node, ast.Call):
        known = f"{', '.join(FUNCTIONS)} take one value, and {' and '.join(CHOICES)} two or more"
        return f"cannot call {ast.unparse(node)[:60]}: {known}"
    allowed = "numbers, names, + - * / ^, comparisons and functions"
    return f"cannot use {ast.unparse(node)[:60]}: it may hold {allowed}"
