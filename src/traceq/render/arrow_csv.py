"""An Arrow table as the CSV that `json_csv.as_csv` makes of its records, but quickly: a column at a time."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from traceq.records.events import text_array
from traceq.render.json_csv import csv_cell, values_of

COMMA, NEWLINE, NOTHING, QUOTES = text_array([",", "\n", "", '""'])  # given a str, Arrow would import pandas


def lines(table: pa.Table) -> Iterator[str]:
    """The rows without a header, a batch at a time."""
    for batch in table.to_batches():
        fields = [_fields(name, column) for name, column in zip(batch.schema.names, batch.columns, strict=True)]
        if len(fields) == 1:  # readers would skip an empty line
            fields[0] = pc.if_else(pc.not_equal(fields[0], NOTHING), fields[0], QUOTES).fill_null(QUOTES)
        fields[-1] = _joined([fields[-1], NOTHING], NEWLINE)
        rows = _joined(fields, COMMA)
        size = pc.sum(pc.binary_length(rows), min_count=0).as_py()
        yield str(rows.buffers()[2][:size], "utf-8")  # the rows lie end to end


def _joined(columns: list[pa.Array], separator: pa.Scalar) -> pa.Array:
    return pc.binary_join_element_wise(*columns, separator, null_handling="replace")


def _fields(name: str, column: pa.Array) -> pa.Array:
    kind = column.type
    if pa.types.is_integer(kind) or (pa.types.is_decimal(kind) and kind.scale == 0):
        return column.cast(pa.large_string())
    if pa.types.is_string(kind) or pa.types.is_boolean(kind) or pa.types.is_float64(kind):
        encoded = column.dictionary_encode()  # names repeat, so each is looked at once
        return text_array([_field(value) for value in values_of(name, encoded.dictionary)]).take(encoded.indices)
    return text_array([_field(value) for value in values_of(name, column)])


def _field(value: Any) -> str:
    if value is None:
        return ""
    text = str(csv_cell(value))
    if "," in text or '"' in text:
        return '"' + text.replace('"', '""') + '"'
    return text
