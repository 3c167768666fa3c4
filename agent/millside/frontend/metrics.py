"""Prometheus metrics. While the agent is silent, only `millside_up` and the latency histogram remain."""

from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

from prometheus_client import CollectorRegistry, Histogram, Metric, generate_latest
from prometheus_client.registry import Collector

from millside.core.faults import Fault, Health
from millside.core.records import SOURCE_CODES
from millside.core.state import CHANNELS, LATCHES
from millside.frontend.feed import Feed, Status, seconds

BUCKETS_S = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 1.5, 5.0)

Samples = list[tuple[dict[str, str], float]]


def _flags(label: str, every: Any, raised: Any) -> Samples:
    """Zeros too: a series that appears only when it fires is easy to mistake for a healthy one."""
    return [({label: name}, name in raised) for name in every]


class Metrics(Collector):
    def __init__(self, feed: Feed) -> None:
        self.feed = feed
        self.version = version("millside")
        self.registry = CollectorRegistry()
        self.registry.register(self)
        about = "From noticing the trigger to the answer."
        latency = Histogram(
            "millside_latency_seconds", about, ["line"], registry=self.registry, buckets=BUCKETS_S
        )
        observe = latency.labels(feed.line.line).observe
        feed.on_answer.append(lambda answer: observe(answer["latency_ms"] / 1000))

    def text(self) -> bytes:
        return generate_latest(self.registry)

    def collect(self) -> Iterator[Metric]:
        status = self.feed.status
        yield self._metric("up", "Whether the agent is reporting.", [({}, status is not None)])
        if status:
            for name, about, samples in (*self._state(status), *self._coils(status)):
                yield self._metric(name, about, samples)

    def _metric(self, name: str, about: str, samples: Samples) -> Metric:
        kind = "counter" if name.endswith("_total") else "gauge"
        metric = Metric(f"millside_{name.removesuffix('_total')}", about, kind)
        for labels, value in samples:
            metric.add_sample(f"millside_{name}", {"line": self.feed.line.line, **labels}, value)
        return metric

    def _state(self, status: Status) -> list[tuple[str, str, Samples]]:
        bundle, fallback = status["bundle"] or {}, status["fallback"]
        about = {"version": self.version, "mode": status["mode"], "bundle": bundle.get("id", "")}
        standing = {alarm["reason"] for alarm in status["alarms"]}
        alarms: Samples = [
            ({"reason": f.key, "health": f.health.name.lower()}, f.key in standing) for f in Fault if f.health
        ]
        links: Samples = [({"link": name}, up) for name, up in status["links"].items() if up is not None]
        states, asks = [state.name.lower() for state in Health], [ask["channel"] for ask in fallback["asks"]]
        return [
            ("info", "The version, the mode and the running bundle.", [(about, 1)]),
            ("start_time_seconds", "When the agent started.", [({}, seconds(status["started"]))]),
            ("health", "The NAMUR NE 107 status.", _flags("state", states, [status["health"]])),
            ("alarm", "Whether this alarm stands.", alarms),
            ("link_up", "Whether this link is up.", links),
            (
                "source",
                "What the next ordinary coil gets.",
                _flags("source", SOURCE_CODES, [status["source"]]),
            ),
            ("fallback", "Whether this channel asks for the fallback.", _flags("channel", CHANNELS, asks)),
            (
                "latched",
                "Whether this latch is closed.",
                _flags("latch", [f.key for f in LATCHES], fallback["latches"]),
            ),
        ]

    def _coils(self, status: Status) -> list[tuple[str, str, Samples]]:
        last = status["last"] or {}
        counts: Samples = [
            ({"source": c["source"], "reason": c["reason"]}, c["coils"]) for c in status["counts"]
        ]
        totals: Samples = [
            ({"source": source}, sum(n for labels, n in counts if labels["source"] == source))
            for source in SOURCE_CODES
        ]
        setpoint, unit = last.get("setpoint"), {"unit": self.feed.line.unit}
        setpoints: Samples = []
        if isinstance(setpoint, list):
            setpoints = [(unit | {"stand": f"F{k}"}, value) for k, value in enumerate(setpoint, 1)]
        elif setpoint is not None:
            setpoints = [(unit, setpoint)]
        return [
            ("coils_total", "Requests answered, by source.", totals),
            ("reasons_total", "Requests answered, by source and reason.", counts),
            (
                "last_coil_time_seconds",
                "When the last request came.",
                [({}, seconds(last["time"]))] if last else [],
            ),
            ("setpoint", "The last coil's setpoint.", setpoints),
            (
                "score",
                "Rolling scores over the latest results.",
                [({"score": k}, v) for k, v in status["scores"].items()],
            ),
        ]
