"""A simulated PLC: an OPC UA server for any line file, with the rules of the blocks in configs/plc."""
