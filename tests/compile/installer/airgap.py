"""Prints what the PLC saw: `python -m tests.compile.installer.airgap INSTALLER ROOT PLC_PORT`, offline."""

import json
import shlex
import socket
import subprocess
import sys
from pathlib import Path

from millside.system.status_socket import read_status
from tests.support import wait_for
from tests.support.isolation import raise_loopback
from tests.support.plc import Plc

PYTHON = Path(sys.base_prefix, "bin", "python{}.{}".format(*sys.version_info))


def one_coil(root, plc):
    """Starts the agent as systemd would: the unit's own command line, and a socket to report to."""
    unit = (root / "etc/systemd/system/millside@cgl2.service").read_text()
    command = next(row for row in unit.splitlines() if row.startswith("ExecStart=")).partition("=")[2]
    state = root / "var/lib/millside/cgl2"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("\0notify")
        systemd.settimeout(60)
        agent = subprocess.Popen(shlex.split(command.replace("%i", "cgl2")), env={"NOTIFY_SOCKET": "@notify"})
        try:
            heard = set()
            while heard < {b"READY=1", b"WATCHDOG=1"}:
                heard.add(systemd.recv(100))
            wait_for(lambda: (now := read_status(state)) and now.links.plc and now.bundle, 60)
            live = read_status(state).mode == "live"
            answer = plc.ask(wait_s=30 if live else 0.1)
            last = wait_for(lambda: read_status(state).last).model_dump()
        finally:
            agent.terminate()
            assert agent.wait(30) == 0
    return {"applied": answer.applied, "writes": plc.call("counts")["writes"], "last": last}


def main(installer, root, port):
    raise_loopback()
    root = Path(root)
    subprocess.run([PYTHON, "-I", "-S", installer, "--root", root], check=True, stdout=sys.stderr)
    plc = Plc(root.parent)
    try:
        plc.port = int(port)
        plc.start()
        shadow = one_coil(root, plc)
        line_file = root / "etc/millside/cgl2.yaml"
        line_file.write_text(
            line_file.read_text().replace("mode: shadow", "mode: live  # signed off by the line's engineer")
        )
        print(json.dumps([shadow, one_coil(root, plc)]))
    finally:
        plc.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
