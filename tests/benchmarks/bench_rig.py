"""The test rig, for benchmarks that run outside pytest."""

import tempfile
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path

from tests.benchmarks.forests import PAPER_SIZE
from tests.support import millside
from tests.support.agent import Agent
from tests.support.broker import Broker
from tests.support.plc import Plc


@contextmanager
def rig():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        plc, broker = Plc(folder), Broker(folder)
        agent = Agent(folder, plc.port)
        try:
            yield plc, agent, broker
        except BaseException:
            print("".join(agent.log[-30:]))
            raise
        finally:
            agent.stop(kill=True)
            broker.stop()
            plc.close()


def paper_bundle(folder):
    """A tree model of the crown paper's size."""
    millside("compile", PAPER_SIZE.model(), "--out", folder / "bundle")
    return folder / "bundle"


def mill_of_72_tags(plc, agent, broker, interval_ms):
    """Starts an encrypted mill with 72 scalar tags, and returns a function that asks for a bar."""
    names = [f"Column_{i}" for i in range(72)]
    tags = dict.fromkeys(names, ("Float", 0)) | {"Setpoint": ("Float", [0] * 7)}
    plc.start(tags, ["SignAndEncrypt"], checksum=False, intervalMs=interval_ms, takesTimestamps=True)
    # The law's own inputs are views of the same 72 tags.
    usual = {"B": 1250, "target": 40} | {f"Fb{n}": 900 for n in range(1, 8)}
    usual |= {f"h{n}": h for n, h in enumerate([18, 9.6, 5.7, 3.8, 2.8, 2.25, 2.0], 1)}
    inputs = {name: {"node": f"s={name}", "range": [-9, 9]} for name in names}
    inputs |= {
        name: {"node": f"s={tag}", "scale": 0.01, "offset": usual[name]}
        for name, tag in zip(usual, names, strict=False)
    }
    forces = {"node": "s=Setpoint", "scale": 1}
    agent.configure(plc={"inputs": None}, setpoint=None, model=None)
    agent.configure(
        bundle=str(paper_bundle(agent.folder)),
        plc={"inputs": inputs, "interval_ms": interval_ms, "outputs": {"setpoint": forces}},
        setpoint={"law": "bending", "ranges": [[100, 1800]] * 7, "formula": {"terms": {"Column_0": 1}}},
        model={"max_gap": 40},
        mqtt={"url": broker.start().url, "topic": "t"},
    ).trust_plc()
    rows = cycle(PAPER_SIZE.rows(1000, seed=7)[0].clip(-3, 3).tolist())
    return lambda **options: plc.ask(**dict(zip(names, next(rows), strict=True)), **options)
