from pathlib import Path

import click

PLANTS = {"hsm": ("hot strip finishing mill", 4789), "cgl": ("galvannealing line", 18320)}


@click.group()
def simulate() -> None:
    """Simulate a plant's history, its closed loop with the agent, or its PLC.

    No figure from a simulated plant is evidence about a real one.
    """


def _command(kind: str, name: str, paper_rows: int) -> None:
    @simulate.command(kind, help=f"Write a simulated {name}'s history.")
    @click.option("--coils", type=click.IntRange(1, 10_000_000), default=paper_rows, help="How many coils.")
    @click.option("--seed", type=int, default=0, help="The same seed gives the same coils.")
    @click.option("--out", type=click.Path(path_type=Path), required=True, metavar="FILE.csv")
    @click.option(
        "--no-campaign-inputs",
        is_flag=True,
        hidden=kind != "hsm",
        help="Leave out the 19 inputs that the agent can derive.",
    )
    @click.option("--nothing-to-learn", is_flag=True, help="A plant whose own practice leaves only noise.")
    def command(coils: int, seed: int, out: Path, no_campaign_inputs: bool, nothing_to_learn: bool) -> None:
        from millside_sim.history import make_plant, write_history
        from millside_sim.plant import Variant

        variant = Variant(learnable=not nothing_to_learn, campaign_inputs=not no_campaign_inputs)
        write_history(make_plant(kind, seed, variant), coils, out)
        click.echo(f"Wrote {coils} simulated coils to {out}.", err=True)


for _kind, _plant in PLANTS.items():
    _command(_kind, *_plant)
