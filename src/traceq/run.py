"""Run: the public object. It reads its files when first asked, and builds each table when first needed."""

from collections.abc import Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb

from traceq import answers
from traceq.analysis import traced
from traceq.analysis.analyse import Analysis, analyse
from traceq.analysis.options import Options
from traceq.drafts import Worked
from traceq.errors import TraceqError
from traceq.results import Attribution, Check, Diff, Explanation, Summary
from traceq.sql import PUBLIC_TABLES

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa


class Run:
    """The files that describe one execution. Make one with `traceq.open`."""

    def __init__(self, paths: Sequence[Path], options: Options) -> None:
        if not paths:
            raise TraceqError("a run needs at least one file")
        self._paths = list(paths)
        self._analysis: Analysis = analyse(paths, options)

    def __repr__(self) -> str:
        return f"<traceq.Run of {', '.join(path.name for path in self._paths)}>"

    @cached_property
    def _engines(self) -> list[Worked]:
        """With their variants."""
        if self._analysis.timeline:
            traced.add_variants(self._analysis.session, self._analysis.engines)
        return self._analysis.engines

    def summarize(self) -> Summary:
        """Latency, launches, classes and top kernels."""
        _ = self._engines
        return answers.summary(self._analysis)

    def attribute(self, by: str = "group") -> Attribution:
        """Time by ONNX node. `by` may also be step, layer, op_type or module."""
        return answers.attribution(self._analysis, by)

    def explain(self) -> Explanation:
        """Findings, by cost."""
        return answers.explanation(self._analysis)

    def diff(self, new: "Run") -> Diff:
        """What changed from this run to the new one."""
        from traceq.diff.compare import compare

        return compare(self._engines, new._engines, self._analysis.notes, new._analysis.notes)

    def check(self, budget: str | PathLike[str], baseline: "Run | None" = None) -> Check:
        """Judge this run by a budget file."""
        from traceq.budget import judge, limits

        if baseline:
            _ = self._engines, baseline._engines
        return judge.check(limits.read(Path(budget)), self._analysis, baseline._analysis if baseline else None)

    def sql(self, query: str) -> "pa.Table":
        """Run a query on launches, inferences, steps, step_nodes and nodes."""
        import pyarrow as pa

        session = self._analysis.session
        session.need(*(name for name in PUBLIC_TABLES if name in query.lower() or "show" in query.lower()))
        try:
            relation = session.connection.sql(query)
            if relation is None:
                raise TraceqError("the query selects nothing")
            return pa.RecordBatchReader.from_stream(relation).read_all()
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            raise TraceqError(f"the query failed: {error}\nThe tables are {', '.join(PUBLIC_TABLES)}; `traceq sql --tables` describes them") from None

    def table(self, name: str) -> "pa.Table":
        """One of those tables, whole."""
        if name not in PUBLIC_TABLES:
            raise TraceqError(f"there is no table {name!r}; the tables are {', '.join(PUBLIC_TABLES)}")
        return self.sql(f"FROM {name} ORDER BY {'start_ns, ' if name == 'launches' else 'engine, position, ' if name == 'nodes' else ''}1, 2, 3")

    def frame(self, name: str) -> "pd.DataFrame":
        """The same as a pandas frame."""
        return self.table(name).to_pandas()
