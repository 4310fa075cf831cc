"""Matched sets against R's clogit; fits by group and the bootstrap against our own loops."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import likely as lk
from glm_problems import design, response


def close(ours, theirs):
    return np.allclose(ours, theirs, rtol=1e-6, atol=1e-7)


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R with survival")
@pytest.mark.parametrize(("cases", "controls"), [(1, 3), (2, 4)])
def test_conditional_logit(race, tmp_path, cases, controls):
    rng, sets, size = np.random.default_rng(0), 100_000, cases + controls
    x = design(sets * size, 5)
    risk = (x @ np.linspace(-0.5, 0.5, 5) + rng.gumbel(size=len(x))).reshape(sets, size)
    y = risk.argsort(axis=1).argsort(axis=1).ravel() >= controls
    table = rng.permutation(np.column_stack([y, np.arange(len(x)) // size, x]))
    table.tofile(tmp_path / "rows")
    script = f"""
library(survival)
rows <- readBin("{tmp_path / "rows"}", "double", {table.size})
data <- as.data.frame(matrix(rows, ncol=7, byrow=TRUE))
seconds <- system.time(fit <- clogit(V1 ~ V3 + V4 + V5 + V6 + V7 + strata(V2), data))[["elapsed"]]
cat(format(c(seconds, coef(fit)), digits=12))
"""
    seconds, *answer = map(float, subprocess.check_output(["Rscript", "-e", script]).split())
    data = pd.DataFrame(table, columns=["y", "set", *"abcde"]).astype({"set": int})

    def ours():
        return lk.glm("y ~ a + b + c + d + e", data, "binomial", strata="set").coef

    assert close(ours(), answer)
    race(
        f"Conditional logit, 100k sets of {cases}:{controls}",
        ours,
        {"R clogit": seconds},
        close,
        10,
    )


@pytest.mark.parametrize("family", ["binomial", "poisson", "gaussian"])
@pytest.mark.parametrize("form", ["formula, shuffled rows", "arrays, sorted rows"])
def test_by_group(race, family, form):
    x = design(1_000_000, 4)
    y = response(x, family, {"binomial": "logit", "poisson": "log"}.get(family, "identity"))
    store = np.arange(len(x)) // 200
    data = pd.DataFrame(x, columns=list("abcd")).assign(y=y, store=store)
    data, formula = data.sample(frac=1, random_state=0), "y ~ a + b + c + d"

    def ours():
        if form.startswith("arrays"):
            return lk.glm(x, y, family, by=store).coef
        return lk.glm(formula, data, family, by="store").coef

    def loop():
        if form.startswith("arrays"):
            parts = zip(np.split(x, 5000), np.split(y, 5000), strict=True)
            return [lk.glm(*part, family).coef for part in parts]
        return [lk.glm(formula, part, family).coef for _, part in data.groupby("store")]

    floor = 8 if form.startswith("formula") else None
    race(f"5,000 {family} fits of 200 x 4, {form}", ours, {"a loop over glm": loop}, close, floor)


@pytest.mark.parametrize(("n", "resamples"), [(300, 2000), (50_000, 100)])
def test_bootstrap(race, n, resamples):
    x = design(n, 5)
    y = response(x, "binomial", "logit")
    fit = lk.glm(x, y, "binomial")

    def loop():
        rng = np.random.default_rng(0)
        draws = (rng.integers(n, size=n) for _ in range(resamples))
        return [lk.glm(x[rows], y[rows], "binomial").coef for rows in draws]

    race(
        f"Bootstrap of a logistic {n:,} x 5, {resamples:,} resamples",
        lambda: fit.bootstrap(resamples, rng=0).replicates,
        {"a loop over glm": loop},
        close,
    )
