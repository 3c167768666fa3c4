"""Builds the archive with which a line is installed on an IPC that has no network."""
