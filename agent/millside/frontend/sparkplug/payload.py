"""Sparkplug B's protobuf payload, as far as it is used here. The field numbers are the specification's."""

import time
from typing import Any

from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.message import DecodeError

from millside.frontend.points import Kind

REBIRTH = "Node Control/Rebirth"
MAX_COMMAND = 4096
Metric = dict[str, Any]  # by the names of its fields
# kind -> its datatype, and the field that holds its value
DATATYPES: dict[Kind, tuple[int, str]] = {
    "Int32": (3, "int_value"),
    "Int64": (4, "long_value"),
    "Double": (10, "double_value"),
    "Boolean": (11, "boolean_value"),
    "String": (12, "string_value"),
    "DateTime": (13, "long_value"),
}
# message -> "type name number" for each field; * marks one that repeats
MESSAGES = {
    "Payload": "uint64 timestamp 1, *Metric metrics 2, uint64 seq 3",
    "Metric": "string name 1, uint64 timestamp 3, uint32 datatype 4, bool is_historical 5, bool is_null 7, "
    "PropertySet properties 9, uint32 int_value 10, uint64 long_value 11, double double_value 13, "
    "bool boolean_value 14, string string_value 15",
    "PropertySet": "*string keys 1, *PropertyValue values 2",
    "PropertyValue": "uint32 type 1, string string_value 8",
}


def _payload_class() -> Any:
    schema = descriptor_pb2.FileDescriptorProto(name="sparkplug_b.proto")
    kinds = descriptor_pb2.FieldDescriptorProto
    for message, fields in MESSAGES.items():
        described = schema.message_type.add(name=message)
        for kind, name, number in map(str.split, fields.split(",")):
            field = described.field.add(name=name, number=int(number))
            field.label = kinds.LABEL_REPEATED if kind[0] == "*" else kinds.LABEL_OPTIONAL
            if (kind := kind.lstrip("*")) in MESSAGES:
                field.type, field.type_name = kinds.TYPE_MESSAGE, kind
            else:
                field.type = kinds.Type.Value(f"TYPE_{kind.upper()}")
    return message_factory.GetMessages([schema])["Payload"]


_Payload = _payload_class()


def metric(name: str, kind: Kind, value: Any, at: float, unit: str = "") -> Metric:
    datatype, field = DATATYPES[kind]
    fields: Metric = {"name": name, "datatype": datatype, "timestamp": round(at * 1000)}
    if unit:
        fields["properties"] = {
            "keys": ["engUnit"],
            "values": [{"type": DATATYPES["String"][0], "string_value": unit}],
        }
    if value is None:
        return fields | {"is_null": True}
    if kind in ("Int32", "Int64"):
        value %= 1 << int(kind[3:])  # the fields are unsigned
    return fields | {field: round(value * 1000) if kind == "DateTime" else value}


def encode(metrics: list[Metric], seq: int | None) -> bytes:
    payload = _Payload(timestamp=round(time.time() * 1000), metrics=metrics, seq=seq)
    return bytes(payload.SerializeToString())


def asks_for_rebirth(command: bytes) -> bool:
    try:
        metrics = _Payload.FromString(command).metrics if len(command) <= MAX_COMMAND else []
    except DecodeError:
        return False
    return any(m.name == REBIRTH and m.boolean_value for m in metrics)
