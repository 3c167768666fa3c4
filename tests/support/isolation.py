"""Runs a process with no network but loopback."""

import fcntl
import os
import socket
import struct

ISOLATED = ["unshare", "-n" if os.geteuid() == 0 else "-rn"]
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def raise_loopback():
    """For a process under ISOLATED: a new network namespace has only loopback, and it is down."""
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    with open("/proc/net/route") as routes:  # noqa: PTH123
        assert routes.readlines()[1:] == []
