"""The simulated PLC's tags, reached by the line file's keys. Each protocol's server keeps and serves them."""

import asyncio
import ctypes
import math
from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping
from contextlib import AsyncExitStack, suppress
from typing import Any, Self

from millside.core.line import Line
from millside.errors import MillsideError
from millside.plc.driver import TagType
from millside.plc.layout import PlcTag, plc_tags
from millside.plc.values import INTEGERS, fitted
from millside.text import category_text, number_in
from millside_sim.plants.plant import Value


class TagServer(AsyncExitStack):
    """It serves inside `async with`."""

    def __init__(self, line: Line, text: Collection[str] = ()) -> None:
        super().__init__()
        self.line, self.tags = line, plc_tags(line, text)
        self.places: dict[str, list[PlcTag]] = {}  # by key: one, or one a stand
        for tag in self.tags:
            for key in tag.keys:
                self.places.setdefault(key, []).append(tag)
        self.stirred = asyncio.Event()
        self.awaited: list[object] = []  # what a client has yet to do, in order: reads, mostly

    async def __aenter__(self) -> Self:
        try:
            await self.listen()
        except OSError as error:
            raise MillsideError(f"cannot listen at {self.line.plc.url}: {error.strerror}") from None
        return self

    @abstractmethod
    async def listen(self) -> None: ...

    @abstractmethod
    def type_of(self, tag: PlcTag) -> TagType: ...

    @abstractmethod
    def load(self, tag: PlcTag) -> Any: ...

    @abstractmethod
    async def store(self, tag: PlcTag, value: Any, good: bool) -> None: ...

    @abstractmethod
    def expect_reads(self, *keys: str) -> None:
        """Fills `awaited` with what shows that the agent has read these."""

    def get(self, key: str) -> list[Any]:
        """Every number or text that is held for a key. Empty if it is not mapped."""
        held = map(self.load, self.places.get(key, ()))
        return [item for value in held for item in (value if isinstance(value, list) else [value])]

    async def set(self, values: Mapping[str, Value | list[float]]) -> None:
        """Writes in the order given, and passes over keys that are not mapped. An empty list clears a tag."""
        writes: dict[str, tuple[PlcTag, list[Value | None]]] = {}
        for key, value in values.items():
            items = iter(value if isinstance(value, list) else [value])
            for tag in self.places.get(key, ()):
                cells = writes.setdefault(tag.node, (tag, [None] * (self.type_of(tag).length or 1)))[1]
                element = tag.keys[key]
                for index in range(len(cells)) if element is None else [element]:
                    cells[index] = next(items, None)
        for tag, cells in writes.values():
            kind = self.type_of(tag)
            held, good = zip(*(_held(cell, kind) for cell in cells), strict=True)
            await self.store(tag, list(held) if kind.length else held[0], all(good))

    async def until(self, condition: Callable[[], object], timeout_s: float | None) -> None:
        """The condition is tried again whenever a client reads or writes."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while not condition():
                    self.stirred.clear()
                    await self.stirred.wait()

    def note_call(self, done: Collection[object]) -> None:
        if self.awaited and self.awaited[0] in done:
            del self.awaited[0]
        self.stirred.set()


def real(value: float) -> float:
    """As a REAL holds it."""
    return ctypes.c_float(value).value


def _held(value: Value | None, kind: TagType) -> tuple[Any, bool]:
    """And whether the type can hold it. An integer that cannot gets its largest value, as on an overflow."""
    if kind.name == "String":
        text = "" if value is None or value != value else category_text(value)
        return text.encode()[: kind.capacity].decode(errors="ignore"), True
    number = number_in(value) if isinstance(value, str) else value or 0  # text may be a code
    number = math.nan if number is None else number
    if kind.name in ("Float", "Double"):
        return real(number), True
    if not math.isfinite(number) and kind.name == "Boolean":
        return False, False
    try:
        return fitted(number, TagType(kind.name)), True
    except ValueError:
        return INTEGERS[kind.name][-1], False
