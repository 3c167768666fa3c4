"""The record of every coil and switch, and the questions that are put to it."""
