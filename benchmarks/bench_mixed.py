"""Random effects against GPBoost, the fastest peer in Python or R.

Our time includes reading the formula, and the errors of coefficients and effects. GPBoost gives
estimates alone. Both maximise the marginal likelihood.
"""

import shutil
import subprocess

import gpboost
import numpy as np
import pandas as pd
import pytest

import likely as lk
from conftest import extra_megabytes
from outcomes import THREADS


def problem(rows, levels, family, slope=0.0, seed=0):
    """Three covariates, and an intercept for each level of the factors g0, g1, ..."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["x", "z", "v"])
    eta = 0.3 + frame.to_numpy() @ [0.3, -0.2, 0.1]
    for k, count in enumerate(levels):
        frame[f"g{k}"] = codes = rng.integers(count, size=rows)
        eta += rng.normal(0, 0.5, count)[codes]
    eta += rng.normal(0, slope, levels[0])[frame["g0"]] * frame["x"].to_numpy()
    if family == "gaussian":
        return frame.assign(y=rng.normal(eta))
    if family == "poisson":
        return frame.assign(y=rng.poisson(np.exp(eta)))
    return frame.assign(y=(rng.logistic(size=rows) < eta) * 1)


def gpboost_jobs(frame, family, slope):
    """From its default settings to tighter ones."""
    x = np.column_stack([np.ones(len(frame)), frame[["x", "z", "v"]]])
    groups, y = frame.filter(like="g").to_numpy(), frame["y"].to_numpy(float)
    likelihood = "bernoulli_logit" if family == "binomial" else family
    slopes = {"group_rand_coef_data": x[:, 1], "ind_effect_group_rand_coef": [1]} if slope else {}

    def job(params, **options):
        model = gpboost.GPModel(
            likelihood, group_data=groups, num_parallel_threads=THREADS, **slopes, **options
        )
        return np.ravel(model.fit(y, x, params=params).get_coef())[:4]

    tight = {"delta_rel_conv": 1e-9}
    return [
        lambda: job({}),
        lambda: job(tight),
        lambda: job(tight, matrix_inversion_method="cholesky"),
    ]


def agree(fit, coef):
    return bool(np.all(np.abs(fit.coef - coef) < 0.1 * fit.se))


CASES = {
    "Gaussian 80k, 3,000 x 900 crossed groups": (80_000, [3000, 900], "gaussian", 0, 3),
    "Poisson 250k, 8,000 groups": (250_000, [8000], "poisson", 0, 5),
    "Logistic 200k, 20,000 groups": (200_000, [20_000], "binomial", 0, 5),
    "Gaussian 100k, 2,000 groups with slopes": (100_000, [2000], "gaussian", 0.3, 3),
    "Poisson 100k, 2,000 groups with slopes": (100_000, [2000], "poisson", 0.3, 3),
}


@pytest.mark.parametrize("name", CASES)
def test_random_effects(race, name):
    rows, levels, family, slope, floor = CASES[name]
    frame = problem(rows, levels, family, slope)
    # GPBoost's slopes are independent of its intercepts. Ours have a correlation to estimate too.
    terms = [f"({'x' if slope and not k else 1} | g{k})" for k in range(len(levels))]
    formula = " + ".join(["y ~ x + z + v", *terms])
    race(
        name,
        lambda: lk.glm(formula, frame, family, method="ml"),
        {"GPBoost": gpboost_jobs(frame, family, slope)},
        agree,
        floor,
        headline=not slope and family != "binomial",
    )


BAM = """
d <- read.csv(commandArgs(TRUE)); d$g0 <- factor(d$g0); library(mgcv)
model <- y ~ v + s(x, bs = "cr") + s(z, bs = "cr") + s(g0, bs = "re")
seconds <- system.time(fit <- bam(model, poisson, d, discrete = TRUE, nthreads = %d))[[3]]
cat(seconds, coef(fit)[["v"]])
"""


@pytest.mark.skipif(not shutil.which("Rscript"), reason="Its peer is R's mgcv.")
def test_smooths_with_groups(race, tmp_path):
    frame = problem(50_000, [500], "poisson")
    frame["x"] = np.sinh(frame["x"] / 2)
    frame.to_csv(tmp_path / "rows.csv", index=False)
    (tmp_path / "bam.R").write_text(BAM % THREADS)
    printed = subprocess.check_output(["Rscript", tmp_path / "bam.R", tmp_path / "rows.csv"])
    seconds, coef = map(float, printed.split())

    def ours():
        return lk.glm("y ~ v + s(x) + s(z) + (1 | g0)", frame, "poisson")

    fit = ours()
    assert abs(fit.params["v"] - coef) < 0.1 * fit.se[1]
    race("Poisson 50k, two smooths and 500 groups", ours, {"mgcv bam": seconds}, None, 3)


@pytest.mark.parametrize(
    ("family", "draw"), [("gaussian", "normal(eta)"), ("poisson", "poisson(np.exp(eta))")]
)
def test_memory_of_a_million_groups(record, family, draw):
    setup = f"""
rng, n = np.random.default_rng(0), 10_000_000
data = dict(x=rng.random(n), z=rng.random(n), g=rng.integers(1_000_000, size=n))
eta = np.sin(6 * data["x"]) + data["z"] ** 2 + rng.normal(0, 0.5, 1_000_000)[data["g"]]
data["y"] = rng.{draw}
del eta
"""
    megabytes = extra_megabytes(
        setup, f'fit = lk.glm("y ~ s(x) + s(z) + (1 | g)", data, "{family}")'
    )
    record(f"{family.title()} 10M, 1M groups and two smooths: {megabytes:,.0f} MB beyond the data")
    assert megabytes < 1000
