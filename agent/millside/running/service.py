"""All that runs in the agent, in one task group."""

import asyncio
import gc
import logging
import signal
from collections.abc import Coroutine
from contextlib import suppress
from pathlib import Path

from millside.core.errors import MillsideError
from millside.core.faults import Fault, found
from millside.core.line import Line
from millside.core.mind import AGENT, fallback_switch
from millside.core.records import Switch
from millside.linefile import fingerprint
from millside.running import children, host
from millside.running.broadcast import Broadcast
from millside.running.desk import Desk
from millside.running.models import stop

log = logging.getLogger(__name__)

TICK_S = 0.5
FIRST_LOAD_S = 5
CERTIFICATES_S = 60
PANEL_SETTLES_S = 5


async def serve(line: Line, path: Path) -> None:
    desk = Desk(line, fingerprint(path), lambda: host.notify("WATCHDOG=1"))
    log.info("Line %s starts in %s mode", line.line, line.mode)
    _open_books(desk)
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)

    async with asyncio.TaskGroup() as group:
        tasks = []

        def start(name: str, job: Coroutine[None, None, None]) -> None:
            tasks.append(group.create_task(job, name=name))

        start("model", desk.models.run())
        await asyncio.sleep(0.01)  # the worker loads its bundle while this process imports asyncua
        from millside.plc.link import keep_linked
        from millside.running.mqtt import Publisher

        if line.mqtt:
            publisher = Publisher(desk, line.mqtt)
            desk.listeners.append(publisher.publish)
            start("mqtt", publisher.run())
        with suppress(TimeoutError):
            await asyncio.wait_for(desk.models.settled.wait(), FIRST_LOAD_S)
        gc.collect()
        gc.freeze()  # a full collection over the start-up objects would take 70 ms
        start("plc", keep_linked(desk))
        start("upkeep", _keep_up(desk))
        start("certificates", _watch_certificates(desk))
        if line.web or line.opcua or (line.mqtt and line.mqtt.sparkplug):
            start("panel", _keep_panel(desk, path))
        host.notify("READY=1")

        await stopping.wait()
        host.notify("STOPPING=1")
        while running := [task for task in tasks if not task.done()]:
            for task in running:
                task.cancel()  # more than once if need be: asyncua swallows a cancellation here and there
            await asyncio.wait(running, timeout=1)
    if desk.ledger.journal:
        desk.ledger.journal.close()  # merges the write-ahead log, so that the one file is a whole copy
    log.info("Stopped")


def _open_books(desk: Desk) -> None:
    desk.upkeep()
    line, switches = desk.line, desk.ledger.mind.switches
    setting = Switch("mode", True, "line file", f"line file {desk.line_hash}", line.mode)
    if switches.get("mode") != setting:
        desk.ledger.record(setting, durable=True)
    if fallback_switch("plc") in switches and not line.plc.fallback:
        desk.ledger.record(Switch(fallback_switch("plc"), False, AGENT, "the tag is no longer mapped"))


async def _keep_up(desk: Desk) -> None:
    broadcast = Broadcast(desk)
    desk.listeners.append(broadcast.send)
    while True:
        await broadcast.listen()
        desk.upkeep()
        broadcast.send()
        await asyncio.sleep(TICK_S)


async def _watch_certificates(desk: Desk) -> None:
    from millside.pki import Pki

    while True:
        try:
            ends = [f"{c.role}: {c.x509.not_valid_after_utc:%Y-%m-%d}" for c in Pki(desk.line).expiring()]
        except (MillsideError, OSError) as error:
            ends = [str(error)]
        desk.alarms.report("pki", *[found(Fault.CERTIFICATE_EXPIRING, ", ".join(ends))] * bool(ends))
        await asyncio.sleep(CERTIFICATES_S)


async def _keep_panel(desk: Desk, path: Path) -> None:
    """The web page and the OPC UA server have a process of their own, as their clients can stall a loop."""
    pause_s = 1
    while True:
        command = children.command("millside.panel", path)
        process = await asyncio.create_subprocess_exec(*command, env=children.environment())
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), PANEL_SETTLES_S)
            if process.returncode is None:
                desk.alarms.report("panel")
                pause_s = 1
            desk.alarms.report("panel", found(Fault.PANEL_DOWN, f"exit status {await process.wait()}"))
        finally:
            await stop(process)
        await asyncio.sleep(pause_s)
        pause_s = min(60, 2 * pause_s)
