"""Merges neighbouring addresses into blocks, since a call costs far more than its bytes."""

from collections.abc import Collection, Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from millside.plc.memory.address import Address


class Span(NamedTuple):
    area: str
    start: int
    size: int


class Neighbours(list[Address]):
    """Addresses of one area, in their order, that are read or written as one block."""

    @property
    def span(self) -> Span:
        return Span(self[0].area, self[0].start, max(address.end for address in self) - self[0].start)

    def pieces(self, most: int) -> Iterator[Span]:
        """Only a block of one long array or text has several. No number is cut in two."""
        area, start, size = self.span
        step = most if size <= most else most - most % 8
        return (Span(area, start + offset, min(step, size - offset)) for offset in range(0, size, step))

    def after_widest_gap(self) -> Address:
        """Where to part a block that the PLC refuses. With no gap in it, that is its middle."""
        gaps = {after: after.start - before.end for before, after in pairwise(self)}
        widest = max(gaps, key=gaps.__getitem__)
        return widest if gaps[widest] > 0 else self[len(self) // 2]


def merged(
    addresses: Iterable[Address], most: int, gap: int, firsts: Collection[Address] = ()
) -> list[Neighbours]:
    """Blocks of up to `most` bytes, with at most `gap` between two addresses. `firsts` each begin one."""
    blocks: list[Neighbours] = []
    last = Span("", 0, 0)
    for address in sorted(dict.fromkeys(addresses), key=lambda each: (each.area, each.start, each.size)):
        is_near = address.area == last.area and address.start <= last.start + last.size + gap
        size = max(last.size, address.end - last.start)
        if is_near and size <= most and address not in firsts:
            blocks[-1].append(address)
            last = last._replace(size=size)
        else:
            blocks.append(Neighbours([address]))
            last = blocks[-1].span
    return blocks
