import json
import sys

import click

from millside.cli.options import json_option, line_option, note
from millside.core.line import Line
from millside.errors import MillsideError
from millside.frontend.users import RIGHTS, User, Users


def _powers(person: User) -> str:
    return " and ".join(RIGHTS.get(right, right) for right in person.rights) or "only look"


@click.group()
def user() -> None:
    """Manage the logins of the web page and the agent's OPC UA server.

    A change takes effect at once, with no restart.
    """


@user.command()
@click.argument("name")
@click.option(
    "--right",
    "rights",
    multiple=True,
    type=click.Choice(list(RIGHTS)),
    help="What the user may do besides looking: switch the fallback, or reset a latch. Repeat it for both.",
)
@click.option("--password-stdin", is_flag=True, help="Read the password from standard input, with no prompt.")
@click.option("--replace", is_flag=True, help="Give an existing user a new password and these rights.")
@line_option
def add(name: str, rights: tuple[str, ...], password_stdin: bool, replace: bool, line: Line) -> None:
    """Add a user. Only a hash of the password is kept."""
    if password_stdin:
        try:
            password = sys.stdin.buffer.readline(4096).decode("utf-8-sig").rstrip("\r\n")
        except UnicodeDecodeError:
            raise MillsideError("the password must be UTF-8 text") from None
    else:
        password = click.prompt("Password", hide_input=True, confirmation_prompt=True, err=True)
    person = Users(line.state_dir).add(name, password, rights, replace=replace)
    click.echo(f"{person.name} may {_powers(person)}.")
    if not rights:
        note("To allow the fallback switch, run this again with --replace --right fallback.")


@user.command()
@click.argument("name")
@line_option
def remove(name: str, line: Line) -> None:
    """Remove a user. A fallback that the user switched on stays on."""
    Users(line.state_dir).remove(name)
    click.echo(f"Removed {name}.")


@user.command("list")
@line_option
@json_option
def list_users(line: Line, as_json: bool) -> None:
    """List the users and their rights."""
    people = Users(line.state_dir).read().values()
    if as_json:
        click.echo(
            json.dumps([{"name": person.name, "rights": person.rights} for person in people], indent=2)
        )
    else:
        lines = [f"{person.name:<20} may {_powers(person)}" for person in people]
        click.echo("\n".join(lines) or "There are no users; `millside user add` makes one.")
