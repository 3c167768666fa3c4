"""`python -m millside.frontend LINE.yaml`. The agent starts it, and raises an alarm whenever it has ended."""

import asyncio
import ctypes
import gc
import logging
import os
import signal
import sys
from contextlib import suppress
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


async def serve(line: Line, line_hash: str) -> None:
    """Each part is imported only if it is configured: the OPC UA server alone takes 50 MB."""
    reports, controls, task = AgentReports(line, line_hash), Controls(line), asyncio.current_task()
    assert task
    async with asyncio.TaskGroup() as jobs:
        if line.opcua:
            from millside.frontend.opcua.server import start_opcua

            await start_opcua(line.opcua, reports, controls, jobs)
        if line.mqtt and line.mqtt.sparkplug:
            from millside.frontend.sparkplug.node import EdgeNode

            jobs.create_task(EdgeNode(line.mqtt, line.mqtt.sparkplug, reports).run())
        if line.web:  # last, as the others' start would leave a browser waiting
            from millside.frontend.web.server import start_web

            await start_web(line.web, reports, controls, jobs)
        jobs.create_task(reports.follow())
        gc.collect()
        gc.freeze()
        with suppress(AttributeError):  # only glibc has it
            ctypes.CDLL(None).malloc_trim(0)  # hands back 10 MB that building the address space left behind
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)


def main(path: Path) -> None:
    processes.bind_to_parent()
    host.start_logging()
    try:
        os.nice(NICENESS)
    except PermissionError:
        log.warning("The web page and OPC UA server keep the agent's priority: `setpriority` is not allowed")
    try:
        line = load_line(path).model_copy(update={"state_dir": locate(path).state_dir})  # the agent's
        for name, settings in (("web", line.web), ("opcua", line.opcua)):
            if settings:  # before the slow imports, so that the alarm comes at once and a retry costs little
                listen(name, settings).close()
        with suppress(asyncio.CancelledError):  # by SIGTERM, once Sparkplug has announced its death
            asyncio.run(serve(line, fingerprint(path)))
    except* (MillsideError, OSError) as errors:
        log.error("The web page, OPC UA server and Sparkplug are not running: %s", errors.exceptions[0])
        sys.exit(1)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
