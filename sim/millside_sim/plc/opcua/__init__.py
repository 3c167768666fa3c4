"""The simulated PLC's OPC UA server."""
