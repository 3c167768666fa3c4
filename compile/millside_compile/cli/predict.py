"""`millside predict`."""

import sys
from pathlib import Path

import click

from millside.cli.options import PATH, encoding_option, note


@click.command()
@click.argument("bundle", type=PATH)
@click.argument("data", nargs=-1, required=True, type=PATH)
@click.option(
    "--config", type=PATH, metavar="LINE.yaml", help="Derive inputs by this line, not the bundle's own."
)
@click.option("--all-columns", is_flag=True, help="Repeat the model's inputs in the output too.")
@click.option(
    "--result-lag",
    type=click.IntRange(0, 200),
    metavar="N",
    help="Correct each row from the labels of the rows before it, less the latest N.",
)
@click.option("--target", metavar="COL", help="With --result-lag: the label. Default: the bundle's own.")
@encoding_option
def predict(
    bundle: Path,
    data: tuple[Path, ...],
    config: Path | None,
    all_columns: bool,
    result_lag: int | None,
    target: str | None,
) -> None:
    """Run a bundle on a table, with the same code as the agent, and print CSV.

    There is one row for each row of DATA: the columns that are not inputs (ids, times, the label), then
    `prediction`. Inputs are found by name, in any order or letter case. A file with no header must have
    exactly the model's inputs, in order. The agent's range checks and limits are not applied.

    With --result-lag, the rows are taken in order, as a line would meet them. The last columns are then `low`
    and `high`, the 90 % interval, and `prediction`.
    """
    if target and result_lag is None:
        raise click.UsageError("--target goes with --result-lag")
    from millside.bundle.runtime import load_without_root
    from millside.linefile import load_line
    from millside_compile.bundle.predict import predict_table, write_table

    line = load_line(config) if config else None
    columns = predict_table(load_without_root(bundle), data, line, all_columns, note, result_lag, target)
    write_table(columns, sys.stdout.buffer)
