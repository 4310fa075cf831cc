"""Smooths against mgcv's `bam(discrete=TRUE)` and gamrs, the fastest peers in R and Python.

Our time includes reading the formula, placing the knots and the standard errors. `bam` bins the
covariates and uses a working model, so it need agree only to half a standard error.
"""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import likely as lk
from conftest import best_time
from glm_problems import FACTORS, policies
from likely.data.splines import cardinal
from outcomes import THREADS

FOUR = " + ".join(f"s(x{j}, k=14, bs='cr')" for j in range(4))
SHOWN = 50


def problem(rows, family):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((rows, 4))).add_prefix("x")
    a, b, c, d = frame.to_numpy().T
    frame["g"] = groups = rng.integers(200, size=rows)
    eta = np.sin(2 * np.pi * a) / 2 + np.exp(b) / 3 + np.exp(-40 * (c - 0.3) ** 2) - d / 4 + a * b
    eta += rng.normal(0, 0.1, 200)[groups] - 1
    return frame.assign(y=rng.poisson(np.exp(eta)) if family == "poisson" else rng.normal(eta))


def agreement(frame, share):
    def agree(fit, theirs):
        ours = fit.predict_interval(frame[:SHOWN], scale="link")
        return bool(np.mean(np.abs(ours["fit"] - theirs) / ours["se"]) < share)

    return agree


BAM = {
    "Poisson 700k, four smooths": (700_000, "poisson", FOUR, 8),
    "Gaussian 700k, four smooths": (700_000, "gaussian", FOUR, 3),
    "Poisson 200k, a surface and a curve": (200_000, "poisson", "te(x0, x1) + s(x2, bs='cr')", 3),
    "Poisson 200k, four smooths and 200 groups": (200_000, "poisson", f"{FOUR} + (1 | g)", 3),
}


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R with mgcv")
@pytest.mark.parametrize("name", BAM)
def test_against_bam(race, tmp_path, name):
    rows, family, terms, floor = BAM[name]
    frame = problem(rows, family)
    frame.to_numpy(float).ravel().tofile(tmp_path / "rows")
    script = f"""
suppressMessages(library(mgcv))
cells <- readBin("{tmp_path / "rows"}", "double", {frame.size})
rows <- setNames(as.data.frame(matrix(cells, ncol=6, byrow=TRUE)), c(paste0("x", 0:3), "g", "y"))
rows$g <- factor(rows$g)
formula <- y ~ {terms.replace("(1 | g)", "s(g, bs='re')")}
seconds <- system.time(fit <- bam(formula, {family}, rows, discrete=TRUE, nthreads={THREADS}))
cat(format(c(seconds[["elapsed"]], fit$linear.predictors[1:{SHOWN}]), digits=12))
"""
    seconds, *answer = map(float, subprocess.check_output(["Rscript", "-e", script]).split())

    def ours():
        fit = lk.glm(f"y ~ {terms}", frame, family)
        return fit if fit.se.size else None

    assert agreement(frame, 0.5)(ours(), answer)
    race(name, ours, {"mgcv bam": seconds}, None, floor, headline=floor > 3)


@pytest.mark.parametrize("shape", ["four smooths", "a surface"])
def test_against_gamrs(race, shape):
    gamrs = pytest.importorskip("gamrs")
    frame = problem(3000, "gaussian")
    x, y = frame.filter(like="x").to_numpy(), frame["y"].to_numpy()
    terms, own, floor = FOUR, [gamrs.CrTerm(j, k=14) for j in range(4)], 2
    if shape == "a surface":
        terms, own, floor = "te(x0, x1, k=7)", [gamrs.TeTerm((0, 1), (7, 7))], 3

    def ours():
        # New data would have new knots.
        cardinal.cache_clear()
        fit = lk.lm(f"y ~ {terms}", frame)
        return fit if fit.se.size else None

    agree = agreement(frame, 0.5)
    race(
        f"Gaussian 3k, {shape}",
        ours,
        {"gamrs": lambda: gamrs.Gam(terms=own).fit(x, y)},
        lambda fit, theirs: agree(fit, theirs.predict(x[:SHOWN])),
        floor,
    )


def test_splines_cost_little_more_than_straight_lines(record):
    frame, rest = policies(700_000), " + ".join(["x2", "x3", *FACTORS])
    jobs = [
        lambda own=own: lk.glm(f"y ~ {own} + {rest}", frame, "poisson")
        for own in ("x0 + x1", "ns(x0, 5) + bs(x1, 6)")
    ]
    lines, splines = np.min([list(map(best_time, jobs)) for _ in range(3)], axis=0)
    record(
        f"Poisson 700k with six factors: two unpenalised splines take {splines / lines:.2f} times "
        "the fit with straight lines (limit 1.5)"
    )
    assert splines < 1.5 * lines
