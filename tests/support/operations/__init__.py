"""The fault suite for what people do to a running line. It runs in one process, on a clock that skips waits.

`stage` runs the real service, worker, journal and commands. `plants` has a line for each law, and says what
its PLC should get. `program` is the PLC's half of the handshake. `shift` draws the acts, and judges.
`wire` puts a real S7 or Modbus server between the two.
"""
