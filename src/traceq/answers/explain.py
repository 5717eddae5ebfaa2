"""The answer of explain: findings, by cost."""

from traceq.db import query_files
from traceq.db.session import Session
from traceq.results import Finding


def findings(session: Session) -> list[Finding]:
    names = [name for name, path in query_files.paths().items() if path.parent.name == "findings"]
    found = [
        Finding(name.replace("_", "-"), **{**row, "evidence": [line for line in row["evidence"] or () if line]})
        for name in names
        for row in session.rows(name)
    ]
    found.sort(
        key=lambda each: (
            each.code != "build-failure",
            each.code == "slow-build",
            -(each.cost_ns or 0),
            each.code,
            each.engine or 0,
            each.summary,
        )
    )
    return found
