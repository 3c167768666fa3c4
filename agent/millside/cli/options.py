"""Options that several commands share."""

import codecs
import os
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from millside.system.encoding import VARIABLE

if TYPE_CHECKING:
    from millside.core.line import Line

PATH = click.Path(path_type=Path)


def note(text: str) -> None:
    """For the user's eyes, and not for a script that reads the output."""
    click.echo(text, err=True)


def _load(ctx: click.Context, param: click.Parameter, path: Path | None) -> "Line":
    from millside.journal.database import keep_scales
    from millside.journal.state_folder import check_owner
    from millside.linefile import find_line, load_line

    ctx.meta["line_file"] = path = find_line(path)
    line = load_line(path)
    for key in line.watch.unused_keys:
        note(f"{path}: {key} is no longer used, so take it out.")
    check_owner(line)
    keep_scales(line, path.read_bytes())
    return line


_config = partial(
    click.option,
    type=PATH,
    envvar="MILLSIDE_CONFIG",
    metavar="LINE.yaml",
    help="The line file. Default: $MILLSIDE_CONFIG, then the installed line.",
)
line_option = _config("--config", "line", callback=_load)
path_option = _config("--config", "path")  # for a command that reads the file itself, errors and all
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON for scripts.")
reason_option = click.option(
    "--reason", default="", help="Why. It goes into the journal with your user name."
)


def line_file() -> Path:
    """The path behind the running command's `--config`."""
    path: Path = click.get_current_context().meta["line_file"]
    return path


def _use_encoding(ctx: click.Context, param: click.Parameter, name: str | None) -> None:
    if not name:
        return
    try:
        codecs.lookup(name)
    except LookupError:
        raise click.BadParameter(f"{name!r} is not an encoding such as cp1252, gbk or utf-8") from None
    before = os.environ.get(VARIABLE, "")
    ctx.call_on_close(lambda: os.environ.update({VARIABLE: before}))
    os.environ[VARIABLE] = name


encoding_option = click.option(
    "--encoding",
    callback=_use_encoding,
    expose_value=False,
    is_eager=True,  # the line file may name a table too
    metavar="NAME",
    help=f"Of text files with no byte-order mark, such as cp1252. Default: ${VARIABLE}, then UTF-8.",
)


def _timestamp(ctx: click.Context, param: click.Parameter, text: str | None) -> float | None:
    try:
        return datetime.fromisoformat(text).timestamp() if text else None
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a time such as 2027-01-31 or '2027-01-31 06:00'") from None


since_option = click.option(
    "--since", callback=_timestamp, metavar="TIME", help="From this local date or time."
)
until_option = click.option(
    "--until", callback=_timestamp, metavar="TIME", help="Up to this local date or time."
)
