"""Builds a line's archive: wheels, bundle, line file, units, installer, bill of materials, checksums."""

import io
import json
import tarfile
import tempfile
import time
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

from millside.bundle.manifest import MANIFEST, SIGNATURE, Manifest, digest, read_manifest
from millside.commissioning.host_checks import named_files
from millside.core.fit import check_fit
from millside.core.line import Line
from millside.errors import MillsideError
from millside.journal import database
from millside.linefile import Place, load_line
from millside.linefile.editing import read_text, with_values
from millside.plc.opcua.settings import opcua_keys
from millside.system.files import replacing, shipped_folder
from millside.system.outputs import own_output
from millside.system.sql import DRIVERS, packages_for
from millside_compile.installer import install
from millside_compile.installer.wheels import GLIBC_MINOR, IpcPlatform, dependencies, own_wheel, read_wheel

Files = dict[str, bytes]


def pack_line(
    line_file: Path,
    out: Path | None,
    target: IpcPlatform,
    bundle: Path | None,
    with_secrets: bool,
    cache: Path | None,
    note: Callable[[str], None],
) -> dict[str, Any]:
    line = load_line(line_file)
    if not line.line.isascii():
        raise MillsideError(f"systemd cannot name a service {line.line}: give the line a name in ASCII")
    out = out or Path(f"millside-{line.line}-{target.machine}.tar.gz")
    bundle = bundle or line.bundle
    with own_output(out, "pack"):
        files, left_out = site_files(line, read_text(line_file), bundle is not None, with_secrets)
        manifest = None
        if bundle:
            manifest = read_manifest(bundle, line.trusted_keys)
            manifest.check_platform(f"{target.machine}-linux")
            check_fit(line, manifest.card)
            parts = (bundle / name for name in (MANIFEST, SIGNATURE, manifest.model_file))
            files |= {f"bundle/{path.name}": path.read_bytes() for path in parts if path.exists()}
        with tempfile.TemporaryDirectory() as scratch:
            own = own_wheel(Path(scratch))
            wheels = [own, *dependencies(own, target, cache or Path(scratch), note, _sql_packages(line))]
            files |= {f"wheels/{wheel.name}": wheel.read_bytes() for wheel in wheels}
            files["bom.json"] = _json(_bill_of_materials(line, wheels, manifest, files))
        for path in shipped_folder("systemd").glob("millside*"):
            files[f"systemd/{path.name}"] = path.read_bytes()
        files["install.py"] = Path(install.__file__).read_bytes()
        release = {
            "format": 1,
            "journal_format": database.FORMAT,
            "line": line.line,
            "version": metadata.version("millside"),
            "bundle": manifest and manifest.id,
            "machine": target.machine,
            "python": target.python,
            "glibc": f"2.{GLIBC_MINOR}",
            "left_out": left_out,
        }
        files["release.json"] = _json(release)
        sums = (f"{digest(data)}  {name}\n" for name, data in sorted(files.items()))
        files[install.SUMS] = "".join(sums).encode()
        _write(out, f"millside-{line.line}", files)
    return release | {"archive": str(out), "sha256": digest(out.read_bytes())}


def _sql_packages(line: Line) -> list[str]:
    urls = [feed.sql for feed in line.feeds.values() if feed.sql]
    if unknown := {url.partition(":")[0] for url in urls} - DRIVERS.keys():
        raise MillsideError(f"pack knows no driver for {min(unknown)}://. Use one of {', '.join(DRIVERS)}")
    return [package for url in urls for package in packages_for(url)]


