"""From a query's rows to results."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


def by_engine(make: Callable[..., T], rows: list[dict[str, Any]]) -> dict[int, list[T]]:
    """`make` takes a row's other columns. An engine with no rows has an empty list."""
    found = defaultdict(list)
    for row in rows:
        engine = row.pop("engine")
        found[engine].append(make(**row))
    return found


def whole_sum(figures: list[int | None]) -> int | None:
    """None unless all are known."""
    return None if None in figures else sum(figure or 0 for figure in figures)
