"""One line of the demo at work: its simulated PLC, its agent, and the check that the two agree."""

import socket
from collections import Counter
from typing import Any

import click
import numpy as np

from millside.errors import MillsideError
from millside.system.status_socket import read_status
from millside_sim.demo.broker import Heard
from millside_sim.demo.processes import Processes
from millside_sim.plc.formatting import coil_text, summary_text
from millside_sim.plc.program import PlcCoil, Program


class Station:
    def __init__(self, program: Program, processes: Processes, heard: Heard) -> None:
        self.program, self.processes, self.heard = program, processes, heard
        assert program.line.web
        self.line, self.name, self.page = program.line, program.line.line, program.line.web
        self.fallback = False
        self.coils: dict[bool, list[PlcCoil]] = {False: [], True: []}  # with the fallback off, and on
        self.messages = 0

    async def wait_until_ready(self) -> None:
        await self.processes.until(self.program.has_agent, f"the {self.name} agent did not reach its PLC")
        await self.processes.until(self._is_whole, f"the {self.name} agent has no model or no broker")
        await self.processes.until(self._has_page, f"the web page at {self.page.url} did not come up")

    async def switch_fallback(self, on: bool) -> None:
        action = ("fallback", "on" if on else "off", "--reason", "demo", "--config", f"{self.name}.yaml")
        await self.processes.run(f"{self.name}-fallback", *action)
        self.fallback = on

    async def make_coil(self) -> str:
        coil = await self.program.make_coil()
        self.coils[self.fallback].append(coil)
        text = f"{self.name}  {coil_text(self.line, coil)}"
        if coil.source is None:  # the answer was late, so its message may be too
            return text
        key = self.name, coil.coil_id
        await self.processes.until(lambda: key in self.heard, f"no MQTT message came for {coil.coil_id}")
        message = self.heard.pop(key)
        if not agree(coil, message):
            raise MillsideError(f"MQTT and the PLC disagree on {coil.coil_id}: {message} and {coil}")
        self.messages += 1
        return text

    def report(self) -> None:
        coils = [*self.coils[False], *self.coils[True]]
        tally = Counter((coil.verdict, coil.source) for coil in coils)
        click.echo(f"   {self.name}  {summary_text(tally)}. MQTT messages that match: {self.messages}.")
        if trouble := shortcoming(self.coils[False], self.coils[True]):
            raise self.processes.trouble(f"on {self.name}, {trouble}")

    def _is_whole(self) -> bool:
        status = read_status(self.line.state_dir)
        return bool(status and status.source == "model" and status.links.mqtt)

    def _has_page(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((self.page.host, self.page.port)) == 0


def agree(coil: PlcCoil, message: dict[str, Any]) -> bool:
    """To the precision of the PLC's tags."""
    if (coil.source, coil.sequence) != (message["source"], message["sequence"]):
        return False
    return coil.setpoint is None or np.allclose(coil.setpoint, message["setpoint"], rtol=0, atol=0.01)


def shortcoming(ordinary: list[PlcCoil], in_fallback: list[PlcCoil]) -> str | None:
    """A late answer on a busy machine is shown, and is no failure. A wrong or missing one is."""
    if any(coil.verdict in ("mismatch", "outside_limits") for coil in ordinary + in_fallback):
        return "the PLC had to refuse an answer"
    if not any(coil.verdict == "applied" and coil.source == "model" for coil in ordinary):
        return "the PLC applied no setpoint from the model"
    sources = {coil.source for coil in in_fallback if coil.verdict == "applied"}
    return "the fallback did not bring the formula" if in_fallback and sources != {"formula"} else None
