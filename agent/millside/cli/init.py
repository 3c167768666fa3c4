import math
import re
from pathlib import Path

import click

from millside.cli.options import PATH


@click.command()
@click.argument("kind", type=click.Choice(["hsm", "cgl", "generic"], case_sensitive=False))
@click.option("--name", help="The line's name. Default: KIND.")
@click.option(
    "--protocol",
    default="opcua",
    type=click.Choice(["opcua", "s7", "modbus"], case_sensitive=False),
    help="With s7 or modbus, the tags have the fixed layout that `tags export` writes.",
)
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="Default: NAME.yaml.")
@click.option("--bundle", type=PATH, help="With generic: map this bundle's inputs.")
@click.option(
    "--limits", type=(float, float), metavar="LOW HIGH", help="With generic: the setpoint's limits."
)
def init(
    kind: str,
    name: str | None,
    protocol: str,
    out: Path | None,
    bundle: Path | None,
    limits: tuple[float, float] | None,
) -> None:
    """Write a commented line file, in shadow mode, with a JSON Schema beside it for your editor.

    hsm is a hot strip finishing mill, cgl a galvannealing line, and generic any line where the prediction is
    the setpoint. An existing line file is never overwritten.
    """
    from millside.commissioning.template import write_line

    name = name or kind
    if not re.fullmatch(r"\w[\w.-]{0,63}", name, re.ASCII):
        raise click.BadParameter("it must be a short name of A-Z, a-z, 0-9, _ . and -", param_hint="--name")
    if kind != "generic" and (bundle or limits):
        raise click.UsageError("--bundle and --limits go with generic only")
    if bundle and not limits:
        raise click.UsageError("--bundle needs --limits LOW HIGH: the setpoints that the line may be given")
    if limits and not -math.inf < limits[0] < limits[1] < math.inf:
        raise click.BadParameter("LOW must be below HIGH", param_hint="--limits")
    out = out or Path(f"{name}.yaml")
    write_line(kind, name, protocol, out, bundle, limits)
    next_steps = {
        "opcua": "find its tags with `millside tags browse`",
        "s7": "write its data block with `millside tags export --format db`",
        "modbus": "write its register map with `millside tags export --format map`",
    }
    click.echo(f"Wrote {out}. Put in your PLC's address, then {next_steps[protocol]}.")
