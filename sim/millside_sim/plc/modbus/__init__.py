"""The simulated PLC's Modbus TCP server."""
