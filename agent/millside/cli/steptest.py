import json
import math
import secrets
import time
from dataclasses import asdict
from typing import Any

import click

from millside.cli.options import json_option, line_option
from millside.core.authority import MEASURED_SLOPE
from millside.core.formatting import rough_text
from millside.core.line import Line
from millside.core.records import Switch
from millside.core.steptest import FEWEST_COILS, SWITCH, Plan, StepDesign
from millside.errors import MillsideError
from millside.journal.database import Journal
from millside.journal.step_tests import last_step_test
from millside.journal.switches import shell_user
from millside.system import clock


@click.group()
def steptest() -> None:
    """Measure what a setpoint really does: a trim to a mill's crown, or a setpoint to the quality.

    For a while, a coin decides whether each coil is moved up or down. On a mill that takes the place of the
    usual trim, inside the usual limits. Elsewhere the step is added to the usual setpoint.
    """


coils_option = click.option(
    "--coils", "--bars", type=click.IntRange(FEWEST_COILS, 2000), default=100, help="How many get a step."
)
size_option = click.option(
    "--size",
    type=click.FloatRange(0, min_open=True),
    help="Of each step. Default: 3 µm of crown, or a quarter of what would spoil a coil.",
)
hours_option = click.option(
    "--hours", type=click.FloatRange(0.1, 720), help="It ends by then. Default: 24 on a mill, else 168."
)


def _design(line: Line) -> StepDesign:
    design = line.law.step_design()
    if design is None:
        raise MillsideError(
            f"a step test is for a mill or a line with setpoint.quality, and {line.line} is neither"
        )
    if line.law.gives_trims and "measured" not in line.results:
        raise MillsideError("a step test needs each bar's measured crown: map plc.result in the line file")
    return design


def _planned(line: Line, coils: int, size: float | None, hours: float | None) -> tuple[Plan, str]:
    """The plan, and what it means."""
    design, unit = _design(line), line.predicted_unit
    size, hours = size or design.usual_size, hours or design.usual_hours
    if not math.isfinite(size + hours):
        raise click.UsageError("--size and --hours must be numbers")
    if size > design.largest_size:
        raise click.UsageError(f"--size may be {rough_text(design.largest_size, unit)} at most on this line")
    until = time.time() + 3600 * hours
    plan = Plan(
        seed=secrets.randbits(31), coils=coils, size=size, until=until, stated=design.stated, key=design.key
    )
    return plan, (
        f"{coils} coils get a step of up to ±{rough_text(size, unit)}, within {hours:g} hours. "
        "None gets one while the fallback is on, nor where a limit forbids it.\n"
        f"If predictions scatter by {rough_text(design.usual_size, unit)}, that gives the gain to about "
        f"±{2 * design.usual_size / size / math.sqrt(coils):.2f}."
    )


@steptest.command()
@coils_option
@size_option
@hours_option
@line_option
def plan(coils: int, size: float | None, hours: float | None, line: Line) -> None:
    """Say what a test would do and how sharp its answer would be. It changes nothing."""
    click.echo(_planned(line, coils, size, hours)[1])


@steptest.command()
@coils_option
@size_option
@hours_option
@line_option
def start(coils: int, size: float | None, hours: float | None, line: Line) -> None:
    """Start a test at the next coil. It lasts across restarts, and ends by itself."""
    test, description = _planned(line, coils, size, hours)
    outputs = line.law.setpoint_outputs
    if line.mode != "live" or not line.plc.output_tags.keys() & outputs:
        raise MillsideError(
            f"steps must reach the line: that takes `mode: live` and plc.outputs.{' or '.join(outputs)}"
        )
    with Journal(line.state_dir, create=True) as journal:
        if SWITCH in journal.switches():
            raise MillsideError("a step test is running already; `millside steptest stop` ends it")
        why = f"{coils} coils, ±{rough_text(test.size, line.predicted_unit)}"
        journal.append(Switch(SWITCH, True, shell_user(), why, test.model_dump_json()))
    click.echo(f"Started. {description}\nSee the result with `millside steptest analyse`.")


@steptest.command()
@line_option
def stop(line: Line) -> None:
    """End the running test early. Its coils so far can still be analysed."""
    with Journal(line.state_dir) as journal:
        if running := SWITCH in journal.switches():
            journal.append(Switch(SWITCH, False, shell_user(), "stopped early"))
    click.echo("Stopped." if running else "No step test is running.")


@steptest.command()
@json_option
@line_option
def analyse(as_json: bool, line: Line) -> None:
    """Give the latest test's gain with its 95 % interval. Exits with 1 unless steps act the right way.

    Once a test is over, a quality's slope that it has measured sharply goes into the journal, and doubles the
    correction's authority.
    """
    _design(line)
    with Journal(line.state_dir) as journal:
        test = last_step_test(line, journal)
        slope = test.measured if test and line.law.quality and not test.running else None
        if slope and getattr(journal.switches().get(MEASURED_SLOPE), "value", None) != repr(slope):
            journal.append(Switch(MEASURED_SLOPE, True, shell_user(), f"at most {slope:.3g}", repr(slope)))
    if test is None:
        raise MillsideError("the journal holds no step test; `millside steptest start` begins one")
    gain = test.gain
    verdict = gain.verdict if gain else "undecided"
    if as_json:
        facts: dict[str, Any] = {"started": clock.iso(test.started), "running": test.running}
        facts |= {"bars": len(test.trials), "gain": gain and asdict(gain), "verdict": verdict}
        click.echo(json.dumps(facts | {"conclusion": test.conclusion()}))
    else:
        state = "is running" if test.running else "is over"
        click.echo(f"The step test of {clock.local(test.started)} {state}.")
        click.echo(test.conclusion())
        if slope:
            click.echo("The slope now counts as measured, so the correction has its full authority.")
    if verdict in ("reversed", "undecided"):
        raise SystemExit(1)
