"""The thread limit, and a report of how the library is running."""

import math
import os
from numbers import Integral

from likely._native import LEVEL, LEVELS, VERSION, core
from likely.cgroups import cpu_limit
from likely.errors import InputError, brief
from likely.pickling import stored

_MOST_THREADS = 1024


@stored
class set_threads:
    """Limit the threads that the library uses, from now on or within a `with` block.

    The limit belongs to the process. Results do not depend on it. The default is the number of
    cores that the process may use, given its affinity, its cgroups and `OMP_NUM_THREADS`.

    Args:
        n: The most threads to use, at least 1.

    Returns:
        A context manager that restores the earlier limit.

    Examples:
        >>> with lk.set_threads(1):
        ...     fit = lk.lm([1, 2, 3, 4], [3, 5, 6, 10])
        >>> fit.coef.round(1).tolist()
        [0.5, 2.2]
    """

    def __init__(self, n: int) -> None:
        if isinstance(n, bool) or not isinstance(n, Integral) or n < 1:
            raise InputError(
                f"set_threads needs a whole number of at least 1, but n is {brief(n)}."
            )
        self._previous: int = core.thread_limit()
        core.set_thread_limit(min(int(n), _MOST_THREADS))

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        core.set_thread_limit(self._previous)

    def __repr__(self) -> str:
        return f"threads: {core.thread_limit()}"


def show_config() -> None:
    """Print the version, the instruction set and the thread limit.

    Examples:
        >>> lk.show_config()  # doctest: +ELLIPSIS
        likely ...
        instruction set: ...
        threads: ...
    """
    print(f"likely {VERSION}")
    print(f"instruction set: {LEVEL} (available: {', '.join(LEVELS)})")
    print(f"threads: {core.thread_limit()}")


def _default_threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    # joblib and Dask set this in their workers. It may be a list, one entry a level of nesting.
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    limit = int(asked) if asked.isdecimal() and int(asked) > 0 else math.inf
    return math.ceil(min(cores or 1, cpu_limit(), limit))


set_threads(_default_threads())
