"""Refuses answers that cannot fit in memory, before the system kills the process for them."""

import os
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from likely.cgroups import entry, memory_left
from likely.errors import InputError

#: An answer of this many bytes is not worth asking the system about.
SMALL = 1 << 26


def available_bytes(root: Path = Path("/")) -> int:
    """The least of what the machine and its control groups can still give."""
    limits = [1 << 46]
    with suppress(AttributeError, OSError, ValueError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(OSError, ValueError):
        limits.append(1024 * entry(root / "proc/meminfo", "MemAvailable:"))
    return int(min(*limits, memory_left(root)))


@lru_cache(maxsize=1)
def _available_during(second: int) -> int:
    return available_bytes()


def recently_available_bytes() -> int:
    """At most a second old, for calls that take less time than asking the system does."""
    return _available_during(int(time.monotonic()))


def require_memory(size: int, what: str, remedy: str) -> None:
    if size > SMALL and size > (available := available_bytes()):
        raise InputError(
            f"{what} would take {size / 1e9:,.1f} GB of memory, "
            f"but {available / 1e9:,.1f} GB is available. {remedy}"
        )
