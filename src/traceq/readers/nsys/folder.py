"""Turns a Parquet or Arrow export into a SQLite one, which `trim` copies from."""

from pathlib import Path

import adbc_driver_manager as adbc
import adbc_driver_sqlite
import pyarrow as pa

from traceq.errors import InputError
from traceq.readers.arrow_files import Chunk
from traceq.readers.nsys.arrow_tables import ArrowTables
from traceq.readers.nsys.schema import TABLES

APPEND = {"adbc.ingest.mode": "adbc.ingest.mode.create_append"}


def to_sqlite(folder: Path, target: Path) -> None:
    tables = ArrowTables([folder])
    with adbc_driver_sqlite.connect(str(target)) as database, adbc.AdbcConnection(database) as connection:
        for table in TABLES:
            for chunk in tables.chunks(table):
                try:
                    with adbc.AdbcStatement(connection) as statement:
                        statement.set_options(**{"adbc.ingest.target_table": table, **APPEND})
                        statement.bind(_storable(chunk))
                        statement.execute_update()
                except adbc.Error as error:
                    raise InputError(chunk.file, f"the table cannot be copied into SQLite ({error})") from error


def _storable(chunk: Chunk) -> pa.RecordBatch:
    """SQLite's integers are signed."""
    columns = [
        column.cast(pa.int64() if pa.types.is_integer(column.type) else pa.large_string(), safe=False)
        for column in chunk.columns.values()
    ]
    return pa.RecordBatch.from_arrays(columns, names=list(chunk.columns))
