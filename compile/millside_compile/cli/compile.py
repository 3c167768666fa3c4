"""`millside compile`."""

import csv
import json
from pathlib import Path

import click

from millside.cli.options import PATH, encoding_option, json_option, note
from millside_compile.cli.learning import names_option


def _lists(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[str, list[str]]:
    lists = {}
    for name, _, values in (text.partition("=") for text in given):
        if not values.strip():
            raise click.BadParameter(f"{name!r} is not NAME=A,B,...")
        lists[name] = next(csv.reader([values], skipinitialspace=True))
    return lists


@click.command()
@click.argument("model", type=PATH)
@click.option(
    "--out", required=True, type=PATH, metavar="BUNDLE", help="A new folder, or a bundle to replace."
)
@click.option(
    "--data", multiple=True, type=PATH, metavar="DATA", help="The training rows. Repeat for more files."
)
@click.option("--config", type=PATH, metavar="LINE.yaml", help="Check that this line supplies every input.")
@names_option("--inputs", "A,B,...", "The inputs' names in order, if the model has none.")
@click.option(
    "--categories",
    multiple=True,
    callback=_lists,
    metavar="NAME=A,B,...",
    help="An input's categories in the order of their codes, if the model has none. Repeat for more.",
)
@click.option(
    "--target", metavar="PLATFORM", help="The IPC: x86_64-linux or aarch64-linux. Default: this machine."
)
@encoding_option
@json_option
def compile(
    model: Path,
    out: Path,
    data: tuple[Path, ...],
    config: Path | None,
    inputs: tuple[str, ...],
    categories: dict[str, list[str]],
    target: str | None,
    as_json: bool,
) -> None:
    """Turn a model into a bundle that the agent runs.

    MODEL is a folder from `millside train`, a LightGBM text model, an XGBoost model or a float ONNX
    file. The last two hold no training ranges, so they need --data. Trees become a shared library, built
    with zig or $CC; networks become INT8 ONNX. No bundle is written unless it agrees with the source model.
    """
    from millside.linefile import load_line
    from millside_compile.bundle import compile_model

    manifest = compile_model(
        model,
        out,
        data=data,
        line=load_line(config) if config else None,
        target=target,
        inputs=inputs,
        categories=categories,
        note=note,
    )
    card, names = manifest.card, [spec.name for spec in manifest.card.inputs]
    if as_json:
        summary = {"bundle": str(out), "id": manifest.id, "model": card.model, "platform": manifest.platform}
        click.echo(json.dumps(summary | {"inputs": names, "parity": manifest.parity}))
        return
    parity = ", ".join(f"{name} {value:.4g}" for name, value in manifest.parity.items())
    click.echo(f"{out}: bundle {manifest.id}, {card.model}, {len(names)} inputs, for {manifest.platform}")
    click.echo(f"Parity gate passed: {parity}")
