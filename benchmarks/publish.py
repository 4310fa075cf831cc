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
from outcomes import THREADS, Results, duration

HERE = Path(__file__).parent
DOCS = HERE.parent / "docs"
SECTIONS = {
    "bench_glm": "GLM fits",
    "bench_glm_inference": "GLM inference and penalty paths",
    "bench_likelihoods": "Ordinal, zero-inflated, beta and Tweedie regression",
    "bench_many_fits": "Matched sets, fits by group and the bootstrap",
    "bench_effects": "Average effects",
    "bench_mixed": "Random effects",
    "bench_large_data": "Data larger than memory",
    "bench_distributions": "Distributions",
    "bench_neighbors": "Neighbours and distances",
    "bench_resampling": "Exact tests",
    "bench_estimators": "Estimators and validation",
    "bench_plots": "Plots",
}
PACKAGES = (
    "numpy scipy pandas polars pyarrow scikit-learn statsmodels glum rustystats gpboost dask "
    "dask-glm pykdtree napf faiss-cpu dcor"
)
INTRODUCTION = """\
# Benchmarks

![How many times faster likely is than the fastest peer, on the headline problems](benchmarks.png)

## Method

```sh
pip install '.[bench]'
python benchmarks/publish.py              # runs everything, and rewrites this page and its chart
python -m pytest benchmarks/bench_glm.py  # prints the table of one file
```

Each ratio is the fastest peer's time over ours, both the best of several runs in one process on
{threads} threads. A peer counts only if its answer agrees with ours, and is timed at its loosest
setting that does; "over" marks one that was far behind before it agreed.
Our times include input checks and, for fits, standard errors. A floor is the
least ratio that the suite accepts, and a ratio in bold is below its floor or below 1. The last
column, where there is one, gives our time in units of what the memory or the arithmetic allows.

`LIKELY_BENCH_THREADS` sets the threads, and `LIKELY_BENCH_SKIP=statsmodels,glum` leaves peers out.
Unset `OPENBLAS_CORETYPE` and `OPENBLAS_L2_SIZE`, which slow the peers. The suite needs Linux, and
uses R if it is installed.

{machine}

## Stronger peers

The suite lacks the strongest peers of two problems, so its ratios for them, in the tables and in
the chart, overstate our lead. These times come from a separate race, on 2 cores with AVX2 and
correlated columns. A path has 100 penalties down to 0.01 of the largest, and adelie ran at a
tolerance of 1e-9. R's glmnet is missing from the suite too.

| Problem | likely | Peer | Ratio |
| --- | --- | --- | --- |
| Logistic 1,000 x 5 | 135 µs | edi-kernels 185 µs | 1.4x |
| Lasso path, logistic 150,000 x 80 | 1.7 s | adelie 3.1 s | 1.8x |
| Lasso path, logistic 3,000 x 1,500 | 4.5 s | adelie 2.9 s | **0.64x** |
| Lasso path, gaussian 400 x 12,000 | 1.3 s | adelie 0.37 s | **0.28x** |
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

    parts, headlines = [INTRODUCTION.format(threads=THREADS, machine=machine())], []
    for name, title in SECTIONS.items():
        results = Results.load(name)
        about = ast.get_docstring(ast.parse((HERE / f"{name}.py").read_text("utf-8")))
        parts.append(f"## {title}\n\n{about}\n\n{results.markdown()}\n")
        headlines += [outcome for outcome in results.outcomes if outcome.headline]
    (DOCS / "benchmarks.md").write_text("\n".join(parts), "utf-8")

    draw(headlines)


if __name__ == "__main__":
    main()
