"""A data frame of any library, read column by column as it is needed."""

import functools
import operator
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np

from likely._native import core
from likely._types import Array
from likely.data import factors, rounded
from likely.data.alignment import require_same_index, require_same_length
from likely.data.arrays import as_numbers, row_number
from likely.data.columns import Column, has_several, read_column, read_matrix
from likely.data.containers import (
    has_columns,
    in_memory,
    is_dask,
    is_pandas,
    library_of,
    list_labels,
)
from likely.data.factors import Factor
from likely.data.schema import ColumnType, of_field, pandas_columns, pandas_index
from likely.errors import InputError, suggestion
from likely.parallel import overlapped

T = TypeVar("T")

# Polars drops the metadata, which leaves only these names to go by.
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


class Table(Protocol):
    """Rows that are visited as one frame or as many."""

    names: Sequence[str]
    stored_index: Collection[str]

    def reduce(
        self,
        columns: Collection[str],
        work: Callable[["Frame"], T],
        merge: Callable[[T, T], T] = operator.add,
    ) -> T:
        """`work` on each frame, which holds at least these columns, merged in order."""


def is_frame(data: object) -> bool:
    return isinstance(data, Frame) or has_columns(data)


class Frame:
    """Named columns of one length. It refers to the caller's data and never changes it.

    Attributes:
        given: Arrays that came beside the frame, by the name of their argument.
        stored_index: The columns that an Arrow schema says were the index in pandas.
        memo: Values computed from the columns, by their expression.
    """

    def __init__(
        self, data: Any = None, types: Mapping[str, ColumnType] = {}, *, batch: bool = False
    ) -> None:
        """`types` come from the schema of the source, of which `data` may be one `batch`.

        That of an array given beside it has a key such as "y=".
        """
        self._types, self._batch = types, batch
        self.given: dict[str, Any] = {}
        self.memo: dict[str, Any] = {}
        self.rows: int | None = None
        self._read: dict[str, Column] = {}
        self._index: tuple[str, Any] | None = None
        self._described: Mapping[str, Any] | None = None
        self.stored_index: Collection[str] = ()
        self._first = "the data"
        self._data: Any
        self._data, labels = ({}, []) if data is None else self._open(data)
        self.names: Sequence[str] = list(map(str, labels))
        self._labels = dict(zip(self.names, labels, strict=True)) if labels else {}

    @property
    def index(self) -> Any:
        """The pandas index that the rows came with, if any."""
        return self._index and self._index[1]

    def _open(self, data: Any) -> tuple[Any, list[Any]]:
        if isinstance(data, Mapping):
            return dict(data), list(data)
        if isinstance(data, np.ndarray) and data.dtype.names:
            return data, list(data.dtype.names)
        if is_pandas(data) and data.ndim == 2:
            self.rows, self._index = len(data), ("the frame", data.index)
            # The shallow copy keeps these columns if the caller adds or replaces some.
            return data.copy(deep=False), list_labels(data)
        if library_of(data) == "polars" and hasattr(data, "height"):
            self.rows = data.height
            return data.clone(), data.columns
        table = in_memory(data)
        if not (library_of(table) == "pyarrow" and hasattr(table, "column_names")):
            raise InputError(
                "data must be a pandas, polars or pyarrow frame or a dict of columns, but it is "
                f"a {type(data).__name__}."
            )
        self.rows, self._described = table.num_rows, pandas_columns(table.schema)
        self.stored_index = pandas_index(table.schema)
        return table, table.schema.names

    def column(self, name: str) -> Column:
        """Numbers, with NaN for a missing value, or a factor."""
        if name not in self._read:
            if name not in self._labels:
                require_columns([name], self.names)
            if len(self._labels) < len(self.names) and self.names.count(name) > 1:
                raise InputError(f"Several columns are named {name!r}. Rename all but one.")
            values = self._data[self._labels[name]]
            declared = self._types.get(name)
            if declared is None and self._described is not None:
                declared = of_field(self._data.field(name), self._described.get(name))
            column = read_column(values, name, declared, batch=self._batch)
            self._admit(name, len(column), values if isinstance(self._data, dict) else None)
            self._read[name] = column
        return self._read[name]

    def read(self, names: Collection[str]) -> None:
        """Reads these columns, which is quicker than one at a time."""
        # A Series costs ten times as much as its array. Without this method, `column` serves.
        array_at = getattr(type(self._data), "_get_column_array", None)
        if array_at and len(self._labels) == len(self.names):
            wanted = set(names) - self._read.keys()
            for position, name in enumerate(self.names):
                if name in wanted and type(values := array_at(self._data, position)) is np.ndarray:
                    self._read[name] = read_column(values, name, self._types.get(name))
        for name in names:
            if name not in self._read:
                self.column(name)

    def numbers(self, name: str) -> Array:
        return numbers_of(self.column(name), name)

    def give(self, name: str, values: Any) -> None:
        # Brackets keep the name of an argument apart from those of the columns.
        self.given[name] = self.beside(name.strip("()"), values)

    def beside(self, name: str, values: Any) -> Any:
        """Reads an array and checks that it matches the rows. `X` is a matrix, and `y` may be."""
        if is_dask(values):
            # Beside rows in memory it is needed whole, and its index must be compared with theirs.
            values = values.compute()
        if name == "X" or (name == "y" and has_several(values, name)):
            column = read_matrix(values, name)
        else:
            column = read_column(values, name, self._types.get(f"{name}="), batch=self._batch)
        self._admit(name, len(column) if isinstance(column, Factor) else column.shape[0], values)
        return column

    def _admit(self, name: str, rows: int, original: Any) -> None:
        if self.rows is None:
            self.rows, self._first = rows, name
        elif rows != self.rows:
            require_same_length(self._first, self.rows, name, rows)
        if is_pandas(original):
            self._index = self._index or (name, original.index)
            require_same_index(*self._index, name, original.index)

    def take(self, rows: Any) -> "Frame":
        """These rows of the columns that have been read, and of the given arrays."""
        part = Frame({name: column[rows] for name, column in self._read.items()})
        part._read = dict(part._data)
        part.rows = next(map(len, part._read.values()), None)
        if part.rows is None and self.rows is not None:
            part.rows = len(np.broadcast_to(False, self.rows)[rows])
        for name, values in self.given.items():
            part.give(name, values[rows])
        return part

    @staticmethod
    def concatenate(frames: Sequence["Frame"]) -> "Frame":
        """Joins frames that `take` made."""

        def join(parts: list[Any]) -> Column:
            if any(isinstance(part, Factor) for part in parts):
                missing = Factor(np.full(sum(map(len, parts)), -1), ())
                # A batch with nothing but missing values may have come as numbers.
                return factors.concatenate(
                    [part if isinstance(part, Factor) else missing[: len(part)] for part in parts]
                )
            return rounded.concatenate(parts)

        names = frames[0]._read
        tasks = (functools.partial(join, [each._read[name] for each in frames]) for name in names)
        whole = Frame(dict(zip(names, overlapped(tasks, core.thread_limit()), strict=True)))
        for name in whole.names:
            whole.column(name)
        for name in frames[0].given:
            whole.give(name, join([each.given[name] for each in frames]))
        return whole

    def reduce(
        self,
        columns: Collection[str],
        work: Callable[["Frame"], T],
        merge: Callable[[T, T], T] = operator.add,
    ) -> T:
        return work(self)


