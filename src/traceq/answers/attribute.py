"""The answer of attribute."""

from traceq.answers.rows import by_engine
from traceq.db.session import Session
from traceq.errors import TraceqError
from traceq.pipeline.run_record import RunRecord
from traceq.records.coverage import coverage
from traceq.results import BREAKDOWNS, Attribution, EngineAttribution, Group, Row


def attribution(run: RunRecord, session: Session, by: str) -> Attribution:
    if by not in BREAKDOWNS:
        raise TraceqError(f"by must be one of {', '.join(BREAKDOWNS)}, not {by!r}")
    groups = by_engine(Group, session.rows("groups"))
    rows = by_engine(Row, [] if by in ("group", "step") else session.rows("breakdown", by=by))
    engines = [
        EngineAttribution(
            record.engine.id,
            record.engine.model,
            coverage(record.steps),
            [step.public() for step in record.steps],
            groups[record.engine.id],
            rows[record.engine.id],
        )
        for record in run.engines
    ]
    return Attribution(by, engines, list(run.notes))
