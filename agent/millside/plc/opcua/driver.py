"""The handshake's driver, on an OPC UA session."""

from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from functools import cache

from asyncua import ua

from millside.plc.driver import LinkError, Reading, TagType, Write
from millside.plc.opcua.session import NAMESPACES, Connector, Session, describe
from millside.plc.opcua.values import reading, tag_type, variant


class OpcUaDriver:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.resolve = cache(session.resolve)
        self.subscription: int | None = None

    def address(self, tag: str) -> ua.NodeId:
        return self.resolve(tag)

    async def read(self, tags: Sequence[str]) -> list[Reading]:
        with _as_link_errors():
            *values, namespaces = await self.session.read([*map(self.resolve, tags), NAMESPACES])
        known = self.session.namespaces
        if (namespaces.to_python() or [])[: len(known)] != known:
            raise LinkError("the PLC's namespaces have moved")
        return [reading(data) for data in values]

    async def write(self, writes: Sequence[Write]) -> None:
        with _as_link_errors():
            await self.session.write([(self.resolve(write.tag), variant(write)) for write in writes])

    async def types(self, tags: Sequence[str]) -> list[TagType]:
        nodes = [self.resolve(tag) for tag in tags]
        attributes = (ua.AttributeIds.Value, ua.AttributeIds.DataType, ua.AttributeIds.UserAccessLevel)
        with _as_link_errors():
            columns = [await self.session.read(nodes, attribute) for attribute in attributes]
        return [tag_type(*row) for row in zip(*columns, strict=True)]

    async def units(self, tags: Sequence[str]) -> list[str | None]:
        with _as_link_errors():
            return await self.session.units([self.resolve(tag) for tag in tags])

    async def subscribe(
        self, tags: Sequence[str], interval_ms: float, notify: Callable[[str, Reading], None]
    ) -> float | None:
        names = {self.resolve(tag): tag for tag in reversed(tags)}
        nodes = list(dict.fromkeys(map(self.resolve, tags)))
        try:
            if self.subscription is not None:
                old, self.subscription = self.subscription, None
                await self.session.client.uaclient.delete_subscriptions([old])
            self.subscription, *granted = await self.session.subscribe(
                nodes, interval_ms, lambda node, data: notify(names[node], reading(data))
            )
        except ua.UaStatusCodeError:  # polling will do; a dead session shows at the next read
            return None
        return max(granted)


@asynccontextmanager
async def open_driver(connector: Connector) -> AsyncIterator[OpcUaDriver]:
    with _as_link_errors():
        async with connector.session() as session:
            yield OpcUaDriver(session)


@contextmanager
def _as_link_errors() -> Iterator[None]:
    try:
        yield
    except ua.UaError as error:
        raise LinkError(describe(error)) from error
