"""`millside train`."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from millside.cli.options import note
from millside.errors import MillsideError
from millside_compile.cli.learning import learning_options, read_choices, show
from millside_compile.training.options import COMPILABLE


def _settings(ctx: click.Context, param: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
    params: dict[str, Any] = {}
    for pair in pairs:
        key, _, text = (part.strip() for part in pair.partition("="))
        if not text:
            raise click.BadParameter(f"{pair!r} is not KEY=VALUE")
        params[key] = text.lower()
        with suppress(ValueError):
            params[key] = json.loads(params[key])
    return params


@click.command()
@click.option("--model", type=click.Choice(COMPILABLE), default="lightgbm", help="What to fit.")
@learning_options
@click.option(
    "--set",
    "params",
    multiple=True,
    callback=_settings,
    metavar="KEY=VALUE",
    help="Fix one hyperparameter. Repeat for more.",
)
@click.option(
    "--result-lag",
    type=click.IntRange(0, 200),
    metavar="N",
    help="Judge the model with its correction, from results N rows late. Default: as in the line file.",
)
@click.option("--update-line", is_flag=True, help="Put the refitted formula into the line file.")
def train(out: Path, config: Path | None, update_line: bool, as_json: bool, **given: Any) -> None:
    """Fit a model on a history file, and score it on the latest rows.

    DATA is one or more CSV, TSV, xlsx, Parquet or SQLite files, or a database's URL.

    With --config, the line file says which columns count, and its fallback formula is refitted too. DIR then
    goes to `millside compile`. Tuning that was stopped with Ctrl-C goes on when the same command runs again.
    """
    if update_line and not config:
        raise click.UsageError("--update-line needs --config")
    data, line, options = read_choices(config, given)
    from millside_compile.training import line_update
    from millside_compile.training.train import train as run

    result = run(data, out, line=line, options=options)
    show(result, out, as_json)
    if not (update_line and config and line):
        return
    if line.mode == "live" and not line.simulated and result.card.origin == "simulated":
        raise MillsideError(f"{config} is unchanged: the line is live, and this history is simulated")
    if result.refitted:
        line_update.update_line(config, result.refitted)
        note(f"{config} now has the refitted formula. Restart the agent to use it.")
    else:
        note(f"{config} has no formula to refit, and is unchanged.")
