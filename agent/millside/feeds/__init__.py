"""Inputs and results from outside the PLC, matched by coil id. They are data, and never commands."""
