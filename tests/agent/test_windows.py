import sys

from click.testing import CliRunner

from millside.cli import millside


def test_on_windows_a_command_asks_for_wsl(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    done = CliRunner().invoke(millside, ["train", "history.csv"])
    assert done.exit_code == 1 and "WSL" in done.output and "extra" not in done.output
