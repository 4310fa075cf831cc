"""Arguments that are paired row by row must agree in length and, if they have one, in index."""

from collections.abc import Sized
from typing import Any

from likely.data.containers import is_pandas
from likely.errors import InputError


def require_aligned(**columns: Any) -> None:
    """Rows are paired by position, so the pandas objects among these must have one index."""
    indexes = [(name, each.index) for name, each in columns.items() if is_pandas(each)]
    for other in indexes[1:]:
        require_same_index(*indexes[0], *other)


def require_aligned_or_apart(x: Any, y: Any) -> None:
    """The same for two samples, unless they share no label, as slices of one long table do not."""
    labelled = is_pandas(x) and is_pandas(y) and not x.index.equals(y.index)
    if labelled and not set(x.index).isdisjoint(y.index):
        require_aligned(x=x, y=y)


def require_same_rows(**arguments: tuple[Sized, Any]) -> None:
    """The same for arguments as they were read and as they were given, with their lengths."""
    (owner, (first, _)), *others = arguments.items()
    for name, (read, _) in others:
        require_same_length(owner, len(first), name, len(read))
    require_aligned(**{name: given for name, (_, given) in arguments.items()})


def require_same_length(owner: str, wanted: int, name: str, rows: int) -> None:
    if rows != wanted:
        raise InputError(
            f"{name} has {rows:,} rows, but {owner} has {wanted:,}. Give one value for each row."
        )


def require_same_index(owner: str, wanted: Any, name: str, index: Any) -> None:
    if wanted.equals(index):
        return
    require_same_length(owner, len(wanted), name, len(index))
    # `equals` also tells apart types that hold the same labels, such as int64 and Int64.
    codes, _ = wanted.astype(object).append(index.astype(object)).factorize()
    differs = codes[: len(index)] != codes[len(index) :]
    if not differs.any():
        return
    row = int(differs.argmax())
    raise InputError(
        f"The index of {name} differs from that of {owner}, first at row {row}. Align "
        f"them, or pass {name}.to_numpy() to match rows by position."
    )
