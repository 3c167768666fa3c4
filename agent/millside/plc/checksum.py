"""The checksum with which a PLC tells a whole answer from one that a late write has mixed."""

import struct
import zlib
from collections.abc import Iterable

RAW = "surrogateescape"  # a PLC's text need not be UTF-8, and it must get its own bytes back


def checksum(sequence: int, valid: bool, coil_id: str, values: Iterable[float]) -> int:
    """CRC-32 without its top bit, so that it fits a DINT. An answer that is not valid has no values."""
    data = struct.pack("<I?", sequence & 0xFFFFFFFF, valid) + coil_id.encode(errors=RAW)
    if valid:
        data += b"".join(struct.pack("<f", value + 0.0) for value in values)  # a PLC cannot tell -0 from 0
    return zlib.crc32(data) & 0x7FFFFFFF
