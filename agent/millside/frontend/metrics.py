"""Prometheus metrics. While the agent is silent, only `millside_up` and the latency histogram remain."""

from collections.abc import Container, Iterable, Iterator
from importlib.metadata import version

from prometheus_client import CollectorRegistry, Histogram, Metric, generate_latest
from prometheus_client.registry import Collector

from millside.core.faults import Fault, Health
from millside.core.records import SOURCE_CODES
from millside.core.state import CHANNELS, RESETTABLE
from millside.core.status import Answer, Status
from millside.frontend.reports import AgentReports
from millside.system import clock

BUCKETS_S = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 1.5, 5.0)

Samples = list[tuple[dict[str, str], float]]
FAULTS: Samples = [
    ({"reason": f.key, "health": f.health.name.lower(), "effect": f.consequence, "scope": f.scope}, 1)
    for f in Fault
]


def _flags(label: str, every: Iterable[str], raised: Container[str]) -> Samples:
    """Zeros too: a series that appears only when it fires is easy to mistake for a healthy one."""
    return [({label: name}, name in raised) for name in every]


class Metrics(Collector):
    def __init__(self, reports: AgentReports) -> None:
        self.reports = reports
        self.version = version("millside")
        self.registry = CollectorRegistry()
        self.registry.register(self)
        about = "From noticing the trigger to the answer."
        latency = Histogram(
            "millside_latency_seconds", about, ["line"], registry=self.registry, buckets=BUCKETS_S
        )
        observe = latency.labels(reports.line.line).observe
        reports.on_answer.append(lambda answer: observe((answer.latency_ms or 0) / 1000))

    def text(self) -> bytes:
        return generate_latest(self.registry)

    def collect(self) -> Iterator[Metric]:
        status = self.reports.status
        yield self._metric("up", "Whether the agent is reporting.", [({}, status is not None)])
        if status:
            for name, about, samples in (*self._state(status), *self._coils(status)):
                yield self._metric(name, about, samples)

    def _metric(self, name: str, about: str, samples: Samples) -> Metric:
        kind = "counter" if name.endswith("_total") else "gauge"
        metric = Metric(f"millside_{name.removesuffix('_total')}", about, kind)
        for labels, value in samples:
            metric.add_sample(f"millside_{name}", {"line": self.reports.line.line, **labels}, value)
        return metric

    def _state(self, status: Status) -> list[tuple[str, str, Samples]]:
        bundle = status.bundle.id if status.bundle else ""
        about = {"version": self.version, "mode": status.mode, "bundle": bundle}
        alarms: Samples = [
            ({"reason": fault.key, "health": fault.health.name.lower()}, status.alarm(fault) is not None)
            for fault in Fault
            if fault.health
        ]
        links: Samples = [({"link": name}, up) for name, up in status.links if up is not None]
        healths = _flags("state", [state.name.lower() for state in Health], [status.health])
        sources = _flags("source", SOURCE_CODES, [status.source])
        asks = _flags("channel", CHANNELS, [ask.channel for ask in status.fallback.asks])
        latches = _flags("latch", [latch.key for latch in RESETTABLE], status.fallback.latches)
        return [
            ("info", "The version, the mode and the running bundle.", [(about, 1)]),
            ("start_time_seconds", "When the agent started.", [({}, clock.seconds(status.started))]),
            ("health", "The NAMUR NE 107 status.", healths),
            ("fault", "A row of the fault table. Alert rules choose by it, and so name no fault.", FAULTS),
            ("alarm", "Whether this alarm stands.", alarms),
            ("link_up", "Whether this link is up.", links),
            ("source", "What the next ordinary coil gets.", sources),
            ("fallback", "Whether this channel asks for the fallback.", asks),
            ("latched", "Whether this latch is closed.", latches),
        ]

    def _coils(self, status: Status) -> list[tuple[str, str, Samples]]:
        counts: Samples = [({"source": c.source, "reason": c.reason}, c.coils) for c in status.counts]
        totals: Samples = [
            ({"source": source}, sum(count.coils for count in status.counts if count.source == source))
            for source in SOURCE_CODES
        ]
        scores: Samples = [({"score": name}, value) for name, value in status.scores.items()]
        last = status.last
        asked: Samples = [({}, clock.seconds(last.time))] if last else []
        return [
            ("coils_total", "Requests answered, by source.", totals),
            ("reasons_total", "Requests answered, by source and reason.", counts),
            ("last_coil_time_seconds", "When the last request came.", asked),
            ("setpoint", "The last coil's setpoint.", _setpoints(last) if last else []),
            ("score", "Rolling scores over the latest results.", scores),
        ]


def _setpoints(answer: Answer) -> Samples:
    unit, setpoint = {"unit": answer.unit}, answer.setpoint
    if isinstance(setpoint, list):
        return [(unit | {"stand": f"F{number}"}, value) for number, value in enumerate(setpoint, 1)]
    return [] if setpoint is None else [(unit, setpoint)]
