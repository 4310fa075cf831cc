"""Threads for work in Python that spends its time outside the interpreter."""

import collections
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from likely._native import core

T = TypeVar("T")


def overlapped(tasks: Iterator[Callable[[], T]], workers: int, alone: bool = False) -> Iterator[T]:
    """Results in order. Other threads work on the last tasks while the caller makes the next.

    With no `workers` the caller runs them. Those that are `alone` take no more threads in the core.
    """
    if not workers:
        yield from (task() for task in tasks)
        return
    pool = ThreadPoolExecutor(workers, initializer=core.work_alone if alone else None)
    running = collections.deque["Future[T]"]()
    try:
        for task in tasks:
            running.append(pool.submit(task))
            if len(running) > workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
