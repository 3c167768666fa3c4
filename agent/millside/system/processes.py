"""The agent's child processes, which never outlive it, and the rights that they run with."""

import ctypes
import os
import pwd
import signal
import stat
import sys
from pathlib import Path

PR_SET_PDEATHSIG = 1
NOBODY = 65534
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


def give_up_root(*paths: Path) -> None:
    """If anyone but root could have written one of these, the process becomes that user for good."""
    if os.geteuid() != 0:
        return
    for status in (path.stat() for path in paths if path.exists()):
        shared = status.st_mode & stat.S_IWOTH or (status.st_mode & stat.S_IWGRP and status.st_gid)
        if status.st_uid or shared:
            uid, gid = status.st_uid or NOBODY, status.st_gid or NOBODY
            name = next((user.pw_name for user in pwd.getpwall() if user.pw_uid == uid), None)
            os.setgroups(os.getgrouplist(name, gid) if name else [])
            os.setgid(gid)
            os.setuid(uid)
            return
