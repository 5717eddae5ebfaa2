"""The DuckDB session. Each file in queries/ is a relation, which is made when a query first mentions it."""

import json
import os
import re
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import fields, is_dataclass
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any, get_args, get_origin

import duckdb
import pyarrow as pa

from traceq import units
from traceq.errors import TraceqError
from traceq.folding import fold

PACKAGE = Path(__file__).parent
# A wheel holds the queries inside the package; a checkout keeps them beside src/.
QUERIES = PACKAGE / "queries" if (PACKAGE / "queries").is_dir() else PACKAGE.parent.parent / "queries"
PUBLIC_TABLES = {  # and the order of their rows
    "launches": "start_ns, pid, device, stream",
    "inferences": "start_ns, inference",
    "steps": "engine, step",
    "step_nodes": "engine, step, relation, node",
    "nodes": "engine, position, node",
}
# Small, and asked for often: worked out once, where the rest are views.
KEPT = frozenset({"kernel_classes", "marked_inferences", "costed_steps", "engines", "log", "variants", "transfers"})
SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    # DuckDB takes an Arrow stream for one row, and would hash the events. Write a join's large table first.
    "disabled_optimizers": "build_side_probe_side",
    "enable_external_access": False,
    "python_enable_replacements": False,
}
BATCH_ROWS = 1 << 16
SQL_TYPES = {int: "BIGINT", float: "DOUBLE", str: "VARCHAR", bool: "BOOLEAN"}
MENTION = re.compile(r"\b(?:FROM|JOIN)\s+(\w+)(?:, (\w+))?")


@cache
def files() -> dict[str, Path]:
    return {path.stem: path for path in sorted(QUERIES.glob("*/*.sql"))}


def text(name: str) -> str:
    return files()[name].read_text(encoding="utf-8")


def described(name: str) -> tuple[str, dict[str, str]]:
    """What a row is, and what each column means, from the comment that opens the file."""
    lines = [line[2:] for line in takewhile(lambda line: line.startswith("--"), text(name).split("\n"))]
    columns = (line.strip().partition(" ") for line in lines if line.startswith("   "))
    return " ".join(line.strip() for line in lines if not line.startswith("   ")), {
        name: meaning.strip() for name, _, meaning in columns
    }


class Session:
    def __init__(self, threads: int | None = None) -> None:
        self.connection = duckdb.connect(config=SETTINGS | ({"threads": threads} if threads else {}))
        for name, function, argument in (
            ("duration", units.duration, "DOUBLE"),
            ("size", units.size, "DOUBLE"),
            ("fold", fold, "VARCHAR[]"),
        ):
            self.connection.create_function(name, function, [duckdb.sqltype(argument)], duckdb.sqltype("VARCHAR"))
        self.connection.execute(
            "SET enable_progress_bar = false;" + (QUERIES / "macros.sql").read_text(encoding="utf-8")
        )
        self.threads = threads or min(4, os.cpu_count() or 1)
        self.made: set[str] = set()
        self.offered: dict[str, Callable[[], object]] = {}

    @classmethod
    def in_background(cls, threads: int | None) -> "Future[Session]":
        """DuckDB takes a tenth of a cached run to start, and Python can go on meanwhile."""
        pool = ThreadPoolExecutor(1)
        opening = pool.submit(cls, threads)
        pool.shutdown(wait=False)
        return opening

    def provide(self, name: str, kind: type, rows: Iterable[Any]) -> None:
        """Make a table of dataclass values.

        They travel as JSON, since DuckDB imports pandas to look at Python objects.
        """
        self.made.discard(name)
        self.offered[name] = lambda: self._from_json(name, kind, list(rows))

    def provide_arrow(self, name: str, table: Callable[[], Any]) -> None:
        self.offered[name] = lambda: self.connection.register(name, _Stream(table()))

    def rows(self, name: str, **parameters: object) -> list[dict[str, Any]]:
        query = text(name)
        self.need(*_mentions(query))
        return _records(self.connection.execute(query, parameters or None))

    def rows_of_each(self, names: list[str]) -> list[list[dict[str, Any]]]:
        """Side by side, since planning these small queries takes longer than running them.

        They may use only tables that are kept.
        """
        self.need(*(mention for name in names for mention in _mentions(text(name))))
        with ThreadPoolExecutor(self.threads) as pool:
            return list(pool.map(lambda name: _records(self.connection.cursor().execute(text(name))), names))

    def query(self, query: str) -> pa.Table:
        """The user's own SQL."""
        self.need(
            *(name for name in PUBLIC_TABLES if re.search(f"{name}|show|information_schema", query, re.IGNORECASE))
        )
        try:
            with ThreadPoolExecutor(1) as pool:  # so that this thread can hear Ctrl-C
                try:
                    return pool.submit(self._fetch, query).result()
                except (KeyboardInterrupt, SystemExit):
                    self.connection.interrupt()
                    raise
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            hint = f"The tables are {', '.join(PUBLIC_TABLES)}; `traceq sql --tables` describes them."
            raise TraceqError(f"the query failed: {error}\n{hint}") from None

    def _fetch(self, query: str) -> pa.Table:
        if (relation := self.connection.sql(query)) is None:
            raise TraceqError("the query selects nothing")
        return pa.RecordBatchReader.from_stream(relation).read_all()

    def need(self, *names: str) -> None:
        for name in names:
            if name in self.made:
                continue
            self.made.add(name)
            if name in self.offered:
                self.offered[name]()
            elif name in files():
                query = text(name)
                self.need(*_mentions(query))
                self.connection.execute(f"CREATE {'TABLE' if name in KEPT else 'VIEW'} {name} AS {query}")

    def _from_json(self, name: str, kind: type, rows: list[Any]) -> None:
        data = json.dumps(rows, default=vars, ensure_ascii=False).encode(errors="replace").decode()
        columns = ", ".join(f'row."{each.name}" AS "{each.name.rstrip("_")}"' for each in fields(kind))
        source = f"(SELECT unnest(from_json(?, '{json.dumps([_layout(kind)])}')) AS row)"
        self.connection.execute(f"CREATE OR REPLACE TABLE {name} AS SELECT {columns} FROM {source}", [data])


class _Stream:
    """Given a pyarrow table itself, DuckDB imports pyarrow.dataset, and that imports pandas."""

    def __init__(self, table: Any) -> None:
        self.table = table

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        batches = self.table.to_batches(BATCH_ROWS)  # DuckDB gives each batch to a thread
        return pa.RecordBatchReader.from_batches(self.table.schema, batches).__arrow_c_stream__()


def _records(cursor: duckdb.DuckDBPyConnection) -> list[dict[str, Any]]:
    names = ["class_" if column[0] == "class" else column[0] for column in cursor.description]
    return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]


def _mentions(query: str) -> list[str]:
    return [name for found in MENTION.findall(query) for name in found if name]


def _layout(kind: Any) -> Any:
    if is_dataclass(kind):
        return {each.name: _layout(each.type) for each in fields(kind)}
    if get_origin(kind) is list:
        return [_layout(get_args(kind)[0])]
    return SQL_TYPES.get(kind) or _layout(get_args(kind)[0])  # X | None
