"""The commands that use the simulated plants."""
