"""The bundles that were activated or run on a line: checked copies in the state folder, named by id."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

from millside.bundle.manifest import MANIFEST, SIGNATURE, Manifest, read_manifest
from millside.core.line import Line
from millside.core.records import Switch
from millside.errors import MillsideError
from millside.system.files import write_atomically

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
        """The activated bundles, the newest last. Changing or removing the line file's overrides them."""
        if not choice:
            return []
        chosen, base = json.loads(choice.value), self.base()
        damaged = self.line.bundle and base is None
        return list(chosen["stack"]) if damaged or base == chosen["base"] else []

    def wanted(self, choice: Switch | None) -> Path | None:
        stack = self.stack(choice)
        return self.folder / stack[-1] if stack else self.line.bundle

    def choice(self, stack: list[str], who: str, why: str) -> Switch:
        return Switch(ACTIVE, True, who, why, json.dumps({"stack": stack[-KEPT:], "base": self.base()}))

    def add(self, source: Path) -> Path:
        manifest = read_manifest(source, self.line.trusted_keys)
        copy = self.folder / manifest.id
        for name in (manifest.model_file, SIGNATURE, MANIFEST):
            if (source / name).exists():
                write_atomically(copy / name, (source / name).read_bytes())
        return copy

    def tidy(self, stack: list[str]) -> None:
        """Besides those to roll back to, a few recent ones stay, so that their coils can be replayed."""
        others = [path for path in self.folder.glob("[0-9a-f]" * 16) if path.name not in stack[-KEPT:]]
        for path in sorted(others, key=lambda path: path.stat().st_ctime)[:-KEPT]:
            shutil.rmtree(path)
