import subprocess
import sys

from millside.system import processes

CHILD = [sys.executable, "-c", "from millside.system.processes import *; bind_to_parent(); print('serving')"]


def test_a_child_whose_agent_died_during_its_imports_ends():
    def output(**more):
        return subprocess.run(CHILD, env=processes.environment() | more, capture_output=True).stdout

    assert output() == b"serving\n"
    assert output(MILLSIDE_PARENT="0") == b""
