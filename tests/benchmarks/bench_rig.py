"""The test rig, for benchmarks that run outside pytest."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.rig.agent import Agent
from tests.rig.broker import Broker
from tests.rig.plc import Plc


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
