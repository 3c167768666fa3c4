"""The wheels of the base install: Millside's own from this copy, the rest at the versions in use here."""

import base64
import hashlib
import subprocess
import sys
import tomllib
import zipfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata, resources
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from millside.errors import MillsideError
from millside.system.files import shipped_folder

PACKAGES = ("millside", "millside_compile", "millside_sim")
DATA_SUFFIXES = (".yaml", ".st", ".service", ".sysusers")
WHEEL = b"Wheel-Version: 1.0\nGenerator: millside\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
GLIBC_MINOR = 28  # as in Debian 10 and RHEL 8


@dataclass(frozen=True)
class IpcPlatform:
    machine: str
    python: str

    def needs(self, requirements: Iterable[str], extras: Iterable[str] = ()) -> list[Requirement]:
        """Those that apply there, at the versions in use here."""
        there = {
            "sys_platform": "linux",
            "platform_system": "Linux",
            "platform_machine": self.machine,
            "python_version": self.python,
            "python_full_version": f"{self.python}.0",
        }
        return [
            _pinned(each)
            for each in map(Requirement, requirements)
            if not each.marker or any(each.marker.evaluate(there | {"extra": one}) for one in ("", *extras))
        ]


def read_wheel(wheel: Path) -> metadata.Distribution:
    return next(iter(metadata.distributions(path=[str(wheel)])))


def own_wheel(folder: Path) -> Path:
    """Millside is on no package index. Its wheel needs no build step: it is the files, and their list."""
    ours = metadata.distribution("millside")
    info = f"millside-{ours.version}.dist-info"
    files: dict[str, bytes] = {}
    for package in PACKAGES:
        top = Path(str(resources.files(package)))
        for path in top.rglob("*"):
            parts = path.relative_to(top).parts
            stray = any(part.startswith((".", "__pycache__")) for part in parts)
            if path.is_file() and not stray and parts[0] not in ("configs", "systemd"):
                files["/".join((package, *parts))] = path.read_bytes()
    for top in (shipped_folder("configs"), shipped_folder("systemd")):
        # By kind, because a line that was run from a checkout keeps its keys and its journal here.
        for path in (path for path in top.rglob("*") if path.suffix in DATA_SUFFIXES):
            files[f"millside/{path.relative_to(top.parent).as_posix()}"] = path.read_bytes()
    for name in ("METADATA", "entry_points.txt", "licenses/LICENSE"):
        files[f"{info}/{name}"] = (ours.read_text(name) or "").encode()
    if (project := shipped_folder("configs").with_name("pyproject.toml")).exists():
        files[f"{info}/METADATA"] = _checkout_metadata(project, ours.version)
    files[f"{info}/WHEEL"] = WHEEL
    record = [f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in sorted(files.items())]
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()
    wheel = folder / f"millside-{ours.version}-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, data in sorted(files.items()):  # undated, so that the same code gives the same wheel
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return wheel


def _checkout_metadata(path: Path, version: str) -> bytes:
    """An editable install's own is only as new as the last `pip install`, and may lack a dependency."""
    project = tomllib.loads(path.read_text("utf-8"))["project"]
    fields = ["Metadata-Version: 2.4", "Name: millside", f"Version: {version}"]
    fields += [f"License-Expression: {project['license']}", f"Requires-Python: {project['requires-python']}"]
    return "\n".join([*fields, *(f"Requires-Dist: {name}" for name in project["dependencies"]), ""]).encode()


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")


def dependencies(
    own: Path, target: IpcPlatform, cache: Path, note: Callable[[str], None], more: Iterable[str] = ()
) -> list[Path]:
    """Walks the wheels' requirements, and `more`. pip would judge markers by this machine, not by the IPC."""
    folder = cache / f"{target.machine}-{target.python}"
    folder.mkdir(parents=True, exist_ok=True)
    wheels: dict[str, Path] = {}
    seen: set[Requirement] = set()
    level = target.needs([*(read_wheel(own).requires or ()), *more])
    while fresh := sorted(set(level) - seen, key=str):
        seen.update(fresh)
        if absent := [str(each) for each in fresh if not _cached(folder, each)]:
            note(f"Fetching {', '.join(absent)}")
            _download(absent, target, folder)
        level = []
        for each in fresh:
            wheel = wheels.setdefault(canonicalize_name(each.name), _cached(folder, each)[-1])
            level += target.needs(read_wheel(wheel).requires or (), each.extras)
    return sorted(wheels.values())


def _pinned(requirement: Requirement) -> Requirement:
    requirement.marker = None
    with suppress(metadata.PackageNotFoundError):  # only the IPC's system or Python needs it
        requirement.specifier = SpecifierSet(f"=={metadata.version(requirement.name)}")
    return requirement


def _cached(folder: Path, requirement: Requirement) -> list[Path]:
    return [
        wheel
        for wheel in sorted(folder.glob("*.whl"))
        if canonicalize_name(wheel.name.split("-")[0]) == canonicalize_name(requirement.name)
        and requirement.specifier.contains(wheel.name.split("-")[1], prereleases=True)
        and zipfile.is_zipfile(wheel)
    ]


def _download(requirements: list[str], target: IpcPlatform, folder: Path) -> None:
    tags = [f"manylinux_2_{minor}" for minor in range(GLIBC_MINOR, 16, -1)] + ["manylinux2014"]
    options = [f"--platform={tag}_{target.machine}" for tag in tags] + [f"--python-version={target.python}"]
    options += ["--no-deps", "--only-binary=:all:", "--no-input", f"--dest={folder}"]
    command = [sys.executable, "-m", "pip", "download", "--quiet", *options, *requirements]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        cause = (done.stderr.strip().splitlines() or ["no message"])[-1]
        raise MillsideError(
            f"pip could not fetch the wheels for {target.machine} and Python {target.python}: {cause}"
        )
