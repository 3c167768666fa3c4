"""All that runs in the agent, in one task group."""

import asyncio
import gc
import logging
from collections.abc import Coroutine
from contextlib import suppress
from functools import partial
from pathlib import Path

from millside.core.faults import Fault, Finding
from millside.core.line import Line
from millside.core.records import AGENT, Switch
from millside.core.state import fallback_switch
from millside.errors import MillsideError
from millside.linefile import fingerprint
from millside.plc.handshake import Handshake
from millside.plc.link import keep_linked
from millside.plc.protocols import connector
from millside.service import host
from millside.service.broadcast import Broadcast
from millside.service.coordinator import Coordinator
from millside.service.supervisor import stop
from millside.system import clock, processes

log = logging.getLogger(__name__)

TICK_S = 0.5
RENEWING_S, RECONNECTING_S = 20, 400  # how long a slow PLC may hold the request loop, on top of WatchdogSec
FIRST_LOAD_S = 5
CERTIFICATES_S = 60
FRONTEND_START_S = 5
FRONTEND_STOP_S = 0.8


async def serve(line: Line, path: Path) -> None:
    coordinator = Coordinator(line, fingerprint(path))
    log.info("Line %s starts in %s mode", line.line, line.mode)
    _resume(coordinator)
    stopping = asyncio.Event()
    host.on_stop(partial(asyncio.get_running_loop().call_soon_threadsafe, stopping.set))

    async with asyncio.TaskGroup() as group:
        tasks = []

        def start(name: str, job: Coroutine[None, None, None]) -> None:
            tasks.append(group.create_task(job, name=name))

        start("model", coordinator.supervisor.run())
        await asyncio.sleep(0.01)  # the worker loads its bundle while the protocol's library is imported
        from millside.mqtt.publisher import Publisher

        connect = connector(line)
        if line.mqtt:
            publisher = Publisher(
                line, line.mqtt, coordinator.status, coordinator.recorder.opened, coordinator.report_broker
            )
            coordinator.announcer.listeners.append(publisher.publish_answer)
            coordinator.announcer.fate_listeners.append(publisher.publish_fate)
            start("mqtt", publisher.run())
        if line.feeds:
            from millside.service.feeding import connect_feeds

            start("feeds", connect_feeds(coordinator))
        with suppress(TimeoutError):
            await asyncio.wait_for(coordinator.supervisor.settled.wait(), FIRST_LOAD_S)
        gc.collect()
        gc.freeze()  # a full collection over the start-up objects would take 70 ms
        start("plc", keep_linked(Handshake(line, coordinator), connect))
        start("upkeep", _keep_up(coordinator))
        start("certificates", _watch_certificates(coordinator))
        if line.web or line.opcua or (line.mqtt and line.mqtt.sparkplug):
            start("frontend", _keep_frontend(coordinator, path))
        host.notify("READY=1")

        await stopping.wait()
        host.notify("STOPPING=1")
        while running := [task for task in tasks if not task.done()]:
            for task in running:
                task.cancel()  # more than once if need be: asyncua swallows a cancellation here and there
            await asyncio.wait(running, timeout=1)
    coordinator.recorder.close()
    log.info("Stopped")


def _resume(coordinator: Coordinator) -> None:
    line, recorder = coordinator.line, coordinator.recorder
    recorder.check_clock()
    coordinator.upkeep()
    coordinator.announcer.recall_last_coil()
    setting = Switch("mode", True, "line file", f"line file {coordinator.line_hash}", line.mode)
    if recorder.state.switches.get("mode") != setting:
        recorder.record(setting)
    if fallback_switch("plc") in recorder.state.switches and not line.plc.fallback:
        recorder.record(Switch(fallback_switch("plc"), False, AGENT, "the tag is no longer mapped"))


async def _keep_up(coordinator: Coordinator) -> None:
    broadcast = Broadcast(coordinator)
    coordinator.announcer.listeners.append(broadcast.send)
    while True:
        await broadcast.listen()
        coordinator.upkeep()
        broadcast.send()
        patience_s = RECONNECTING_S if coordinator.plc_interval_ms is None else RENEWING_S
        if clock.steady() - coordinator.pulsed < patience_s:
            host.notify("WATCHDOG=1")
        await asyncio.sleep(TICK_S)


async def _watch_certificates(coordinator: Coordinator) -> None:
    from millside.plc.opcua.pki import Pki

    while True:
        try:
            in_use = Pki(coordinator.line).in_use()
            ends = [f"{c.role}: {c.x509.not_valid_after_utc:%Y-%m-%d}" for c in in_use if c.expiring]
        except (MillsideError, OSError) as error:
            ends = [str(error)]
        expiring = Finding.of(Fault.CERTIFICATE_EXPIRING, ", ".join(ends))
        coordinator.alarms.report_if(bool(ends), "pki", expiring)
        await asyncio.sleep(CERTIFICATES_S)


async def _keep_frontend(coordinator: Coordinator, path: Path) -> None:
    """The web page and the OPC UA server have a process of their own, as their clients can stall a loop."""
    pause_s = 1
    while True:
        command = processes.command("millside.frontend", path)
        process = await asyncio.create_subprocess_exec(*command, env=processes.environment())
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), FRONTEND_START_S)
            if process.returncode is None:
                coordinator.alarms.report("frontend")
                pause_s = 1
            ended = f"exit status {await process.wait()}"
            coordinator.alarms.report("frontend", Finding.of(Fault.PANEL_DOWN, ended))
        finally:
            try:
                with suppress(ProcessLookupError, TimeoutError):
                    process.terminate()  # so that Sparkplug can announce its death
                    await asyncio.wait_for(process.wait(), FRONTEND_STOP_S)
            finally:
                await stop(process)
        await asyncio.sleep(pause_s)
        pause_s = min(60, 2 * pause_s)
