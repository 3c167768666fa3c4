"""`millside train` and `millside compare`, which share most of their options."""

import csv
import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from millside.cli.options import PATH, encoding_option, json_option, note
from millside.errors import MillsideError
from millside_compile.papers import CLEANING, PAPERS, TUNERS
from millside_compile.training.options import COMPILABLE, SPLITS, Options

if TYPE_CHECKING:
    from millside_compile.training.result import TrainingResult

Command = TypeVar("Command", bound=Callable[..., Any])


def listed(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    rows = csv.reader((" ".join(value.split()) for value in values), skipinitialspace=True)  # "Force, kN"
    return tuple(name.strip() for row in rows for name in row if name.strip())


def names_option(flag: str, metavar: str, help: str) -> Callable[[Command], Command]:
    return click.option(flag, multiple=True, callback=listed, metavar=metavar, help=help)


def learning_options(command: Command) -> Command:
    """An option with no default here has the one of --paper, else the one in `Options`."""
    options = [
        click.argument("data", nargs=-1, required=True),
        click.option("--query", metavar="SQL", help="What to read, where DATA is a database."),
        encoding_option,
        click.option("--out", required=True, type=PATH, metavar="DIR", help="The folder for the results."),
        click.option(
            "--config", type=PATH, metavar="LINE.yaml", help="Take columns and formula from a line."
        ),
        click.option("--target", metavar="COL", help="The column to predict."),
        names_option("--ignore", "COL,COL", "Columns that are not inputs."),
        names_option("--inputs", "COL,COL", "The inputs, in place of the automatic choice."),
        names_option("--categories", "COL,COL", "Numbers that are names. Default: those named as codes."),
        names_option("--quantities", "COL,COL", "Numbers that are not codes, although named so."),
        click.option("--time", metavar="COL", help="Orders the rows. Default: the first column of times."),
        click.option("--group", metavar="COL", help="Rows that stay together. Default: campaign or coil."),
        click.option(
            "--form", type=click.Choice(["error", "absolute"]), help="A mill's model. Default: error."
        ),
        click.option("--split", type=click.Choice(SPLITS), help="Which rows are held out. Default: time."),
        names_option("--clean", "STEP,STEP", f"Any of {', '.join(CLEANING)}. Default: none."),
        click.option("--size", type=click.Choice(["compact", "paper"]), help="The preset. Default: compact."),
        click.option("--paper", type=click.Choice(list(PAPERS)), help="A paper's size, split and cleaning."),
        click.option("--epochs", type=click.IntRange(1), metavar="N", help="The most that a network trains."),
        click.option(
            "--trials", type=click.IntRange(0), metavar="N", help="Tune until so many have finished."
        ),
        click.option(
            "--budget",
            "budget_s",
            type=click.FloatRange(0, min_open=True),
            metavar="SECONDS",
            help="Tune each model for at most so long.",
        ),
        click.option("--tuner", type=click.Choice(TUNERS), help="Default: the one in the model's paper."),
        click.option("--study", metavar="FILE|URL", help="Where trials are kept. Default: DIR/study.log."),
        click.option("--seed", type=click.IntRange(0, 2**30), metavar="N", help="Default: 0."),
        click.option("--quick", is_flag=True, help="One preset on one fold, for a first look."),
        json_option,
    ]
    for option in reversed(options):
        command = option(command)
    return command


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
def train(config: Path | None, update_line: bool, **given: Any) -> None:
    """Fit a model on a history file, and score it on the latest rows.

    DATA is one or more CSV, TSV, xlsx, Parquet or SQLite files, or a database's URL.

    With --config, the line file says which columns count, and its fallback formula is refitted too. DIR then
    goes to `millside compile`. Tuning that was stopped with Ctrl-C goes on when the same command runs again.
    """
    if update_line and not config:
        raise click.UsageError("--update-line needs --config")
    result = _run("train", config, **given)
    if not (update_line and config and (line := result.line)):
        return
    from millside_compile.training import line_update

    if line.mode == "live" and not line.simulated and result.card.origin == "simulated":
        raise MillsideError(f"{config} is unchanged: the line is live, and this history is simulated")
    if result.refitted:
        line_update.update_line(config, result.refitted)
        note(f"{config} now has the refitted formula. Restart the agent to use it.")
    else:
        note(f"{config} has no formula to refit, and is unchanged.")


@click.command()
@learning_options
@names_option("--models", "NAME,NAME", "Only these models. Default: all.")
def compare(**given: Any) -> None:
    """Score every model, the formula and doing nothing on the same held-out rows.

    DATA is as for `millside train`. The models are lightgbm, xgboost, random-forest,
    vitnr, dnn, cnn, multiscale-cnn, cnpmp, adaboost, gbdt, knn and svm. None is kept: `millside train`
    fits the one that you choose.
    """
    _run("compare", **given)


def _run(command: str, config: Path | None, out: Path, as_json: bool, **given: Any) -> "TrainingResult":
    if not config and not given["target"]:
        raise click.UsageError("give --config LINE.yaml or --target COL")
    if unknown := set(given["clean"]) - {*CLEANING, "none"}:
        raise click.UsageError(f"--clean: {min(unknown)!r} is not one of {', '.join(CLEANING)}")
    if not sys.stderr.isatty():  # a log keeps every state of a bar; tqdm reads this when it is imported
        os.environ.setdefault("TQDM_MININTERVAL", "10")
    from millside.linefile import load_line
    from millside_compile.tables import sources
    from millside_compile.training import train as training
    from millside_compile.training.summary import terminal_text

    data = sources(given.pop("data"), given.pop("query"))
    line = load_line(config) if config else None
    if given["form"] == "error" and not (line and line.law.aim_input):
        raise click.UsageError("--form error needs a mill's line file")
    chosen = {name: value for name, value in given.items() if value not in (None, ())}
    options = Options(**PAPERS.get(given["paper"], {}) | chosen, progress=True)
    run = training.train if command == "train" else training.compare
    result = run(data, out, line=line, options=options)
    for remark in result.notes:
        note(remark)
    click.echo(json.dumps(result.metrics()) if as_json else terminal_text(result))
    note(f"The report is {out / 'report.html'}")
    return result
