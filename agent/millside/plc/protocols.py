"""The one place that knows every protocol. A line imports only its own protocol's library."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import Annotated, Any

from pydantic import BeforeValidator, ValidationInfo

from millside.config.plc import Plc
from millside.core.line import Line
from millside.plc.driver import CALL_S, Driver
from millside.plc.modbus.settings import ModbusPlc
from millside.plc.opcua.settings import OpcUaPlc
from millside.plc.s7.settings import S7Plc

PROTOCOLS: dict[str, type[Plc]] = {plc.scheme: plc for plc in (OpcUaPlc, S7Plc, ModbusPlc)}

Connect = Callable[[], AbstractAsyncContextManager[Driver]]


def _read_section(section: Any, info: ValidationInfo) -> Plc:
    if isinstance(section, Plc):
        return section
    url = section.get("url") if isinstance(section, dict) else ""
    protocol = PROTOCOLS.get(str(url).partition("://")[0], OpcUaPlc)
    context = {**(info.context or {}), "check_node": partial(protocol.check_node, section)}
    return protocol.model_validate(section, context=context)


# OPC UA's section has the keys of the others too, so it stands for all in the schema.
AnyPlc = Annotated[OpcUaPlc | S7Plc | ModbusPlc, BeforeValidator(_read_section, OpcUaPlc)]


def connector(line: Line, call_s: float = CALL_S) -> Connect:
    """What opens one session after another. `call_s` is how long a call may take."""
    if isinstance(line.plc, S7Plc):
        from millside.plc.s7.driver import S7Driver

        return partial(S7Driver, line.plc, call_s)
    if isinstance(line.plc, ModbusPlc):
        from millside.plc.modbus.driver import ModbusDriver

        return partial(ModbusDriver, line.plc, call_s)
    from millside.plc.opcua.connector import Connector
    from millside.plc.opcua.driver import open_driver

    return partial(open_driver, Connector(line, call_s))
