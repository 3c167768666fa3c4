"""Keeps the wanted bundle running in a worker, and replaces a worker that hangs or dies."""

import asyncio
import json
import logging
import math
import pickle
import time
from asyncio.subprocess import PIPE, Process
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from millside.bundle.store import ACTIVE, RUNNING, Store
from millside.core.coil_table import CoilTable, CorrectorRules
from millside.core.correction import Correction
from millside.core.decide import Case
from millside.core.faults import Fault, Finding
from millside.core.fit import check_fit
from millside.core.line import Line
from millside.core.live import unfit_for_live
from millside.core.model_card import Card
from millside.core.records import AGENT, Switch
from millside.core.state import LineState
from millside.errors import MillsideError
from millside.service.recorder import Recorder
from millside.system import processes

log = logging.getLogger(__name__)

LOAD_S = 60
RETRY_S = 30
TICK_S = 0.5


@dataclass
class Worker:
    process: Process
    path: Path
    id: str
    card: Card
    table: CoilTable
    taught: tuple[LineState, int] | None = None  # the state and its count of changes, at the last table
    baseline: float = 0.0  # the line's accepted level less its own, when it was loaded

    def teach(self, state: LineState) -> None:
        """Hands over the latest coils, if there is news. The worker learns them while the agent goes on."""
        if self.taught != (state, state.changes):
            self.taught = state, state.changes
            state.recent.pass_the_gate()
            self.send(self.table.pack(state.recent.learned_from()))

    async def predict(self, row: list[float], product: float) -> tuple[float, Correction]:
        assert self.process.stdout
        self.send((row, product))
        answer, correction = json.loads(await self.process.stdout.readuntil())
        return answer, Correction(**correction)

    @property
    def keeps_up(self) -> bool:
        """Whether it is alive, and has read all that it was sent."""
        assert self.process.stdin
        return not (self.process.stdin.is_closing() or self.process.stdin.transport.get_write_buffer_size())

    def send(self, message: object) -> None:
        assert self.process.stdin
        self.process.stdin.write(pickle.dumps(message))


async def stop(process: Process) -> None:
    with suppress(ProcessLookupError):
        process.kill()
    await process.wait()


async def start_worker(line: Line, path: Path, state: LineState) -> Worker:
    process = await asyncio.create_subprocess_exec(
        *processes.command("millside.service.worker", path, line.state_dir, *line.trusted_keys),
        stdin=PIPE,
        stdout=PIPE,
        env=processes.environment(),
        limit=1 << 26,
    )
    try:
        async with asyncio.timeout(LOAD_S):
            return await _loaded(process, line, path, state)
    except BaseException as error:
        await stop(process)
        if isinstance(error, TimeoutError | ValueError | asyncio.IncompleteReadError):
            raise MillsideError(f"{path} crashed or hung while loading") from error
        raise


async def _loaded(process: Process, line: Line, path: Path, state: LineState) -> Worker:
    """Once it has also worked out its own correction, from the coils that other bundles answered."""
    assert process.stdout
    greeting = json.loads(await process.stdout.readline())
    if "error" in greeting:
        raise MillsideError(greeting["error"])
    card = Card.model_validate(greeting["card"])
    worker = Worker(process, path, greeting["id"], card, CoilTable(line, card, greeting["id"]))
    if path.parent == Store(line).folder and path.name != worker.id:
        raise MillsideError(f"{path} has been overwritten with bundle {worker.id}")
    check_fit(line, card)
    worker.send(CorrectorRules(card, line))
    worker.teach(state)
    _, correction = await worker.predict([math.nan] * len(card.inputs), product=1)
    worker.baseline = correction.baseline
    return worker


