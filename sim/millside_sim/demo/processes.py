"""The demo's child processes. None outlives it, however it ends."""

import asyncio
import os
import signal
import subprocess
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from millside.errors import MillsideError
from millside.system import processes

POLL_S = 0.02
PATIENCE_S = 90
FAREWELL_S = 5


async def run(
    folder: Path, name: str, *arguments: str, module: str = "millside", lasting: bool = False
) -> None:
    """Until it ends, which a `lasting` one must not. If this is cancelled, the process is stopped."""
    log = folder / "logs" / f"{name}.log"
    with log.open("ab") as output:
        # Not awaited, so a signal cannot come between the process's start and the `try`.
        process = subprocess.Popen(
            processes.command(module, *arguments),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd=folder,
            env=processes.environment(),
            start_new_session=True,
            preexec_fn=partial(_bind, os.getpid()),
        )
    try:
        await until(lambda: process.poll() is not None, None)
    except asyncio.CancelledError:
        process.terminate()
        await until(lambda: process.poll() is not None, FAREWELL_S)
        raise
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # its own children too, such as the C compiler
        process.wait()
    if process.returncode or lasting:
        ending = "".join(f"\n  {text}" for text in log.read_text(errors="replace").splitlines()[-3:])
        raise MillsideError(f"{name} ended with status {process.returncode}. The end of {log}:{ending}")


async def until(condition: Callable[[], object], patience_s: float | None = PATIENCE_S) -> bool:
    """Whether it came true in time."""
    with suppress(TimeoutError):
        async with asyncio.timeout(patience_s):
            while not condition():
                await asyncio.sleep(POLL_S)
            return True
    return False


def _bind(parent: int) -> None:
    processes.bind_to_parent()
    if os.getppid() != parent:  # it was killed just before the kernel was told
        os._exit(1)
