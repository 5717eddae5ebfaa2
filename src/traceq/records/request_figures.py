"""What a check or a diff needs of a run's requests. A baseline keeps all of it."""

from dataclasses import dataclass

from traceq.results import Latency, Part, Stats


@dataclass(frozen=True)
class RequestFigures:
    range: str | None  # None where a request is an inference
    latency_ns: Stats  # less the profiler's stalls
    throughput_per_s: float | None
    parts: tuple[Part, ...]

    @classmethod
    def of(cls, latency: Latency) -> "RequestFigures | None":
        if (stats := latency.requests.less_profiler_ns) is None:
            return None
        return cls(latency.requests.range, stats, latency.throughput_per_s, tuple(latency.parts))

    @property
    def kind(self) -> str:
        return repr(self.range) if self.range else "single inferences"
