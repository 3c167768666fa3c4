"""Files, processes, clocks and sockets of the machine that the agent runs on."""
