"""Every decision, from values alone: no I/O and no clock."""
