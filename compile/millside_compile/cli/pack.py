import json
import platform
import re
from pathlib import Path

import click

from millside.cli.options import PATH, json_option, note, path_option

FOLDER = click.Path(file_okay=False, path_type=Path)
PLATFORM = click.Choice(["x86_64-linux", "aarch64-linux", "x86_64", "aarch64"], case_sensitive=False)


@click.command()
@path_option
@click.option("--out", type=PATH, help="Default: millside-LINE-MACHINE.tar.gz.")
@click.option("--target", default="x86_64-linux", type=PLATFORM, help="The IPC.")
@click.option(
    "--python", default=".".join(platform.python_version_tuple()[:2]), help="The IPC's Python version."
)
@click.option("--bundle", type=FOLDER, help="Default: the line file's.")
@click.option("--with-secrets", is_flag=True, help="Also pack the passwords and private keys that it names.")
@click.option("--cache", type=FOLDER, help="Keep the wheels here, so that the next pack needs no network.")
@json_option
def pack(
    path: Path | None,
    out: Path | None,
    target: str,
    python: str,
    bundle: Path | None,
    with_secrets: bool,
    cache: Path | None,
    as_json: bool,
) -> None:
    """Build one archive that installs a line on an IPC with no network and no compiler.

    It holds this very Millside, the wheels that it needs at the versions installed here, the bundle, the line
    file in shadow mode, the systemd unit, checksums and a bill of materials.
    """
    from millside.linefile import find_line
    from millside_compile.installer.archive import pack_line
    from millside_compile.installer.wheels import IpcPlatform

    if not (version := re.fullmatch(r"(3\.(1[1-9]|[2-9]\d))(\.\d+)?", python)):
        raise click.BadParameter("it must be 3.11 or later", param_hint="--python")
    ipc = IpcPlatform(target.removesuffix("-linux"), version[1])
    packed = pack_line(find_line(path), out, ipc, bundle, with_secrets, cache, note)
    if as_json:
        click.echo(json.dumps(packed, indent=2))
        return
    click.echo(f"Wrote {packed['archive']} for {ipc.machine} and Python {ipc.python}.")
    click.echo(f"SHA-256 {packed['sha256']}")
    for name in packed["left_out"]:
        click.echo(f"Not packed, so the IPC must be given it: {name}")
    click.echo(f"On the IPC, unpack it with tar, then: sudo python3 millside-{packed['line']}/install.py")