class Supervisor:
    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self.line = recorder.line
        self.store = Store(self.line)
        self.worker: Worker | None = None
        self.absence = Finding.of(Fault.MODEL_STARTING if self.line.bundle else Fault.NO_MODEL)
        self.busy = asyncio.Lock()  # held for a coil, so that a swap comes between two
        self.settled = asyncio.Event()  # the first load has ended, well or not
        self.lost = asyncio.Event()

    @property
    def card(self) -> Card | Finding:
        return self.worker.card if self.worker else self.absence

    def teach(self) -> None:
        """Between requests. Nothing piles up for a worker that hangs."""
        if self.worker and self.worker.keeps_up and not self.busy.locked():
            self.worker.teach(self.recorder.state)

    async def predict(self, case: Case) -> tuple[float | Finding, Correction | None]:
        """The model's own answer or why there is none, and its correction."""
        if isinstance(case.row, Finding):
            return case.row, None
        assert self.worker
        self.worker.teach(self.recorder.state)  # usually there is nothing new, as `upkeep` has sent it
        try:
            async with asyncio.timeout(0.9 * self.line.deadline_s):  # the rest is for the formula's answer
                return await self.worker.predict(case.row, case.product.number)
        except TimeoutError:
            failure = Finding.of(Fault.MODEL_SLOW, f"{1000 * self.line.deadline_s:g} ms")
        except (asyncio.IncompleteReadError, OSError):
            failure = Finding.of(Fault.MODEL_CRASHED)
        with suppress(ProcessLookupError):
            self.worker.process.kill()  # or its late answer would be taken for the next coil's
        self.worker, self.absence = None, Finding.of(Fault.MODEL_STARTING)
        self.lost.set()
        return failure, None

    @property
    def running(self) -> Path | None:
        """The bundle of a worker that is alive."""
        return self.worker.path if self.worker and self.worker.process.returncode is None else None

    async def run(self) -> None:
        try:
            while self.recorder.journal is None:  # only the journal knows which bundle is wanted
                self.settled.set()
                await asyncio.sleep(TICK_S)
            choice = self.recorder.state.switches.get(ACTIVE)
            # Activations end for good, even if the line file's bundle later changes back.
            if self.store.stack(choice) and not self.store.stack_at_start(choice):
                self.recorder.record(self.store.choice([], AGENT, "the line file's bundle has changed"))
            while True:
                await self._keep(self.recorder.state.switches.get(ACTIVE))
        finally:
            await self._swap(None)

    async def _keep(self, choice: Switch | None) -> None:
        """Keeps the chosen bundle running, until the choice changes."""
        wanted, failed, retry_at = self.store.top(self.store.stack(choice)), None, 0.0
        self._report()
        while self.recorder.state.switches.get(ACTIVE) == choice:
            self.lost.clear()
            if wanted and wanted != self.running:
                attempt = self.running, _files(wanted)
                if attempt != failed or time.monotonic() > retry_at:
                    loaded = await self._load(wanted)
                    wanted = loaded or wanted
                    failed = None if loaded else attempt
                    retry_at = time.monotonic() + RETRY_S
            self.settled.set()
            with suppress(TimeoutError):
                async with asyncio.timeout(TICK_S):
                    await self.lost.wait()

    def _report(self, trouble: Finding | None = None) -> None:
        unfit = unfit_for_live(self.line, self.worker.card) if self.worker else None
        self.recorder.alarms.report("model", *filter(None, [trouble, unfit]))

    async def _load(self, path: Path) -> Path | None:
        """Returns where the very same bundle can be loaded from again, or None if it was refused."""
        try:
            worker = await start_worker(self.line, path, self.recorder.state)
        except (MillsideError, OSError) as error:
            self.absence = Finding.of(Fault.MODEL_MISSING, str(error))
            if not self.running:
                await self._swap(None)
            self._report(Finding.of(Fault.BUNDLE_REFUSED, str(error)) if self.running else self.absence)
            return None
        await self._swap(worker)
        log.info("Running bundle %s (%s) from %s", worker.id, worker.card.model, path)
        self._report()
        before = self.recorder.state.switches.get(RUNNING)
        if before is None or before.value != worker.id:
            self.recorder.record(Switch(RUNNING, True, AGENT, f"loaded {path}", worker.id))
            for verdict in self.recorder.state.trust.ended_by_a_new_bundle():
                self.recorder.record(verdict)
        # The next compile may overwrite the line file's bundle. A new worker and replay need this one.
        with suppress(MillsideError, OSError):
            copy = self.store.folder / worker.id
            if path != copy and await asyncio.to_thread(self.store.add, path) == copy:
                worker.path = copy
        return worker.path

    async def _swap(self, worker: Worker | None) -> None:
        async with self.busy:
            old, self.worker = self.worker, worker
        self.teach()
        if old:
            await stop(old.process)


def _files(folder: Path) -> list[tuple[str, int, int]]:
    """Changes while a bundle is being copied, and so says when another try is worth it."""
    try:
        return sorted((path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in folder.iterdir())
    except OSError:
        return []
