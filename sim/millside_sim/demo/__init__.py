"""`millside demo`: both simulated lines, from a history file to setpoints on a PLC."""
