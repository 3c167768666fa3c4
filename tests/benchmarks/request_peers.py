"""The two clients that the request benchmark sets beside the agent. Arguments: bare|plain LINE.yaml MODEL."""

import asyncio
import gc
import os
import sys
from pathlib import Path

from asyncua import ua

from millside.linefile import load_line
from millside.plc.layout import output_nodes, signal_nodes
from millside.plc.opcua.connector import Connector
from millside.plc.opcua.session import NAMESPACES

Type = ua.VariantType
TYPES = {"setpoint": Type.Float, "valid": Type.Boolean, "coil_id": Type.String}
TYPES |= {"sequence": Type.Int32, "checksum": Type.Int32}


async def serve(kind, line, model):
    async with Connector(line).session() as driver:
        session = driver.session
        inputs = [session.resolve(f"s=Column_{i}") for i in range(72)]
        signals = {name: session.resolve(text) for name, text in signal_nodes(line.plc).items()}
        outputs = {name: session.resolve(texts[0]) for name, texts in output_nodes(line).items()}
        answer = (bare if kind == "bare" else plain)(session, line, model, inputs, signals, outputs)
        triggers = asyncio.Queue()
        await session.subscribe(
            [signals["trigger"]], line.plc.interval_ms, lambda _, data: triggers.put_nowait(data.to_python())
        )
        await triggers.get()
        if kind == "bare":
            gc.freeze()
        print("ready", flush=True)
        while True:
            await answer(await triggers.get())


def bare(session, line, model, inputs, signals, outputs):
    """The agent's OPC UA calls and one fsync, with nothing in between."""
    file = os.open(line.state_dir / "bare", os.O_WRONLY | os.O_CREAT)

    async def write(**values):
        await session.write(
            [(outputs[n], ua.Variant(v, TYPES.get(n, Type.Int16))) for n, v in values.items()]
        )

    async def answer(sequence):
        now = dict(zip(signals, await session.read([*signals.values(), *inputs, NAMESPACES]), strict=False))
        os.pwrite(file, bytes(4096), 0)
        os.fsync(file)
        labels = {"source": 1, "reason": 0, "coil_id": now["coil_id"].to_python(), "checksum": 0}
        await write(setpoint=[1000.0] * 7, **labels, valid=True, sequence=sequence)

    return answer


def plain(session, line, model, inputs, signals, outputs):
    """A script as one would first write it: no checks, no law and no journal."""
    import lightgbm
    from paho.mqtt.client import CallbackAPIVersion, Client

    booster, node = lightgbm.Booster(model_file=model), session.client.get_node
    mqtt = Client(CallbackAPIVersion.VERSION2)
    mqtt.connect("127.0.0.1", int(line.mqtt.url.rpartition(":")[2]))
    mqtt.loop_start()

    async def answer(sequence):
        *row, coil = await session.client.read_values([node(n) for n in (*inputs, signals["coil_id"])])
        crown = booster.predict([row], num_threads=1)[0]
        values = {"setpoint": [1000 + crown] * 7, "coil_id": coil, "valid": True, "sequence": sequence}
        for name, value in values.items():
            await node(outputs[name]).write_value(value, TYPES[name])
        mqtt.publish("t/setpoint", str(crown), qos=1)

    return answer


if __name__ == "__main__":
    asyncio.run(serve(sys.argv[1], load_line(Path(sys.argv[2])), sys.argv[3]))
