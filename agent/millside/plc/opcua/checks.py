"""What `doctor` and `tags check` ask only of OPC UA."""

import time
from collections.abc import AsyncIterator, Collection
from datetime import datetime

from asyncua import ua

from millside.core.diagnosis import CLOCK_SLACK_S, Diagnosis
from millside.core.line import Line
from millside.plc.opcua.driver import OpcUaDriver
from millside.plc.opcua.settings import opcua_keys

SERVER_TIME = ua.NodeId(ua.Int32(ua.ObjectIds.Server_ServerStatus_CurrentTime))
SLOW_MS = 400


async def of_link(driver: OpcUaDriver, line: Line) -> AsyncIterator[Diagnosis]:
    (data,) = await driver.session.read([SERVER_TIME])
    if isinstance(plc_time := data.to_python(), datetime):
        yield _skew(plc_time.timestamp() - time.time())
    yield await _intervals(driver, line)


async def of_tags(driver: OpcUaDriver, line: Line, strays: Collection[str]) -> dict[str, Diagnosis]:
    """The PLC states each tag's type and status, so the general checks are enough."""
    return {}


def of_security(line: Line) -> list[Diagnosis]:
    plc, todo = opcua_keys(line.plc), "Take `security: none` out if the PLC allows."
    if plc.security != "none":
        return []
    in_clear = ["the PLC's password may cross the network in clear"] if plc.password_in_clear else []
    return [Diagnosis("warn", text, todo) for text in ("the PLC link is not encrypted", *in_clear)]


def _skew(ahead_s: float) -> Diagnosis:
    direction = "ahead" if ahead_s > 0 else "behind"
    if abs(ahead_s) <= CLOCK_SLACK_S:
        return Diagnosis("ok", f"its clock is {abs(ahead_s):.1f} s {direction}")
    todo = "The agent does not mind, but its logs and the PLC's will not line up. Give both one time server."
    return Diagnosis("warn", f"its clock is {abs(ahead_s) / 60:,.0f} minutes {direction}", todo)


async def _intervals(driver: OpcUaDriver, line: Line) -> Diagnosis:
    asked = line.plc.interval_ms
    granted = await driver.subscribe([line.plc.trigger], asked, lambda *_: None)
    if granted is None:
        text = "it refuses a subscription to the trigger, so the agent would poll"
        return Diagnosis("warn", text, "Check plc.trigger, and the PLC's limit of subscriptions.")
    text = f"asked for an interval of {asked} ms, and got {granted:g} ms"
    delay_ms = min(2 * granted, line.plc.poll_ms)  # one interval to sample, and one to publish
    if delay_ms < SLOW_MS:
        return Diagnosis("ok", text)
    text += f", so a request may wait {delay_ms:g} ms of an answer's {1000 * line.answer_life_s:g} ms"
    return Diagnosis("warn", text, "Lower the PLC's minimum intervals, or plc.poll_ms.")
