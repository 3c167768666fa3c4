import asyncio
import json
import time
from pathlib import Path
from typing import Any

import click

from millside.bundle.manifest import read_manifest
from millside.bundle.store import ACTIVE, Store
from millside.cli.options import json_option, line_option
from millside.core.line import Line
from millside.core.live import objections
from millside.errors import MillsideError
from millside.journal.database import Journal
from millside.journal.switches import one_line, shell_user
from millside.service.supervisor import LOAD_S, start_worker, stop
from millside.system.status_socket import read_status

reason_option = click.option(
    "--reason", default="", help="Why. It goes into the journal with your user name."
)


@click.group()
def bundle() -> None:
    """Change the model between two coils, go back to the one before, and sign bundles."""


@bundle.command()
@click.argument("path", type=click.Path(path_type=Path))
@reason_option
@line_option
def activate(path: Path, reason: str, line: Line) -> None:
    """Check the bundle at PATH, copy it into the state folder, and run it from the next coil on."""
    store = Store(line)
    with Journal(line.state_dir, create=True) as journal:
        stack = store.stack(journal.switches().get(ACTIVE))
        asyncio.run(_try_out(line, path))
        name = store.add(path).name
        _choose(line, journal, [*(other for other in stack if other != name), name], reason)


@bundle.command()
@reason_option
@line_option
def rollback(reason: str, line: Line) -> None:
    """Go back to the bundle that ran before the last `activate`."""
    with Journal(line.state_dir) as journal:
        stack = Store(line).stack(journal.switches().get(ACTIVE))
        if not stack or not (stack[:-1] or line.bundle):
            raise MillsideError("there is no earlier bundle to go back to")
        _choose(line, journal, stack[:-1], reason)


@bundle.command("list")
@line_option
@json_option
def list_bundles(line: Line, as_json: bool) -> None:
    """List the bundle in use and those that `rollback` would go back to, newest first."""
    store = Store(line)
    with Journal(line.state_dir, create=True) as journal:
        stack = store.stack(journal.switches().get(ACTIVE))
    paths = [store.folder / name for name in reversed(stack)] + ([line.bundle] if line.bundle else [])
    rows = [_describe(line, path) | {"active": position == 0} for position, path in enumerate(paths)]
    if as_json:
        click.echo(json.dumps(rows, indent=2))
        return
    for row in rows:
        about = row.get("problem") or f"{row['id']}  {row['model']}, {row['origin']} data  {row['path']}"
        click.echo(f"{'*' if row['active'] else ' '} {about}")
    if not rows:
        click.echo("This line has no bundle, so the formula answers.")
        return
    status = read_status(line.state_dir)
    running = status.bundle.id if status and status.bundle else None
    if status and running != rows[0].get("id"):
        click.echo(f"The agent is running {running or 'no bundle'}, not the one marked.")


@bundle.command()
@click.argument("private_key", type=click.Path(path_type=Path))
def keygen(private_key: Path) -> None:
    """Make an Ed25519 key pair for signing. Keep PRIVATE_KEY in the office."""
    from millside.bundle.signing import generate_key

    click.echo(
        f"Copy {generate_key(private_key)} to the IPC, and list it under `trusted_keys` in the line file."
    )


@bundle.command()
@click.argument("path", type=click.Path(path_type=Path))
@click.option("--key", required=True, type=click.Path(path_type=Path), help="The private key.")
def sign(path: Path, key: Path) -> None:
    """Sign the bundle at PATH."""
    from millside.bundle import signing

    signing.sign(path, key)
    click.echo(f"Signed {path}.")


async def _try_out(line: Line, path: Path) -> str:
    """In a process of its own, just as the agent will. Returns the bundle's id."""
    worker = await start_worker(line, path)
    await stop(worker.process)
    if line.mode == "live" and (reasons := objections(line, worker.card)):
        raise MillsideError(f"{path} may not run live: {'; '.join(reasons)}")
    return worker.id


def _choose(line: Line, journal: Journal, stack: list[str], reason: str) -> None:
    store = Store(line)
    choice = store.choice(stack, shell_user(), one_line(reason))
    path = store.wanted(choice)
    assert path
    bundle_id = asyncio.run(_try_out(line, path))
    journal.append(choice)
    deadline = time.monotonic() + LOAD_S
    while (status := read_status(line.state_dir)) and not (status.bundle and status.bundle.id == bundle_id):
        refusals = [alarm.detail for alarm in status.alarms if bundle_id in alarm.detail]
        if refusals or time.monotonic() > deadline:
            raise MillsideError(
                f"the agent has not taken {bundle_id}: {'; '.join(refusals) or 'see its log'}"
            )
        time.sleep(0.1)
    store.tidy(stack)
    click.echo(f"Bundle {bundle_id} " + ("is running." if status else "will run once the agent starts."))


def _describe(line: Line, path: Path) -> dict[str, Any]:
    try:
        manifest = read_manifest(path, line.trusted_keys)
    except (MillsideError, OSError) as error:
        return {"path": str(path), "problem": str(error)}
    card = manifest.card
    return {
        "path": str(path),
        "id": manifest.id,
        "model": card.model,
        "origin": card.origin,
        "scores": card.scores,
    }
