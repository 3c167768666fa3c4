import asyncio
import json
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Any

import click

from millside.bundle.manifest import read_manifest
from millside.bundle.store import ACTIVE, RUNNING, Store
from millside.cli.options import PATH, json_option, line_file, line_option, reason_option
from millside.core.faults import Fault
from millside.core.formatting import rough_text
from millside.core.line import Line
from millside.core.live import objections
from millside.core.state import LineState
from millside.core.status import Status
from millside.errors import MillsideError
from millside.journal.database import Journal
from millside.journal.queries import latest_state
from millside.journal.state_folder import locate
from millside.journal.switches import one_line, shell_user
from millside.service.supervisor import LOAD_S, Worker, start_worker, stop


@click.group()
def bundle() -> None:
    """Change the model between two coils, go back to the one before, and sign bundles."""


@bundle.command()
@click.argument("path", type=PATH)
@reason_option
@line_option
def activate(path: Path, reason: str, line: Line) -> None:
    """Check the bundle at PATH, copy it into the state folder, and run it from the next coil on."""
    activate_bundle(line, path, reason)


def activate_bundle(line: Line, path: Path, reason: str) -> None:
    chooser = _Chooser(line)
    bundle_id = _try_out(chooser.line, path)
    if chooser.store.add(path).name != bundle_id:
        raise MillsideError(f"{path} changed while it was being checked")
    earlier = chooser.stack or chooser.keep_present_bundle(bundle_id)
    chooser.choose([*(other for other in earlier if other != bundle_id), bundle_id], reason)


@bundle.command()
@reason_option
@line_option
def rollback(reason: str, line: Line) -> None:
    """Go back to the bundle that ran before the last `activate`."""
    chooser = _Chooser(line)
    stack = chooser.stack[:-1]
    if not stack or not (path := chooser.store.top(stack)):
        raise MillsideError(
            "there is no earlier bundle to go back to: only an `activate` can be undone, and only until the "
            f"line file's bundle changes. Bundles that have run are in {chooser.store.folder}: activate one"
        )
    _try_out(chooser.line, path)
    chooser.choose(stack, reason)


@bundle.command("list")
@line_option
@json_option
def list_bundles(line: Line, as_json: bool) -> None:
    """List the bundle in use and those that `rollback` would go back to, newest first."""
    chooser = _Chooser(line)
    stack = chooser.store.stack_at_start(chooser.choice)
    paths = [chooser.store.top([name]) for name in reversed(stack)] or [line.bundle]
    rows = [_describe(line, path) | {"active": position == 0} for position, path in enumerate(paths) if path]
    if as_json:
        click.echo(json.dumps(rows, indent=2))
        return
    for row in rows:
        about = row.get("problem") or f"{row['id']}  {row['model']}, {row['origin']} data  {row['path']}"
        click.echo(f"{'*' if row['active'] else ' '} {about}")
    if not rows:
        click.echo("This line has no bundle, so the formula answers.")
    marked = rows[0].get("id") if rows else None
    if chooser.agent and (running := _running(chooser.agent)) != marked:
        click.echo(f"The agent is running {running or 'no bundle'}, not the one marked.")


@bundle.command()
@click.argument("private_key", type=PATH)
def keygen(private_key: Path) -> None:
    """Make an Ed25519 key pair for signing. Keep PRIVATE_KEY in the office."""
    from millside.bundle.signing import generate_key

    public_key = generate_key(private_key)
    click.echo(f"Copy {public_key} to the IPC, and list it under `trusted_keys` in the line file.")


@bundle.command()
@click.argument("path", type=PATH)
@click.option("--key", required=True, type=PATH, help="The private key.")
def sign(path: Path, key: Path) -> None:
    """Sign the bundle at PATH."""
    from millside.bundle import signing

    signing.sign(path, key)
    click.echo(f"Signed {path}.")


def _try_out(line: Line, path: Path) -> str:
    """Returns the bundle's id."""
    worker, warning = try_bundle(line, path)
    if line.mode == "live" and (reasons := objections(line, worker.card)):
        raise MillsideError(f"{path} may not run live: {'; '.join(reasons)}")
    if warning:
        click.echo(warning)
    return worker.id


