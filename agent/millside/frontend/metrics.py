"""Prometheus metrics. While the agent is silent, only `millside_up` and the latency histogram remain."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from importlib.metadata import version

from prometheus_client import Histogram, Metric
from prometheus_client.registry import Collector

from millside.core.faults import Fault, Health
from millside.core.records import SOURCE_CODES
from millside.core.state import CHANNELS, RESETTABLE
from millside.core.status import Answer, Status
from millside.frontend.reports import AgentReports
from millside.system import clock

VERSION = version("millside")
BUCKETS_S = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 1.5, 5.0)

Samples = Sequence[tuple[Mapping[str, str], float]]
FAULTS: Samples = [
    ({"reason": f.key, "health": f.health.name.lower(), "effect": f.consequence, "scope": f.scope}, 1)
    for f in Fault
]


class Metrics(Collector):
    def __init__(self, reports: AgentReports) -> None:
        self.reports = reports
        about = "From noticing the trigger to the answer."
        self.latency = Histogram(
            "millside_latency_seconds", about, ["line"], registry=None, buckets=BUCKETS_S
        )
        observe = self.latency.labels(reports.line.line).observe
        reports.on_answer.append(lambda answer: observe((answer.latency_ms or 0) / 1000))

    def collect(self) -> Iterator[Metric]:
        yield from self.latency.collect()
        for name, about, samples in _metrics(self.reports.status):
            kind = "counter" if name.endswith("_total") else "gauge"
            metric = Metric(f"millside_{name.removesuffix('_total')}", about, kind)
            for labels, value in samples:
                metric.add_sample(f"millside_{name}", {"line": self.reports.line.line, **labels}, value)
            yield metric


def _metrics(status: Status | None) -> Iterator[tuple[str, str, Samples]]:
    """Each one's name, description and samples."""
    yield "up", "Whether the agent is reporting.", [({}, status is not None)]
    if status is None:
        return
    running = {"version": VERSION, "mode": status.mode, "bundle": status.bundle.id if status.bundle else ""}
    yield "info", "The version, the mode and the running bundle.", [(running, 1)]
    yield "start_time_seconds", "When the agent started.", [({}, clock.seconds(status.started))]
    healths = [state.name.lower() for state in Health]
    yield "health", "The NAMUR NE 107 status.", _flags("state", healths, [status.health])
    yield "fault", "A row of the fault table. Alert rules choose by it, and so name no fault.", FAULTS
    faults = [fault for fault in Fault if fault.health]
    alarms = [({"reason": f.key, "health": f.health.name.lower()}, bool(status.alarm(f))) for f in faults]
    yield "alarm", "Whether this alarm stands.", alarms
    links = [({"link": name}, up) for name, up in status.links if up is not None]
    yield "link_up", "Whether this link is up.", links
    yield "source", "What the next ordinary coil gets.", _flags("source", SOURCE_CODES, [status.source])
    asking = [ask.channel for ask in status.fallback.asks]
    yield "fallback", "Whether this channel asks for the fallback.", _flags("channel", CHANNELS, asking)
    latches = [latch.key for latch in RESETTABLE]
    yield "latched", "Whether this latch is closed.", _flags("latch", latches, status.fallback.latches)
    totals = [({"source": s}, sum(c.coils for c in status.counts if c.source == s)) for s in SOURCE_CODES]
    yield "coils_total", "Requests answered, by source.", totals
    counts = [({"source": count.source, "reason": count.reason}, count.coils) for count in status.counts]
    yield "reasons_total", "Requests answered, by source and reason.", counts
    scores = [({"score": name}, value) for name, value in status.scores.items()]
    yield "score", "Rolling scores over the latest results.", scores
    if last := status.last:
        yield "last_coil_time_seconds", "When the last request came.", [({}, clock.seconds(last.time))]
        yield "setpoint", "The last coil's setpoint.", _setpoints(last)


def _flags(label: str, every: Iterable[str], raised: Container[str]) -> Samples:
    """Zeros too: a series that appears only when it fires is easy to mistake for a healthy one."""
    return [({label: name}, name in raised) for name in every]


def _setpoints(answer: Answer) -> Samples:
    unit, setpoint = {"unit": answer.unit}, answer.setpoint
    if isinstance(setpoint, list):
        return [(unit | {"stand": f"F{number}"}, value) for number, value in enumerate(setpoint, 1)]
    return [] if setpoint is None else [(unit, setpoint)]
