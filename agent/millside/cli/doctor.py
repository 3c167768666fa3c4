import json
from dataclasses import asdict
from pathlib import Path

import click

from millside.cli.options import json_option, path_option

PARTS = ("agent", "clock", "certificates", "plc", "broker", "feeds", "disk", "model")
COLOURS = {"ok": None, "warn": "yellow", "fail": "red"}


@click.command()
@click.option(
    "--only", multiple=True, type=click.Choice(PARTS), help="Check just this part. May be repeated."
)
@path_option
@json_option
def doctor(only: tuple[str, ...], path: Path | None, as_json: bool) -> None:
    """Check the line file, clock, certificates, PLC link, broker, feeds, disk, CPU path and golden vectors.

    Each failure comes with its remedy. It is safe beside a running agent, and takes one session at the PLC.
    Exits with 1 if a check fails; warnings do not count.
    """
    import asyncio

    from millside.commissioning.doctor import examine
    from millside.linefile import find_line

    async def report() -> list[dict[str, str]]:
        results = []
        async for part, check in examine(find_line(path), only):
            results.append({"part": part} | asdict(check))
            if not as_json:
                mark = click.style(
                    f"{check.level if check.level == 'ok' else check.level.upper():<5}", COLOURS[check.level]
                )
                click.echo(
                    f"{mark} {part:<13}{check.text}" + (check.remedy and f"\n{'':<19}-> {check.remedy}")
                )
        return results

    results = asyncio.run(report())
    if as_json:
        click.echo(json.dumps(results, indent=2))
    if any(result["level"] == "fail" for result in results):
        raise click.exceptions.Exit(1)
