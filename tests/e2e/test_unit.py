"""No systemd runs here, so the unit is judged by systemd's tools. test_pack.py verifies an installed one."""

import os
import re
import subprocess
import sys
from urllib.request import ProxyHandler, build_opener

import psutil

from millside.system.files import shipped_folder
from millside.system.status_socket import read_status
from tests.support import free_port, wait_for

UNIT = shipped_folder("systemd") / "millside@.service"


def analyze(*arguments):
    return subprocess.run(["systemd-analyze", *arguments], capture_output=True, text=True).stdout


def calls(name):
    if not name.startswith("@"):
        return {name}
    return set().union(*map(calls, re.findall(r"(?m)^ +(@?[\w-]+)$", analyze("syscall-filter", name))))


def settings(key):
    return re.findall(rf"(?m)^{key}=(.*)", UNIT.read_text())


def test_the_unit_scores_2_5_or_better(tmp_path):
    (tmp_path / UNIT.name).write_text(UNIT.read_text())
    said = analyze("security", "--offline=true", tmp_path / "millside@cgl2.service")
    assert float(re.search(r"exposure level for .*: ([\d.]+)", said)[1]) <= 2.5


def test_the_hardening_allows_all_that_the_agent_does(plc, agent, broker, bundle, tmp_path):
    allowed = set()
    for names in settings("SystemCallFilter"):
        listed = set().union(*map(calls, names.lstrip("~").split()))
        allowed = allowed - listed if names.startswith("~") else allowed | listed

    plc.start()
    port, trace, log = free_port(), tmp_path / "trace", tmp_path / "log"
    mqtt = {"url": broker.start().url, "topic": "t"}
    agent.configure(bundle=str(bundle), mqtt=mqtt, web={"port": port}, opcua={"port": free_port()})
    command = ["strace", "-fqqo", trace, sys.executable, "-m", "millside", "run", "--config", agent.path]
    with log.open("w") as out, subprocess.Popen(command, stderr=out) as tracer:
        try:
            wait_for(lambda: "web page is at" in log.read_text(), 120)
            wait_for(lambda: (now := read_status(agent.state_dir)).links.plc and now.bundle, 60)
            assert plc.ask(wait_s=30).applied
            build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/").close()
        finally:
            for child in psutil.Process(tracer.pid).children():
                child.terminate()

    traced = trace.read_text(errors="replace")
    used = set(re.findall(r"(?m)^\d+ +(\w+)\(", traced))
    # OpenBLAS does without mbind, and only root hands files over to their folder's owner.
    excused = {"mbind"} | (calls("@chown") if os.geteuid() == 0 else set())
    assert "memfd_create" in used and used - allowed - excused == set()
    assert set(re.findall(r"socket\((\w+)", traced)) <= set(settings("RestrictAddressFamilies")[0].split())
    assert not re.search(r"mmap\(.*PROT_WRITE\|PROT_EXEC|mprotect\(.*PROT_EXEC", traced)
