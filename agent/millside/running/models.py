"""Keeps the wanted bundle running in a worker, and replaces a worker that hangs or dies."""

import asyncio
import json
import logging
import struct
import time
from asyncio.subprocess import PIPE, Process
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from millside.core.card import Card
from millside.core.decide import unfit_for_live
from millside.core.errors import MillsideError
from millside.core.faults import Fault, Finding, found
from millside.core.fit import check_fit
from millside.core.line import Line
from millside.core.records import Switch
from millside.running import children
from millside.running.ledger import Ledger
from millside.store import ACTIVE, RUNNING, Store

log = logging.getLogger(__name__)

LOAD_S = 60
RETRY_S = 30
TICK_S = 0.25


@dataclass
class Worker:
    process: Process
    path: Path
    id: str
    card: Card

    async def predict(self, row: list[float]) -> float:
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(struct.pack(f"{len(row)}d", *row))
        return float(struct.unpack("d", await self.process.stdout.readexactly(8))[0])


async def stop(process: Process) -> None:
    with suppress(ProcessLookupError):
        process.kill()
    await process.wait()


async def start_worker(line: Line, path: Path) -> Worker:
    process = await asyncio.create_subprocess_exec(
        *children.command("millside.running.worker", path, *line.trusted_keys),
        stdin=PIPE,
        stdout=PIPE,
        env=children.environment(),
        limit=1 << 26,
    )
    assert process.stdout
    try:
        greeting = {"error": f"{path} crashed or hung while loading"}
        with suppress(TimeoutError, ValueError):
            async with asyncio.timeout(LOAD_S):
                greeting = json.loads(await process.stdout.readline())
        if "error" in greeting:
            raise MillsideError(greeting["error"])
        worker = Worker(process, path, greeting["id"], Card.model_validate(greeting["card"]))
        check_fit(line, worker.card)
        return worker
    except BaseException:
        await stop(process)
        raise


class Models:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.line = ledger.line
        self.worker: Worker | None = None
        self.absence = found(Fault.MODEL_STARTING if self.line.bundle else Fault.NO_MODEL)
        self.busy = asyncio.Lock()  # held for a coil, so that a swap comes between two
        self.settled = asyncio.Event()  # the first load has ended, well or not
        self.lost = asyncio.Event()

    @property
    def card(self) -> Card | Finding:
        return self.worker.card if self.worker else self.absence

    async def predict(self, row: list[float]) -> float | Finding:
        assert self.worker
        try:
            async with asyncio.timeout(0.9 * self.line.deadline_s):  # the rest is for the formula's answer
                return await self.worker.predict(row)
        except TimeoutError:
            failure = found(Fault.MODEL_SLOW, f"{1000 * self.line.deadline_s:g} ms")
        except (asyncio.IncompleteReadError, OSError):
            failure = found(Fault.MODEL_CRASHED)
        with suppress(ProcessLookupError):
            self.worker.process.kill()  # or its late answer would be taken for the next coil's
        self.worker, self.absence = None, found(Fault.MODEL_STARTING)
        self.lost.set()
        return failure

    async def run(self) -> None:
        choice: Switch | bool | None = False
        wanted, tried, retry_at = None, None, 0.0
        try:
            while True:
                if (chosen := self.ledger.mind.switches.get(ACTIVE)) != choice:
                    choice, tried = chosen, None
                    wanted = Store(self.line).wanted(chosen)
                alive = self.worker and self.worker.process.returncode is None
                if wanted and not (alive and self.worker and self.worker.path == wanted):
                    state = (alive, _files(wanted))
                    if state != tried or time.monotonic() > retry_at:
                        loaded = await self._load(wanted)
                        tried, retry_at = None if loaded else state, time.monotonic() + RETRY_S
                        if not loaded and not alive:
                            await self._swap(None)
                self.settled.set()
                self.lost.clear()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self.lost.wait(), TICK_S)
        finally:
            if self.worker:
                await stop(self.worker.process)

    async def _load(self, path: Path) -> bool:
        try:
            worker = await start_worker(self.line, path)
        except (MillsideError, OSError) as error:
            self.absence = found(Fault.MODEL_MISSING, str(error))
            running = self.worker and self.worker.process.returncode is None
            self.ledger.alarms.report(
                "model", found(Fault.BUNDLE_REFUSED, str(error)) if running else self.absence
            )
            return False
        await self._swap(worker)
        log.info("Running bundle %s (%s) from %s", worker.id, worker.card.model, path)
        self.ledger.alarms.report("model", *filter(None, [unfit_for_live(self.line, worker.card)]))
        before = self.ledger.mind.switches.get(RUNNING)
        if before is None or before.value != worker.id:
            self.ledger.record(Switch(RUNNING, True, "agent", f"loaded {path}", worker.id), durable=True)
            self.ledger.record(Switch(Fault.MODEL_DRIFT.key, False, "agent", "a new model"), durable=True)
        return True

    async def _swap(self, worker: Worker | None) -> None:
        async with self.busy:
            old, self.worker = self.worker, worker
        if old:
            await stop(old.process)


def _files(folder: Path) -> list[tuple[str, int, int]]:
    """Changes while a bundle is being copied, and so says when another try is worth it."""
    try:
        return sorted((path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in folder.iterdir())
    except OSError:
        return []
