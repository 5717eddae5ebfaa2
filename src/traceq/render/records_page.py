"""The layout of any rows with named columns: a query's, or a batch's."""

from typing import Any

from traceq.render.data import Record
from traceq.render.page import Page, Table

MAX_CELL = 60


def of_records(columns: list[str], records: list[Record]) -> Page:
    numeric = [all(isinstance(record.get(name), int | float | None) for record in records) for name in columns]
    rows = [[_cell(record.get(name), name == columns[-1]) for name in columns] for record in records]
    return [Table([">" * right + name.lstrip(">") for name, right in zip(columns, numeric, strict=True)], rows, None)]


def _cell(value: Any, last: bool) -> str:
    text = "" if value is None else f"{value:.10g}" if isinstance(value, float) else ", ".join(map(str, value)) if isinstance(value, list) else str(value)
    return text if last or len(text) <= MAX_CELL else f"{text[: MAX_CELL // 2 - 1]}…{text[-MAX_CELL // 2 :]}"
