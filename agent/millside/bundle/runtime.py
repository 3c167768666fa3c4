"""A loaded bundle: what the agent, `millside predict` and users' own code all call."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import perf_counter

import numpy as np
from numpy.typing import ArrayLike

from millside.bundle.engines import Floats, Onnx, Trees
from millside.bundle.manifest import MANIFEST, Manifest, read_bundle
from millside.errors import MillsideError
from millside.text import find_name

FLOAT64 = np.dtype(np.float64)
PIECE_S = 0.1  # the longest that a thread works on one piece of a batch, so that Ctrl-C is heard
THREADS_PAY_S = 0.002  # less work than this is done before threads would have started


class Bundle:
    """`inputs` names the columns that `predict` takes, in order. It is safe to share between threads."""

    def __init__(self, manifest: Manifest, model: bytes, cpu: str | None = None) -> None:
        manifest.check_platform()
        self.manifest, self.card, self.id = manifest, manifest.card, manifest.id
        self.inputs = [spec.name for spec in self.card.inputs]
        self._engine: Trees | Onnx = (
            Trees(model, len(self.inputs), cpu or os.environ.get("MILLSIDE_CPU"))
            if manifest.engine == "trees"
            else Onnx(model)
        )
        self.cpu = self._engine.cpu
        self._one, self._one_row = self._engine.one, (1, len(self.inputs))
        self._row_s = self._run_golden_vectors()

    def predict(self, rows: ArrayLike, threads: int | None = None) -> Floats:
        """One answer for each row. NaN is missing; a text input is its position in the card's categories.

        A large batch is spread over `threads` (default: all cores). That never changes an answer.
        """
        if type(rows) is not np.ndarray or rows.dtype is not FLOAT64 or rows.shape != self._one_row:
            rows = self._as_rows(rows)
            if len(rows) != 1:
                return self._batch(rows, threads)
        out = np.empty(1)
        out[0] = self._one(rows.tobytes())
        return out

    def predict_one(self, row: list[float]) -> float:
        return float(self.predict([row])[0])

    def _as_rows(self, given: ArrayLike) -> Floats:
        width = len(self.inputs)
        if columns := list(getattr(given, "column_names", getattr(given, "columns", ()))):
            meant = [find_name(str(column), self.inputs) for column in columns]
            if any(name not in (own, None) for name, own in zip(meant, self.inputs, strict=False)):
                raise MillsideError("the table's columns are in another order than bundle.inputs")
        try:
            if type(given).__name__ == "MaskedArray":  # by name, as importing numpy.ma takes time
                given = np.ma.filled(np.ma.asarray(given, FLOAT64), np.nan)
            rows = np.asarray(given, FLOAT64, order="C")
        except (TypeError, ValueError, OverflowError) as error:
            raise MillsideError(f"predict takes rows of {width} numbers: {error}") from error
        if rows.ndim != 2 or rows.shape[1] != width:
            shown = ", ".join(self.inputs[:8]) + (", ..." if width > 8 else "")
            raise MillsideError(
                f"predict takes a 2-D array of shape (rows, {width}), with a column for each input "
                f"({shown}), but got shape {rows.shape}"
            )
        return rows

    def _batch(self, rows: Floats, threads: int | None) -> Floats:
        out = np.empty(len(rows))
        work_s = len(rows) * self._row_s
        if work_s < THREADS_PAY_S:
            self._engine.many(rows, out)
            return out
        threads = max(1, threads or _cores())
        pieces = threads * (1 + int(work_s / threads / PIECE_S))
        with ThreadPoolExecutor(threads) as pool:
            each = pool.map if threads > 1 else map  # a pool starts no thread until it has work
            list(each(self._engine.many, np.array_split(rows, pieces), np.array_split(out, pieces)))
        return out

    def _run_golden_vectors(self) -> float:
        """Returns the seconds that a row takes."""
        times = []
        for number, vector in enumerate(self.manifest.golden, 1):
            row = np.array([vector.row], FLOAT64)
            start = perf_counter()
            got = self.predict(row)[0]
            times.append(perf_counter() - start)
            if not abs(got - vector.expected) <= vector.tolerance:
                raise MillsideError(
                    f"the bundle fails its golden vectors on this machine ({self.cpu}): "
                    f"vector {number} gives {got:.17g}, not {vector.expected:.17g}"
                )
        return min(times)


def load_without_root(path: Path, trusted_keys: Sequence[Path] = (), *state_dirs: Path) -> Bundle:
    """A bundle is native code, so root runs it only as the user who could have written it."""
    from millside.system.processes import give_up_root  # Linux only, unlike the rest

    manifest, model = read_bundle(path, trusted_keys)
    give_up_root(*state_dirs, path, path / MANIFEST, path / manifest.model_file)
    return Bundle(manifest, model)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
