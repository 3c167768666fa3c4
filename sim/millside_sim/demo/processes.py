"""The demo's child processes. None outlives it, however it ends."""

import asyncio
import os
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from millside.errors import MillsideError
from millside.system import processes

POLL_S = 0.02
PATIENCE_S = 90
FAREWELL_S = 5


class Processes:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.running: dict[str, subprocess.Popen[bytes]] = {}  # by the name of its log
        self.services: list[str] = []

    async def __aenter__(self) -> "Processes":
        (self.folder / "logs").mkdir()
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            for process in self.running.values():
                process.terminate()
            deadline = time.monotonic() + FAREWELL_S
            while time.monotonic() < deadline and None in [p.poll() for p in self.running.values()]:
                await asyncio.sleep(POLL_S)
        finally:
            for process in self.running.values():
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)  # its own children too, such as the C compiler
                process.wait()

    def start(self, name: str, *arguments: str, module: str = "millside") -> subprocess.Popen[bytes]:
        """Not awaited, so a signal cannot come between a process's start and its being on the list."""
        with self._log(name).open("ab") as log:
            self.running[name] = subprocess.Popen(
                processes.command(module, *arguments),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                env=processes.environment(),
                start_new_session=True,
                preexec_fn=partial(_bind, os.getpid()),
            )
        return self.running[name]

    def serve(self, name: str, *arguments: str) -> None:
        """Starts a process that has to keep running."""
        self.start(name, *arguments)
        self.services.append(name)

    async def run(self, name: str, *arguments: str, module: str = "millside") -> None:
        process = self.start(name, *arguments, module=module)
        while process.poll() is None:
            await asyncio.sleep(POLL_S)
        if process.returncode:
            raise self._failure(name)
        del self.running[name]

    async def until(self, condition: Callable[[], object], complaint: str) -> None:
        deadline = time.monotonic() + PATIENCE_S
        self.check()
        while not condition():
            if time.monotonic() > deadline:
                raise self.trouble(complaint)
            await asyncio.sleep(POLL_S)
            self.check()

    def check(self) -> None:
        for name in self.services:
            if self.running[name].poll() is not None:
                raise self._failure(name)

    def trouble(self, complaint: str) -> MillsideError:
        return MillsideError(f"{complaint}; the logs are in {self.folder / 'logs'}")

    def _failure(self, name: str) -> MillsideError:
        status, log = self.running[name].returncode, self._log(name)
        ending = "".join(f"\n  {text}" for text in log.read_text(errors="replace").splitlines()[-3:])
        return MillsideError(f"{name} ended with status {status}. The end of {log}:{ending}")

    def _log(self, name: str) -> Path:
        return self.folder / "logs" / f"{name}.log"


def _bind(parent: int) -> None:
    processes.bind_to_parent()
    if os.getppid() != parent:  # it was killed just before the kernel was told
        os._exit(1)
