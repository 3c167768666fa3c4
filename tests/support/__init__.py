"""Real peers on loopback, and a real agent process between them."""

import os
import socket
import subprocess
import sys
import time
from itertools import count
from pathlib import Path

ROOT = Path(__file__).parents[2]

# Below the range that the kernel hands out, and apart for each process, so no one takes a port in between.
_ports = count(os.getpid() * 97)


def free_port():
    while True:
        port = 12000 + next(_ports) % 20000
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
            return port


def wait_for(condition, seconds=30):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting after {seconds} s"
        time.sleep(0.02)
    return value


def millside(*arguments, check=True, **options):
    """Runs the command as a user would."""
    command = [sys.executable, "-m", "millside", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done
