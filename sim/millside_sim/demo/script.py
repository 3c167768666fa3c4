"""The demo from start to end."""

import asyncio
import secrets
import time
from contextlib import AsyncExitStack
from pathlib import Path

import click

from millside.errors import MillsideError
from millside.frontend.users import Users
from millside_sim.demo.broker import serve_broker
from millside_sim.demo.lineside import Station
from millside_sim.demo.office import MODELS, free_ports, go_live, make_bundle
from millside_sim.demo.processes import run
from millside_sim.plc.feed import Simulated
from millside_sim.plc.formatting import HEADING
from millside_sim.plc.opcua.access import PlcPki
from millside_sim.plc.program import simulated_plc

SEED = 1  # other coils than those of the history
STREAM_S = 6  # the coils are spread over about this long, so that the eye can follow
STAY_PAUSE_S = 4


class Demo:
    def __init__(self, folder: Path, coils: int, stay: bool) -> None:
        self.folder, self.coils, self.stay = folder, coils, stay
        self.stations: list[Station] = []
        self.complete = False

    async def run(self) -> None:
        (self.folder / "logs").mkdir()
        try:
            # The agents stop before their peers do. One that ends by itself ends the demo.
            async with AsyncExitStack() as self.servers, asyncio.TaskGroup() as self.tasks:
                await self._show()
        except* MillsideError as failures:
            raise failures.exceptions[0] from None

    async def _show(self) -> None:
        began = time.monotonic()
        click.echo("Millside on two simulated lines: a finishing mill (hsm) and a galvannealing line (cgl).")
        _heading("1. Simulate each plant's history, train and compile (the slow part)")
        await asyncio.gather(*(make_bundle(self.folder, kind) for kind in MODELS))
        _heading(
            "2. Start an MQTT broker, two simulated PLCs (encrypted OPC UA), and `millside run` for each"
        )
        agents = await self._start()
        _heading("3. Each PLC asks for its coils' setpoints")
        await self._stream()
        _heading("4. What the PLCs applied")
        for station in self.stations:
            station.report()
        _heading("5. Against each plant's own practice (SIMULATED: no evidence about a real plant)")
        click.echo((self.folder / "comparison.txt").read_text(), nl=False)
        click.echo(f"   Plots: {self.folder}/comparison.html")
        click.echo(f"\nDone in {time.monotonic() - began:.0f} s. Reports and logs are in {self.folder}")
        self.complete = True
        if self.stay:
            await self._stay()
        click.echo("`millside demo --stay` keeps the web pages up.")
        for agent in agents:
            agent.cancel()

    async def _start(self) -> list[asyncio.Task[None]]:
        broker, *ports = free_ports(7)
        heard, agents = await self.servers.enter_async_context(serve_broker(broker)), []
        for kind, own_ports in zip(MODELS, (ports[:3], ports[3:]), strict=True):
            line = go_live(self.folder, kind, broker, *own_ports)
            PlcPki(line).introduce()
            agent = run(self.folder, f"{kind}-agent", "run", "--config", f"{kind}.yaml", lasting=True)
            agents.append(self.tasks.create_task(agent))
            program = await self.servers.enter_async_context(simulated_plc(line, Simulated(line, SEED)))
            self.stations.append(Station(program, self.folder, heard))
        # The comparison ends before the coils start, so that it is not in their latency.
        comparing = run(self.folder, "comparison", module="millside_sim.demo.comparison")
        await asyncio.gather(comparing, *(station.wait_until_ready() for station in self.stations))
        for station in self.stations:
            click.echo(f"   {station.name}  PLC {station.line.plc.url}, web page {station.page.url}")
        return agents

    async def _stream(self) -> None:
        in_fallback = min(self.coils - 1, max(1, self.coils // 5))
        on = (self.coils - in_fallback + 1) // 2
        click.echo("   hsm  bending of stands F1-F7: Level 2's preset, plus a trim from the fourth bar on")
        click.echo("   cgl  strip temperature at the induction heater's outlet\n")
        click.secho(f"        {HEADING}", dim=True)
        for number in range(self.coils + 1):
            for wanted, at in ((True, on), (False, on + in_fallback)):
                if number == at:
                    click.secho(f"   millside fallback {'on' if wanted else 'off'}", bold=True)
                    await asyncio.gather(*(station.switch_fallback(wanted) for station in self.stations))
            for station in self.stations if number < self.coils else ():
                click.echo(f"   {await station.make_coil()}")
                await asyncio.sleep(min(0.25, STREAM_S / 2 / self.coils))

    async def _stay(self) -> None:
        password = secrets.token_hex(4)
        click.echo(
            f"\nCoils keep coming until Ctrl-C. The pages' fallback switch takes the login demo / {password}"
        )
        for station in self.stations:
            Users(station.line.state_dir).add("demo", password, ["fallback", "reset"])
            click.echo(f"   {station.name}  {station.page.url}")
        while True:
            await asyncio.sleep(STAY_PAUSE_S)
            for station in self.stations:
                await station.program.make_coil()
                station.heard.clear()


def _heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)
