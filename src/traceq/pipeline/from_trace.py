"""The engines and steps of a timeline."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

from traceq.attribution import label_transfer
from traceq.db.session import Session
from traceq.readers.tensorrt.layer_json import layer_from_payload
from traceq.records.engine import Draft, Shape, Worked
from traceq.records.events import THREAD_BITS, THREAD_MASK, numbered_text, to_arrow
from traceq.records.options import Warmup
from traceq.results import Engine, Stall, Stats, Variant
from traceq.timeline.build import Timeline
from traceq.timeline.markers import Source

FOUND_BY = {source: source.name.lower() for source in Source} | {Source.REPLAY: "graph"}
HOST_BOUND = 0.8  # of the span: the enqueue takes about as long as the GPU does
IDLE = 0.1  # of the span


def provide(session: Session, timeline: Callable[[], Timeline], warmup: Warmup) -> None:
    for table in ("events", "inferences", "sites"):
        session.provide_arrow(f"raw_{table}", partial(lambda name: to_arrow(getattr(timeline(), name)), table))
    session.provide_arrow("strings", lambda: numbered_text(timeline().strings))
    session.provide("warmup", Warmup, [warmup])


def engines(session: Session, timeline: Timeline) -> list[Worked]:
    found = {row["engine"]: Worked(_engine(row, timeline), []) for row in session.rows("engine_stats")}
    totals = dict.fromkeys(found, 0.0)
    for row in session.rows("step_stats"):
        # Rounding the running total keeps the steps' sum equal to the mean busy time.
        before = totals[row["engine"]]
        totals[row["engine"]] += row["own_ns"]
        row["own_ns"] = round(totals[row["engine"]]) - round(before)
        payload, stall = row.pop("payload"), row.pop("stall")
        step = Draft(**row, stall=Stall(**stall) if stall else None)
        if layer := layer_from_payload(payload):
            label_transfer.describe(step, layer)
        found[step.engine].steps.append(step)
    return list(found.values())


def _engine(row: dict[str, Any], timeline: Timeline) -> Engine:
    pid, source = row["thread"] >> THREAD_BITS & THREAD_MASK, Source(row["source"])
    times: dict[str, Any] = {
        name: Stats(**row[name]) if row[name] else None
        for name in ("busy_ns", "span_ns", "period_ns", "transfer_ns", "host_ns")
    }
    mode = "graph" if row["opaque"] else "graph-node" if source == Source.REPLAY else "eager"
    span, host = row["span_ns"]["median"], row["host_ns"]["median"]
    return Engine(
        row["engine"],
        FOUND_BY[source],
        pid,
        gpu=timeline.gpus.get(f"{pid}:{row['device']}") or timeline.gpus.get(str(row["device"])),
        mode=mode,
        launch_bound=mode == "eager" and host >= HOST_BOUND * span and row["idle_ns"] > IDLE * span,
        **{
            name: row[name]
            for name in ("device", "threads", "inferences", "steady", "launches", "kernels", "transfers")
        },
        **times,
    )


def variants(session: Session) -> dict[int, list[Variant]]:
    found = defaultdict(list)
    for row in session.rows("variants"):
        found[row["engine"]].append(
            Variant(row["inferences"], row["launches"], Stats(**row["busy_ns"]) if row["busy_ns"] else None)
        )
    return found


def add_detail(session: Session, worked: list[Worked]) -> None:
    """Only comparisons need the variants' steps and the steps' medians, so they are added when asked for."""
    by_id = {each.engine.id: each for each in worked if not each.shapes}
    for row in session.rows("variant_steps") if by_id else ():
        if each := by_id.get(row.pop("engine")):
            own = dict(zip(row.pop("steps"), row.pop("own_ns"), strict=True))
            each.shapes.append(Shape(**row, own_ns=[own.get(step.step, 0) for step in each.steps]))
    medians = {(row["engine"], row["step"]): row["median_ns"] for row in session.rows("step_medians")} if by_id else {}
    for each in by_id.values():
        for step in each.steps:
            step.median_ns = medians[step.engine, step.step] if step.typical else 0
        if len(each.shapes) == 1:
            each.shapes[0].own_ns = []
