"""The Parquet and Arrow folders that `nsys recipe` leaves. They hold the SQLite export's tables, so they become one."""

from collections.abc import Iterator
from pathlib import Path

import adbc_driver_manager as adbc
import adbc_driver_sqlite
import pyarrow as pa
import pyarrow.parquet

from traceq.errors import InputError
from traceq.readers.nsys.export import TABLES


def to_sqlite(folder: Path, target: Path) -> None:
    with adbc_driver_sqlite.connect(str(target)) as database, adbc.AdbcConnection(database) as connection:
        for table in TABLES:
            files = (folder / f"{table}.{suffix}" for suffix in ("parquet", "arrow"))
            if file := next(filter(Path.exists, files), None):
                try:
                    for batch in _batches(file):
                        with adbc.AdbcStatement(connection) as statement:
                            mode = {"adbc.ingest.mode": "adbc.ingest.mode.create_append"}
                            statement.set_options(**{"adbc.ingest.target_table": table, **mode})
                            statement.bind(_storable(batch))
                            statement.execute_update()
                except (pa.ArrowException, adbc.Error, OSError) as error:
                    raise InputError(file, f"the table is damaged or truncated ({error})") from error


def _batches(file: Path) -> Iterator[pa.RecordBatch]:
    if file.suffix == ".parquet":
        yield from pyarrow.parquet.ParquetFile(file).iter_batches()
        return
    with pa.OSFile(str(file)) as source:
        is_stream = source.read_at(6, 0) != b"ARROW1"
        source.seek(0)
        yield from pa.ipc.open_stream(source) if is_stream else pa.ipc.open_file(source).read_all().to_batches()


def _storable(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Only the whole numbers and text; SQLite's integers are signed."""
    columns = {}
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        if pa.types.is_integer(column.type):
            columns[name] = column.cast(pa.int64(), safe=False)
        elif pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            columns[name] = column
    return pa.RecordBatch.from_arrays(list(columns.values()), names=list(columns))
