"""The files of a Parquet folder, and the columns that names such as `year=2024` stand for."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import fs

from likely.data.schema import ColumnType, Kind, of_description
from likely.errors import InputError

# These formats keep deleted and replaced rows in their folders, and list the live files in a log.
_LOGS = {
    "Delta": re.compile(r"(.*/)?_delta_log"),
    "Hudi": re.compile(r"(.*/)?\.hoodie"),
    "Iceberg": re.compile(r"(.*/)?metadata/[^/]*\.metadata\.json(\.gz)?"),
}
_NULL = "__HIVE_DEFAULT_PARTITION__"
# No leading zeros: "01" is a code, not a number.
_INTEGER = r"-?(0|[1-9]\d*)"
_DAY = r"\d{4}-\d\d-\d\d"


def list_files(system: Any, root: str) -> dict[str, dict[str, str]]:
    """Each data file, in pyarrow's order, with the keys that the folders below `root` give it."""
    if system.get_file_info(root).type != fs.FileType.Directory:
        return {root: {}}
    found = system.get_file_info(fs.FileSelector(root, recursive=True))
    _refuse_logged_tables(root, [each.path for each in (*found, *_beside_table(system, root))])
    files = {}
    for path in sorted(each.path for each in found if each.is_file):
        *folders, name = path.removeprefix(root).strip("/").split("/")
        pairs = [folder.split("=", 1) for folder in folders if "=" in folder]
        others = [name, *(folder for folder in folders if "=" not in folder)]
        if not any(each.startswith((".", "_")) for each in others):
            files[path] = {unquote(key): unquote(value) for key, value in pairs}
    return files


def _beside_table(system: Any, root: str) -> list[Any]:
    """Where the log would be, if `root` is only a part of such a table."""
    top = root
    while "=" in (name := posixpath.basename(top)) or name == "data":
        top = posixpath.dirname(top)
    found = []
    # The user may have no right to read above the folder.
    with suppress(OSError):
        if top != root:
            found += system.get_file_info([f"{top}/_delta_log", f"{top}/.hoodie"])
            found += system.get_file_info(fs.FileSelector(f"{top}/metadata", allow_not_found=True))
    return [each for each in found if each.type != fs.FileType.NotFound]


def _refuse_logged_tables(root: str, paths: Sequence[str]) -> None:
    for name, log in _LOGS.items():
        if any(map(log.fullmatch, paths)):
            raise InputError(
                f"{root!r} holds files of a table in the {name} format, which keeps deleted and "
                f"replaced rows too. Open it with a reader of {name}, such as polars.scan_delta or "
                "polars.scan_iceberg, and pass the result."
            )


def key_column(
    texts: Sequence[str | None], described: Mapping[str, Any] | None
) -> tuple[Any, ColumnType | None]:
    """One key's value for each file, and its type where that says more than the values' own.

    It has the type that pandas `described`. Otherwise it is what all its values spell.
    """
    was = of_description(described) if described else ColumnType(Kind.OBJECT)
    texts = [None if text == _NULL else text for text in texts]
    values = None if was.kind is Kind.TEXT else _parsed(texts, described)
    if was.kind is Kind.CATEGORY:
        return pa.array(texts, pa.string()) if values is None else values, was.without_order()
    # To name folders by a column is to group by it, so text such as "01" needs no second look.
    if values is None:
        return pa.array(texts, pa.string()), ColumnType(Kind.CATEGORY)
    return values, None


def _parsed(texts: Sequence[str | None], described: Mapping[str, Any] | None) -> Any:
    values = [None if text in ("NULL", "nan", "NaN") else text for text in texts]
    said = described or {}
    single, notes = said.get("pandas_type") == "float32", said.get("metadata") or {}
    spellings = [
        ("(?i)true|false", pa.bool_()),
        (_INTEGER, pa.int64()),
        (_INTEGER, pa.decimal256(76)),
        (rf"{_INTEGER}(\.\d+)?([eE][+-]\d+)?", pa.float32() if single else pa.float64()),
        (_DAY, pa.date32()),
        (rf"{_DAY}[ T][\d:.]+", pa.timestamp("ns")),
        (rf"{_DAY}[ T][\d:.]+(Z|[+-][\d:]+)", pa.timestamp("ns", notes.get("timezone", "UTC"))),
    ]
    for pattern, kind in spellings:
        if all(re.fullmatch(pattern, text) for text in set(values) if text is not None):
            with suppress(pa.ArrowInvalid):
                return pa.array(values, pa.string()).cast(kind)
    return None
