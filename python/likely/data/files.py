"""Parquet files and pyarrow datasets as streams."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from likely._native import core
from likely.data.frames import Frame, pandas_index
from likely.data.streams import BATCH_ROWS, Part, Stream
from likely.errors import InputError


@contextlib.contextmanager
def _reading(place: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {place}: {error}") from error


def _kind(of: Any) -> str | None:
    """What a column's type means to a model. A column of nothing but gaps may mean anything."""
    of = of.value_type if pa.types.is_dictionary(of) else of
    if pa.types.is_integer(of):
        return "integers"
    if pa.types.is_floating(of):
        return "floats"
    return None if pa.types.is_null(of) else "text" if "string" in str(of) else str(of)


class ParquetFiles(Stream):
    """A file, or a folder that may be partitioned by names such as `year=2024`."""

    _was_read = False

    def __init__(self, path: str | os.PathLike[str]) -> None:
        path = os.fspath(path)
        if "://" not in path and not Path(path).exists():
            raise InputError(f"There is no file or folder {path!r}.")
        if Path(path).suffix.lower() in (".csv", ".tsv", ".txt", ".arrow", ".feather"):
            raise InputError(
                f"A path must be to Parquet. For {path!r}, pass pyarrow.dataset.dataset(path, "
                "format=...) instead."
            )
        with _reading(path):
            dataset = ds.dataset(path, format="parquet", partitioning="hive")
            self._fragments = list(dataset.get_fragments())
        if not self._fragments:
            raise InputError(f"The folder {path!r} has no files, so the data have no rows.")
        self.names, self.stored_index = dataset.schema.names, pandas_index(dataset.schema)
        self._types: list[dict[str, Any]] = []
        self._checked: set[str] = set()
        self.rows = 0
        for fragment in self._fragments:
            with _reading(fragment.path), self._open(fragment) as file:
                self._types.append({field.name: field.type for field in file.schema_arrow})
                self.rows += file.metadata.num_rows

    @staticmethod
    def _open(fragment: Any, coded: Sequence[str] = ()) -> Any:
        # A buffer keeps a large row group from being read whole.
        return pq.ParquetFile(
            fragment.path,
            filesystem=fragment.filesystem,
            read_dictionary=coded,
            buffer_size=1 << 16,
            pre_buffer=False,
            page_checksum_verification=True,
        )

    def _check(self, name: str) -> None:
        first: tuple[str, str] | None = None
        for fragment, types in zip(self._fragments, self._types, strict=True):
            if name in ds.get_partition_keys(fragment.partition_expression):
                continue
            if name not in types:
                if f"{name}=__HIVE_DEFAULT_PARTITION__" in fragment.path:
                    continue
                raise InputError(f"{fragment.path} has no column {name!r}, which other files have.")
            kind = _kind(types[name])
            first = first or ((kind, fragment.path) if kind else None)
            if kind and first and kind != first[0]:
                raise InputError(
                    f"The column {name!r} holds {kind} in {fragment.path}, but {first[0]} in "
                    f"{first[1]}. Write it with one type, or pass a pyarrow dataset with a schema."
                )

    def parts(self, columns: Sequence[str]) -> Iterator[Part]:
        for name in columns:
            if name not in self._checked:
                self._check(name)
                self._checked.add(name)
        # One thread decodes for less work, and keeps up with two that sum. The first pass only
        # surveys, so there it would be waited for.
        threaded = core.thread_limit() > (2 if self._was_read else 1)
        self._was_read = True
        for fragment, types in zip(self._fragments, self._types, strict=True):
            keys = ds.get_partition_keys(fragment.partition_expression)
            stored = [name for name in columns if name in types]
            # Text is read as codes, which is how Parquet holds it.
            text = [name for name in stored if "string" in str(types[name])]
            plain = [name for name in text if not pa.types.is_dictionary(types[name])]
            first = 0
            with _reading(fragment.path), self._open(fragment, text) as file:
                for batch in file.iter_batches(BATCH_ROWS, columns=stored, use_threads=threaded):
                    for name in set(columns) - set(stored):
                        batch = batch.append_column(name, pa.repeat(keys.get(name), len(batch)))
                    yield Part(Frame(batch, text=plain, stored=True), fragment.path, first)
                    first += len(batch)


def _keeps_blanks(form: Any) -> bool:
    """By default pyarrow reads an empty cell of a CSV file as a gap only among numbers."""
    return (
        isinstance(form, ds.CsvFileFormat)
        and not form.default_fragment_scan_options.convert_options.strings_can_be_null
    )


def _with_gaps(batch: Any) -> Any:
    for j, field in enumerate(batch.schema):
        if _kind(field.type) == "text":
            blank = pc.equal(batch.column(j), "")
            batch = batch.set_column(j, field, pc.if_else(blank, None, batch.column(j)))
    return batch


class ArrowDataset(Stream):
    """Any pyarrow dataset, with its own schema, format and filter."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self.names, self.stored_index = dataset.schema.names, pandas_index(dataset.schema)

    def parts(self, columns: Sequence[str]) -> Iterator[Part]:
        columns = list(columns)
        options = {"columns": columns, "batch_size": BATCH_ROWS, "batch_readahead": 1}
        try:
            pieces = list(self._dataset.get_fragments())
            options["schema"] = self._dataset.schema
        except ValueError:
            # pyarrow does not give out the files of a filtered dataset.
            pieces = [self._dataset]
        for piece in pieces:
            place, first = getattr(piece, "path", "the dataset"), 0
            form = getattr(piece, "format", None)
            blanks, stored = _keeps_blanks(form), isinstance(form, ds.ParquetFileFormat)
            with _reading(place):
                if piece is not self._dataset:
                    self._check(piece, place, columns)
                for batch in piece.to_batches(**options):
                    yield Part(
                        Frame(_with_gaps(batch) if blanks else batch, stored=stored), place, first
                    )
                    first += len(batch)

    def _check(self, piece: Any, place: str, columns: list[str]) -> None:
        """pyarrow would quietly turn numbers into text, or text into numbers."""
        if not isinstance(getattr(piece, "format", None), ds.ParquetFileFormat | ds.IpcFileFormat):
            return
        for name in set(columns) & set(piece.physical_schema.names):
            own, wanted = (
                _kind(s.field(name).type) for s in (piece.physical_schema, self._dataset.schema)
            )
            if own not in (None, wanted) and (own, wanted) != ("integers", "floats"):
                raise InputError(
                    f"The column {name!r} holds {own} in {place}, but {wanted} in the dataset's "
                    "schema. Write it with one type."
                )
