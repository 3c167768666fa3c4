"""`millside retrain`."""

from pathlib import Path

import click

from millside.cli.options import PATH, encoding_option, line_option, note
from millside.core.line import Line
from millside.errors import MillsideError
from millside_compile.training.options import COMPILABLE, Options


@click.command()
@click.argument("history", nargs=-1, required=True, type=PATH)
@click.option("--out", required=True, type=PATH, metavar="DIR", help="Gets journal.csv, run and bundle.")
@click.option("--activate", is_flag=True, help="Run the new bundle from the next coil on, if it is better.")
@click.option("--model", type=click.Choice(COMPILABLE), help="What to fit. Default: as the running bundle.")
@click.option("--target", metavar="PLATFORM", help="The IPC, as for `compile`. Default: this machine.")
@click.option("--key", type=PATH, help="Sign the bundle with this private key.")
@line_option
@encoding_option
def retrain(
    history: tuple[Path, ...],
    out: Path,
    activate: bool,
    model: str | None,
    target: str | None,
    key: Path | None,
    line: Line,
) -> None:
    """Train on the HISTORY files and the journal, and say whether that beats the running bundle.

    A challenger learns all but the newest coils, and meets the running bundle on those, each with its
    correction. The model is then fitted on everything, and compiled into DIR/bundle. The journal is the one
    in the line file's state_dir, or a copy of it. Exits with 0 whichever model is better.
    """
    from millside.bundle.signing import sign
    from millside.cli.bundle import activate_bundle, try_bundle
    from millside.core.live import objections
    from millside.journal.database import Journal
    from millside.journal.old_and_new import FEWEST, verdict
    from millside_compile import retraining
    from millside_compile.bundle import compile_model
    from millside_compile.training.train import train

    if activate and line.trusted_keys and not key:
        raise MillsideError("this line runs only signed bundles, so --activate needs --key")
    with Journal(line.state_dir) as journal:
        out.mkdir(parents=True, exist_ok=True)
        export = out / "journal.csv"
        data = [*history, export] if retraining.export_journal(line, journal, export) else history
        options = Options(model=model or retraining.running_model(line, journal))
        scores = retraining.challenge(line, journal, data, options)
    result = train(data, out / "run", line=line, options=options)
    for remark in result.dataset.notes:
        note(remark)
    bundle = out / "bundle"
    card = compile_model(out / "run", bundle, line=line, target=target, note=note).card
    if key:
        sign(bundle, key)
    if scores:
        click.echo("\n".join(verdict(scores, line.predicted_unit)))
    else:
        click.echo(f"It takes {FEWEST} coils with a result under the running bundle to say which is better.")
    click.echo(f"The new bundle has learned from every coil, and is in {bundle}.")
    if reasons := objections(line, card):
        click.echo(f"It may not run live: {'; '.join(reasons)}.")
    if activate and scores and scores.better == "new" and not (reasons and line.mode == "live"):
        activate_bundle(line, bundle, "retrained, and better on the newest coils")
        return
    if not target and (key or not line.trusted_keys) and (warning := try_bundle(line, bundle)[1]):
        click.echo(warning)
    click.echo(f"The running bundle stays. `millside bundle activate {bundle}` would run the new one.")
