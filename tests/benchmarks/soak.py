"""Memory and open files over 50,000 coils, with results. The broker is frozen for the second fifth."""

import random
import signal

import psutil

from tests.benchmarks.bench_rig import rig
from tests.support import free_port
from tests.support.agent import formula
from tests.support.models import make_bundle


def main(quick):
    fifth, draw = 200 if quick else 10_000, random.Random(0).uniform
    with rig() as (plc, agent, broker):
        plc.start(modes=["SignAndEncrypt"], intervalMs=1)
        agent.trust_plc().start(
            bundle=str(make_bundle(agent.folder / "model")),
            plc={"interval_ms": 1},
            mqtt={"url": broker.start().url, "topic": "t"},
            web={"port": free_port()},
            opcua={"port": free_port()},
            journal={"max_mb": 10},
        )
        print("| Coils | Applied | Private memory, MB | Open files | Journal, MB |\n|---|---|---|---|---|")
        applied = 0
        for part in range(5):
            broker.process.send_signal(signal.SIGSTOP if part == 1 else signal.SIGCONT)
            for _ in range(fifth):
                speed, coating = draw(55, 110), draw(75, 110)
                answer = plc.ask(Speed=speed, Coating=coating)
                plc.report(answer.coil, formula(speed, coating) + 4.5 + draw(-1, 1))
                applied += answer.applied is not None
            del agent.log[:-30]
            processes = [psutil.Process(agent.process.pid), *agent.children("millside")]
            memory = sum(process.memory_full_info().uss for process in processes) / 1e6
            files = sum(process.num_fds() for process in processes)
            disk = sum(path.stat().st_size for path in agent.state_dir.glob("journal*")) / 1e6
            print(
                f"| {(part + 1) * fifth:,} | {applied:,} | {memory:.1f} | {files} | {disk:.1f} |", flush=True
            )
