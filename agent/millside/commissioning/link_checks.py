"""The doctor's checks of certificates, the PLC and the MQTT broker."""

import asyncio
import statistics
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509

from millside.commissioning.access import remedy, visit, wanted_card
from millside.commissioning.check_tags import check_tags
from millside.commissioning.host_checks import named_files
from millside.core.diagnosis import Diagnosis, Level
from millside.core.faults import Fault
from millside.core.line import Line
from millside.errors import MillsideError
from millside.linefile.reading import dotted
from millside.mqtt.connection import BROKER_ERRORS, ConnectionRefused, LastWill, connected
from millside.plc.driver import CALL_S, Driver, LinkError
from millside.plc.opcua.certificates import longest_lived
from millside.plc.opcua.pki import HOLDERS, WARNING, Pki
from millside.plc.protocols import own_checks
from millside.plc.signals import DEAD_S
from millside.plc.values import good_value
from millside.system.status_socket import read_status

SHOWN_KEYS = 5
SLOW_CALL_MS = 100


async def certificates(line: Line) -> AsyncIterator[Diagnosis]:
    for check in own_checks(line).of_security(line):
        yield check
    for place, path in named_files(line).items():
        if place[0] != "plc" and place[-1] in ("cert_file", "ca_file"):
            yield _tls_certificate(dotted(place), path)
    for used in Pki(line).in_use():
        yield _dates(f"{used.role} certificate {used.fingerprint[:16]}", used.x509, HOLDERS[used.role][1])


def _tls_certificate(key: str, path: Path) -> Diagnosis:
    try:
        chain = x509.load_pem_x509_certificates(path.read_bytes())
    except (OSError, ValueError):
        return Diagnosis("fail", f"{key}: {path} is missing or not PEM", "Put a PEM certificate there.")
    # Any one authority of a list may be the one that is needed; of a chain, the first is ours.
    return _dates(key, longest_lived(chain) if key.endswith("ca_file") else chain[0], f"Replace {path}.")


def _dates(name: str, certificate: x509.Certificate, todo: str) -> Diagnosis:
    now, end = datetime.now(UTC), certificate.not_valid_after_utc
    if now < certificate.not_valid_before_utc:
        text = f"{name} is not valid before {certificate.not_valid_before_utc:%Y-%m-%d}"
        return Diagnosis("fail", text, "Check the clocks of this IPC and of the machine that made it.")
    if end < now:
        return Diagnosis("fail", f"{name} expired on {end:%Y-%m-%d}", todo)
    text = f"{name} is valid until {end:%Y-%m-%d}"
    return Diagnosis("warn", text, todo) if end - now < WARNING else Diagnosis("ok", text)


async def plc(line: Line) -> AsyncIterator[Diagnosis]:
    try:
        async with visit(line) as driver:
            yield await _pace(driver, line)
            async for check in own_checks(line).of_link(driver, line):
                yield check
            yield await _tags(driver, line)
            if line.plc.heartbeat:
                yield await _heartbeat(driver, line.plc.heartbeat)
    except LinkError as error:
        yield Diagnosis("fail", str(error), remedy(error, line))
    if line.mode == "live":
        yield _writes(line)


async def _pace(driver: Driver, line: Line) -> Diagnosis:
    inputs = list(dict.fromkeys(tag.node for tag in line.plc.inputs.values()))
    call_ms, inputs_ms = await _read_ms(driver, [line.plc.trigger]), await _read_ms(driver, inputs)
    text = f"{line.plc.url}: a call takes {call_ms:.1f} ms"
    text += f", and reading the inputs {inputs_ms:.1f} ms"
    todo = "Give the PLC's server more CPU time, or fewer clients. An array is read faster than single tags."
    if inputs_ms > 1000 * CALL_S:
        return Diagnosis("fail", f"{text}; the agent waits {1000 * CALL_S:g} ms at most", todo)
    return Diagnosis("warn", text, todo) if inputs_ms > SLOW_CALL_MS else Diagnosis("ok", text)


