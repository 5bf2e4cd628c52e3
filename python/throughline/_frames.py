"""Turns the binary's tables into data frames, and users' frames into files for it."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from . import _process
from ._errors import InputError

Records = pd.DataFrame | Iterable[Mapping[str, Any]]

CELL = ["model", "dataset", "condition"]
ESTIMATE = ["value", "low", "high", "n"]


def load_frame(run: str, name: str) -> pd.DataFrame:
    with _process.output("notebook", "frame", "--", run, name) as (file, _):
        table = pq.read_table(file)
    # By default, pandas turns a column of whole numbers that has gaps into floats.
    frame: pd.DataFrame = table.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}.get)
    if "metadata" not in frame:
        return frame
    rows = json.loads(f"[{','.join(frame.pop('metadata').fillna('{}'))}]")
    metadata = pd.DataFrame(rows, index=frame.index, dtype=object)
    # Left to itself, pandas would round long ids in a column that has gaps.
    for key, column in metadata.items():
        is_whole = pd.api.types.infer_dtype(column) == "integer" and column.dropna().abs().max() < 2**63
        metadata[key] = column.astype("Int64") if is_whole else column.infer_objects()
    return pd.concat([frame, metadata.add_prefix("metadata.")], axis="columns")


def from_rows(rows: Sequence[Mapping[str, Any]], columns: Sequence[str]) -> pd.DataFrame:
    """A frame that has exactly these columns, even if it is empty or the rows leave out their unset fields."""
    frame = pd.DataFrame(list(rows), columns=list(columns))
    # A column with no value at all would otherwise hold objects.
    numbers = {"value", "low", "high", "before", "after", "p", "detectable"}.intersection(columns)
    return frame.astype(dict.fromkeys(numbers, float))


def json_lines(records: Records, name: str) -> Iterator[str]:
    """Writes records as JSON Lines. The binary decides what their columns mean, and whether their types are right."""
    if isinstance(records, pd.DataFrame):
        # An index with a name holds data, such as each row's item.
        levels = [level for level in records.index.names if level is not None and level not in records.columns]
        frame = records.reset_index(levels) if levels else records
        if not frame.columns.is_unique:
            raise InputError(f"{name}: there are two columns named `{frame.columns[frame.columns.duplicated()][0]}`")
        rows = zip(*(cells(column) for _, column in frame.items()), strict=True)
        records = (dict(zip(frame.columns, row, strict=True)) for row in rows)
    elif not isinstance(records, Iterable):
        raise InputError(f"{name}: give a data frame or a list of dictionaries, not {type(records).__name__}")
    for number, record in enumerate(records, 1):
        if not isinstance(record, Mapping):
            raise InputError(f"{name}, line {number}: a record must be a dictionary, not {type(record).__name__}")
        row = {str(key): to_plain(value, f"{name}, line {number}: column `{key}`") for key, value in record.items()}
        yield json.dumps(row) + "\n"


def cells(column: "pd.Series[Any]") -> Iterable[Any]:
    """Iterating over a column would widen its 32-bit floats, before `to_plain` could see that they are narrow."""
    if pd.api.types.is_float_dtype(column):
        return column.to_numpy(getattr(column.dtype, "numpy_dtype", None), na_value=np.nan)
    return column


def to_plain(value: Any, where: str) -> Any:
    """Converts a value to JSON's types. Every kind of missing value becomes `None`."""
    if isinstance(value, str | bool | int):
        return value
    if isinstance(value, Mapping):
        return {str(key): to_plain(inner, where) for key, inner in value.items()}
    if isinstance(value, np.float16 | np.float32):
        # Widened, a 32-bit 0.1 is 0.10000000149011612, which as a gold answer no reply would match.
        return to_plain(float(str(value)), where)
    if isinstance(value, np.datetime64):
        return to_plain(pd.Timestamp(value), where)
    if isinstance(value, list | tuple | range | pd.Series | pd.Index) or isinstance(value, np.ndarray) and value.ndim:
        return [to_plain(inner, where) for inner in value]
    if isinstance(value, np.ndarray | np.generic):
        return to_plain(value.tolist(), where)
    if pd.isna(value) is True:
        return None
    if isinstance(value, float):
        return value
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if hasattr(value, "__fspath__"):
        return str(value)
    if callable(value):
        raise InputError(f"{where} holds a function; decorate it with @throughline.test or @throughline.scanner")
    raise InputError(f"{where} holds a {type(value).__name__}; use text, numbers, lists and dictionaries")
