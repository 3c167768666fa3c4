"""What S7 and Modbus share: a PLC that is plain memory, with no names, types or status."""
