"""The agent's child processes, which never outlive it."""

import ctypes
import os
import signal
import sys

PR_SET_PDEATHSIG = 1
PARENT = "MILLSIDE_PARENT"


def command(module: str, *arguments: object) -> list[str]:
    return [sys.executable, "-P", "-m", module, *map(str, arguments)]


def environment() -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name != "NOTIFY_SOCKET"}
    return inherited | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", PARENT: str(os.getpid())}


def bind_to_parent() -> None:
    """Called by the child. The kernel then ends it with the agent, even one that is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    if PARENT in os.environ and os.environ[PARENT] != str(os.getppid()):
        sys.exit("The agent ended while this process was starting.")
