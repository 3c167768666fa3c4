"""The doctor's checks of certificates and the PLC."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from datetime import UTC, datetime

from asyncua import ua
from cryptography import x509

from millside.bundle.manifest import read_manifest
from millside.commissioning.access import remedy, visit, wanted_bundle
from millside.commissioning.check_tags import Level, check_tags
from millside.commissioning.host_checks import CLOCK_SLACK_S, Check, named_files
from millside.core.faults import Fault
from millside.core.line import Line
from millside.errors import MillsideError
from millside.plc.driver import LinkError
from millside.plc.handshake import DEAD_S
from millside.plc.opcua.session import Session
from millside.plc.opcua.values import reading
from millside.plc.pki import WARNING, Pki
from millside.plc.values import good_value

SERVER_TIME = ua.NodeId(ua.Int32(ua.ObjectIds.Server_ServerStatus_CurrentTime))
SHOWN_KEYS = 5
SLOW_MS = 400


async def certificates(line: Line) -> AsyncIterator[Check]:
    pki = Pki(line)
    if line.plc.security == "none":
        yield Check("warn", "the PLC link is not encrypted", "Take `security: none` out if the PLC allows.")
    if line.plc.security != "none" or pki.certificate_path.exists():
        yield _dates("the agent's certificate", pki.own().x509, "Run `millside cert renew`.")
    for peer in pki.peers():
        if peer.trusted:
            todo = "Renew it at the peer, then run `millside cert trust` and `millside cert distrust`."
            yield _dates(f"{peer.role} certificate {peer.fingerprint[:16]}", peer.x509, todo)
    for place, path in named_files(line).items():
        if place[-1] in ("cert_file", "ca_file"):
            key = ".".join(map(str, place))
            try:
                chain = x509.load_pem_x509_certificates(path.read_bytes())
            except (OSError, ValueError):
                yield Check("fail", f"{key}: {path} is missing or not PEM", "Put a PEM certificate there.")
                continue
            # Any one authority of a list may be the one that is needed; of a chain, the first is ours.
            latest = max(chain, key=lambda certificate: certificate.not_valid_after_utc)
            yield _dates(key, latest if place[-1] == "ca_file" else chain[0], f"Replace {path}.")


def _dates(name: str, certificate: x509.Certificate, todo: str) -> Check:
    now, end = datetime.now(UTC), certificate.not_valid_after_utc
    if now < certificate.not_valid_before_utc:
        text = f"{name} is not valid before {certificate.not_valid_before_utc:%Y-%m-%d}"
        return Check("fail", text, "Check the clocks of this IPC and of the machine that made it.")
    if end < now:
        return Check("fail", f"{name} expired on {end:%Y-%m-%d}", todo)
    text = f"{name} is valid until {end:%Y-%m-%d}"
    return Check("warn", text, todo) if end - now < WARNING else Check("ok", text)


async def plc(line: Line) -> AsyncIterator[Check]:
    checks = []
    try:
        async with visit(line) as session:
            began = time.perf_counter()
            (plc_time,) = await session.read([SERVER_TIME])
            trip_ms = 1000 * (time.perf_counter() - began)
            checks.append(Check("ok", f"{line.plc.url} ({line.plc.security}) answers in {trip_ms:.1f} ms"))
            if isinstance(then := good_value(reading(plc_time)), datetime):
                checks += _clock_offset(then.timestamp() - time.time())
            checks.append(await _tags(session, line))
            checks.append(await _intervals(session, line))
            if line.plc.heartbeat:
                checks.append(await _heartbeat(session, session.resolve(line.plc.heartbeat)))
    except LinkError as error:
        checks.append(Check("fail", str(error), remedy(error)))
    for check in checks:
        yield check


def _clock_offset(offset_s: float) -> list[Check]:
    text = f"its clock is {abs(offset_s) / 60:,.0f} minutes {'ahead' if offset_s > 0 else 'behind'}"
    todo = "The agent does not mind, but its logs and the PLC's will not line up. Give both one time server."
    return [Check("warn", text, todo)] if abs(offset_s) > CLOCK_SLACK_S else []


async def _tags(session: Session, line: Line) -> Check:
    card = None
    with suppress(MillsideError):  # the model's own check reports it
        card = read_manifest(path).card if (path := wanted_bundle(line)) else None
    rows = await check_tags(session, line, card)
    levels: dict[Level, str] = {"fail": "fail", "warn": "are doubtful"}
    for level, verb in levels.items():
        if keys := [row.key for row in rows if row.level == level]:
            shown = ", ".join(keys[:SHOWN_KEYS]) + ", ..." * (len(keys) > SHOWN_KEYS)
            return Check(
                level, f"{len(keys)} of {len(rows)} tags {verb}: {shown}", "Run `millside tags check`."
            )
    return Check("ok", f"all {len(rows)} tags are good")


async def _intervals(session: Session, line: Line) -> Check:
    asked, trigger = line.plc.interval_ms, session.resolve(line.plc.trigger)
    try:
        _, publishing, sampling = await session.subscribe([trigger], asked, lambda *_: None)
    except ua.UaStatusCodeError as error:
        text = f"no subscription to the trigger ({ua.StatusCode(error.code).name}), so the agent would poll"
        return Check("warn", text, "Check plc.trigger, and the PLC's limit of subscriptions.")
    text = f"asked for {asked} ms; granted {sampling:g} ms sampling and {publishing:g} ms publishing"
    delay_ms, life_ms = min(sampling + publishing, line.plc.poll_ms), 1000 * line.answer_life_s
    if delay_ms < SLOW_MS:
        return Check("ok", text)
    text += f", so a request may wait {delay_ms:g} ms of the {life_ms:g} ms that an answer has"
    return Check("warn", text, "Lower the PLC's minimum intervals, or plc.poll_ms.")


async def _heartbeat(session: Session, node: ua.NodeId) -> Check:
    deadline, values = time.monotonic() + DEAD_S, set()
    while time.monotonic() < deadline:
        values.add(repr(good_value(reading((await session.read([node]))[0]))))
        if len(values) > 1:
            return Check("ok", "its heartbeat moves")
        await asyncio.sleep(0.1)
    return Check("fail", f"its heartbeat has not moved in {DEAD_S:g} s", Fault.PLC_STOPPED.action)
