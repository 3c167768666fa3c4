"""The sections of the line file, as checked values."""
