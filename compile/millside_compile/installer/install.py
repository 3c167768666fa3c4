"""Installs, upgrades, rolls back or removes this archive's Millside line. No record is ever lost."""

# This file runs alone on the IPC: no pip, no network, no Millside yet, and perhaps the wrong Python.
from __future__ import annotations

import argparse
import fcntl
import hashlib
import json
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import time
import venv
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

SUMS = "SHA256SUMS"
OPT, ETC, STATE = "opt/millside", "etc/millside", "var/lib/millside"
USER = "millside"
UNIT = "millside@.service"
NEVER_IMPORTED = r"(numpy|pyarrow)/(.*/)?(tests|include)/|onnxruntime/(quantization|tools|transformers)/"
COMMAND_MARK = "# Millside's installer wrote this. It runs the release of the line whose file is named."
COMMAND = f"""#!/bin/sh
{COMMAND_MARK}
config=$MILLSIDE_CONFIG before=
for word; do
    [ "$before" = --config ] && config=$word
    case $word in --config=*) config=${{word#*=}} ;; esac
    before=$word
done
name=${{config##*/}}
for line in "/{OPT}/lines/${{name%.yaml}}" /{OPT}/lines/*; do
    [ -x "$line/current/runtime/bin/millside" ] && exec "$line/current/runtime/bin/millside" "$@"
done
echo "Error: no line is installed" >&2
exit 1
"""


class InstallError(Exception):
    pass


def run(*command: object) -> str:
    words = list(map(str, command))
    done = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        raise InstallError(f"{Path(words[0]).name} {words[1]} failed:\n{done.stdout.rstrip()}")
    return done.stdout


def verified(folder: Path) -> dict[str, str]:
    """Each file of the archive with its hash. Only these are used, whatever else lies in the folder."""
    if not (folder / SUMS).exists():
        raise InstallError(f"there is no {SUMS} here: run the install.py of a freshly unpacked archive")
    sums = {row[66:]: row[:64] for row in (folder / SUMS).read_text("utf-8", "replace").splitlines()}
    present = {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}
    bad = [
        name
        for name in sorted({*sums, *(name for name in present if name.endswith(".whl")), "release.json"})
        if name not in present or hashlib.sha256((folder / name).read_bytes()).hexdigest() != sums.get(name)
    ]
    if bad:
        raise InstallError(f"missing or damaged: {', '.join(bad)}. Copy and unpack the archive again.")
    return sums


def point(link: Path, target: Path) -> None:
    draft = link.with_name(f".{link.name}.new")
    draft.unlink(missing_ok=True)
    draft.symlink_to(target)
    draft.replace(link)


