import asyncio

import click

from millside.bundle.store import Store
from millside.cli.options import line_file, line_option
from millside.core.line import Line
from millside.core.live import check_live
from millside.service import host, main


@click.command()
@line_option
@click.option("--verbose", is_flag=True, help="Also log why each attempt to reach the PLC ended.")
def run(line: Line, verbose: bool) -> None:
    """Run the agent for one line, until it is stopped.

    It may start before the PLC or the broker, and it reconnects to both.
    """
    own = Store(line).own_manifest()
    check_live(line, own.card if own else None)
    host.start_logging(verbose)
    with host.sole_agent(line, line_file()):
        asyncio.run(main.serve(line, line_file().absolute()))
