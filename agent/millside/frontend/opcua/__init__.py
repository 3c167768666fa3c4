"""The agent's own OPC UA server."""
