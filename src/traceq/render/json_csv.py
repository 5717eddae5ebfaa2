"""JSON and CSV, for programs."""

import csv
import io
import json
import math
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from traceq.render.page import printable

Record = dict[str, Any]


def as_json(value: Any) -> str:
    return json.dumps(value, indent=1, default=str) + "\n"


def as_csv(columns: list[str], records: Iterable[Record]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(record.get(column)) for column in columns] for record in records)
    return text.getvalue()


def records_of(table: Any) -> list[Record]:
    """An Arrow table in JSON's types. DuckDB's sums are decimals."""

    def simple(value: Any) -> Any:
        if isinstance(value, Decimal):
            return int(value) if value == int(value) else float(value)
        return None if isinstance(value, float) and not math.isfinite(value) else value

    return [{name: simple(value) for name, value in row.items()} for row in table.to_pylist()]


def flat(record: Record) -> Record:
    """Nested objects as columns such as busy_ns.median."""
    found = {}
    for key, value in record.items():
        if isinstance(value, dict):
            found.update({f"{key}.{inner}": item for inner, item in flat(value).items()})
        else:
            found[key] = value
    return found


def _cell(value: Any) -> Any:
    if isinstance(value, list):
        value = "; ".join(map(str, value))
    if not isinstance(value, str):
        return value
    if value.lstrip().startswith(("=", "+", "-", "@")):  # a spreadsheet would run it as a formula
        return "'" + printable(value)
    return printable(value)
