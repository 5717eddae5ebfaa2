"""The DuckDB session. Each file in queries/ is a relation, which is made when a query first mentions it."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any, get_args, get_origin

import duckdb

from traceq import units
from traceq.folding import fold

PACKAGE = Path(__file__).parent
# A wheel holds the queries inside the package; a checkout keeps them beside src/.
QUERIES = PACKAGE / "queries" if (PACKAGE / "queries").is_dir() else PACKAGE.parent.parent / "queries"
PUBLIC_TABLES = ("launches", "inferences", "steps", "step_nodes", "nodes")
# Small, and asked for often: worked out once, where the rest are views.
KEPT = frozenset({"kernel_classes", "marked_inferences", "costed_steps", "engines", "log", "variants"})
SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "enable_external_access": False,
    "python_enable_replacements": False,
}
SQL_TYPES = {int: "BIGINT", float: "DOUBLE", str: "VARCHAR", bool: "BOOLEAN"}
MENTION = re.compile(r"\b(?:FROM|JOIN)\s+(\w+)(?:, (\w+))?")


@cache
def files() -> dict[str, Path]:
    return {path.stem: path for path in sorted(QUERIES.glob("*/*.sql"))}


def text(name: str) -> str:
    return files()[name].read_text(encoding="utf-8")


class Session:
    def __init__(self) -> None:
        self.connection = duckdb.connect(config=SETTINGS)
        self.connection.execute("SET enable_progress_bar = false;" + (QUERIES / "macros.sql").read_text(encoding="utf-8"))
        for name, function, argument in (("duration", units.duration, "DOUBLE"), ("size", units.size, "DOUBLE"), ("fold", fold, "VARCHAR[]")):
            self.connection.create_function(name, function, [duckdb.sqltype(argument)], duckdb.sqltype("VARCHAR"))  # type: ignore[arg-type]
        self.made: set[str] = set()
        self.offered: dict[str, Callable[[], None]] = {}

    def provide(self, name: str, kind: type, rows: Iterable[Any]) -> None:
        """Make a table of dataclass values. They travel as JSON, since DuckDB imports pandas to look at Python objects."""
        self.made.discard(name)
        self.offered[name] = lambda: self._from_json(name, kind, list(rows))

    def provide_arrow(self, name: str, table: Callable[[], Any]) -> None:
        self.offered[name] = lambda: self.connection.register(name, _Stream(table())) and None  # type: ignore[assignment,return-value]

    def rows(self, name: str, **parameters: object) -> list[dict[str, Any]]:
        query = text(name)
        self.need(*_mentions(query))
        cursor = self.connection.execute(query, parameters or None)
        names = ["class_" if column[0] == "class" else column[0] for column in cursor.description]
        return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]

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
        return self.table.__arrow_c_stream__()


def _mentions(query: str) -> list[str]:
    return [name for found in MENTION.findall(query) for name in found if name]


def _layout(kind: Any) -> Any:
    if is_dataclass(kind):
        return {each.name: _layout(each.type) for each in fields(kind)}
    if get_origin(kind) is list:
        return [_layout(get_args(kind)[0])]
    return SQL_TYPES.get(kind) or _layout(get_args(kind)[0])  # X | None
