"""The bundles that were activated or run on a line: checked copies in the state folder, named by id."""

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from millside.bundle.manifest import MANIFEST, SIGNATURE, Manifest, read_manifest
from millside.core.line import Line
from millside.core.records import Switch
from millside.errors import MillsideError
from millside.system.files import write_atomically

if TYPE_CHECKING:
    from millside.bundle.runtime import Bundle

ACTIVE = "bundle"  # the switch that holds the engineer's choice
RUNNING = "model"  # the switch that holds what the agent last loaded
KEPT = 10


class Store:
    def __init__(self, line: Line) -> None:
        self.line = line
        self.folder = line.state_dir / "bundles"

    def own_manifest(self) -> Manifest | None:
        """Of the line file's own bundle, if that is whole."""
        with suppress(MillsideError, OSError):
            return read_manifest(self.line.bundle) if self.line.bundle else None
        return None

    def base(self) -> str | None:
        own = self.own_manifest()
        return own.id if own else None

    def stack(self, choice: Switch | None) -> list[str]:
        """The bundle that was chosen, last, after those that `rollback` goes back to."""
        if not choice:
            return []
        chosen = json.loads(choice.value)
        stack: list[str] = chosen["stack"]
        from_first_release = "path" not in chosen  # which left the line file's bundle out
        if from_first_release and stack and chosen["base"] not in (None, *stack):
            return [chosen["base"], *stack]
        return stack

    def stack_at_start(self, choice: Switch | None) -> list[str]:
        """Empty if the line file's bundle has changed since the choice. Damage does not count as a change."""
        if not choice:
            return []
        chosen, base, path = json.loads(choice.value), self.base(), self._base_path()
        damaged = self.line.bundle and base is None and chosen.get("path", path) == path
        return self.stack(choice) if damaged or base == chosen["base"] else []

    def _base_path(self) -> str | None:
        return os.path.normpath(self.line.bundle) if self.line.bundle else None

    def top(self, stack: list[str]) -> Path | None:
        """The bundle that is to run."""
        if not stack:
            return self.line.bundle
        copy = self.folder / stack[-1]
        return self.line.bundle if not copy.exists() and stack[-1] == self.base() else copy

    def wanted(self, choice: Switch | None) -> Path | None:
        """The bundle that an agent would run if it started now."""
        return self.top(self.stack_at_start(choice))

    def choice(self, stack: list[str], who: str, why: str) -> Switch:
        chosen = {"stack": stack[-1 - KEPT :], "base": self.base(), "path": self._base_path()}
        return Switch(ACTIVE, True, who, why, json.dumps(chosen))

    def load(self, path: Path) -> "Bundle":
        """Into this process, which may be root no longer afterwards."""
        from millside.bundle.runtime import load_without_root

        return load_without_root(path, self.line.trusted_keys, self.line.state_dir)

    def add(self, source: Path) -> Path:
        manifest = read_manifest(source, self.line.trusted_keys)
        copy = self.folder / manifest.id
        for name in (manifest.model_file, SIGNATURE, MANIFEST):
            if (source / name).exists():
                write_atomically(copy / name, (source / name).read_bytes())
        return copy

    def tidy(self, stack: list[str]) -> None:
        """Besides those to roll back to, a few recent ones stay, so that their coils can be replayed."""
        others = [path for path in self.folder.glob("[0-9a-f]" * 16) if path.name not in stack[-1 - KEPT :]]
        for path in sorted(others, key=lambda path: path.stat().st_ctime)[:-KEPT]:
            shutil.rmtree(path)