def try_bundle(line: Line, path: Path) -> tuple[Worker, str | None]:
    """In a process of its own, just as the agent will. Also says if it would move the level too far."""

    async def start_and_stop(state: LineState) -> Worker:
        worker = await start_worker(line, path, state)
        await stop(worker.process)
        return worker

    with Journal(line.state_dir) as journal:
        state, _ = latest_state(line, journal)
    worker = asyncio.run(start_and_stop(state))
    authority = state.trust.authority(worker.card, state.switches)
    # The running model may be just as far from an accepted level, and then nothing would move.
    running = [coil.correction.baseline for coil in state.recent.predicted if coil.correction] or [0.0]
    moved = min(abs(worker.baseline), abs(worker.baseline - median(running[-30:])))
    if not line.keeps_its_level or moved <= authority:
        return worker, None
    apart, bound = (rough_text(amount, line.predicted_unit) for amount in (abs(worker.baseline), authority))
    return worker, (
        f"This model's own setpoints are {apart} {'lower' if worker.baseline > 0 else 'higher'} than the "
        f"line's accepted level, which is past the authority of {bound}. The agent keeps to the accepted "
        "level. If the results ask for the new one, check the gauge and run `millside correction accept`."
    )


def _running(status: Status) -> str | None:
    return status.bundle.id if status.bundle else None


class _Chooser:
    """A line's activations, as its running agent follows them, or else as the next one will."""

    def __init__(self, line: Line) -> None:
        self.where = locate(line_file())
        self.line = line.model_copy(update={"state_dir": self.where.state_dir})
        self.store = Store(self.line)
        self.agent = self.where.status()
        with self.where.open_journal() as journal:
            switches = journal.switches()
        self.choice, self.last_run = switches.get(ACTIVE), switches.get(RUNNING)
        self.stack = self.store.stack(self.choice) if self.agent else self.store.stack_at_start(self.choice)

    def keep_present_bundle(self, new_id: str) -> list[str]:
        """What a first activation replaces. A compile may have overwritten the folder it came from."""
        base = self.store.base()
        if self.agent:
            present = _running(self.agent) or base
        else:
            present = self.last_run.value if self.last_run and base == new_id else base
        if self.line.bundle and base and present == base:
            with suppress(MillsideError):  # then `rollback` says what is wrong with it
                self.store.add(self.line.bundle)
        return [present] if present else []

    def choose(self, stack: list[str], reason: str) -> None:
        def taken(status: Status) -> bool:
            refusal = status.alarm(Fault.BUNDLE_REFUSED) or status.alarm(Fault.MODEL_MISSING)
            if refusal and refusal != earlier_refusal and stack[-1] in refusal.detail:
                raise MillsideError(refusal.detail)
            return _running(status) == stack[-1]

        earlier_refusal = self.agent and self.agent.alarm(Fault.MODEL_MISSING)
        self._record(stack, reason)
        try:
            agent = self.where.wait_until(taken, LOAD_S)
        except MillsideError as error:
            self._record(self.stack, f"undone, as the agent did not take {stack[-1]}")
            raise MillsideError(f"the agent has not taken {stack[-1]}, so nothing changes: {error}") from None
        self.store.tidy(stack)
        click.echo(f"Bundle {stack[-1]} " + ("is running." if agent else "will run once the agent starts."))

    def _record(self, stack: list[str], reason: str) -> None:
        with self.where.open_journal() as journal:
            journal.append(self.store.choice(stack, shell_user(), one_line(reason)))


def _describe(line: Line, path: Path) -> dict[str, Any]:
    try:
        manifest = read_manifest(path, line.trusted_keys)
    except (MillsideError, OSError) as error:
        return {"path": str(path), "problem": str(error)}
    facts = manifest.card.model_dump(include={"model", "origin", "scores"})
    return {"path": str(path), "id": manifest.id, **facts}
