"""One line of the demo at work: its simulated PLC, its agent, and the check that the two agree."""

import socket
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import numpy as np

from millside.errors import MillsideError
from millside.system.status_socket import read_status
from millside_sim.demo.broker import Heard
from millside_sim.demo.processes import run, until
from millside_sim.plc.formatting import coil_text, summary_text
from millside_sim.plc.program import PlcCoil, Program


class Station:
    def __init__(self, program: Program, folder: Path, heard: Heard) -> None:
        assert program.line.web
        self.program, self.folder, self.heard = program, folder, heard
        self.line, self.name, self.page = program.line, program.line.line, program.line.web
        self.fallback = False
        self.coils: dict[bool, list[PlcCoil]] = {False: [], True: []}  # with the fallback off, and on

    async def wait_until_ready(self) -> None:
        await self._expect(self.program.has_agent, "the agent did not reach its PLC")
        await self._expect(self._is_whole, "the agent has no model or no broker")
        await self._expect(self._has_page, f"the web page at {self.page.url} did not come up")

    async def switch_fallback(self, on: bool) -> None:
        action = ("fallback", "on" if on else "off", "--reason", "demo", "--config", f"{self.name}.yaml")
        await run(self.folder, f"{self.name}-fallback", *action)
        self.fallback = on

    async def make_coil(self) -> str:
        coil = await self.program.make_coil()
        self.coils[self.fallback].append(coil)
        if coil.source:  # a late answer's message may be late too
            key = self.name, coil.coil_id
            await self._expect(lambda: key in self.heard, f"no MQTT message came for {coil.coil_id}")
            if not agree(coil, self.heard[key]):
                raise self._trouble(f"MQTT and the PLC disagree: {self.heard[key]} and {coil}")
        return f"{self.name}  {coil_text(self.line, coil)}"

    def report(self) -> None:
        coils = [*self.coils[False], *self.coils[True]]
        tally = Counter((coil.verdict, coil.source) for coil in coils)
        messages = sum(coil.source is not None for coil in coils)
        click.echo(f"   {self.name}  {summary_text(tally)}. MQTT messages that match: {messages}.")
        if complaint := shortcoming(self.coils[False], self.coils[True]):
            raise self._trouble(complaint)

    async def _expect(self, condition: Callable[[], object], complaint: str) -> None:
        if not await until(condition):
            raise self._trouble(complaint)

    def _trouble(self, complaint: str) -> MillsideError:
        return MillsideError(f"on {self.name}, {complaint}; the logs are in {self.folder / 'logs'}")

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
