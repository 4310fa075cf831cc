"""Fits as versioned JSON. A file holds numbers and names, and reading one runs no code."""

import hashlib
import json
import os
import stat
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from likely._native import VERSION
from likely.errors import InputError
from likely.pickling import FORMAT_VERSION, versioned

_ACCESS_LIST = "system.posix_acl_access"
T = TypeVar("T")


def save(path: str | os.PathLike[str], kind: str, state: dict[str, Any]) -> None:
    """Write the state of a fit of this kind."""
    head = {"format": "likely", "version": FORMAT_VERSION, "written_by": VERSION, "kind": kind}
    text = json.dumps(head | {"sha256": checksum(state), "fit": _encode(state)}, allow_nan=False)
    try:
        _write(Path(path), text + "\n")
    except OSError as error:
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None


def _write(path: Path, text: str) -> None:
    """Writes beside a file and then renames, so that a failure leaves the old one whole."""
    try:
        old = path.stat()
    except FileNotFoundError:
        old = None
    if old and not stat.S_ISREG(old.st_mode):
        # A rename would put a file in the place of a pipe or a device.
        path.write_text(text, encoding="utf-8")
        return
    target = path.resolve()
    temporary = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        # Whoever opens a file keeps reading it whatever its mode becomes, so it starts private.
        opener = partial(os.open, mode=0o600 if old else 0o666)
        with open(temporary, "x", encoding="utf-8", opener=opener) as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        if old:
            _pass_on_access(old, target, temporary)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def _pass_on_access(old: os.stat_result, source: Path, target: Path) -> None:
    """Give the new file the old one's owner, group and permissions, and nobody else access."""
    mode = stat.S_IMODE(old.st_mode)
    if sys.platform != "win32":
        with suppress(OSError):
            os.chown(target, -1, old.st_gid)
            os.chown(target, old.st_uid, -1)
        if target.stat().st_gid != old.st_gid:
            target.chmod(mode & ~stat.S_IRWXG)
            return
    if sys.platform == "linux":
        # Under an access control list, the group's bits are only a mask for its entries.
        with suppress(OSError):
            os.removexattr(target, _ACCESS_LIST)
        with suppress(OSError):
            os.setxattr(target, _ACCESS_LIST, os.getxattr(source, _ACCESS_LIST))
    target.chmod(mode)


def checksum(state: Any) -> str:
    """Of the content and not its spelling, so that a tool may reformat the file."""

    def plain(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        cells = np.where(np.isnan(value), np.nan, value + 0.0).astype("<f8")
        return [value.shape, hashlib.sha256(cells.tobytes()).hexdigest()]

    content = json.loads(json.dumps(state, default=plain), parse_int=float)
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def read(path: str | os.PathLike[str], rebuild: Callable[[str, dict[str, Any]], T]) -> T:
    """Check a saved file, and pass its kind and its versioned state to `rebuild`."""
    name = os.fspath(path)
    try:
        document = json.loads(Path(path).read_bytes(), object_hook=_decode)
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise InputError(f"{name} is cut short or is not a saved fit: {error}.") from error
    if not isinstance(document, dict) or document.get("format") != "likely":
        raise InputError(f"{name} is not a fit that likely saved.")
    version = document.get("version", 0)
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{name} has format version {version}, and this likely reads up to version "
            f"{FORMAT_VERSION}. Upgrade likely to open it."
        )
    try:
        if version not in range(1, FORMAT_VERSION + 1):
            raise ValueError(f"its version is {version!r}")
        if document["sha256"] != checksum(document["fit"]):
            raise ValueError("its content does not match its checksum")
        return rebuild(document["kind"], versioned(document["fit"], int(version)))
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        RuntimeError,
    ) as error:
        raise InputError(f"{name} is damaged: {error!r:.300}. Save the fit again.") from error


def _encode(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        flat = value.astype(float).ravel()
        cells: list[Any] = flat.tolist()
        for at in np.flatnonzero(~np.isfinite(flat)):
            cells[at] = str(cells[at])
        return {"$array": cells, "shape": list(value.shape)}
    if isinstance(value, dict):
        return {key: _encode(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_encode(each) for each in value]
    value = value.item() if isinstance(value, np.generic) else value
    return {"$number": str(value)} if isinstance(value, float) and not np.isfinite(value) else value


def _decode(members: dict[str, Any]) -> Any:
    if members.keys() == {"$array", "shape"}:
        return np.array(members["$array"], dtype=float).reshape(members["shape"])
    return float(members["$number"]) if members.keys() == {"$number"} else members
