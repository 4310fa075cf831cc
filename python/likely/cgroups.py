"""The limits that Linux's control groups put on this process: containers, Slurm and systemd."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath


def _folders(controller: str, root: Path) -> Iterator[Path]:
    """The process's own group and its ancestors, in both versions. The limits of all apply."""
    mount = root / "sys/fs/cgroup"
    groups = {mount: "/", mount / controller: "/"}
    with suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers:
                groups[mount] = path
            elif controller in controllers.split(","):
                groups[mount / controller] = groups[mount / controllers] = path
    for top, path in groups.items():
        parts = PurePosixPath(path).parts[1:]
        # A container may see only a subtree, whose top is then one of the path's own folders.
        tails = (parts[start:] for start in range(len(parts)) if ".." not in parts)
        own = next((tail for tail in tails if os.path.isdir(top.joinpath(*tail))), ())
        yield from (top.joinpath(*own[:depth]) for depth in range(len(own) + 1))


def entry(file: Path, key: str) -> int:
    """The number that follows `key` in one of the kernel's tables."""
    words = file.read_text().split()
    return int(words[words.index(key) + 1])


def cpu_limit(root: Path = Path("/")) -> float:
    """The cores that the process may use, or infinity."""
    limits = [math.inf]
    for folder in _folders("cpu", root):
        for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):
                quota, period = map(int, " ".join((folder / f).read_text() for f in files).split())
                limits.append(quota / period if quota > 0 else math.inf)
    return min(limits)


def memory_left(root: Path = Path("/")) -> float:
    """The bytes that the process may still take, or infinity. Cached files count as free."""
    limits = [math.inf]
    for folder in _folders("memory", root):
        for file, used in (("memory.max", "anon"), ("memory.limit_in_bytes", "total_rss")):
            with suppress(OSError, ValueError):
                limits.append(int((folder / file).read_text()))
                limits.append(max(limits[-1] - entry(folder / "memory.stat", used), 0))
    return min(limits)
