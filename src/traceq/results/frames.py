"""A result's lists as pandas frames."""

from collections.abc import Iterator
from dataclasses import is_dataclass
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

import pandas as pd

from traceq.errors import TraceqError
from traceq.results.fields import plain, public_fields

# pandas' own types would turn a column of nanoseconds with one gap into floats.
DTYPES = {int: "Int64", float: "Float64", bool: "boolean"}

Route = tuple[str, ...]  # the fields that lead to a value, such as busy_ns and median


def frame(result: Any, name: str) -> pd.DataFrame:
    """`name` is a list of the result's, or one that each of its engines has."""
    own = _lists(type(result))
    of_engines = _lists(own["engines"]) if "engines" in own else {}
    if name in own:
        return _of_rows(own[name], getattr(result, name))
    if name not in of_engines:
        raise TraceqError(f"this result has no list {name!r}; it has {', '.join([*own, *of_engines])}")
    table = _of_rows(of_engines[name], [row for engine in result.engines for row in getattr(engine, name)])
    ids = [engine.id for engine in result.engines for _ in getattr(engine, name)]
    table.insert(0, "engine", pd.Series(ids, dtype=DTYPES[int]))
    return table


def _of_rows(kind: type, rows: list[Any]) -> pd.DataFrame:
    columns = {}
    for route, value_type in _columns(kind):
        title = ".".join(name.rstrip("_") for name in route)
        columns[title] = pd.Series([_value(row, route) for row in rows], dtype=DTYPES.get(value_type, object))
    return pd.DataFrame(columns)


def _columns(kind: type) -> Iterator[tuple[Route, Any]]:
    """By the types and not the values, so that the columns are the same for any files."""
    lists = _lists(kind)
    for name, value_type in _types(kind).items():
        if isinstance(value_type, type) and is_dataclass(value_type):
            for route, inner_type in _columns(value_type):
                yield (name, *route), inner_type
        elif name not in lists:
            yield (name,), value_type


def _value(row: Any, route: Route) -> Any:
    for name in route:
        if row is None:
            return None
        row = getattr(row, name)
    return plain(row)


def _lists(kind: type) -> dict[str, Any]:
    """The fields that hold rows, and the type of those."""
    items = {name: get_args(hint)[0] for name, hint in _types(kind).items() if get_origin(hint) is list}
    return {name: item for name, item in items.items() if is_dataclass(item)}


def _types(kind: type) -> dict[str, Any]:
    """Of the public fields. That of `X | None` is X."""
    hints = get_type_hints(kind)
    types = {}
    for name in public_fields(kind):
        hint = hints[name]
        types[name] = get_args(hint)[0] if isinstance(hint, UnionType) else hint
    return types
