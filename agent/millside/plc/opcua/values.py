"""asyncua's values and types, as the handshake's."""

from asyncua import ua

from millside.plc.driver import Reading, TagType, Write

BUILT_IN_TYPES = range(1, 16)


def reading(data: ua.DataValue) -> Reading:
    value = data.to_python()
    if isinstance(value, list) and data.Value and data.Value.VariantType == ua.VariantType.Byte:
        value = bytes(value)
    if data.StatusCode is None or data.StatusCode.value == 0:
        return Reading(value)
    good = data.StatusCode.value >> 30 == 0  # by severity, since Good has many flavours
    return Reading(value, good, data.StatusCode.name)


def tag_type(data: ua.DataValue, declared: ua.DataValue, access: ua.DataValue) -> TagType:
    """From a node's Value, DataType and UserAccessLevel."""
    value, type_id = data.to_python(), declared.to_python()
    if type_id is None:
        return TagType("", missing=reading(declared).why)
    kind = data.Value.VariantType if data.Value else ua.VariantType.Null
    if type_id.NamespaceIndex == 0 and type_id.Identifier in BUILT_IN_TYPES:
        kind = ua.VariantType(type_id.Identifier)
    writable = (access.to_python() or 0) & ua.AccessLevel.CurrentWrite.mask
    return TagType(kind.name, len(value) if isinstance(value, list) else None, bool(writable))


def variant(write: Write) -> ua.Variant:
    value = write.value
    if write.type.name == "Byte" and isinstance(value, bytes):
        value = list(value)
    return ua.Variant(value, ua.VariantType[write.type.name])
