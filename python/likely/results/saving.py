"""Fits as versioned JSON. A file holds numbers and names, and reading one runs no code."""

import hashlib
import importlib
import json
import os
import uuid
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from likely._native import VERSION
from likely.errors import InputError

if TYPE_CHECKING:
    from likely.results.fit import Fit

FORMAT_VERSION = 2

#: The class that reads each kind of fit. A file chooses among these and nothing else.
_READERS = {
    "glm": "likely.regression.fit:GLMFit",
    "lm": "likely.regression.linear:LinearFit",
    "penalised_glm": "likely.regression.penalised:PenalisedFit",
    "distribution": "likely.distributions.fitting.scalar:ScalarFit",
    "proportions": "likely.distributions.fitting.proportions:ProportionsFit",
    "dirichlet": "likely.distributions.fitting.dirichlet:DirichletFit",
    "multivariate_normal": "likely.distributions.fitting.normal:NormalFit",
    "mle": "likely.distributions.fitting.custom:CustomFit",
}


def save(path: str | os.PathLike[str], kind: str, state: dict[str, Any]) -> None:
    """Writes beside the target and then renames, so that a failure leaves the old file whole."""
    head = {"format": "likely", "version": FORMAT_VERSION, "written_by": VERSION, "kind": kind}
    text = json.dumps(head | {"sha256": checksum(state), "fit": _encode(state)}, allow_nan=False)
    target = Path(path).resolve()
    temporary = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with temporary.open("x", encoding="utf-8") as file:
            file.write(text + "\n")
            file.flush()
            os.fsync(file.fileno())
        if target.is_file():
            temporary.chmod(target.stat().st_mode)
        temporary.replace(target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        temporary.unlink(missing_ok=True)


def checksum(state: Any) -> str:
    """Of the content and not its spelling, so that a tool may reformat the file."""

    def plain(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        cells = np.where(np.isnan(value), np.nan, value + 0.0).astype("<f8")
        return [value.shape, hashlib.sha256(cells.tobytes()).hexdigest()]

    content = json.loads(json.dumps(state, default=plain), parse_int=float)
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def load(path: str | os.PathLike[str]) -> "Fit":
    """Read a fit that `save` wrote. It has no rows, so it predicts only for data given to it."""
    name = os.fspath(path)
    try:
        document = json.loads(Path(path).read_bytes(), object_hook=_decode)
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise InputError(f"{name} is cut short or is not a saved fit: {error}.") from error
    if not isinstance(document, dict) or document.get("format") != "likely":
        raise InputError(f"{name} is not a fit that likely saved.")
    version = document.get("version")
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
        module, reader = _READERS[document["kind"]].split(":")
        fit: Fit = getattr(importlib.import_module(module), reader)._from_state(document["fit"])
        repr(fit)
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        RuntimeError,
    ) as error:
        raise InputError(f"{name} is damaged: {error!r:.300}. Save the fit again.") from error
    return fit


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
