"""A table in memory, and how its columns are found by name."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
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
    taken: NDArray[np.intp] | None = None  # where `take` has found each row

    @property
    def rows(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    @property
    def places(self) -> NDArray[np.intp]:
        """Each row's position in the files, from 0."""
        return np.arange(self.rows) if self.taken is None else self.taken

    @property
    def seconds(self) -> NDArray[np.float64]:
        """Each row's time since 1970, or NaN. A time without a zone is counted as if it were UTC."""
        if self.time is None or self.columns[self.time].dtype.kind != "M":
            return np.full(self.rows, np.nan)
        return np.asarray((self.columns[self.time] - np.datetime64(0, "ms")) / np.timedelta64(1, "s"))

    @property
    def order(self) -> NDArray[np.intp]:
        """Oldest first. A row with no time stays beside the row before it. Rows with equal times run the same
        way as the rows around them, so a newest-first export is turned round whole."""
        rows = np.arange(self.rows)
        if self.time is None or (missing := np.isnan(self.columns[self.time])).all():
            return rows
        times = self.columns[self.time][np.maximum.accumulate(np.where(missing, missing.argmin(), rows))]
        steps = np.diff(times, prepend=times[0]).astype(float)
        # A stretch of equal times has a step on each side. The longer one may be the jump to another file.
        around = np.pad(steps[steps != 0], 1, constant_values=np.inf)
        shorter = np.where(abs(around[:-1]) < abs(around[1:]), around[:-1], around[1:])
        backwards = shorter[np.cumsum(steps != 0)] < 0
        return np.lexsort((np.where(backwards, -rows, rows), times))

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
        if any("," in own for own in close):
            hint += """ In a list of names, quote one that has a comma: '"force, kN",speed'."""
        raise MillsideError(f"The table has no column {name!r}. {hint}")

    def ignoring(self, names: Iterable[str]) -> "Table":
        """Nothing will use these columns, so they may be in doubt."""
        ignored = set(map(self.find, names))
        return replace(self, doubts={name: why for name, why in self.doubts.items() if name not in ignored})

    def take(self, indexes: NDArray[Any] | list[int] | slice) -> "Table":
        columns = {name: column[indexes] for name, column in self.columns.items()}
        return replace(self, columns=columns, taken=self.places[indexes])

    def with_columns(self, columns: dict[str, Column]) -> "Table":
        return replace(self, columns=self.columns | columns)
