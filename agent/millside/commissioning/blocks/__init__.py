"""The PLC's function blocks: read from their one source, fitted to a line, and written for each vendor."""
