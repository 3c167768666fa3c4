import asyncio
import json

import click

from millside.cli.options import json_option, line_option
from millside.core.line import Line
from millside.core.records import Switch
from millside.errors import MillsideError
from millside.journal.database import Journal
from millside.journal.switches import shell_user
from millside.plc.driver import LINK_ERRORS, describe
from millside.plc.opcua.pki import HOLDERS, Certificate, Pki
from millside.plc.opcua.settings import OpcUaPlc


class ShowByDefault(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        bare = not args or (args[0].startswith("-") and args[0] not in ctx.help_option_names)
        return super().parse_args(ctx, ["show", *args] if bare else args)


@click.group(cls=ShowByDefault)
def cert() -> None:
    """Show, trust and renew OPC UA certificates. With no subcommand, show them."""


@cert.command()
@line_option
@json_option
def show(line: Line, as_json: bool) -> None:
    """List the agent's certificate and its peers', after asking the PLC for its own."""
    from millside.plc.opcua.connector import Connector

    if not (isinstance(line.plc, OpcUaPlc) or line.opcua):
        raise MillsideError(f"{line.plc.scheme} has no certificates, and this line has no OPC UA server")
    pki = Pki(line)
    own = pki.shown_to_plc()
    trouble = None
    try:
        asyncio.run(Connector(line).secured_client())
    except LINK_ERRORS as error:
        trouble = describe(error)
    known = [own, *pki.peers(), *pki.by_authority()]
    if as_json:
        click.echo(json.dumps(list(map(_describe, known)), indent=2))
        return
    for c in known:
        holder, renewal = HOLDERS[c.role]
        state = "" if c is own else ", trusted" if c.trusted else ", NOT TRUSTED"
        click.secho(f"{holder}{state}: {c.x509.subject.rfc4514_string()!r}", bold=True)
        click.echo(f"  SHA-256  {c.fingerprint}\n  SHA-1    {c.thumbprint}")
        click.echo(f"  Expires  {c.x509.not_valid_after_utc:%Y-%m-%d}")
        if not c.trusted:
            click.echo(f"  If the peer shows the same: millside cert trust {c.fingerprint[:16]}")
        elif c.expiring:
            click.echo(f"  RENEW IT NOW. {renewal}")
        if c is own and isinstance(line.plc, OpcUaPlc):
            click.echo(f"  Import {c.path} into the PLC's trusted clients.")
    if trouble:
        click.echo(f"{line.plc.url}: {trouble}")


@cert.command()
@click.argument("fingerprint")
@line_option
def trust(fingerprint: str, line: Line) -> None:
    """Accept the peer whose SHA-256 or SHA-1 fingerprint begins with FINGERPRINT."""
    _set_trust(line, fingerprint, True)


@cert.command()
@click.argument("fingerprint")
@line_option
def distrust(fingerprint: str, line: Line) -> None:
    """Stop accepting a peer, from its next connection on."""
    _set_trust(line, fingerprint, False)


@cert.command()
@line_option
@click.confirmation_option(prompt="The PLC must then be told to trust the new certificate. Go on?")
def renew(line: Line) -> None:
    """Replace the agent's own certificate and key."""
    if Pki(line).plc.cert_file and not line.opcua:
        raise MillsideError(f"the agent shows {Pki(line).plc.cert_file}, which only the plant's CA can renew")
    pki = Pki(line)
    pki.renew()
    _record(line, pki.own(), "renewed")
    click.echo(f"Import {pki.certificate_path} into the PLC's trusted clients, then restart the agent.")


def _set_trust(line: Line, fingerprint: str, trusted: bool) -> None:
    pki = Pki(line)
    certificate = pki.find(fingerprint)
    pki.set_trust(certificate, trusted)
    _record(line, certificate, "trusted" if trusted else "no longer trusted")


def _record(line: Line, certificate: Certificate, what: str) -> None:
    with Journal(line.state_dir, create=True) as journal:
        journal.append(
            Switch(f"certificate.{certificate.role}", True, shell_user(), what, certificate.fingerprint)
        )
    click.echo(f"{HOLDERS[certificate.role][0]} {certificate.fingerprint}: {what}.")


def _describe(certificate: Certificate) -> dict[str, str | bool]:
    return {
        "role": certificate.role,
        "trusted": certificate.trusted,
        "subject": certificate.x509.subject.rfc4514_string(),
        "fingerprint": certificate.fingerprint,
        "thumbprint": certificate.thumbprint,
        "expires": f"{certificate.x509.not_valid_after_utc:%Y-%m-%d}",
        "expiring": certificate.expiring,
        "path": str(certificate.path),
    }
