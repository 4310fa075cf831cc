"""Imports the extension that suits this processor. No other module imports one."""

import importlib
import importlib.util
import os
from typing import TYPE_CHECKING

from likely import _cpu

__all__ = ["LEVEL", "LEVELS", "VERSION", "core"]

VERSION = _cpu.version

#: The instruction sets that were built and that this processor runs, slowest first.
LEVELS = [
    level
    for level in ("baseline", "avx2", "avx512")[: _cpu.usable_levels]
    if importlib.util.find_spec(f"likely._core_{level}")
]
LEVEL = os.environ.get("LIKELY_ISA") or (LEVELS[-1] if LEVELS else "baseline")
if LEVEL not in LEVELS:
    raise ImportError(
        f"likely cannot use the instruction set {LEVEL!r}: this build and processor offer "
        f"{LEVELS}. Unset LIKELY_ISA or set it to one of those."
    )

if TYPE_CHECKING:
    from likely import _core as core
else:
    core = importlib.import_module(f"likely._core_{LEVEL}")
