"""The `race` fixture, which times one job in likely and in its peers, and the closing table."""

import os
import subprocess
import sys
import time
import warnings
from collections import defaultdict

import pytest

import likely as lk
from likely._native import core
from outcomes import THREADS, Outcome, Results

# Peers to leave out for a quicker run, by the start of their names and between commas.
SKIPPED = tuple(filter(None, os.environ.get("LIKELY_BENCH_SKIP", "").split(",")))
# Each contender is repeated for about this long, and its best time counts.
SECONDS = 0.4


# By benchmark file.
RESULTS = defaultdict(Results)


def pytest_configure(config):
    set_by_user = [name for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE") if name in os.environ]
    if set_by_user:
        raise pytest.UsageError(f"Unset {' and '.join(set_by_user)}: it slows the peers.")


@pytest.fixture(autouse=True)
def _equal_threads():
    from threadpoolctl import threadpool_limits

    with threadpool_limits(THREADS), lk.set_threads(THREADS), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def _timed(job):
    start = time.perf_counter()
    answer = job()
    return time.perf_counter() - start, answer


def _rounds(seconds):
    return min(max(int(SECONDS / seconds), 1), 2000)


def best_time(job):
    first = _timed(job)[0]
    return min(first, *(_timed(job)[0] for _ in range(_rounds(first))))


def serial_share(job):
    """The share of the job's work that ran on one thread, Python included, at best of three."""
    shares = []
    for _ in range(3):
        before, seconds = core.shared_seconds(), _timed(job)[0]
        shared = core.shared_seconds() - before
        shares.append((seconds - shared) / (seconds - shared + THREADS * shared))
    return min(shares)


@pytest.fixture
def race(benchmark, request):
    """Time `ours` against `peers`, and fail if the fastest that agrees is within `floor` of it.

    `peers` maps a name to a job; or to a list of jobs from its loosest setting to its tightest, of
    which the first whose answer passes `agree(ours, theirs)` is timed; or to the seconds that it
    took in another process. `note(seconds)` adds a remark about our time, and a `headline` goes in
    the chart.
    """

    def run(problem, ours, peers, agree, floor=None, note=None, headline=False):
        # The thread pools of the peers spin for a while after their last job.
        time.sleep(0.3)
        ours()
        seconds, answer = _timed(ours)
        benchmark.pedantic(ours, rounds=max(_rounds(seconds), 3))
        best = benchmark.stats.stats.min
        outcome = Outcome(problem, best, floor, note(best) if note else "", headline)
        outcome.serial = serial_share(ours) if headline else None
        for name, jobs in peers.items():
            if name.startswith(SKIPPED):
                continue
            if isinstance(jobs, float):
                outcome.peers[name] = jobs
                continue
            time.sleep(0.2)
            for job in jobs if isinstance(jobs, list) else [jobs]:
                seconds, theirs = _timed(job)
                # A peer far behind another cannot be the fastest, so one run is enough.
                behind = seconds > 0.2 and seconds > 1.5 * min([seconds, *outcome.peers.values()])
                if agree(answer, theirs):
                    repeats = [_timed(job)[0] for _ in range(0 if behind else _rounds(seconds))]
                    outcome.peers[name] = min([seconds, *repeats])
                    break
                if behind:
                    outcome.unfinished[name] = seconds
                    break
            else:
                outcome.disagreed.append(name)
        RESULTS[request.path.stem].outcomes.append(outcome)
        benchmark.extra_info.update(peers=outcome.peers, ratio=outcome.ratio)
        assert floor is None or outcome.ratio >= floor, f"{outcome.ratio:.1f}x is below {floor}x"

    return run


def extra_megabytes(setup, job):
    """How far `job` raises the peak memory of a new process over what `setup` left. Linux only."""
    script = f"""
import numpy as np, likely as lk
lk.set_threads({THREADS})
{setup}
kilobytes = lambda key: int(open("/proc/self/status").read().split(key)[1].split()[0])
with open("/proc/self/clear_refs", "w") as reset:
    reset.write("5")
before = kilobytes("VmRSS:")
{job}
print((kilobytes("VmHWM:") - before) / 1000)
"""
    return float(subprocess.check_output([sys.executable, "-c", script]))


@pytest.fixture
def record(request):
    """Add a line, such as a memory figure, under the table."""
    return RESULTS[request.path.stem].facts.append


def pytest_terminal_summary(terminalreporter):
    for name, results in RESULTS.items():
        results.save(name)
        terminalreporter.section(f"{name}: likely against its peers, on {THREADS} threads")
        terminalreporter.write_line(results.markdown())
