import json
from pathlib import Path
from typing import Any

import click

from millside.cli.options import PATH, note
from millside.system.outputs import own_output
from millside_sim.cli.plc import plc

PLANTS = {"hsm": "hot strip finishing mill", "cgl": "galvannealing line"}
LOOP_COILS = 3000


@click.group(commands=[plc])
def simulate() -> None:
    """Simulate a plant's history, its closed loop with the agent, or its PLC.

    No figure from a simulated plant is evidence about a real one.
    """


def _add_plant(kind: str, name: str) -> None:
    @simulate.command(
        kind,
        short_help=f"A {name}: its history, or its closed loop.",
        help=f"""Write a simulated {name}'s history, or run it in closed loop with the agent.

        The closed loop trains a model on a separate history, runs the same coils with and without the agent,
        and prints the comparison as JSON.""",
    )
    @click.option("--out", type=PATH, metavar="FILE.csv", help="Write the history here.")
    @click.option("--closed-loop", is_flag=True, help="Run with the agent instead.")
    @click.option(
        "--coils",
        type=click.IntRange(1, 10_000_000),
        help=f"Default: as many as the paper had, or {LOOP_COILS} in closed loop.",
    )
    @click.option("--seed", type=int, default=0, help="The same seed gives the same coils.")
    @click.option("--nothing-to-learn", is_flag=True, help="A plant whose own practice leaves only noise.")
    @click.option(
        "--no-campaign-inputs", is_flag=True, hidden=kind != "hsm", help="Leave NO, Lm, Lw and Lr out."
    )
    @click.option(
        "--gain",
        type=click.FloatRange(-10, 10),
        default=1.0,
        help="What a trim really does, or what the iron gauge shows of a miss, as a multiple.",
    )
    @click.option(
        "--drift",
        type=click.FloatRange(-100, 100),
        default=0.0,
        metavar="X",
        help="An unannounced step of X (µm, or K) after a fifth of the coils.",
    )
    @click.option(
        "--bundle",
        type=click.Path(exists=True, path_type=Path),
        help="Closed loop: this model, and no training.",
    )
    @click.option(
        "--config",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        metavar="LINE.yaml",
        help="Closed loop: in place of the shipped line file.",
    )
    def command(out: Path | None, closed_loop: bool, coils: int | None, seed: int, **more: Any) -> None:
        from millside_sim.plants.history import PAPER_ROWS, make_plant, write_history
        from millside_sim.plants.plant import Variant

        if closed_loop == (out is not None):
            raise click.UsageError("give either --out FILE.csv or --closed-loop")
        if out and (more["bundle"] or more["config"]):
            raise click.UsageError("--bundle and --config go with --closed-loop")
        coils = coils or (PAPER_ROWS[kind] if out else LOOP_COILS)
        variant = Variant(
            gain=more["gain"],
            learnable=not more["nothing_to_learn"],
            campaign_inputs=not more["no_campaign_inputs"],
            drift=more["drift"],
            drift_after=coils // 5,
        )
        if out:
            with own_output(out, f"simulate {kind}"):
                write_history(make_plant(kind, seed, variant), coils, out)
            note(f"Wrote {coils} simulated coils to {out}.")
            return
        from millside_sim.closed_loop.trial import run_trial

        figures = run_trial(kind, coils, seed, variant, more["config"], more["bundle"])
        click.echo(json.dumps(figures, indent=2))


for _kind, _name in PLANTS.items():
    _add_plant(_kind, _name)
