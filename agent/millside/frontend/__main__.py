"""`python -m millside.frontend LINE.yaml`. The agent starts it, and raises an alarm whenever it has ended."""

import asyncio
import ctypes
import gc
import logging
import os
import signal
import sys
from contextlib import AsyncExitStack, suppress
from pathlib import Path

from millside.core.line import Line
from millside.errors import MillsideError
from millside.frontend.controls import Controls
from millside.frontend.ports import listen
from millside.frontend.reports import AgentReports
from millside.journal.state_folder import locate
from millside.linefile import fingerprint, load_line
from millside.service import host
from millside.system import processes

log = logging.getLogger("millside.frontend")

NICENESS = 10


def check_ports(line: Line) -> None:
    """Before the slow imports, so that the agent's alarm comes at once and each new attempt costs little."""
    for name, settings in (("web", line.web), ("opcua", line.opcua)):
        if settings:
            listen(name, settings).close()


async def serve(line: Line, line_hash: str) -> None:
    """Each part is imported only if it is configured: the OPC UA server alone takes 50 MB."""
    reports, controls = AgentReports(line, line_hash), Controls(line)
    jobs = [reports.follow]
    async with AsyncExitStack() as parts:
        if line.opcua:
            from millside.frontend.opcua.server import serve_opcua

            jobs.append(await parts.enter_async_context(serve_opcua(line.opcua, reports, controls)))
        if line.mqtt and line.mqtt.sparkplug:
            from millside.frontend.sparkplug.node import EdgeNode

            jobs.append(EdgeNode(line.mqtt, line.mqtt.sparkplug, reports).run)
        if line.web:  # last, as the others' start would leave a browser waiting
            from millside.frontend.web.server import serve_web

            jobs += await parts.enter_async_context(serve_web(line.web, reports, controls))
        gc.collect()
        gc.freeze()
        with suppress(AttributeError):  # only glibc has it
            ctypes.CDLL(None).malloc_trim(0)  # hands back 10 MB that building the address space left behind
        stopping = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopping.set)
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(job()) for job in jobs]
            await stopping.wait()
            for task in tasks:
                task.cancel()  # Sparkplug then announces its death


def main(path: Path) -> None:
    processes.bind_to_parent()
    host.start_logging()
    try:
        os.nice(NICENESS)
    except PermissionError:
        log.warning("The web page and OPC UA server keep the agent's priority: `setpriority` is not allowed")
    try:
        line = load_line(path).model_copy(update={"state_dir": locate(path).state_dir})  # the agent's
        check_ports(line)
        asyncio.run(serve(line, fingerprint(path)))
    except* (MillsideError, OSError) as errors:
        log.error("The web page, OPC UA server and Sparkplug are not running: %s", errors.exceptions[0])
        sys.exit(1)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
