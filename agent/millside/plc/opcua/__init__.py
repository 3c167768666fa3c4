"""The OPC UA driver: sessions with the PLC, and its values on the wire."""
