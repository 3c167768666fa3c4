import json
import math
import secrets
import time
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import click

from millside.cli.options import json_option, line_option
from millside.core.line import Line
from millside.core.records import Switch
from millside.errors import MillsideError
from millside.journal.database import Journal
from millside.journal.step_tests import last_step_test
from millside.journal.switches import shell_user
from millside.laws.bending import Bending
from millside.laws.bending.steptest import FEWEST_BARS, SWITCH, Plan
from millside.system import clock

USUAL_NOISE_UM = 3


@click.group()
def steptest() -> None:
    """Measure what a bending trim really does to the crown, and whether its sign is right.

    For a while, a coin decides whether each bar's crown is moved up or down, in place of the usual trim and
    inside the usual caps, reserves and flatness window.
    """


def _design(command: Callable[..., None]) -> Callable[..., None]:
    options = (
        click.option(
            "--bars", type=click.IntRange(FEWEST_BARS, 2000), default=100, help="How many get a step."
        ),
        click.option("--size", type=click.FloatRange(0.5, 10), default=3.0, help="Each step, µm of crown."),
        click.option(
            "--hours", type=click.FloatRange(0.1, 720), default=24.0, help="It ends by then at the latest."
        ),
    )
    command = line_option(command)
    for option in reversed(options):
        command = option(command)
    return command


def _law(line: Line) -> Bending:
    if not isinstance(line.law, Bending):
        raise MillsideError(f"a step test is for a mill, and the law of line {line.line} is not bending")
    if "measured" not in line.results:
        raise MillsideError("a step test needs each bar's measured crown: map plc.result in the line file")
    return line.law


def _describe(bars: int, size: float, hours: float) -> str:
    if not math.isfinite(size + hours):
        raise click.UsageError("--size and --hours must be numbers")
    return (
        f"{bars} bars get a step of up to ±{size:g} µm, within {hours:g} hours. Warm-up bars get none, "
        "nor does any bar while the fallback is switched on.\n"
        f"If predictions scatter by {USUAL_NOISE_UM} µm, that gives the gain to about "
        f"±{2 * USUAL_NOISE_UM / size / math.sqrt(bars):.2f}."
    )


@steptest.command()
@_design
def plan(bars: int, size: float, hours: float, line: Line) -> None:
    """Say what a test would do and how sharp its answer would be. It changes nothing."""
    _law(line)
    click.echo(_describe(bars, size, hours))


@steptest.command()
@_design
def start(bars: int, size: float, hours: float, line: Line) -> None:
    """Start a test at the next bar. It lasts across restarts, and ends by itself."""
    law, description = _law(line), _describe(bars, size, hours)
    if line.mode != "live" or not line.plc.output_tags.keys() & law.setpoint_outputs:
        raise MillsideError(
            "steps must reach the mill: that takes `mode: live` and plc.outputs.setpoint or trim"
        )
    until = time.time() + 3600 * hours
    design = Plan(seed=secrets.randbits(31), bars=bars, size_um=size, until=until, gain_scale=law.gain_scale)
    with Journal(line.state_dir, create=True) as journal:
        if SWITCH in journal.switches():
            raise MillsideError("a step test is running already; `millside steptest stop` ends it")
        journal.append(
            Switch(SWITCH, True, shell_user(), f"{bars} bars, ±{size:g} µm", design.model_dump_json())
        )
    click.echo(f"Started. {description}\nSee the result with `millside steptest analyse`.")


@steptest.command()
@line_option
def stop(line: Line) -> None:
    """End the running test early. Its bars so far can still be analysed."""
    with Journal(line.state_dir) as journal:
        if running := SWITCH in journal.switches():
            journal.append(Switch(SWITCH, False, shell_user(), "stopped early"))
    click.echo("Stopped." if running else "No step test is running.")


@steptest.command()
@json_option
@line_option
def analyse(as_json: bool, line: Line) -> None:
    """Give the latest test's gain with its 95 % interval. Exits with 1 unless trims act the right way."""
    _law(line)
    with Journal(line.state_dir) as journal:
        test = last_step_test(line, journal)
    if test is None:
        raise MillsideError("the journal holds no step test; `millside steptest start` begins one")
    gain = test.gain
    verdict = gain.verdict if gain else "undecided"
    if as_json:
        facts: dict[str, Any] = {"started": clock.iso(test.started), "running": test.running}
        facts |= {"bars": len(test.trials), "gain": gain and asdict(gain), "verdict": verdict}
        click.echo(json.dumps(facts | {"conclusion": test.conclusion()}))
    else:
        click.echo(
            f"The step test of {clock.local(test.started)} {'is running' if test.running else 'is over'}."
        )
        click.echo(test.conclusion())
    if verdict in ("reversed", "undecided"):
        raise SystemExit(1)
