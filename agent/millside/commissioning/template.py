"""A line file to start from, and the JSON Schema with which editors complete it."""

import json
import math
import os
import re
from pathlib import Path
from typing import Any

import yaml
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core.core_schema import ListSchema

from millside.bundle.manifest import read_manifest
from millside.commissioning.export_tags import text_inputs
from millside.commissioning.fixed_layout import lay_out
from millside.core.formatting import number_text
from millside.core.model_card import Card, CardInput
from millside.errors import MillsideError
from millside.linefile import Place, parse_line
from millside.linefile.editing import inline, with_values, write_new
from millside.linefile.schema import line_model
from millside.plc.layout import plc_tags
from millside.plc.protocols import ADDRESSED
from millside.system.files import shipped_folder, write_atomically
from millside.text import number_in

SCHEMA_FILE = "line.schema.json"
SCHEMA_ID = "urn:millside:line-file"


class _ForYaml(GenerateJsonSchema):
    def list_schema(self, schema: ListSchema) -> dict[str, Any]:
        generated = super().list_schema(schema)
        if generated["items"] == {"type": "string"}:  # class 3 is written without quotes
            generated["items"] = {"type": ["string", "number"]}
        return generated

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def schema() -> dict[str, Any]:
    head = {"$schema": _ForYaml.schema_dialect, "$id": SCHEMA_ID}
    return head | line_model().model_json_schema(schema_generator=_ForYaml)


def write_line(
    kind: str, name: str, protocol: str, out: Path, bundle: Path | None, limits: tuple[float, ...] | None
) -> None:
    text = (shipped_folder("configs") / f"{kind}.yaml").read_text("utf-8")
    changes: dict[Place, str] = {
        ("line",): name,
        ("mode",): "shadow",
        ("bundle",): os.path.relpath(bundle, out.parent) if bundle else f"bundles/{name}",
        ("state_dir",): f"state/{name}",
    }
    text = with_values(text, changes).replace(f"topic: plant/{kind}", f"topic: plant/{name}")
    card = read_manifest(bundle).card if bundle else None
    if card:
        text = _for_bundle(text, name, card)
    if limits:
        text = re.sub(r"(?m)^  limits: \[.*?\]", "  limits: [{:.15g}, {:.15g}]".format(*limits), text)
    if protocol in ADDRESSED:
        text = _with_addresses(text, protocol, card)
    write_new(out, f"# yaml-language-server: $schema={SCHEMA_FILE}\n{text}")
    beside = out.with_name(SCHEMA_FILE)
    if not beside.exists() or SCHEMA_ID.encode() in beside.read_bytes():
        write_atomically(beside, json.dumps(schema(), indent=1).encode())


def _with_addresses(text: str, protocol: str, card: Card | None) -> str:
    line = parse_line(yaml.safe_load(text), Path())
    _, text = lay_out(text, line, plc_tags(line, text_inputs(card)), ADDRESSED[protocol])
    if "campaign" in line.plc.inputs and not card:  # over OPC UA it may be text, so it has no range there
        text = with_values(text, {("plc", "inputs", "campaign", "range"): [0, 999_999]})
    return re.sub(r"\bs=\w+", "ADDRESS", text)  # in the examples that are commented out


def _for_bundle(text: str, name: str, card: Card) -> str:
    if card.line not in (None, name):
        raise MillsideError(f"the bundle was made for line {card.line}: add --name {card.line}")
    if card.target:
        text += (
            f"history: {{target: {inline(card.target)}}}".ljust(31) + " # the column that `train` learns\n"
        )
    inputs = "".join(map(_input, card.inputs))
    return re.sub(r"(?m)^  inputs:\n(    .*\n)+", lambda _: f"  inputs:\n{inputs}", text)


def _input(spec: CardInput) -> str:
    keys, known = "", "no training range: add a `range`"
    if spec.categories is not None:
        is_coded = all(number_in(category) is not None for category in spec.categories)
        keys, known = (", category: true", "a code") if is_coded else ("", "text")
    elif spec.low is not None and spec.high is not None:
        known = f"trained on {number_text(spec.low)} to {number_text(spec.high)}"
        if span := _plausible_range(spec):
            keys = ", range: [{:.10g}, {:.10g}]".format(*span)
    mapping = f"    {inline(spec.name)}: {{node: {inline(f's={spec.name}')}{keys}}}"
    return f"{mapping:<70} # {known}\n"


def _plausible_range(spec: CardInput) -> tuple[float, float] | None:
    """Half as wide again as the training range on each side, in round figures, and never down to a dead 0."""
    widest = spec.believable()
    if widest is None:
        return None
    low, high = spec.allowed(0.5) or widest
    low, high = max(low, widest[0], 0 if spec.low == 0 else -math.inf), min(high, widest[1])
    size = min(high - low, low) if low > 0 else high - low
    step = 10.0 ** math.floor(math.log10(size) - 1)
    return math.floor(low / step) * step, math.ceil(high / step) * step
