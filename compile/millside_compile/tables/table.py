"""A table in memory, and how its columns are found by name."""

import difflib
import unicodedata
from dataclasses import dataclass, field, replace
from typing import Any

from numpy.typing import NDArray

from millside.errors import MillsideError

Column = NDArray[Any]


def fold(name: str) -> str:
    """What is left of a name when letter case, spaces, underscores and full-width forms are set aside."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


@dataclass(frozen=True)
class Table:
    """Columns of float64 (missing is NaN), str objects (missing is "") or datetime64[ms] (missing is NaT)."""

    columns: dict[str, Column]
    units: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    headerless: bool = False  # the columns are then Column_0, Column_1 and so on, as LightGBM names them

    @property
    def rows(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def find(self, name: str) -> str | None:
        """The table's own spelling of `name`, if it has exactly one such column."""
        if name in self.columns:
            return name
        key = fold(name)
        alike = [own for own in self.columns if fold(own) == key]
        return alike[0] if len(alike) == 1 else None

    def require(self, name: str) -> Column:
        if (found := self.find(name)) is not None:
            return self.columns[found]
        key = fold(name)
        near = difflib.get_close_matches(key, map(fold, self.columns))
        close = [own for own in self.columns if fold(own) in near or fold(own).startswith(key)]
        shown = close or list(self.columns)
        listed = ", ".join(map(repr, shown[:12])) + (", ..." if len(shown) > 12 else "")
        hint = f"Did you mean {listed}?" if close else f"Its columns are {listed}."
        raise MillsideError(f"The table has no column {name!r}. {hint}")

    def take(self, indexes: NDArray[Any] | list[int] | slice) -> "Table":
        return replace(self, columns={name: column[indexes] for name, column in self.columns.items()})
