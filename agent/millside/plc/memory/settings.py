"""The `plc` section of a line file whose tags are addresses."""

import re
from abc import abstractmethod
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal
from urllib.parse import parse_qsl, urlsplit

from pydantic import Field, field_validator

from millside.config.fields import AnyCase
from millside.config.plc import HOST, Plc
from millside.plc.memory.address import NUMBER_TYPES, Address


class AddressedPlc(Plc):
    default_port: ClassVar[int]
    url_options: ClassVar[dict[str, tuple[str, str]]]  # each with its default, and a pattern of what it takes

    security: Annotated[Literal["none"], AnyCase] = "none"
    poll_ms: Annotated[int, Field(ge=20, le=500)] = 40

    @staticmethod
    @abstractmethod
    def parse(node: str) -> Address:
        """Raises ValueError."""

    def address(self, node: str) -> Address:
        return self.parse(node)

    @classmethod
    def check_node(cls, section: Mapping[str, Any], node: str) -> None:
        cls.parse(node.replace("{}", "1"))

    @field_validator("url")
    @classmethod
    def _known_options(cls, url: str) -> str:
        options = "|".join(f"{name}=({takes})" for name, (_, takes) in cls.url_options.items())
        if not re.fullmatch(rf"{cls.scheme}://{HOST}/?(\?({options})(&({options}))*)?", url):
            defaults = "&".join(f"{name}={default}" for name, (default, _) in cls.url_options.items())
            raise ValueError(f"must be like {cls.scheme}://host:{cls.default_port}?{defaults}")
        _ = urlsplit(url).port  # raises for one that is too large
        return url

    @property
    def endpoint(self) -> tuple[str, int]:
        parts = urlsplit(self.url)
        return parts.hostname or "", parts.port or self.default_port

    def option(self, name: str) -> str:
        return dict(parse_qsl(urlsplit(self.url).query)).get(name, self.url_options[name][0])

    def overlap(self, node: str, other: str) -> bool:
        return "{}" not in node + other and self.parse(node).overlaps(self.parse(other))

    def unchecked_numbers(self) -> list[str]:
        sources = {f"inputs.{name}": tag for name, tag in self.inputs.items()}
        sources |= {f"result.{name}": tag for name, tag in self.result_tags.items() if name != "good"}
        quantities = {key: tag for key, tag in sources.items() if not (tag.map or tag.category)}
        return [
            key
            for key, tag in quantities.items()
            if not tag.range and self._holds_number(tag.node, tag.index)
        ]

    def _holds_number(self, node: str, index: int | None) -> bool:
        """A whole array of BYTE is text."""
        address = self.parse(node)
        return address.kind in NUMBER_TYPES and (address.length is None or index is not None)
