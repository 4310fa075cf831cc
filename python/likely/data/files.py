"""Parquet files and pyarrow datasets as streams."""

import contextlib
import itertools
import os
import time
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from pyarrow import fs

from likely._native import core
from likely.data import schema
from likely.data.folders import key_column, list_files
from likely.data.frames import Frame
from likely.data.schema import NUMBERS, ColumnType, Kind
from likely.data.streams import BATCH_ROWS, Part, Stream
from likely.errors import InputError, brief

# In seconds, on the coarsest file systems.
_CLOCK_TICK = 2.0
# A thread keeps the results of a whole shard, and an interrupt does not stop it.
_MOST_SHARD_ROWS = 16 * BATCH_ROWS
_FEW_COLUMNS = 32


@contextlib.contextmanager
def _reading(place: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {place}: {error}") from error


def _stored_kind(of: Any) -> Kind:
    """What an Arrow type holds, whether or not it is coded."""
    return schema.of_arrow(of.value_type if pa.types.is_dictionary(of) else of).kind


def _agree(a: Kind, b: Kind) -> bool:
    """Whether two files hold one kind of column. A missing value makes pandas write floats."""
    return a is b or Kind.NULL in (a, b) or {a, b} <= NUMBERS


class ParquetFiles(Stream):
    """A file, or a folder that may be partitioned by names such as `year=2024`."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        path = os.fspath(path)
        if "://" not in path and not os.path.exists(path):
            raise InputError(f"There is no file or folder {brief(path)}.")
        if Path(path).suffix.lower() in (".csv", ".tsv", ".txt", ".arrow", ".feather"):
            raise InputError(
                f"A path must be to Parquet. For {path!r}, pass pyarrow.dataset.dataset(path, "
                "format=...) instead."
            )
        with _reading(path):
            place = path if "://" in path else Path(os.path.abspath(path))
            self._system, root = fs.FileSystem.from_uri(place)
            self._folders = list_files(self._system, root)
        if not self._folders:
            raise InputError(f"The folder {path!r} has no files, so the data have no rows.")
        #: For each file, what its columns hold and what they mean.
        self._files: dict[str, tuple[dict[str, Kind], dict[str, ColumnType]]] = {}
        #: For each file, the rows of its row groups.
        self._groups: dict[str, list[int]] = {}
        self.rows = 0
        first: Any = None
        for name in self._folders:
            with _reading(name), self._open(name) as file:
                first = first or file.schema_arrow
                kinds = {field.name: _stored_kind(field.type) for field in file.schema_arrow}
                self._files[name] = kinds, schema.of_parquet(file.metadata)
                groups = map(file.metadata.row_group, range(file.num_row_groups))
                self._groups[name] = [group.num_rows for group in groups]
                self.rows += file.metadata.num_rows
        described, keys = schema.pandas_columns(first), self._folders.values()
        self._keys = {
            key: key_column([own.get(key) for own in keys], described.get(key))
            for key in dict.fromkeys(key for own in keys for key in own)
        }
        self.names = [*first.names, *(key for key in self._keys if key not in first.names)]
        self.stored_index = schema.pandas_index(first)
        self._checked: set[str] = set()
        # Each batch takes a millisecond in Python, so those of narrow files are longer.
        self.batch_rows = BATCH_ROWS * (2 if len(self.names) <= _FEW_COLUMNS else 1)

    def _open(self, path: str, coded: Sequence[str] = ()) -> Any:
        # A buffer keeps a large row group from being read whole.
        return pq.ParquetFile(
            path,
            filesystem=self._system,
            read_dictionary=coded,
            buffer_size=1 << 14,
            pre_buffer=False,
            page_checksum_verification=True,
        )

    def _version(self, path: str, first: int, opened: float) -> Hashable:
        """Every write to a local file moves its times, unless they are too recent to tell."""
        if not isinstance(self._system, fs.LocalFileSystem):
            return None
        file = os.stat(path)
        if max(file.st_mtime, file.st_ctime) > opened - _CLOCK_TICK:
            return None
        return path, first, file.st_ino, file.st_size, file.st_mtime_ns, file.st_ctime_ns

    def _check(self, name: str) -> None:
        first, where = Kind.NULL, ""
        for path, (kinds, _) in self._files.items():
            if name not in kinds and name not in self._folders[path]:
                raise InputError(f"{path} has no column {name!r}, which other files have.")
            kind = kinds.get(name, Kind.NULL)
            if not _agree(kind, first):
                raise InputError(
                    f"The column {name!r} holds {kind.value} in {path}, but {first.value} in "
                    f"{where}. Write it with one type."
                )
            if first is Kind.NULL:
                first, where = kind, path

    def parts(self, columns: Sequence[str]) -> Iterator[Part]:
        # One thread decodes for less work, and keeps up with two that sum. The first pass only
        # scans the levels, so there it would be waited for.
        threaded = core.thread_limit() > (2 if self._passes else 1)
        return itertools.chain.from_iterable(self._runs(columns, threaded))

    def shards(self, columns: Sequence[str]) -> Sequence[Iterator[Part]]:
        longest = max(itertools.chain(*self._groups.values()), default=0)
        return self._runs(columns, False) if longest <= _MOST_SHARD_ROWS else ()

    def _runs(self, columns: Sequence[str], threaded: bool) -> list[Iterator[Part]]:
        """The row groups of each file, in runs that are long enough to repay opening it."""
        for name in columns:
            if name not in self._checked:
                self._check(name)
                self._checked.add(name)
        runs = []
        for number, (path, sizes) in enumerate(self._groups.items()):
            least, starts = max(4 * BATCH_ROWS, sum(sizes) // 64), [0, *itertools.accumulate(sizes)]
            cuts = [0]
            for k in range(1, len(sizes)):
                cuts += [k] * (starts[k] - starts[cuts[-1]] >= min(least, _MOST_SHARD_ROWS))
            for first, end in zip(cuts, [*cuts[1:], None], strict=True):
                own = slice(first, end)
                runs.append(self._read(number, path, own, starts[first], columns, threaded))
        return runs

    def _read(
        self,
        number: int,
        path: str,
        groups: slice,
        first: int,
        columns: Sequence[str],
        threads: bool,
    ) -> Iterator[Part]:
        kinds, own = self._files[path]
        stored = [name for name in columns if name in kinds]
        keys = {name: self._keys[name] for name in columns if name not in kinds}
        types = own | {name: of for name, (_, of) in keys.items() if of}
        # Text is read as codes, which is how Parquet holds it.
        text, opened = [name for name in stored if kinds[name] is Kind.TEXT], time.time()
        with _reading(path), self._open(path, text) as file:
            chosen = list(range(file.num_row_groups)[groups])
            for batch in file.iter_batches(self.batch_rows, chosen, stored, use_threads=threads):
                for name, (values, _) in keys.items():
                    batch = batch.append_column(name, pa.repeat(values[number], len(batch)))
                version = self._version(path, first, opened)
                yield Part(Frame(batch, types, batch=True), path, first, version)
                first += len(batch)


def _keeps_blanks(form: Any) -> bool:
    """By default pyarrow reads an empty cell of a CSV file as missing only among numbers."""
    return (
        isinstance(form, ds.CsvFileFormat)
        and not form.default_fragment_scan_options.convert_options.strings_can_be_null
    )


def _without_blanks(batch: Any) -> Any:
    for j, field in enumerate(batch.schema):
        if schema.of_arrow(field.type).kind is Kind.TEXT:
            blank = pc.equal(batch.column(j), "")
            batch = batch.set_column(j, field, pc.if_else(blank, None, batch.column(j)))
    return batch


class ArrowDataset(Stream):
    """Any pyarrow dataset, with its own schema, format and filter."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self.names, self.stored_index = dataset.schema.names, schema.pandas_index(dataset.schema)

    def parts(self, columns: Sequence[str]) -> Iterator[Part]:
        dataset = self._dataset
        options = {"columns": list(columns), "batch_size": BATCH_ROWS, "batch_readahead": 1}
        try:
            pieces = list(dataset.get_fragments())
        except ValueError:
            # pyarrow does not give out the files of a filtered dataset.
            pieces = [dataset]
        for piece in pieces:
            place, first = getattr(piece, "path", "the dataset"), 0
            blanks = _keeps_blanks(getattr(piece, "format", None))
            with _reading(place):
                if piece is not dataset:
                    options["schema"] = self._schema(piece, place, columns)
                types = self._categories(piece)
                for batch in piece.to_batches(**options):
                    frame = Frame(_without_blanks(batch) if blanks else batch, types, batch=True)
                    yield Part(frame, place, first)
                    first += len(batch)

    def _categories(self, piece: Any) -> dict[str, ColumnType]:
        """Those of a Parquet file and its folders, which the dataset's schema may not show."""
        if not isinstance(getattr(piece, "format", None), ds.ParquetFileFormat):
            return {}
        if piece is self._dataset:
            if not piece.files:
                return {}
            piece = piece.format.make_fragment(piece.files[0], piece.filesystem)
        own, types = piece.physical_schema, schema.of_parquet(piece.metadata)
        for name, described in schema.pandas_columns(own).items():
            types.setdefault(name, schema.of_description(described).without_order())
        return {name: of for name, of in types.items() if of.kind is Kind.CATEGORY}

    def _schema(self, piece: Any, place: str, columns: Sequence[str]) -> Any:
        """The schema to read a file with. pyarrow's casts may round numbers, or make them text."""
        whole = self._dataset.schema
        if not isinstance(getattr(piece, "format", None), ds.ParquetFileFormat | ds.IpcFileFormat):
            return whole
        for name in set(columns) & set(piece.physical_schema.names):
            field = piece.physical_schema.field(name)
            own, wanted = _stored_kind(field.type), _stored_kind(whole.field(name).type)
            if not _agree(own, wanted):
                raise InputError(
                    f"The column {name!r} holds {own.value} in {place}, but {wanted.value} in the "
                    "dataset's schema. Write it with one type."
                )
            if own in NUMBERS or wanted is Kind.NULL or pa.types.is_dictionary(field.type):
                whole = whole.set(whole.get_field_index(name), field)
        return whole
