"""The simulated PLC's S7 server."""
