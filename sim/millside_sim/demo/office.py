"""The demo's office half: history, training and compiling, by the commands that a user would type."""

import shutil
import socket
from contextlib import ExitStack
from pathlib import Path

import click
import yaml

from millside.core.line import Line
from millside.linefile import load_line
from millside.system.files import shipped_folder
from millside_sim.demo.processes import run

# The network trains for less time than it would by default, to keep the demo short.
MODELS = {"hsm": "lightgbm", "cgl": "vitnr --quick --epochs 12"}


async def make_bundle(folder: Path, kind: str) -> None:
    shutil.copyfile(shipped_folder("configs") / f"{kind}.yaml", folder / f"{kind}.yaml")
    for command in (
        f"simulate {kind} --out {kind}.csv",
        f"train {kind}.csv --config {kind}.yaml --update-line --out {kind} --model {MODELS[kind]}",
        f"compile {kind} --config {kind}.yaml --out bundles/{kind}",
    ):
        click.echo(f"   millside {command}")
        await run(folder, f"{kind}-{command.split()[0]}", *command.split())


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


def go_live(folder: Path, kind: str, broker: int, plc: int, opcua: int, web: int) -> Line:
    """Edits the line file as its engineer would: live mode, and this run's ports."""
    path = folder / f"{kind}.yaml"
    settings = yaml.safe_load(path.read_bytes()) | {"mode": "live", "simulated": True}
    settings["plc"]["url"] = f"opc.tcp://127.0.0.1:{plc}"
    settings["mqtt"] |= {"url": f"mqtt://127.0.0.1:{broker}", "version": "3.1.1"}
    settings |= {"opcua": {"port": opcua}, "web": {"port": web}}
    path.write_text(yaml.safe_dump(settings, sort_keys=False, default_flow_style=None))
    return load_line(path)
