"""What an engineer uses before a line runs: a line file to start from, the PLC's tags, and checks."""
