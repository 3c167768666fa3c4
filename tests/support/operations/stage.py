"""The real service and commands, with stand-ins for the clocks, chance, OPC UA, threads and `exec`."""

import asyncio
import gc
import logging
import os
import random
import runpy
import selectors
import signal
import sys
import time
import traceback
from collections import deque
from contextlib import ExitStack, asynccontextmanager, suppress
from contextvars import ContextVar
from types import SimpleNamespace
from unittest.mock import patch

from click.testing import CliRunner

import millside.service.worker  # noqa: F401  (so that no worker has to import anything)
from millside.cli import millside as commands
from millside.core.status import Status
from millside.feeds import database
from millside.journal import state_folder
from millside.journal.database import JournalError
from millside.linefile import load_line
from millside.plc.opcua import connector
from millside.service import broadcast, host, main, recorder
from millside.system import clock
from millside.system.status_socket import socket_path
from tests.support.memory_plc import WALL, MemoryDriver
from tests.support.operations.wire import Wire

AGENT = ContextVar("the agent that a task belongs to")


class QuickLoop(asyncio.SelectorEventLoop):
    """Serves real sockets, and skips the time in which none has anything to say."""

    def __init__(self):
        self.seconds = 0.0
        selector = selectors.DefaultSelector()
        self._ready_sockets, selector.select = selector.select, self._skip
        super().__init__(selector)

    def _skip(self, seconds):
        ready = self._ready_sockets(0)
        if not ready:
            self.seconds += seconds
        return ready

    def time(self):
        return self.seconds


class ForkedProcess:
    """The model's worker, forked and not started afresh. No time passes while it works."""

    def __init__(self, command):
        module, *arguments = command[command.index("-m") + 1 :]
        (its_input, self._input), (output, its_output) = os.pipe(), os.pipe()
        self._status = None
        self.pid = os.fork()
        if not self.pid:
            self._run(module, arguments, its_input, its_output)
        os.close(its_input)
        os.close(its_output)
        self._output = os.fdopen(output, "rb")
        self.stdin = self.stdout = self.transport = self

    @staticmethod
    def _run(module, arguments, its_input, its_output):
        try:
            gc.freeze()  # the parent's files and sockets are not this process's to finalise
            os.dup2(its_input, 0)
            os.dup2(its_output, 1)
            os.closerange(3, 4096)
            sys.stdin, sys.stdout, sys.argv = os.fdopen(0), os.fdopen(1, "w"), [module, *arguments]
            sys.modules.pop(module, None)
            runpy.run_module(module, run_name="__main__")
        except BaseException:
            os.write(2, traceback.format_exc().encode())
        finally:
            os._exit(0)

    def write(self, data):
        with suppress(BrokenPipeError):
            os.write(self._input, data)

    def is_closing(self):
        return self._status is not None

    def get_write_buffer_size(self):
        return 0

    async def readline(self):
        return self._output.readline()

    async def readuntil(self):
        if not (line := self._output.readline()):
            raise asyncio.IncompleteReadError(b"", None)
        return line

    @property
    def returncode(self):
        return self._status

    def kill(self):
        if self._status is None:
            os.kill(self.pid, signal.SIGKILL)
            self._status = os.waitpid(self.pid, 0)[1]

    async def wait(self):
        if not self._output.closed:
            self._output.close()
            os.close(self._input)


class Session(MemoryDriver):
    def __init__(self, agent):
        super().__init__(agent.plc, deque(maxlen=1))
        self.agent, self.cable = agent, agent.cable

    def _check(self):
        if self.cable is not self.agent.cable:
            raise ConnectionError("the link is cut")

    async def read(self, tags):
        self._check()
        readings = await super().read(tags)
        self._check()
        return readings

    async def write(self, writes, deadline=None):
        self._check()
        self.agent.writes += 1
        await super().write(writes)


