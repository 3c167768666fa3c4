"""What commands write, and what they leave alone."""

import csv
import random
import re

import pytest
from click.testing import CliRunner

from millside.cli import millside
from millside.journal.database import Journal
from millside.system.csvfile import plain_cell, write_csv
from millside.system.files import replacing
from tests.support.agent import Agent


@pytest.mark.parametrize(
    "command",
    [
        "export --config line.yaml",
        "tags export --config line.yaml",
        "tags export --format st --config line.yaml",
        "simulate cgl --coils 3",
    ],
)
def test_out_replaces_only_what_the_same_command_left_there(command, tmp_path, monkeypatch):
    def run(out):
        return CliRunner().invoke(millside, [*command.split(), "--out", str(out)])

    def left_alone(path):
        before = path.read_bytes()
        return (run(path).exit_code, path.read_bytes()) == (1, before)

    monkeypatch.chdir(tmp_path)
    agent = Agent(tmp_path, 4840)
    Journal(agent.state_dir, create=True).close()
    out, link, other = tmp_path / "out", tmp_path / "link", tmp_path / "other.csv"
    out.touch()
    assert [run(out).exit_code, run(out).exit_code] == [0, 0]
    link.symlink_to(out)
    assert left_alone(link)
    out.write_bytes(out.read_bytes() + b"a row of my own\n")
    assert left_alone(out)
    assert "did not write it, or it has changed since" in run(out).output
    assert left_alone(agent.path)
    assert left_alone(agent.state_dir / "journal.sqlite")
    CliRunner().invoke(millside, ["simulate", "hsm", "--coils", "3", "--out", str(other)])
    assert left_alone(other)


def test_a_write_that_fails_leaves_the_old_file_and_no_draft(tmp_path):
    def write_half():
        with replacing(path) as file:
            file.write(b"half")
            raise OSError

    path = tmp_path / "file"
    path.write_text("old")
    with pytest.raises(OSError):
        write_half()
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_text_is_no_formula_whichever_separator_the_spreadsheet_takes(tmp_path):
    dice = random.Random(0)
    texts = ["A;=1+1;B", *("".join(dice.choices('=+-@;\t\n"A1', k=6)) for _ in range(500))]
    write_csv(tmp_path / "out.csv", ["id"], [[text] for text in texts])
    assert not re.search(r'[;\t\n]"*[-=+@]', (tmp_path / "out.csv").read_text())
    with (tmp_path / "out.csv").open(newline="") as file:
        assert [plain_cell(row["id"]) for row in csv.DictReader(file)] == texts
