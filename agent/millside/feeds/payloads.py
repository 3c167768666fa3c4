"""The rows in an MQTT message, in the shapes that gateways send."""

import json
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal

from millside.config.feeds import FeedSettings
from millside.errors import MillsideError
from millside.feeds.values import MAX_TEXT, Row, as_text, read_row

MAX_BYTES, MAX_DEPTH, MAX_CELLS = 65_536, 6, 50_000


def rows_in(settings: FeedSettings, payload: bytes) -> list[Row]:
    if len(payload) > MAX_BYTES:
        raise MillsideError(f"a message is longer than {MAX_BYTES:,} bytes")
    try:
        body = json.loads(payload.rstrip(b"\0"), parse_float=Decimal)
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise MillsideError(f"a message is not JSON ({error}): {payload[:80]!r}") from None
    rows = []
    for item in body if isinstance(body, list) else [body]:
        if not isinstance(item, dict):
            raise MillsideError(f"a message holds no JSON object: {payload[:80]!r}")
        rows += _rows(settings, item)
    if {row.coil_id for row in rows} == {""} or any(row.inputs and not row.coil_id for row in rows):
        raise MillsideError(f"a message has no {settings.coil_id}: {payload[:200]!r}")
    return rows


def _rows(settings: FeedSettings, item: dict[str, object]) -> list[Row]:
    """An object is one row. If it has none of the feed's values, each object in its list is one."""
    cells = _flat(item)
    rows = [read_row(settings, cells)]
    if not rows[0].inputs and not rows[0].result:
        listed = [each for cell in cells.values() if isinstance(cell, list) for each in cell]
        if len(listed) * len(cells) > MAX_CELLS:
            raise MillsideError(f"a message has more than {MAX_CELLS:,} cells")
        shared = {key: cell for key, cell in cells.items() if not isinstance(cell, list)}
        rows = [read_row(settings, shared | _flat(each)) for each in listed if isinstance(each, dict)]
    return [row for row in rows if row.inputs or row.result]


def _flat(item: dict[str, object]) -> dict[str, object]:
    """A nested value goes by its path, such as `values.fe`, and by its own key if no other has that."""
    paths = dict(_paths(item, ()))
    keys = Counter(path[-1] for path in paths)
    cells = {".".join(path): cell for path, cell in paths.items()}
    return {path[-1]: cell for path, cell in paths.items() if keys[path[-1]] == 1} | cells


def _paths(item: dict[str, object], above: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], object]]:
    for key, cell in item.items():
        path = (*above, as_text(key))
        if isinstance(cell, dict) and len(path) < MAX_DEPTH:
            yield from _paths(cell, path)
        if len(key) <= MAX_TEXT:
            yield path, cell
