"""The `plc` section of a line file whose tags are addresses."""

import re
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Self
from urllib.parse import parse_qsl, urlsplit

from pydantic import Field, field_validator, model_validator

from millside.config.fields import AnyCase
from millside.config.plc import HOST, Input, Plc
from millside.plc.layout import signal_nodes
from millside.plc.memory.address import NUMBER_TYPES, Address


@dataclass
class LayoutSlot:
    """One tag of a fixed layout."""

    name: str
    kind: str
    count: int | None  # of an array's elements, or of a STRING's characters
    writer: str
    node: str = ""  # once it is placed

    @property
    def type_text(self) -> str:
        return f"{self.kind}[{self.count}]" if self.count else self.kind


class AddressedPlc(Plc):
    default_port: ClassVar[int]
    url_options: ClassVar[dict[str, tuple[str, str]]]  # each with its default, and a pattern of what it takes

    security: Annotated[Literal["none"], AnyCase] = "none"
    poll_ms: Annotated[int, Field(ge=20, le=500)] = 40

    @staticmethod
    @abstractmethod
    def parse(node: str) -> Address:
        """Raises ValueError."""

    @classmethod
    @abstractmethod
    def place(cls, slots: list[LayoutSlot], present: Plc) -> None:
        """Gives each slot its address, one after the other."""

    @classmethod
    @abstractmethod
    def declare(cls, slots: list[LayoutSlot]) -> str:
        """The placed slots, as a file for the PLC's programmer."""

    @abstractmethod
    def slips(self, address: Address) -> dict[str, Address]:
        """What may have been meant, by the usual mistakes."""

    @classmethod
    def example_url(cls, host: str) -> str:
        defaults = "&".join(f"{name}={default}" for name, (default, _) in cls.url_options.items())
        return f"{cls.scheme}://{host}:{cls.default_port}?{defaults}"

    def address(self, node: str) -> Address:
        return self.parse(node)

    @classmethod
    def check_node(cls, section: Mapping[str, Any], node: str) -> None:
        first = cls.parse(node.replace("{}", "1"))
        if "{}" in node and first.overlaps(cls.parse(node.replace("{}", "2"))):
            raise ValueError(f"{node!r} lays each stand over the next: map an array, such as REAL[7]")

    @field_validator("url")
    @classmethod
    def _known_options(cls, url: str) -> str:
        options = "|".join(f"{name}=({takes})" for name, (_, takes) in cls.url_options.items())
        if not re.fullmatch(rf"{cls.scheme}://{HOST}/?(\?({options})(&({options}))*)?", url):
            raise ValueError(f"must be like {cls.example_url('host')}")
        _ = urlsplit(url).port  # raises for one that is too large
        return url

    @model_validator(mode="after")
    def _each_stand_has_an_address(self) -> Self:
        for node in (*signal_nodes(self).values(), *(tag.node for tag in self.sources.values())):
            self.parse(node)
        return self

    @property
    def endpoint(self) -> tuple[str, int]:
        parts = urlsplit(self.url)
        return parts.hostname or "", parts.port or self.default_port

    def option(self, name: str) -> str:
        return dict(parse_qsl(urlsplit(self.url).query)).get(name, self.url_options[name][0])

    def overlap(self, node: str, other: str) -> bool:
        return "{}" not in node + other and self.parse(node).overlaps(self.parse(other))

    def unchecked_numbers(self) -> list[str]:
        return [key for key, tag in self.sources.items() if key != "result.good" and self._lacks_range(tag)]

    def _lacks_range(self, tag: Input) -> bool:
        address = self.parse(tag.node)
        is_text = address.type_name == "Byte" and address.length and tag.index is None
        return address.kind in NUMBER_TYPES and not (is_text or tag.range or tag.map or tag.category)