def data_columns(table: Table) -> list[str]:
    """What "all columns" means: an index that pandas or Dask stored is not data unless named."""
    return [
        name
        for name in table.names
        if name not in table.stored_index and not _UNNAMED_INDEX.fullmatch(name)
    ]


def require_columns(wanted: Iterable[str], names: Sequence[str]) -> None:
    known = set(names)
    for name in wanted:
        if name not in known:
            hint = suggestion(name, names)
            if len(names) == 1 and name in names[0] and set(";\t|,") & set(names[0]):
                hint = f"Its only column is {names[0]!r:.80}: was it read with the right separator?"
            elif "Unnamed: 1" in known:
                hint += " Some columns are unnamed: does a title stand above the header?"
            raise InputError(f"The data have no column {name!r}. {hint}")


def numbers_of(column: Column, name: str) -> Array:
    """A column that must be numeric. True and False count as 1 and 0."""
    if not isinstance(column, Factor):
        return column
    if column.levels == (False, True) and column.missing() is None:
        return column.codes
    if not any(isinstance(level, str) for level in column.levels) and type(column) is Factor:
        return column.look_up(as_numbers(list(column.levels), name), np.nan)
    odd = [not str(level).replace(".", "", 1).lstrip("-").isdecimal() for level in column.levels]
    rows = column.look_up(odd, False)
    row = int(np.argmax(rows if rows.any() else column.codes >= 0))
    raise InputError(
        f"{name} must hold numbers, but {name}[{row_number(row)}] is the text "
        f"{str(column.levels[column.codes[row]])!r:.60}. Convert the column to numbers first."
    )
