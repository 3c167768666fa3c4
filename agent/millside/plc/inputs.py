"""Takes a request's inputs so that they are all of one coil, as far as the PLC's tags can show it."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from millside.core.line import Line
from millside.core.records import follows
from millside.plc.signals import Signals, Snapshot
from millside.plc.values import good_value

NEXT_REQUEST_S = 0.05  # a PLC that has moved `begin` most likely raises its trigger within this

Read = Callable[[bool], Awaitable[Snapshot]]  # the argument: whether with the inputs


class Taken(NamedTuple):
    snapshot: Snapshot
    moving: str = ""  # why its inputs may be mixed, if they may
    proven: bool = True  # if not, `was_replaced` checks it after the answer


async def take_inputs(first: Snapshot, read: Read, signals: Signals, line: Line) -> Taken | None:
    """None if the PLC has asked anew."""
    snapshot = first if first.inputs else await read(True)
    if snapshot.request != first.request:
        return None
    if not line.plc.begin:
        return await _settled(snapshot, read, signals, line)
    # A PLC with a checksum refuses an answer to an old request. So where `begin` was asked for after the
    # inputs, the answer need not wait for proof.
    has_checksum = line.mode == "live" and "checksum" in line.plc.output_tags
    if has_checksum and signals.driver.keeps_order and snapshot.value("begin") == first.request:
        return Taken(snapshot, proven=False)
    for pause_s in (0, NEXT_REQUEST_S):  # a later read of `begin` proves that the inputs were not touched
        await asyncio.sleep(pause_s)
        after = await read(False)
        if after.request != first.request:
            return None
        if after.value("begin") == first.request:
            return Taken(snapshot)
    return Taken(snapshot, f"begin is {after.value('begin')}, trigger {after.request}")


async def was_replaced(snapshot: Snapshot, signals: Signals, written: bool) -> bool:
    """The same proof, after an answer that did not wait for it. The PLC may have taken that and gone on."""
    keys = [
        key for key in ("begin", "outputs.sequence", "ack.sequence", "ack.accepted") if key in signals.tags
    ]
    readings = await signals.driver.read([signals.tags[key] for key in keys])
    after = dict(zip(keys, map(good_value, readings), strict=True))
    if after["begin"] in (snapshot.request, None):
        return False
    if after.get("ack.sequence") == snapshot.request and after["ack.accepted"]:
        return False
    # The next request clears the answer only if it began after the write. A later one clears it anyway.
    cleared = written and after["outputs.sequence"] not in (snapshot.request, None)
    return not (cleared and follows(snapshot.sequence or 0, after["begin"]))


async def _settled(first: Snapshot, read: Read, signals: Signals, line: Line) -> Taken | None:
    """Without `begin`, only time can show that the PLC has finished writing."""
    settle_s = line.plc.settle_ms / 1000
    # A live measurement never stands still, so the wait has an end.
    end = first.began + max(settle_s, min(4 * settle_s, line.answer_life_s / 4))
    last, changed = first, first.began
    repeated = None  # the latest snapshot that the next read confirmed
    while True:
        snapshot = await read(True)
        same_coil = snapshot.coil_id == first.coil_id
        if snapshot.request != first.request:
            # In shadow the PLC may go on at once. But if it asks for this coil again, the inputs were torn.
            asks_again = snapshot.request and same_coil
            return repeated if line.mode == "shadow" and not asks_again else None
        if repr(snapshot.inputs) != repr(last.inputs):  # as text, so that NaN equals itself
            changed = snapshot.began
        elif same_coil:
            repeated = Taken(last)
        if snapshot.began >= min(changed + settle_s, end):
            return Taken(last, "" if same_coil else "the coil id changed")
        last = snapshot
        await signals.wait(settle_s / 4)
