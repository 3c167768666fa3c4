"""The line file's fallback formula: expression + intercept + terms + classes. Each part is optional."""

from collections.abc import Container
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from millside.config.expression import Expression, expression
from millside.config.fields import Section, check_among
from millside.config.table import FormulaTable
from millside.text import name_key, number_in

MAX_TABLES = 20
MAX_TERMS = 200


def is_expression(term: str, inputs: Container[str]) -> bool:
    """An input's name may hold any sign, so a name comes first."""
    return term not in inputs and not term.isidentifier()


def _sound(term: str, info: ValidationInfo) -> str:
    """Where the inputs or the tables have errors of their own, those are reported instead."""
    inputs, tables = (info.context or {}).get("features"), info.data.get("tables")
    if inputs is not None and tables is not None:
        for name in expression(term).names if is_expression(term, inputs) else [term]:
            check_among(name, inputs | tables.keys())
    return term


Term = Annotated[str, AfterValidator(_sound)]


class Classes(Section):
    input: str
    """The input, or the table, that gives the steel class."""
    intercepts: dict[str, float]
    """Added for each class. The formula gives no answer for one that is not listed."""


class Formula(Section):
    tables: Annotated[dict[str, FormulaTable], Field(max_length=MAX_TABLES)] = {}
    """Each gives a number or a word, under its name. `train` never changes them."""
    expression: Term | None = None
    """The plant's own arithmetic on inputs and tables. `train` never changes it."""
    intercept: float = 0.0
    """The constant."""
    terms: dict[Term, float] = {}
    """The coefficient of each input, or of an expression. `train` fits them, the constant and the classes."""
    classes: Classes | None = None
    """A further constant for each steel class."""
    origin: Literal["measured", "simulated"] | None = None
    """The history that the figures were fitted on. Simulated figures never go live on a real line."""

    @field_validator("tables", mode="before")
    @classmethod
    def _read_files(cls, tables: Any, info: ValidationInfo) -> Any:
        """The loader lends a reader, since the schema does no I/O."""
        read = (info.context or {}).get("read_table")
        if read is None or not isinstance(tables, dict) or len(tables) > MAX_TABLES:
            return tables
        return {name: read(name, table) for name, table in tables.items()}

    @model_validator(mode="after")
    def _is_whole(self, info: ValidationInfo) -> Self:
        known = (info.context or {}).get("features")
        if known is None:
            return self
        if clash := sorted(known & self.tables.keys()):
            raise ValueError(f"{clash[0]} is the name of both a table and an input")
        if sum(is_expression(key, known) for key in self.terms) > MAX_TERMS:
            raise ValueError(f"has more than {MAX_TERMS} terms that are expressions")
        for name in self.names(known):
            check_among(name, known | self.tables.keys())
        self._check_tables(known)
        return self

    def operands(self, inputs: Container[str]) -> list[str]:
        """The inputs and tables that it calculates with."""
        names = [key for key in self.terms if not is_expression(key, inputs)]
        return names + [name for each in self._expressions(inputs) for name in each.numbers]

    def quantities(self, inputs: Container[str]) -> list[str]:
        """The inputs and tables that it reads as numbers."""
        banded = [name for table in self.tables.values() for name in table.banded]
        return list(dict.fromkeys(self.operands(inputs) + banded))

    def names(self, inputs: Container[str]) -> list[str]:
        """All the inputs and tables that it reads."""
        names = self.quantities(inputs) + [name for name, _ in self.words(inputs)]
        names += [name for table in self.tables.values() for name in table.by]
        names += [self.classes.input] if self.classes else []
        return list(dict.fromkeys(names))

    def words(self, inputs: Container[str]) -> list[tuple[str, str]]:
        """Each name that an expression compares with a word, and the word."""
        return [pair for each in self._expressions(inputs) for pair in each.words]

    @property
    def is_fitted(self) -> bool:
        """Whether `train` has anything to fit. A plant's own expression alone is left as it is."""
        return self.expression is None or bool(self.terms or self.classes)

    def _expressions(self, inputs: Container[str]) -> list[Expression]:
        texts = [self.expression, *(key for key in self.terms if is_expression(key, inputs))]
        return [expression(text) for text in texts if text]

    def _check_tables(self, known: set[str]) -> None:
        quantities = self.quantities(known)
        for title, each in self.tables.items():
            for name, cell in each.named:  # a word would never fit, and a later row would answer in its place
                if name in quantities and number_in(cell) is None:
                    raise ValueError(f"table {title}: {name} is a number, and {cell!r} is no band or number")
        for name in quantities:
            for row in self.tables[name].parsed if name in self.tables else ():
                if number_in(row.value) is None:
                    raise ValueError(f"table {name} is used as a number, and {row}")
        for name, word in self.words(known):
            table = self.tables.get(name)
            if table and name_key(word) not in {name_key(row.value) for row in table.parsed}:
                raise ValueError(f"no row of table {name} gives {word!r}")
        try:
            TopologicalSorter({name: table.by for name, table in self.tables.items()}).prepare()
        except CycleError as error:
            raise ValueError(f"tables choose each other's rows: {' -> '.join(error.args[1])}") from None
