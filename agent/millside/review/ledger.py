"""The journal as one table of facts, quick enough to read whole.

Judging a year of records takes most of a minute. So the table is kept in the state folder, in blocks, each
with a stamp of all that it rests on. A block that is outdated, damaged or deleted is simply made again.
"""

import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.metadata import version
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from millside.core.line import Line
from millside.journal.database import Journal
from millside.journal.queries import around, judged_between, resets_of
from millside.journal.reader import sqlite_errors
from millside.review.facts import facts_of
from millside.system.files import replacing

BLOCK = 8192  # journal ids: about 2,000 coils
DAMAGE = (OSError, EOFError, LookupError, ValueError, RuntimeError, BadZipFile, zlib.error)
SUMS = """
SELECT count(*), total(time) FROM records WHERE kind = 'decision' AND id BETWEEN ?1 AND ?2
UNION ALL SELECT parts, time FROM records  -- a restored journal gives the same ids again, at other times
JOIN (SELECT count(*) AS parts, max(id) AS id FROM records WHERE decision BETWEEN ?1 AND ?2) USING (id)
"""

Column = NDArray[Any]
Rows = Any  # a record array, with a field for each fact: a text as its `key`, and None as NaN


def key(text: str) -> int:
    return zlib.crc32(text.rstrip("\0").encode(errors="replace"))  # numpy drops such an ending


class Ledger:
    def __init__(self, line: Line, journal: Journal) -> None:
        self.line, self.journal = line, journal
        self.folder = line.state_dir / "review"
        self.texts: dict[int, str] = {}  # by key, of the blocks that have been read
        first = min(journal.decision_ids(0, journal.last_id(), 1), default=0)
        self.blocks = range(first // BLOCK, journal.last_id() // BLOCK + 1)
        rules = line.law.model_dump_json(), line.inputs, line.model, line.watch.tolerance
        self._rules = f"{version('millside')} {zlib.crc32(ascii(rules).encode())}"
        self._resets = resets_of(journal)

    def read(self, blocks: Iterable[int], input_name: str = "") -> Iterator[tuple[Rows, Column]]:
        """Each block's rows in the journal's order, and beside them the values of an input."""
        for number in blocks:
            rows, texts, values = self._block(number, ["rows", "texts", f"input {input_name}"])
            self.texts |= {key(text): text for text in texts.tolist()}
            if len(rows):
                yield rows.view(np.recarray), values

    def verdicts(self, ids: set[int]) -> dict[int, str]:
        blocks = [rows[["id", "verdict"]].tolist() for rows, _ in self.read({each // BLOCK for each in ids})]
        return {number: self.texts[verdict] for rows in blocks for number, verdict in rows}

    def tidy(self) -> None:
        """Drops the blocks of records that the journal no longer has."""
        for path in set(self.folder.glob("*.npz")) - {self.folder / f"{each}.npz" for each in self.blocks}:
            with suppress(OSError):
                path.unlink()

    def _block(self, number: int, names: list[str]) -> list[Column]:
        path, first, last = self.folder / f"{number}.npz", number * BLOCK, (number + 1) * BLOCK - 1
        stamp = self._stamp(*around(self.journal, first, last))
        with suppress(*DAMAGE), path.open("rb") as file, np.load(file) as kept:
            if kept["stamp"].item() == stamp:
                return [kept[name] for name in names]
        made = self._make(first, last)
        with suppress(OSError), replacing(path) as draft:  # on a full disk, it is only slow
            np.savez_compressed(draft, allow_pickle=False, stamp=np.array(stamp), **made)
        return [made[name] for name in names]

    def _stamp(self, after: int, before: int) -> bytes:
        with sqlite_errors(self.journal.path):
            sums = self.journal.db.execute(SUMS, (after + 1, before - 1)).fetchall()
        resets = [reset for reset in self._resets if reset.start < before and reset.stop > after]
        return f"{self._rules} {sums} {resets}".encode()

    def _make(self, first: int, last: int) -> dict[str, Column]:
        rows, inputs, texts, kinds = {}, {}, set[str](), list[tuple[str, str]]()
        for entry, coil, counts in judged_between(self.line, self.journal, first, last):
            facts = facts_of(self.line, entry, coil) | {"counts": counts}
            kinds = kinds or [(name, _kind(fact)) for name, fact in facts.items()]
            texts.update(fact for fact in facts.values() if isinstance(fact, str))
            rows[entry.id] = tuple(key(fact) if isinstance(fact, str) else fact for fact in facts.values())
            inputs[entry.id] = coil.values
        made = {"rows": np.array([rows[at] for at in sorted(rows)], kinds), "texts": np.array(list(texts))}
        for name in ["", *self.line.inputs]:
            made[f"input {name}"] = np.array([inputs[at].get(name, np.nan) for at in sorted(rows)])
        return made


def _kind(fact: object) -> str:
    return "u4" if isinstance(fact, str) else "?" if isinstance(fact, bool) else "f8"