def write(path: Path, data: bytes, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.new")
    draft.touch(mode)
    draft.write_bytes(data)
    draft.replace(path)


def facts(release: Path) -> Any:
    return {"journal_format": 1} | json.loads((release / "release.json").read_text())


class Site:
    """One line on one machine. Each release is a folder; `current` and `previous` point at two."""

    def __init__(self, root: Path, name: str) -> None:
        self.root, self.name = root, name
        self.real = root == Path("/")  # anywhere else, no owner is changed and no service is started
        self.home = root / OPT / "lines" / name
        self.current, self.previous = self.home / "current", self.home / "previous"
        self.line_file = root / ETC / f"{name}.yaml"
        self.service = f"millside@{name}.service"
        self.unit = root / "etc/systemd/system" / self.service  # its own, as lines differ in their release
        self.command = root / "usr/local/bin/millside"

    def install(self, source: Path, sums: dict[str, str]) -> None:
        release = self.home / hashlib.sha256((source / SUMS).read_bytes()).hexdigest()[:12]
        self._make_user(source)
        runtime = self._runtime(source, {name: sums[name] for name in sums if name.startswith("wheels/")})
        if release not in (self.current.resolve(), self.previous.resolve()):
            shutil.rmtree(release, ignore_errors=True)
            (release / "etc").mkdir(0o700, parents=True)  # it may hold secrets
            for name in (name for name in sums if not name.startswith("wheels/")):
                data = (source / name).read_bytes()
                write(release / name, self.rooted(data) if name.endswith((".yaml", UNIT)) else data)
            point(release / "runtime", runtime)
        self.switch(release)

    def switch(self, release: Path) -> None:
        """Nothing that the running agent uses changes until the release has passed its trial."""
        old = self.current.resolve() if self.current.exists() else None
        replaced, kept = self._settings(old, release)
        newer_by = facts(release)["journal_format"] - facts(old or release)["journal_format"]
        if newer_by > 0:  # it needs the old line file's scales to read old records
            with suppress(InstallError):
                run(release / "runtime/bin/millside", "bundle", "list", "--config", self.line_file)
        if newer_by < 0:
            self._try_out_older(release, replaced)
        else:
            self._try_out(release, replaced)
        if self.real:
            os.sync()
        if old:
            self.systemctl("stop")
        for path, data in replaced.items():
            self._put(path, data)
        for path, data in kept.items():
            self._put(path.with_name(f"{path.name}.new"), data)
            print(f"Kept your {path}. This release's own is beside it, as {path.name}.new.")
        for path in self._shipped(release).keys() - {self.line_file}:
            if os.fsencode(path) not in self.line_file.read_bytes():
                print(f"NOT IN USE: {path}, because {self.line_file} does not name it.")
        if old and old != release:
            point(self.previous, old)
        point(self.current, release)
        write(self.unit, (release / "systemd" / UNIT).read_bytes())
        if self._command_is_ours():
            write(self.command, self.rooted(COMMAND.encode()), 0o755)
        else:
            print(f"{self.command} is another program, so use {self.current}/runtime/bin/millside.")
        self.at_boot("reenable")
        if not self.systemctl("restart"):
            print(f"No service was started. To run the line: {self.command} run --config {self.line_file}")

    def uninstall(self) -> None:
        self.systemctl("stop")
        self.at_boot("disable")
        self.unit.unlink(missing_ok=True)
        shutil.rmtree(self.home)
        if self.line_file.exists():  # set aside, so that a later install starts in shadow again
            aside = self.line_file.rename(f"{self.line_file}.{time.strftime('%Y%m%d-%H%M%S')}")
            print(f"The line file is kept as {aside}.")
        if not any(self.home.parent.glob("*/current")):
            self.unit.with_name(UNIT).unlink(missing_ok=True)  # earlier releases shared this one
            if self._command_is_ours():
                self.command.unlink(missing_ok=True)
        print(f"Removed line {self.name}. Its journal stays in {self.root / STATE / self.name}.")

    def tidy(self) -> None:
        """Drops the releases, and then the runtimes, that no line points at."""
        for release in self.home.glob("[0-9a-f]" * 12):
            if release not in (self.current.resolve(), self.previous.resolve()):
                shutil.rmtree(release)
        used = {link.resolve() for link in self.home.parent.glob("*/*/runtime")}
        for runtime in set((self.root / OPT / "runtimes").glob("[0-9a-f]" * 12)) - used:
            shutil.rmtree(runtime)

    def at_boot(self, verb: str) -> None:
        """This only changes files, so it needs no running systemd."""
        if shutil.which("systemctl") and (self.unit.exists() or self.unit.with_name(UNIT).exists()):
            run("systemctl", verb, f"--root={self.root}", self.service)

    def systemctl(self, verb: str) -> bool:
        """Returns whether there is a systemd to do it."""
        if running := self.real and Path("/run/systemd/system").exists():
            run("systemctl", "daemon-reload")
            run("systemctl", verb, self.service)
        return running

    def rooted(self, data: bytes) -> bytes:
        top = os.fsencode(self.root).rstrip(b"/")
        return re.sub(f"/({OPT}|{ETC}|{STATE})/".encode(), lambda match: top + match[0], data)

    def _make_user(self, source: Path) -> None:
        for folder in (STATE, ETC):
            (self.root / folder).mkdir(parents=True, exist_ok=True)
        if self.real or (os.geteuid() == 0 and shutil.which("systemd-sysusers")):
            run("systemd-sysusers", f"--root={self.root}", source / "systemd/millside.sysusers")
        for folder, owner in ((STATE, USER), (ETC, "root")):
            if not (path := self.root / folder / self.name).exists():
                path.mkdir(0o750)
                if self.real:
                    shutil.chown(path, owner, USER)

    def _runtime(self, source: Path, wheels: dict[str, str]) -> Path:
        """Named by what is in it, so that lines and releases with the same wheels share one."""
        key = json.dumps([wheels, os.path.realpath(sys.executable)])
        runtime = self.root / OPT / "runtimes" / hashlib.sha256(key.encode()).hexdigest()[:12]
        python, launcher = runtime / "bin/python", runtime / "bin/millside"
        if not launcher.exists():  # written last, so a runtime that was cut short is made again
            print(f"Unpacking {len(wheels)} wheels into {runtime}", flush=True)
            venv.create(runtime, clear=True, symlinks=True, with_pip=False)
            (packages,) = runtime.glob("lib/python*/site-packages")
            for name in wheels:
                with zipfile.ZipFile(source / name) as wheel:
                    used = [file for file in wheel.namelist() if not re.match(NEVER_IMPORTED, file)]
                    wheel.extractall(packages, used)
            for library in packages.glob("*.data/p*lib"):
                shutil.copytree(library, packages, dirs_exist_ok=True)
            # The service cannot write here, and would otherwise compile its modules at every start.
            run(python, "-Im", "compileall", "-qq", "-j0", packages)
            script = f'#!/bin/sh\nexec {shlex.quote(str(python))} -I -m millside "$@"\n'
            write(launcher, script.encode(), 0o755)
        return runtime

    def _settings(self, old: Path | None, new: Path) -> tuple[dict[Path, bytes], dict[Path, bytes]]:
        """The release's files for /etc: those that may be put there, and those that the site has edited."""
        before, after = self._shipped(old) if old else {}, self._shipped(new)
        here = {path: path.read_bytes() for path in {*before, *after} if path.exists()}
        edited = {path for path, data in here.items() if data != before.get(path)}
        if edited - after.keys():  # the new line file would no longer name a file that the site has edited
            edited.add(self.line_file)
        replaced = {path: data for path, data in after.items() if path not in edited}
        for note in new.glob("renamed/*/*"):  # an edited line file may name a table as release 0.2.0 did
            name = f"{self.name}/{note.name}"
            if self.line_file in edited and self.root / ETC / name in here.keys() - edited:
                text = replaced.get(self.line_file, here[self.line_file])
                replaced[self.line_file] = text.replace(name.encode(), note.read_bytes())
        changed = (path for path, data in after.items() if data not in (before.get(path), here.get(path)))
        return replaced, {path: after[path] for path in changed if path in edited}

    def _shipped(self, release: Path) -> dict[Path, bytes]:
        files = (path for path in (release / "etc").rglob("*") if path.is_file())
        return {self.root / ETC / file.relative_to(release / "etc"): file.read_bytes() for file in files}

    def _try_out(self, release: Path, replaced: dict[Path, bytes]) -> None:
        """The release must read the line file and the journal, and run its model, as the service's user."""
        trial = {path: path.with_name(f".{path.name}.trial") for path in {*replaced, self.line_file}}
        text = replaced.get(self.line_file) or self.line_file.read_bytes()
        for before, after in {self.current: release, **trial}.items():
            text = text.replace(os.fsencode(before), os.fsencode(after))
        checked = trial[self.line_file]
        try:
            for path, data in {**replaced, self.line_file: text}.items():
                self._put(trial[path], data)
            said = run(release / "runtime/bin/millside", "doctor", "--only=model", "--config", checked)
            print(said.replace(checked.name, self.line_file.name), end="")
        except InstallError as refusal:
            said = str(refusal).replace(checked.name, self.line_file.name)
            raise InstallError(f"{said}\nThe line stays as it was.") from None
        finally:
            for path in trial.values():
                path.unlink(missing_ok=True)

    def _try_out_older(self, release: Path, replaced: dict[Path, bytes]) -> None:
        """It cannot read today's journal, so it starts from the copy that was kept at the upgrade."""
        named = re.search(r"(?m)^state_dir:\s*['\"]?([^'\"#\n]+)", self.line_file.read_text("utf-8-sig"))
        state = self.line_file.parent / (named[1].strip() if named else "state")
        newer = f"journal-until-{time.strftime('%Y%m%d-%H%M%S')}.sqlite"
        names = [(f"journal.sqlite{side}", f"{newer}{side}") for side in ("", "-wal", "-shm")]
        names.append((f"journal-format{facts(release)['journal_format']}.sqlite", "journal.sqlite"))
        self.systemctl("stop")
        moves = [(state / old, state / new) for old, new in names if (state / old).exists()]
        for old, new in moves:
            old.rename(new)
        try:
            self._try_out(release, replaced)
        except BaseException:
            for side in ("-wal", "-shm"):  # of the older journal
                (state / f"journal.sqlite{side}").unlink(missing_ok=True)
            for old, new in reversed(moves):
                new.rename(old)
            self.systemctl("start")
            raise
        print(f"The journal is as it was at the upgrade. The newer one is kept as {state / newer}.")

    def _put(self, path: Path, data: bytes) -> None:
        write(path, data, 0o644 if path.parent == self.line_file.parent else 0o640)
        if self.real:
            shutil.chown(path, "root", USER)

    def _command_is_ours(self) -> bool:
        if self.command.is_symlink():  # as earlier releases made it
            return str(self.command.readlink()).startswith(str(self.root / OPT))
        return not self.command.exists() or COMMAND_MARK.encode() in self.command.read_bytes()


def check_machine(release: dict[str, str], real: bool) -> None:
    library, version = platform.libc_ver()
    if platform.machine() != release["machine"]:
        raise InstallError(
            f"this archive is for {release['machine']}: pack with --target {platform.machine()}"
        )
    if (python := ".".join(platform.python_version_tuple()[:2])) != release["python"]:
        raise InstallError(
            f"run this with Python {release['python']}, or pack with --python {python} (3.11 or later)"
        )
    if library != "glibc" or [*map(int, version.split(".")[:2])] < [*map(int, release["glibc"].split("."))]:
        raise InstallError(f"the wheels need glibc {release['glibc']} or later")
    if real and os.path.realpath(sys.executable).startswith(("/home/", "/root/")):
        raise InstallError("the service cannot see into home folders, so run this with the system's Python")


def act(action: str, source: Path, root: Path) -> None:
    installs = action in ("install", "upgrade")
    sums = verified(source) if installs else {}
    site = Site(root, facts(source)["line"])
    if site.real and os.geteuid():
        raise InstallError("run this with sudo")
    if action != "install" and not site.current.exists():
        raise InstallError(f"line {site.name} is not installed in {root}")
    if action == "rollback" and not site.previous.exists():
        raise InstallError("there is no earlier release to go back to")
    if installs:
        check_machine(facts(source), site.real)
    site.home.mkdir(parents=True, exist_ok=True)
    fcntl.flock(os.open(root / OPT, os.O_RDONLY), fcntl.LOCK_EX)  # one installer at a time
    try:
        if action == "uninstall":
            site.uninstall()
            return
        if action == "rollback":
            site.switch(site.previous.resolve())
        else:
            site.install(source, sums)
    finally:
        site.tidy()
    now = facts(site.current)
    print(f"Line {site.name} has Millside {now['version']} and bundle {now['bundle'] or 'none'}.")
    for path in (Path(os.fsdecode(site.rooted(os.fsencode(name)))) for name in now["left_out"]):
        if not path.exists():
            print(f"The archive does not hold {path}. Put it there, then restart {site.service}.")
    print(f"Next: sudo millside doctor --config {site.line_file}")


def main() -> None:
    source = Path(__file__).resolve().parent
    installed = re.fullmatch(f"(.*/){OPT}/lines/[^/]+/[^/]+", str(source))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "action", nargs="?", default="install", choices=["install", "upgrade", "rollback", "uninstall"]
    )
    parser.add_argument("--root", default=installed[1] if installed else "/", help="rehearse in this folder")
    arguments = parser.parse_args()
    os.umask(0o022)
    try:
        if not re.fullmatch(r"[\w/.+@-]+", str(root := Path(arguments.root).resolve())):
            raise InstallError(f"{root} has spaces or signs that a unit file cannot hold")
        act(arguments.action, source, root)
    except (InstallError, OSError, ValueError) as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
