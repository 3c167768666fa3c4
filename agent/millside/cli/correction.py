import click

from millside.cli.options import line_file, line_option, reason_option
from millside.core.authority import ACCEPTED, REJECTED
from millside.core.line import Line
from millside.journal.shifts import settle_shift
from millside.journal.state_folder import locate
from millside.journal.switches import shell_user


@click.group()
def correction() -> None:
    """Settle an alarm about the correction, once the gauge has been checked against a sample."""


@correction.command()
@reason_option
@line_option
def accept(reason: str, line: Line) -> None:
    """The gauge is right: the shift that the results ask for becomes the baseline."""
    click.echo(settle_shift(line, locate(line_file()), ACCEPTED, shell_user(), reason))


@correction.command()
@reason_option
@line_option
def reset(reason: str, line: Line) -> None:
    """The gauge was wrong: its results since the shift began are not believed."""
    click.echo(settle_shift(line, locate(line_file()), REJECTED, shell_user(), reason))
