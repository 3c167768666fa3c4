"""The OPC UA client: a session, the values on the wire, and the request loop."""
