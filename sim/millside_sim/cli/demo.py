import shutil
import tempfile
from importlib.util import find_spec
from pathlib import Path

import click

from millside.errors import MillsideError

NEEDED = ("amqtt", "lightgbm", "torch", "treelite")


@click.command()
@click.option("--coils", type=click.IntRange(1, 10_000), default=10, help="How many each PLC asks for.")
@click.option("--stay", is_flag=True, help="Keep the lines and their web pages running until Ctrl-C.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="A new or empty folder for the demo's files. Default: a temporary one.",
)
def demo(coils: int, stay: bool, out: Path | None) -> None:
    """Run both simulated lines end to end, on loopback, in under two minutes.

    It simulates history, trains and compiles a model for each line, starts the PLCs, a broker and the agents,
    and shows what each PLC applied. It exits with 1 if any of that did not work.
    """
    for name in NEEDED:  # now, and not a minute from now
        if not find_spec(name):
            raise ModuleNotFoundError(name=name)
    from millside_sim.demo.script import Demo
    from millside_sim.stopping import run_until_signal

    folder = (out or Path(tempfile.mkdtemp(prefix="millside-demo-"))).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise MillsideError(f"{out} is not empty: give --out a new or empty folder")
    running = Demo(folder, coils, stay)
    caught = run_until_signal(running.run())
    if caught and not running.complete:
        if out is None:
            shutil.rmtree(folder, ignore_errors=True)
        click.echo("\nStopped. Nothing is left running.", err=True)
        raise click.exceptions.Exit(128 + caught)