async def _read_ms(driver: Driver, tags: Sequence[str]) -> float:
    times = []
    for _ in range(3):
        began = time.perf_counter()
        await driver.read(tags)
        times.append(1000 * (time.perf_counter() - began))
    return statistics.median(times)


async def _tags(driver: Driver, line: Line) -> Diagnosis:
    card = None
    with suppress(MillsideError):  # the model's own check reports it
        card = wanted_card(line)
    rows = await check_tags(driver, line, card)
    levels: dict[Level, str] = {"fail": "fail", "warn": "are doubtful"}
    for level, verb in levels.items():
        if keys := [row.key for row in rows if row.level == level]:
            more = ", ..." if len(keys) > SHOWN_KEYS else ""
            text = f"{len(keys)} of {len(rows)} tags {verb}: {', '.join(keys[:SHOWN_KEYS])}{more}"
            return Diagnosis(level, text, "Run `millside tags check`.")
    return Diagnosis("ok", f"all {len(rows)} tags are there, and their types and values fit")


def _writes(line: Line) -> Diagnosis:
    """The doctor writes nothing, so only a running agent can tell whether writes work."""
    status = read_status(line.state_dir)
    if status and (alarm := status.alarm(Fault.PLC_WRITE)):
        return Diagnosis("fail", f"the agent's writes fail: {alarm.detail}", alarm.action)
    if status and status.links.plc and status.mode == "live":
        return Diagnosis("ok", "it takes the running agent's writes")
    todo = "Run this again once the agent runs live, and has its link."
    return Diagnosis("warn", "writing to it has not been tried", todo)


async def _heartbeat(driver: Driver, tag: str) -> Diagnosis:
    deadline, values = time.monotonic() + DEAD_S, set()
    while time.monotonic() < deadline:
        (beat,) = await driver.read([tag])
        values.add(repr(good_value(beat)))
        if len(values) > 1:
            return Diagnosis("ok", "its heartbeat moves")
        await asyncio.sleep(0.1)
    return Diagnosis("fail", f"its heartbeat has not moved in {DEAD_S:g} s", Fault.PLC_STOPPED.action)


async def broker(line: Line) -> AsyncIterator[Diagnosis]:
    """It connects just as the agent does."""
    if line.mqtt is None:
        return
    url, probe = line.mqtt.url, LastWill(f"{line.mqtt.topic}/doctor", "", retain=True)
    role = "dr" if read_status(line.state_dir) else ""  # with its own id, it would push a running agent out
    try:
        # An empty message leaves nothing behind, retained or not.
        async with connected(line.mqtt, role, will=probe) as connection:
            receipt = connection.publish(probe.topic, probe.payload)
            await connection.confirm([receipt])
    except BROKER_ERRORS as error:
        yield Diagnosis("fail", f"{url}: {error}", _broker_advice(error))
        return
    version = "5" if connection.reports_denials else "3.1.1"
    yield Diagnosis("ok", f"{url} accepts the connection, with MQTT {version}")
    allow = f"In the broker's access list, let this client publish to {line.mqtt.topic}/#."
    if receipt.denial:
        yield Diagnosis("fail", f"the broker denies {receipt.denial}", allow)
    if not connection.reports_denials:
        yield Diagnosis("warn", "with MQTT 3.1.1, a denied message is lost unnoticed", allow)
    if not connection.retains:
        advice = "Allow retained messages, or expect a new subscriber to wait a minute for the status."
        yield Diagnosis("warn", "the status is not retained", advice)


def _broker_advice(error: Exception) -> str:
    if isinstance(error, ConnectionRefused) and error.reason is None:
        return "Check mqtt.url and the broker's log. If it refuses retained messages, set mqtt.retain: false."
    if isinstance(error, ConnectionRefused) or "password" in str(error):
        return "Check mqtt.username, its password, mqtt.client_id, and the broker's access list."
    if "certificate" in str(error).lower() or "SSL" in str(error):
        return "Check mqtt.ca_file, mqtt.cert_file, and the name in the broker's certificate."
    return "Check mqtt.url, the firewall, and that the broker is running."
