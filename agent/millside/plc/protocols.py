"""The one place that knows every protocol. A line imports only its own protocol's library."""

from collections.abc import AsyncIterator, Callable, Collection
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import Annotated, Any, Protocol

from pydantic import BeforeValidator, ValidationInfo

from millside.config.plc import Plc
from millside.core.diagnosis import Diagnosis
from millside.core.line import Line
from millside.plc.driver import Driver
from millside.plc.memory.settings import AddressedPlc
from millside.plc.modbus.settings import ModbusPlc
from millside.plc.opcua.settings import OpcUaPlc
from millside.plc.s7.settings import S7Plc

ADDRESSED: dict[str, type[AddressedPlc]] = {"s7": S7Plc, "modbus": ModbusPlc}  # by the scheme of their URLs

Connect = Callable[[], AbstractAsyncContextManager[Driver]]


def _read_section(section: Any, info: ValidationInfo) -> Plc:
    if isinstance(section, Plc):
        return section
    url = section.get("url") if isinstance(section, dict) else ""
    scheme = str(url).partition("://")[0]
    protocol = ADDRESSED.get(scheme, OpcUaPlc)
    # With no protocol that it knows, only the URL is at fault.
    check_node = partial(protocol.check_node, section) if scheme == protocol.scheme else None
    return protocol.model_validate(section, context={**(info.context or {}), "check_node": check_node})


# OPC UA's section has the keys of the others too, so it stands for all in the schema.
AnyPlc = Annotated[OpcUaPlc | S7Plc | ModbusPlc, BeforeValidator(_read_section, OpcUaPlc)]


def connector(line: Line, visiting: bool = False) -> Connect:
    """What opens one session after another. A command that is `visiting` may be beside a running agent."""
    if isinstance(line.plc, S7Plc):
        from millside.plc.s7.driver import S7Driver

        return partial(S7Driver, line.plc)
    if isinstance(line.plc, ModbusPlc):
        from millside.plc.modbus.driver import ModbusDriver

        return partial(ModbusDriver, line.plc)
    from millside.plc.opcua.connector import Connector

    return Connector(line, visiting).session


class OwnChecks(Protocol):
    """A protocol's `checks.py`. Each function takes the driver of that protocol."""

    def of_security(self, line: Line) -> list[Diagnosis]: ...

    def of_link(self, driver: Any, line: Line) -> AsyncIterator[Diagnosis]: ...

    async def of_tags(self, driver: Any, line: Line, strays: Collection[str]) -> dict[str, Diagnosis]: ...


def own_checks(line: Line) -> OwnChecks:
    if isinstance(line.plc, OpcUaPlc):
        from millside.plc.opcua import checks

        return checks
    from millside.plc.memory import checks as memory_checks

    return memory_checks
