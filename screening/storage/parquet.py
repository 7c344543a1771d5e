"""Reads a Parquet file from the bytes that a store gives."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq


def parse_parquet(data: bytes, columns: Sequence[str] | None = None) -> pa.Table:
    # On this thread alone. One of Arrow's may let go of `data` only while Python is exiting, which
    # aborts the process: https://github.com/apache/arrow/issues/34314
    file = pq.ParquetFile(pa.BufferReader(data), pre_buffer=False)
    if columns is not None:  # A file of an earlier format may lack some.
        columns = [name for name in file.schema_arrow.names if name in columns]
    return file.read(columns, use_threads=False)
