"""An Arrow table as the CSV that `json_csv.as_csv` makes of its records, but quickly: a column at a time."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from traceq.records.events import text_array
from traceq.render.json_csv import csv_cell, values_of

BATCH_ROWS = 1 << 13
COMMA = text_array([","])[0]  # given a str, Arrow would import pandas


def lines(table: pa.Table) -> Iterator[str]:
    """The rows without a header, some thousands at a time."""
    for batch in table.to_batches(BATCH_ROWS):
        fields = [_fields(name, column) for name, column in zip(batch.schema.names, batch.columns, strict=True)]
        rows = pc.binary_join_element_wise(*fields, COMMA, null_handling="replace").to_pylist()
        yield "".join([f"{row}\n" if row else '""\n' for row in rows])  # readers would skip an empty line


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
