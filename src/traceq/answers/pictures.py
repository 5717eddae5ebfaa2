"""Writes the pictures of headroom and latency."""

from pathlib import Path

from traceq.answers.headroom.floor import L2_SPEEDUP
from traceq.common.files import replacing
from traceq.common.report_names import PICTURES, format_of
from traceq.errors import TraceqError
from traceq.pipeline.run_record import RunRecord
from traceq.render import headroom_plot, latency_plot
from traceq.results import Headroom, Latency


def write_headroom(result: Headroom, run: RunRecord, target: Path) -> None:
    format_of(target, PICTURES)
    if not any(group.duration_ns for engine in result.engines for group in engine.groups):
        raise TraceqError("these files have no GPU times by step to draw; give a trace or trtexec's profile")
    with replacing(target, run.files) as partial:
        headroom_plot.draw(result, L2_SPEEDUP, partial)


def write_latency(result: Latency, run: RunRecord, glob: str | None, target: Path) -> None:
    format_of(target, PICTURES)
    requests = run.requests if glob is None else run.requests_in(glob)
    if requests is None or not result.requests.n:
        raise TraceqError("these files show no requests to draw; give a trace with inferences in it")
    series = latency_plot.Series(requests.steady, requests.latency_ns, requests.part_ns)
    with replacing(target, run.files) as partial:
        latency_plot.draw(result, series, partial)
