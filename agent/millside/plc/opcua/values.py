"""asyncua's values and types, as the handshake's."""

from asyncua import ua

from millside.plc.driver import Reading, TagType, Write

BUILT_IN_TYPES = range(1, 16)


def reading(data: ua.DataValue) -> Reading:
    value = data.to_python()
    if isinstance(value, list) and data.Value:
        value = ua.flatten(value) or []  # a matrix, row after row
        if data.Value.VariantType == ua.VariantType.Byte:
            value = bytes(value)
    if data.StatusCode is None or data.StatusCode.value == 0:
        return Reading(value)
    good = data.StatusCode.value >> 30 == 0  # by severity, since Good has many flavours
    return Reading(value, good, data.StatusCode.name)


def tag_type(data: ua.DataValue, declared: ua.DataValue, access: ua.DataValue) -> TagType:
    """From a node's Value, DataType and UserAccessLevel."""
    value, type_id = reading(data).value, declared.to_python()
    if type_id is None:
        return TagType("", missing=reading(declared).why)
    kind = data.Value.VariantType if data.Value else ua.VariantType.Null
    if type_id.NamespaceIndex == 0 and type_id.Identifier in BUILT_IN_TYPES:
        kind = ua.VariantType(type_id.Identifier)
    elif kind == ua.VariantType.Null and type_id.NamespaceIndex:
        kind = ua.VariantType.ExtensionObject  # a type of the PLC's own, with no value to tell more
    writable = (access.to_python() or 0) & ua.AccessLevel.CurrentWrite.mask
    is_array = isinstance(value, list) or (isinstance(value, bytes) and kind == ua.VariantType.Byte)
    return TagType(kind.name, len(value) if is_array else None, bool(writable))


def member_type(data: ua.DataValue) -> TagType:
    """A member is never written: writing its whole structure back could undo a change by the PLC."""
    assert data.Value
    length = len(data.Value.Value) if data.Value.is_array else None
    return TagType(data.Value.VariantType.name, length, writable=False)


def variant(write: Write, sent: ua.Variant | None) -> ua.Variant:
    """In the form that the PLC itself `sent`: a Byte array may be a ByteString, and an array a matrix."""
    value, kind = write.value, ua.VariantType[write.type.name]
    if kind == ua.VariantType.Byte and isinstance(value, bytes):
        if sent and sent.VariantType == ua.VariantType.ByteString:
            return ua.Variant(value, sent.VariantType)
        value = list(value)
    return ua.Variant(value, kind, sent.Dimensions if sent and isinstance(value, list) else None)
