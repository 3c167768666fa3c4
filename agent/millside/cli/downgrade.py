from pathlib import Path

import click

from millside.cli.options import path_option
from millside.errors import MillsideError
from millside.journal.database import FILE, Journal
from millside.journal.downgrade import downgrade as to_format_1
from millside.journal.state_folder import locate
from millside.linefile import find_line
from millside.system.files import locked


@click.command()
@path_option
def downgrade(path: Path | None) -> None:
    """Make the journal readable by release 0.1.0 again. The installer's rollback does this by itself.

    Stop the agent first. No record is lost: this release undoes it when its agent next starts.
    """
    state_dir = locate(find_line(path)).state_dir
    if (state_dir / FILE).exists():
        try:
            with locked(state_dir, wait=False), Journal(state_dir) as journal:
                to_format_1(journal)
        except BlockingIOError:
            raise MillsideError(f"an agent is running in {state_dir}: stop it first") from None
    click.echo("Release 0.1.0 can use this line's journal.")