class StagedAgent:
    """What `millside run` does."""

    def __init__(self, stage, path, plc):
        self.stage, self.plc, self.writes = stage, plc, 0
        self.cable = object()  # another one ends the session, and None allows no new one
        self.line = load_line(path)
        self.resources = ExitStack()
        self.resources.enter_context(host.sole_agent(self.line, path))
        stage.starting = self
        clock.BOOTED = WALL + stage.clock_step
        AGENT.set(self)
        self.task = stage.loop.create_task(main.serve(self.line, path))
        stage.pass_time(0.2)

    @asynccontextmanager
    async def connect(self):
        if self.cable is None:
            raise ConnectionRefusedError
        link = Session(self)
        try:
            yield link
        finally:
            self.plc.sessions.remove(link)

    def die(self):
        """From this moment on, it writes nothing more to its PLC or its journal."""

        def dead(*_):
            raise JournalError("killed")

        self.cable, books = None, self.coordinator.recorder
        books.opened, books.close = dead, lambda: books.journal and books.journal.close()
        self.terminate()

    def stop(self, kill=False):
        self.die() if kill else self.terminate()
        with self.resources:
            self.stage.loop.run_until_complete(self.task)
            if server := self.broadcast.server:
                server.close()


class Stage(ExitStack):
    def __init__(self, seed):
        super().__init__()
        self.loop, self.agents_dice = QuickLoop(), random.Random(seed)
        self.clock_step = 0
        self.starting = self.wired = None
        self.crashes = []

    def __enter__(self):
        async def fork(*command, **_):
            return ForkedProcess(command)

        async def at_once(function, *arguments):
            return function(*arguments)

        async def connection(make_protocol, *_, **__):
            return Wire(self.wired, AGENT.get(), protocol := make_protocol()), protocol

        def thread(target, args, **_):
            return SimpleNamespace(start=lambda: target(*args), is_alive=lambda: False)

        def kept(name, kind):
            return lambda *given: setattr(self.starting, name, kind(*given)) or getattr(self.starting, name)

        for module, name, stand_in in [
            (time, "time", lambda: WALL + self.clock_step + self.loop.seconds),
            (time, "monotonic", self.loop.time),
            (random, "uniform", self.agents_dice.uniform),
            (random, "randint", self.agents_dice.randint),
            (clock, "steady", lambda: clock.BOOTED + self.loop.seconds),
            (clock, "BOOTED", WALL),
            (state_folder, "time", SimpleNamespace(monotonic=self.loop.time, sleep=self.pass_time)),
            (state_folder, "read_status", lambda folder: self.loop.run_until_complete(_status(folder))),
            (recorder, "LOCK_WAIT_S", 0),
            (host, "on_stop", lambda stop: setattr(self.starting, "terminate", stop)),
            (connector, "Connector", lambda *_: SimpleNamespace(session=self.starting.connect)),
            (self.loop, "create_connection", connection),
            (asyncio, "create_subprocess_exec", fork),
            (asyncio, "to_thread", at_once),
            (database, "threading", SimpleNamespace(Thread=thread)),
            (main, "gc", SimpleNamespace(collect=int, freeze=int)),
            (main, "Coordinator", kept("coordinator", main.Coordinator)),
            (main, "Broadcast", kept("broadcast", broadcast.Broadcast)),
            (logging.getLogger("millside"), "handlers", [SimpleNamespace(level=0, handle=self._logged)]),
            (logging.getLogger("millside"), "propagate", False),
        ]:
            self.enter_context(patch.object(module, name, stand_in))
        self.loop.set_exception_handler(lambda _, context: self.crashes.append(context))
        self.callback(self.loop.close)
        return self

    def _logged(self, record):
        if record.exc_info:
            self.crashes.append("".join(traceback.format_exception(*record.exc_info)))

    def pass_time(self, seconds):
        self.loop.run_until_complete(asyncio.sleep(seconds))

    def command(self, *arguments, config):
        return CliRunner().invoke(commands, [*map(str, arguments), "--config", str(config)])


async def _status(state_dir):
    """As `read_status`, which would block the very loop that must answer it."""
    try:
        with socket_path(state_dir) as path:
            reader, writer = await asyncio.open_unix_connection(path)
    except (FileNotFoundError, ConnectionError):
        return None
    text = await reader.readline()
    writer.close()
    await writer.wait_closed()
    return Status.from_json(text) if text else None
