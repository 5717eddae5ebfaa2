"""The answer of summarize."""

from dataclasses import replace

from traceq.answers.explain import findings
from traceq.answers.rows import by_engine
from traceq.db.session import Session
from traceq.pipeline.from_trace import stats_of
from traceq.pipeline.run_record import RunRecord
from traceq.results import ClassTime, KernelTime, Note, Outside, Summary, Totals, Variant


def summary(run: RunRecord, session: Session) -> Summary:
    kernels, totals = [], Totals(None, None)
    if run.trace or run.kernel_totals:
        kernels = session.values(KernelTime, "by_kernel")
        totals = Totals(_total([kernel.count for kernel in kernels]), _total([kernel.total_ns for kernel in kernels]))
    outside, notes = _outside(session) if run.trace else (Outside(None, None), [])
    classes = by_engine(ClassTime, session.rows("classes"))
    variants = by_engine(_variant, session.rows("variants") if run.trace else [])
    engines = [
        replace(record.engine, classes=classes[record.engine.id], variants=variants[record.engine.id])
        for record in run.engines
    ]
    return Summary(totals, kernels, outside, engines, list(run.log), findings(session), [*run.notes, *notes])


def _outside(session: Session) -> tuple[Outside, list[Note]]:
    (row,) = session.rows("outside")
    notes = []
    if row["no_call"]:
        lost = f"{row['no_call']:,} of {row['total']:,} launches have no API call in the trace"
        notes.append(Note("no-api-call", f"{lost}, as when it is cut in time. No range can claim those."))
    return Outside(row["launches"], row["gpu_ns"]), notes


def _variant(inferences: int, launches: int | None, busy_ns: dict[str, int] | None) -> Variant:
    return Variant(inferences, launches, stats_of(busy_ns))


def _total(values: list[int | None]) -> int | None:
    return None if None in values else sum(value or 0 for value in values)
