import re
import subprocess

from millside import shipped

UNIT = shipped.folder("systemd") / "millside@.service"


def test_the_unit_scores_2_5_or_better(tmp_path):
    (tmp_path / UNIT.name).write_text(UNIT.read_text())
    command = ["systemd-analyze", "security", "--offline=true", tmp_path / "millside@cgl2.service"]
    said = subprocess.run(command, capture_output=True, text=True).stdout
    assert float(re.search(r"exposure level for .*: ([\d.]+)", said)[1]) <= 2.5