def site_files(line: Line, text: str, has_bundle: bool, with_secrets: bool) -> tuple[Files, list[str]]:
    """The line file as it will stand on the IPC, the files that it names, and those left for the site."""
    changes: dict[Place, Any] = {("mode",): "shadow", ("state_dir",): f"/{install.STATE}/{line.line}"}
    if line.simulated:  # left over from a rehearsal, it would let a simulated model steer the real line
        changes["simulated",] = False
    if has_bundle:
        changes["bundle",] = f"/{install.OPT}/lines/{line.line}/current/bundle"
    files: Files = {}
    left_out = []
    for place, path in named_files(line).items():
        name = f"{line.line}/" + "-".join(map(str, place)).removesuffix("_file")
        if place[0] == "setpoint":  # the engineer will bring new tables, under the same name
            files[f"renamed/{name}"] = f"{line.line}/{path.name}".encode()
            name = f"{line.line}/{path.name}"
        if not path.exists() and str(path) in text:  # an absolute path that only the IPC has
            left_out.append(str(path))
            continue
        changes[place] = f"/{install.ETC}/{name}"
        secret = place[-1] in ("password_file", "key_file") or b"PRIVATE KEY" in path.read_bytes()
        if secret and not with_secrets:
            left_out.append(changes[place])
        elif files.setdefault(f"etc/{name}", path.read_bytes()) != path.read_bytes():
            raise MillsideError(f"the line file names two different files called {path.name}: rename one")
    for name, link in (("plc", opcua_keys(line.plc)), ("mqtt", line.mqtt)):
        if link and link.username and not link.password_file:
            left_out.append(f"/{install.ETC}/{line.line}/{name}-password")
    for name, feed in line.feeds.items():
        if feed.sql and feed.sql.startswith("sqlite"):  # a copy would be out of date at once
            relative = f"the database of feeds.{name} (a relative path starts at /{install.ETC})"
            left_out.append(feed.sql.partition(":///")[2] if feed.sql in text else relative)
        elif feed.sql and not feed.password_file:
            left_out.append(f"/{install.ETC}/{line.line}/sql-password")
    return files | {f"etc/{line.line}.yaml": with_values(text, changes).encode()}, left_out


def _bill_of_materials(line: Line, wheels: list[Path], manifest: Manifest | None, files: Files) -> object:
    """In CycloneDX, which vulnerability scanners read."""

    def component(kind: str, name: str, version: str, file: str) -> dict[str, Any]:
        hashes = [{"alg": "SHA-256", "content": digest(files[file])}]
        return {"type": kind, "name": name, "version": version, "hashes": hashes}

    components = []
    for wheel in wheels:
        about = read_wheel(wheel).metadata
        entry = component("library", about["Name"], about["Version"], f"wheels/{wheel.name}")
        if about["Name"] != "millside":  # on PyPI, that name would be a stranger's
            entry["purl"] = f"pkg:pypi/{about['Name'].lower().replace('_', '-')}@{about['Version']}"
        classed = [c.rpartition(":: ")[2] for c in about.get_all("Classifier", []) if c.startswith("License")]
        if stated := about.get_all("License-Expression") or classed or about.get_all("License"):
            entry["licenses"] = [{"license": {"name": name.partition("\n")[0]}} for name in stated]
        components.append(entry)
    if manifest:
        model_file = f"bundle/{manifest.model_file}"
        components.append(component("machine-learning-model", manifest.card.model, manifest.id, model_file))
    whole = {"component": {"type": "application", "name": f"millside-{line.line}"}}
    return {"bomFormat": "CycloneDX", "specVersion": "1.5", "metadata": whole, "components": components}


def _write(out: Path, top: str, files: Files) -> None:
    private = [name for name in files if name.startswith("etc/") and name.count("/") > 1]
    with (
        replacing(out, 0o600 if private else 0o644) as file,
        tarfile.open(out, "w:gz", file, compresslevel=1) as archive,  # wheels are compressed already
    ):
        for name, data in sorted(files.items()):
            entry = tarfile.TarInfo(f"{top}/{name}")
            entry.size, entry.mtime = len(data), int(time.time())
            entry.mode = 0o600 if name in private else 0o644
            archive.addfile(entry, io.BytesIO(data))


def _json(value: object) -> bytes:
    return json.dumps(value, indent=2).encode() + b"\n"
