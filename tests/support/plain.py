"""A second PLC, on asyncua, that does the least it may: no optional tags, and it never clears an answer."""

import asyncio
import threading

from asyncua import Server, ua

from tests.support import free_port, wait_for

TAGS = {
    **dict.fromkeys(["ReqSeq", "RspSeq"], ("UInt16", 0)),
    **dict.fromkeys(["CoilId", "CoilIdEcho"], ("UInt32", 0)),
    **dict.fromkeys(["Speed", "Coating"], ("Int16", 0)),
    **dict.fromkeys(["Thickness", "Setpoint"], ("Double", 0.0)),
    **dict.fromkeys(["Source", "Valid"], ("Byte", 0)),
}
# The changes that turn the test line into the smallest line file.
SMALLEST = dict.fromkeys(["begin", "heartbeat", "fallback", "ack", "result"])
SMALLEST["outputs"] = dict.fromkeys(["checksum", "reason", "heartbeat"])


class PlainPlc:
    def __init__(self):
        self.port = free_port()
        self.loop = asyncio.new_event_loop()
        self.thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self.thread.start()
        self._call(self._start())

    def _call(self, job):
        return asyncio.run_coroutine_threadsafe(job, self.loop).result(120)

    async def _start(self):
        self.server = server = Server()
        await server.init()
        server.set_endpoint(f"opc.tcp://127.0.0.1:{self.port}")
        server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
        space, self.nodes = await server.register_namespace("urn:plant:plc"), {}
        for name, (kind, value) in TAGS.items():
            node = ua.NodeId(name, space)
            self.nodes[name] = await server.nodes.objects.add_variable(
                node, name, value, ua.VariantType[kind]
            )
            await self.nodes[name].set_writable()
        self.nodes["Namespaces"] = server.nodes.namespace_array
        await server.start()

    def set(self, **values):
        for name, value in values.items():
            kind = ua.VariantType[TAGS[name][0]] if name in TAGS else None
            self._call(self.nodes[name].write_value(value, kind))

    def get(self, name):
        return self._call(self.nodes[name].read_value())

    def ask(self, coil, sequence, speed=80):
        """The setpoint that it applied, or None."""
        self.set(Speed=speed, Coating=100, Thickness=1.5, CoilId=coil, ReqSeq=sequence)
        wait_for(lambda: (self.get("RspSeq"), self.get("CoilIdEcho")) == (sequence, coil))
        return self.get("Setpoint") if self.get("Valid") else None

    async def _stop(self):
        await self.server.stop()
        left = asyncio.all_tasks() - {asyncio.current_task()}  # the sessions of agents that were killed
        for task in left:
            task.cancel()
        await asyncio.gather(*left, return_exceptions=True)

    def close(self):
        self._call(self._stop())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        self.loop.close()
