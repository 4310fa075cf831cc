"""Runs the benchmarks, then writes docs/benchmarks.md and its chart."""

import argparse
import ast
import importlib.metadata
import os
import platform
import re
import subprocess
import sys
import textwrap
from pathlib import Path

from matplotlib.figure import Figure

from likely._native import LEVEL
from outcomes import THREADS, Results, duration, table

HERE = Path(__file__).parent
DOCS = HERE.parent / "docs"
SECTIONS = {
    "bench_glm": "GLM fits",
    "bench_glm_inference": "GLM inference",
    "bench_penalties": "Ridge, lasso and elastic net",
    "bench_smooths": "Smooths",
    "bench_mixed": "Random effects",
    "bench_absorbed": "Absorbed effects",
    "bench_likelihoods": "Further likelihoods",
    "bench_many_fits": "Matched sets and many fits",
    "bench_effects": "Average effects",
    "bench_large_data": "Data larger than memory",
    "bench_distributions": "Distributions",
    "bench_neighbors": "Neighbours and distances",
    "bench_resampling": "Exact tests",
    "bench_estimators": "Estimators and validation",
    "bench_plots": "Plots",
}
PACKAGES = (
    "numpy scipy pandas polars pyarrow scikit-learn statsmodels glum rustystats edi-kernels "
    "gamrs gpboost fereg dask dask-glm pykdtree napf faiss-cpu dcor"
)
PAGE = """\
# Benchmarks

![How many times faster likely is than the fastest peer, on the headline problems](benchmarks.png)

Each ratio is the fastest peer's time over ours, on {threads} threads. Our times include input
checks and, for fits, standard errors.

## Headlines

{headlines}

"On one thread" is the share of our work that no second thread helps with, Python included. The last
column is an estimate from that share, by Amdahl's law. It ignores memory bandwidth, which limits
the fits that are within a few reads of their data.

## Losses

Here a peer is faster, or we are below the floor that the suite sets. Calls of under a millisecond
are only in the [full tables](#all-results). So are the limits on Parquet scans and on scaling.

{losses}

## Method

```sh
pip install '.[bench]'
python benchmarks/publish.py              # runs everything, and rewrites this page and its chart
python -m pytest benchmarks/bench_glm.py  # prints the table of one file
```

Each time is the best of several runs, or one run of a peer that is slow or in another process. A
peer counts only if its answer agrees with ours. It is timed at its loosest setting that does, and
"over" marks one that was far behind before it agreed. A floor is the least ratio that the suite
accepts. A ratio in bold is below its floor or below 1. "Our time is" gives our time in units of
what the memory or the arithmetic allows.

`LIKELY_BENCH_THREADS` sets the threads, and `LIKELY_BENCH_SKIP=statsmodels,glum` leaves peers out.
Unset `OPENBLAS_CORETYPE` and `OPENBLAS_L2_SIZE`, which slow the peers. The suite needs Linux, and
uses R if it is installed.

{machine}

## All results

{sections}
"""
SECTION = """\
<details markdown>
<summary>{title}</summary>

{about}

{results}

</details>
"""


def machine():
    about = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.M))
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in PACKAGES.split())
    return textwrap.fill(
        f"Measured on {os.cpu_count()} cores of an {about['model name']} (family "
        f"{about['cpu family']}, model {about['model']}) with the {LEVEL} build, under "
        f"{platform.system()} and Python {platform.python_version()}; {versions}.",
        100,
    )


def draw(outcomes):
    figure = Figure(figsize=(9, 0.3 * len(outcomes) + 0.8), layout="constrained")
    axes = figure.subplots()
    ratios = [outcome.ratio for outcome in outcomes]
    bars = axes.barh([outcome.problem for outcome in outcomes], ratios, color="#3b7ea1", log=True)
    labels = [
        f"{o.ratio:.{int(o.ratio < 20)}f}x {min(o.peers, key=o.peers.get).split()[0]}, "
        f"in {duration(o.ours)}"
        for o in outcomes
    ]
    axes.bar_label(bars, labels, padding=4, fontsize=9)
    axes.set_xticks([1, 3, 10, 30, 100, 300], ["1x", "3x", "10x", "30x", "100x", "300x"])
    axes.set(xlim=(1, 14 * max(ratios)), ylim=(len(outcomes) - 0.4, -0.6))
    axes.set_xlabel(f"Speed against the fastest peer, on {THREADS} threads")
    axes.spines[["top", "right"]].set_visible(False)
    axes.minorticks_off()
    figure.savefig(DOCS / "benchmarks.png", dpi=100)


def brief(outcome):
    fastest = min(outcome.peers, key=outcome.peers.get)
    problem, ours, ratio, floor, *_ = outcome.cells()
    return [problem, ours, f"{fastest} {duration(outcome.peers[fastest])}", ratio, floor]


def page(results, outcomes, headlines):
    head = ["Problem", "likely", "Fastest peer", "Ratio", "Floor"]
    scaling = [[*brief(o), f"{o.serial:.0%}", duration(o.on_cores(16))] for o in headlines]
    raced = [o for o in outcomes if o.ours > 1e-3 and "direct call" not in o.peers]
    losses = sorted((o for o in raced if o.is_loss), key=lambda o: o.ratio)
    sections = [
        SECTION.format(
            title=title,
            about=ast.get_docstring(ast.parse((HERE / f"{name}.py").read_text("utf-8"))),
            results=results[name].markdown(),
        )
        for name, title in SECTIONS.items()
    ]
    return PAGE.format(
        threads=THREADS,
        headlines=table([*head, "On one thread", "On 16 cores (estimate)"], scaling),
        losses=table(head, map(brief, losses)),
        machine=machine(),
        sections="\n".join(sections).rstrip(),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="*", choices=SECTIONS, help="keep the last results of the other files"
    )
    only = parser.parse_args().only
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    # A process for each file, so that no peer's threads or memory outlast it.
    for name in SECTIONS if only is None else only:
        subprocess.run([sys.executable, "-m", "pytest", HERE / f"{name}.py"], env=environment)

    results = {name: Results.load(name) for name in SECTIONS}
    outcomes = [outcome for each in results.values() for outcome in each.outcomes]
    headlines = [outcome for outcome in outcomes if outcome.headline]
    (DOCS / "benchmarks.md").write_text(page(results, outcomes, headlines), "utf-8")
    draw(headlines)


if __name__ == "__main__":
    main()
