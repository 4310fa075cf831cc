"""How the library behaves in a process: imports, instruction sets, threads, forks and Ctrl-C."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import likely as lk
from likely._native import LEVEL, LEVELS
from references import hard_cases
from runtime import assert_interruptible, needs_linux

CASES = hard_cases("runtime")
OPERATIONS = {
    "neighbors": "lk.KDTree(x).query(x, 5)",
    "glm": "lk.glm(x, np.arange(len(x)) % 5, 'poisson').cov",
    # The case's own rows are too few for a fit to start a thread.
    "large_glm": "lk.glm(np.tile(x, (40, 1)), np.arange(40 * len(x)) % 5, 'poisson').cov",
    "distributions": "[lk.Gamma.fit(y := np.exp(np.tile(x.ravel(), 9))).cov, "
    "lk.Weibull.fit(y, censored=y > 2).cov, lk.MultivariateNormal.fit(y.reshape(-1, 2)).dist.cov]",
}
every_operation = pytest.mark.parametrize("operation", OPERATIONS)
# The tests whose answers come from the core's kernels.
CORE = [
    "regression/test_glm_reference.py",
    "regression/test_glm_hard_cases.py",
    "regression/test_glm_families.py",
    "regression/test_glm_inputs.py",
    "regression/test_formulas.py",
    "learning/test_path.py",
    "distributions/test_battery.py",
    "distributions/test_reference_fits.py",
    "neighbors/test_kdtree.py",
    "neighbors/test_pairwise.py",
    "neighbors/test_energy.py",
    "inference/test_fisher.py",
    "inference/test_permutation.py",
]


def python(*arguments, **variables):
    done = subprocess.run(
        [sys.executable, *arguments], env=os.environ | variables, capture_output=True, text=True
    )
    return done.returncode, done.stdout + done.stderr


def run_case(case, operation, body):
    head = "import os, threading, numpy as np, likely as lk\nlk.set_threads(2)\n"
    head += f"x = {CASES[case]['input']['data_expr']}\nwork = lambda: {OPERATIONS[operation]}\n"
    subprocess.run([sys.executable, "-c", head + body], check=True, timeout=60)


def test_importing_and_fitting_arrays_load_no_heavy_library():
    script = "import sys, likely as lk; print(lk.lm([1, 2, 4], [1, 2, 3]), *sys.modules)"
    status, printed = python("-c", script)
    heavy = {"pandas", "scipy.stats", "sklearn", "matplotlib", "dask", "pyarrow", "polars"}
    assert status == 0
    assert heavy.isdisjoint(printed.split())


@pytest.mark.parametrize("level", [level for level in LEVELS if level != LEVEL])
def test_the_core_passes_on_the_other_instruction_sets(level):
    files = [str(Path(__file__).parent / name) for name in CORE]
    status, printed = python("-m", "pytest", "-xq", *files, LIKELY_ISA=level)
    assert status == 0, printed


@pytest.mark.parametrize("level", LEVELS)
def test_the_instruction_set_can_be_chosen(level):
    printed = python("-c", "import likely; likely.show_config()", LIKELY_ISA=level)[1]
    assert f"instruction set: {level}" in printed


def test_the_tests_for_the_other_instruction_sets_exist():
    assert [name for name in CORE if not (Path(__file__).parent / name).exists()] == []


def test_an_unknown_instruction_set_is_refused():
    assert "instruction set 'neon'" in python("-c", "import likely", LIKELY_ISA="neon")[1]


def test_the_thread_limit_of_a_worker_is_honoured():
    printed = python("-c", "import likely; likely.show_config()", OMP_NUM_THREADS="1")[1]
    assert "threads: 1" in printed


@needs_linux
@every_operation
def test_a_forked_child_finishes(operation):
    body = """
before = work()
if (child := os.fork()) == 0:
    os._exit(0 if np.array_equal(work(), before) else 1)
assert os.waitpid(child, 0)[1] == 0
"""
    run_case("fork-after-threads", operation, body)


@needs_linux
@every_operation
def test_python_threads_share_one_pool(operation):
    body = """
count = lambda: len(os.listdir("/proc/self/task"))
before, results, done = count(), [], threading.Barrier(7)
for _ in range(6):
    threading.Thread(target=lambda: (results.append(work()), done.wait(), done.wait())).start()
done.wait()
added = count() - before - 6
done.wait()
assert added <= 2 and all(np.array_equal(result, results[0]) for result in results)
"""
    run_case("nested-thread-pools", operation, body)


def repeated(rows, columns):
    """A large design that takes no memory: each row is a window on one vector."""
    values = np.random.default_rng(0).normal(size=rows + columns - 1)
    return np.lib.stride_tricks.sliding_window_view(values, columns), values[:rows] ** 2


LONG_FITS = {
    "tall": lambda: lk.glm(*repeated(3_000_000, 300), "poisson"),
    "wide": lambda: lk.lm(*repeated(9000, 8000)),
    "many_levels": lambda: lk.lm(
        "y ~ C(g):x",
        {"g": np.arange(30_000) % 11_000, "x": np.sin(range(30_000)), "y": range(30_000)},
    ),
    "path": lambda: lk.glm_path(*repeated(5000, 1500), "poisson"),
}


@needs_linux
@pytest.mark.parametrize("job", LONG_FITS.values(), ids=LONG_FITS)
def test_ctrl_c_stops_a_fit(job):
    assert_interruptible(job)
    assert lk.lm([1, 2, 3], [3, 5, 7]).coef == pytest.approx([1, 2])


@needs_linux
def test_daemon_threads_in_the_core_let_python_exit():
    """Python before 3.14 ends them by an unwinding that destructors turn into an abort."""
    script = """
import resource, threading, time, numpy as np, likely as lk
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
X, y = np.random.default_rng(0).random((20000, 5)), np.arange(20000) % 5
wide = np.lib.stride_tricks.sliding_window_view(np.random.default_rng(0).random(300_000), 100)
jobs = [
    lambda: lk.glm(X, y, "poisson"),
    lambda: lk.glm(wide, wide[:, 0] > wide[::-1, 0], "binomial"),
    lambda: lk.glm("y ~ x", lambda: [{"x": X[:, 0], "y": y}] * 9, "poisson", progress=False),
    lambda: lk.Weibull.fit(X[:, 0]),
    lambda: lk.KDTree(X).query(X, 3),
    lambda: lk.permutation_test(X[:9, 0], X[:9, 1], statistic=lambda a, b: a[0] - b[0]),
]
def repeat(job):
    while True:
        job()
for job in jobs:
    threading.Thread(target=repeat, args=[job], daemon=True).start()
time.sleep(0.3)
# Finalising slowly lets every thread ask for the GIL meanwhile.
class Slow:
    def __del__(self, sleep=time.sleep):
        sleep(0.3)
import sys
sys.modules["slow"] = Slow()
"""
    assert python("-c", script) == (0, "")


def test_the_bindings_leave_the_gil_to_the_guards_that_survive_an_exit():
    files = (Path(__file__).parents[1] / "cpp").rglob("*.[ch]pp")
    assert [path.name for path in files if "gil_scoped" in path.read_text("utf-8")] == []
