"""A history table as the agent would have seen it, coil by coil."""
