"""`millside compare`."""

from pathlib import Path
from typing import Any

import click

from millside_compile.cli.learning import learning_options, names_option, read_choices, show


@click.command()
@learning_options
@names_option("--models", "NAME,NAME", "Only these models. Default: all.")
def compare(out: Path, config: Path | None, models: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Score every model, the formula and doing nothing on the same held-out rows.

    DATA is as for `millside train`. The models are lightgbm, xgboost, random-forest,
    vitnr, dnn, cnn, multiscale-cnn, cnpmp, adaboost, gbdt, knn and svm. None is kept: `millside train`
    fits the one that you choose.
    """
    data, line, options = read_choices(config, given)
    from millside_compile.training.train import compare as run

    show(run(data, out, line=line, options=options, models=models), out, as_json)
