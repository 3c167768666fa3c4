"""Memory, idle CPU, start-up and recovery, for a mill with a tree model of the paper's size."""

import random
import statistics
import time

import psutil

from tests.benchmarks.bench_rig import mill_of_72_tags, rig
from tests.benchmarks.timing import print_table, seconds
from tests.support import free_port, millside, wait_for
from tests.support.cable import Cable


def first_answer(ask):
    """Seconds until the PLC applies a setpoint from the model, when it asks ten times a second."""
    began = time.perf_counter()
    wait_for(lambda: (answer := ask(wait_s=0.08)).applied and answer.source == 1)
    return time.perf_counter() - began


def usage(agent, ask, idle_s):
    for _ in range(200):
        ask()
    time.sleep(2)
    processes = [psutil.Process(agent.process.pid), *agent.children("millside")]
    before = cpu_seconds(processes)
    time.sleep(idle_s)
    busy = 100 * (cpu_seconds(processes) - before) / idle_s
    return sum(process.memory_full_info().pss for process in processes) / 1e6, busy


def cpu_seconds(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def main(quick):
    idle_s, repeats = (3, 2) if quick else (30, 7)
    with rig() as (plc, agent, broker):
        ask, rows, starts = mill_of_72_tags(plc, agent, broker, interval_ms=10), [], []
        agent.start()  # a new journal would doubt the fallback of a PLC that has been asking
        first_answer(ask)
        for _ in range(repeats):
            agent.stop()
            agent.spawn()
            starts.append(first_answer(ask))
        memory, busy = usage(agent, ask, idle_s)
        rows += [["Control loop and worker, MB PSS", memory, 150], ["Idle CPU, % of a core", busy, 1]]
        agent.stop()
        agent.start(web={"port": free_port()}, opcua={"port": free_port()})
        wait_for(lambda: sum(" is at " in line for line in agent.log) == 2)
        memory, busy = usage(agent, ask, idle_s)
        rows += [["With OPC UA server and web page, MB PSS", memory, 260], ["Idle CPU with them, %", busy, 1]]
        rows.append(["Start to first answer, s", statistics.median(starts), 2])
        for command in (
            ["--help"],
            ["status", "--config", agent.path],
            ["fallback", "off", "--config", agent.path],
        ):
            times = [seconds(millside, *command) for _ in range(repeats)]
            rows.append([f"`millside {command[0]}`, s", statistics.median(times), 0.3])

        agent.stop()
        cable, recoveries = Cable(plc.port), []
        agent.start(plc={"url": f"opc.tcp://127.0.0.1:{cable.port}"})
        for _ in range(repeats):
            cable.unplug()
            time.sleep(random.uniform(0, 4))
            cable.plug()
            recoveries.append(first_answer(ask))
        cable.close()
        agent.configure(plc={"url": f"opc.tcp://127.0.0.1:{plc.port}", "outputs": {"heartbeat": None}})
        starts = []
        for _ in range(repeats):
            agent.stop(kill=True)
            agent.spawn()
            starts.append(first_answer(ask))
        rows.append(
            ["Start to first answer after a kill, with no heartbeat, s", statistics.median(starts), 1]
        )
        rows.append([f"Link's return to first answer, worst of {repeats}, s", max(recoveries), 5])
    print_table(["Figure", "Measured", "Aim"], [[name, value, f"{aim:g}"] for name, value, aim in rows])
