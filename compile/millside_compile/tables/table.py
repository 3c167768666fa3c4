"""A table in memory, and how its columns are found by name."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from numpy.typing import NDArray

from millside.errors import MillsideError
from millside.text import bare_name, find_name

Column = NDArray[Any]


@dataclass(frozen=True)
class Table:
    """Columns of float64 (missing is NaN), str objects (missing is "") or datetime64[ms] (missing is NaT)."""

    columns: dict[str, Column]
    units: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    headerless: bool = False  # the columns are then Column_0, Column_1 and so on, as LightGBM names them
    # Why a column can be read in two ways. It is kept as text, and refuses the file only if it is required.
    doubts: dict[str, str] = field(default_factory=dict)
    time: str | None = None  # the column that orders the rows, once `timed` has looked for it
    ambiguous_time: bool = False  # its dates can be read in several ways, which all give the same order
    written: dict[str, Column] | None = None  # each column as text, such as ">15" among numbers, if asked for

    @property
    def rows(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def find(self, name: str) -> str | None:
        """The table's own spelling of `name`, if it has exactly one such column."""
        return find_name(name, self.columns)

    def require(self, name: str) -> Column:
        found = self.find(name)
        if found in self.doubts:
            raise MillsideError(self.doubts[found])
        if found is not None:
            return self.columns[found]
        key = bare_name(name)
        near = difflib.get_close_matches(key, map(bare_name, self.columns))
        close = [own for own in self.columns if bare_name(own) in near or bare_name(own).startswith(key)]
        shown = close or list(self.columns)
        listed = ", ".join(map(repr, shown[:12])) + (", ..." if len(shown) > 12 else "")
        hint = f"Did you mean {listed}?" if close else f"Its columns are {listed}."
        raise MillsideError(f"The table has no column {name!r}. {hint}")

    def ignoring(self, names: Iterable[str]) -> "Table":
        """Nothing will use these columns, so they may be in doubt."""
        ignored = set(map(self.find, names))
        return replace(self, doubts={name: why for name, why in self.doubts.items() if name not in ignored})

    def take(self, indexes: NDArray[Any] | list[int] | slice) -> "Table":
        return replace(self, columns={name: column[indexes] for name, column in self.columns.items()})
