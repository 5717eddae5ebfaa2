"""A first budget from a good run. It holds only what repeats from run to run and from build to build."""

import math

from traceq.budget.limits import VERSION, Limit
from traceq.budget.metrics import figure
from traceq.common.units import UNITS, duration, unit_for
from traceq.errors import TraceqError
from traceq.pipeline.run_record import RunRecord
from traceq.records.engine import EngineRecord

HEADROOM = 1.10
OPENING = f"""\
# A budget for `traceq check RUN --budget THIS_FILE`. Give check the same kinds of file and flags that wrote it.
# Figures are medians per inference. Times have {HEADROOM - 1:.0%} of headroom, and hold only for one GPU model.
version = {VERSION}
"""


def starting_budget(run: RunRecord) -> str:
    several = len(run.engines) > 1 or any(each.engine.id for each in run.engines)
    limits = [
        f'\n[[limit]]  # {comment}\nmetric = "{metric}"\n'
        + (f"engine = {each.engine.id}\n" if several else "")
        + f"{lines}\n"
        for each in run.engines
        for comment, metric, lines in _limits(run, each)
    ]
    if not limits:
        raise TraceqError("these files show no inferences or layer times to write a budget from; give a trace")
    return OPENING + "".join(limits)


def _limits(run: RunRecord, record: EngineRecord) -> list[tuple[str, str, str]]:
    engine, found = record.engine, []
    if engine.launches is not None:
        overhead, _ = figure(Limit(name="", metric="launches", selectors={"role": "overhead"}), run, record)
        found.append(("kernels, memcpys and memsets; a lost fusion raises it", "launches", f"max = {engine.launches}"))
        found.append(("copies and reformats", "launches", f'role = "overhead"\nmax = {overhead}'))
    if engine.transfers is not None:
        found.append(
            (
                "between host and device; a node that falls back to the CPU raises it",
                "transfers",
                f"max = {engine.transfers}",
            )
        )
    if engine.cpu_nodes is not None:
        found.append(
            ("ONNX Runtime's nodes on the CPU, shape arithmetic aside", "cpu_nodes", f"max = {engine.cpu_nodes}")
        )
    stats = engine.busy_ns or engine.span_ns
    metric, ns = ("busy" if engine.busy_ns else "span", stats.median) if stats else ("layer_time", engine.layer_time_ns)
    if ns and engine.steady != 0:
        gpu = "".join(filter(str.isprintable, f" on {engine.gpu}")) if engine.gpu else ""
        unit = unit_for(ns)
        most = math.ceil(ns * HEADROOM / UNITS[unit] * 10) / 10
        found.append(
            (f"it was {duration(ns)}{gpu}".replace("µ", "u"), metric, f'max = "{most} {unit.replace("µ", "u")}"')
        )
    return found
