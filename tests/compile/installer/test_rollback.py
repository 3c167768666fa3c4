"""A rollback to a release with an older journal format. A script stands in for that release's trial."""

import json
import shutil
import subprocess
import sys

import pytest

from millside.core.records import Gap
from millside.journal.database import Journal
from millside_compile.installer import install
from tests.support.format1 import FOLDER

NEW = f'#!/bin/sh\nexec {sys.executable} -m millside "$@"\n'
OLD = """#!{python}
import sqlite3, sys
(version,) = sqlite3.connect("{journal}").execute("PRAGMA user_version").fetchone()
sys.exit("it is from a later Millside" if version > 1 else {objection!r})
"""


@pytest.mark.parametrize("objection", [None, "unknown key"])
def test_the_older_release_gets_a_journal_that_it_can_read_or_the_line_stays_as_it_was(tmp_path, objection):
    home, state = tmp_path / install.OPT / "lines/cgl", tmp_path / "state"
    shutil.copytree(FOLDER / "state/cgl", state)
    (tmp_path / install.ETC).mkdir(parents=True)
    (tmp_path / install.ETC / "cgl.yaml").write_text(
        (FOLDER / "cgl.yaml").read_text().replace("state/cgl", str(state))
    )
    old = OLD.format(python=sys.executable, journal=state / "journal.sqlite", objection=objection)
    for link, folder, script, more in (
        ("previous", home / ("a" * 12), old, {}),
        ("current", home / ("b" * 12), NEW, {"journal_format": 3}),
    ):
        install.write(folder / "runtime/bin/millside", script.encode(), 0o755)
        install.write(folder / "systemd" / install.UNIT, b"[Install]\nWantedBy=multi-user.target\n")
        release = {"format": 1, "line": "cgl", "version": link, "bundle": None, "left_out": []} | more
        (folder / "release.json").write_text(json.dumps(release))
        (home / link).symlink_to(folder)
    shutil.copy(install.__file__, home / "current")
    other = home.with_name("hsm") / "current/runtime/bin/millside"
    install.write(other, b"#!/bin/sh\necho hsm $#\n", 0o755)
    command, units = tmp_path / "usr/local/bin/millside", tmp_path / "etc/systemd/system"
    install.write(units / install.UNIT, shared := b"[Install]\nWantedBy=multi-user.target\n# shared\n")
    subprocess.run(["systemctl", "enable", f"--root={tmp_path}", "millside@cgl"], check=True)
    command.parent.mkdir(parents=True)
    command.symlink_to(other)
    with Journal(state) as journal:
        at_the_upgrade = list(journal.records())
        journal.upgrade()
        journal.append(Gap(3))
        newest = list(journal.records())

    done = subprocess.run(
        [sys.executable, home / "current/install.py", "rollback"], capture_output=True, text=True
    )
    if objection:
        assert "unknown key\nThe line stays as it was" in done.stderr
    assert (home / "current").resolve().name[0] == ("b" if objection else "a"), done.stderr
    with Journal(state) as journal:
        assert list(journal.records()) == (newest if objection else at_the_upgrade)
    assert (units / install.UNIT).read_bytes() == shared
    assert (units / "millside@cgl.service").exists() != bool(objection)
    for words, env in (
        (["fallback", "on", "--config", "/etc/millside/hsm.yaml"], {"MILLSIDE_CONFIG": "cgl.yaml"}),
        (["fallback", "on", "--config=hsm.yaml", "--reason=see --config=cgl.yaml"], {}),
        (["fallback", "on", "--reason", "two words"], {"MILLSIDE_CONFIG": "/etc/millside/hsm.yaml"}),
    ):
        assert subprocess.check_output([command, *words], env=env, text=True) == "hsm 4\n"
    for beside in [] if objection else [next(state.glob("journal-until-*.sqlite"))]:
        (tmp_path / "read").mkdir()
        shutil.copy(beside, tmp_path / "read" / "journal.sqlite")
        with Journal(tmp_path / "read") as journal:
            assert list(journal.records()) == newest
