"""Run: the public object. It reads its files when first asked, and builds each table when first needed."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from traceq import answers
from traceq.analysis.analyse import analyse
from traceq.analysis.options import Options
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
        self._analysis = analyse(paths, options)

    def __repr__(self) -> str:
        return f"<traceq.Run of {', '.join(path.name for path in self._paths)}>"

    def summarize(self) -> Summary:
        """Latency, launches, classes and top kernels."""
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

        return compare(self._analysis, new._analysis)

    def check(self, budget: str | PathLike[str], baseline: "Run | None" = None) -> Check:
        """Judge this run by a budget file."""
        from traceq.budget import judge, limits

        return judge.check(limits.read(Path(budget)), self._analysis, baseline._analysis if baseline else None)

    def sql(self, query: str) -> "pa.Table":
        """Run a query on launches, inferences, steps, step_nodes and nodes."""
        return self._analysis.session.query(query)

    def table(self, name: str) -> "pa.Table":
        """One of those tables, whole."""
        if name not in PUBLIC_TABLES:
            raise TraceqError(f"there is no table {name!r}; the tables are {', '.join(PUBLIC_TABLES)}")
        return self.sql(f"FROM {name} ORDER BY {PUBLIC_TABLES[name]}")

    def frame(self, name: str) -> "pd.DataFrame":
        """The same as a pandas frame."""
        return self.table(name).to_pandas()
