"""The link to the PLC: the handshake, and the driver that carries it."""
