"""Figures of ten million rows, drawn to pixels in under two seconds."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import likely as lk

ROWS = 10_000_000
plt.switch_backend("agg")


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    x, group = (
        rng.normal(size=ROWS),
        pd.Categorical.from_codes(rng.integers(5, size=ROWS), [*"abcde"]),
    )
    columns = {"x": x, "group": group, "count": rng.poisson(np.exp(1 + x / 3))}
    columns["grade"] = np.searchsorted([-1, 1], x + rng.logistic(size=ROWS))
    return pd.DataFrame(columns | {"hit": x > rng.logistic(size=ROWS), "time": np.exp(x)})


@pytest.mark.parametrize(
    ("result", "kind"),
    [
        (lambda f: lk.glm("count ~ x + group", f, "poisson"), "diagnostics"),
        (lambda f: lk.glm("grade ~ x + time", f, "multinomial"), "diagnostics"),
        (lambda f: lk.glm("hit ~ x", f, "binomial"), "dose_response"),
        (lambda f: lk.glm("hit ~ group + x", f, "binomial"), "profile"),
        (lambda f: lk.Weibull.fit(f["time"], censored=f["count"] == 0), "distribution_fit"),
        (lambda f: lk.monotone_binomial(f["x"], f["hit"]), "monotone_curve"),
    ],
)
def test_figure(benchmark, record, frame, result, kind):
    result = result(frame)

    def draw():
        np.ravel(result.plot(kind))[0].figure.canvas.draw()
        plt.close()

    benchmark.pedantic(draw, rounds=3)
    seconds = benchmark.stats.stats.min
    model = f", {result.family}," if kind == "diagnostics" else ""
    record(f"The figure `{kind}`{model} of {ROWS:,} rows takes {seconds:.2f} s.")
    assert seconds < 2
