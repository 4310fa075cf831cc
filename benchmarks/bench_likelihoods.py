"""Ordinal, zero-inflated, hurdle, beta and Tweedie regression, with standard errors."""

import shutil
import subprocess

import edi_kernels as edi
import numpy as np
import pytest
from scipy import special

import likely as lk
from glm_problems import design, size

each_size = pytest.mark.parametrize("n", [200_000, 1000])
# The peer is timed at the loosest of these that agrees with us.
TOLERANCES = (1e-6, 1e-8, 1e-12)


def problem(n):
    """The columns, the same with ones as the peer takes them, two predictors, and a generator."""
    x, rng = design(n, 8, 0.3), np.random.default_rng(1)
    first, second = (each / each.std() for each in (x @ rng.normal(size=(8, 2))).T)
    return x, np.asfortranarray(np.column_stack([np.ones(n), x])), first, second, rng


def estimates(*arguments, **options):
    fit = lk.glm(*arguments, **options)
    return fit.coef, fit.se


def agree(ours, theirs):
    """To a hundredth of a standard error."""
    coef, se = ours
    return bool(np.all(np.abs(theirs[: len(coef)] - coef) < 0.01 * se))


def settings(job):
    return {
        f"edi-kernels {name}": [
            lambda tol=tol, name=name: job(tol=tol, optimization_alg=name) for tol in TOLERANCES
        ]
        for name in ("lbfgs", "newton_raphson")
    }


@each_size
def test_ordinal(race, n):
    x, full, eta, _, rng = problem(n)
    y = 1.0 + np.digitize(eta + rng.logistic(size=n), [-1.5, -0.4, 0.5, 1.7])
    peers = settings(lambda **own: edi.fast_ordinal_regression(full[:, 1:], y, **own)["params"])
    title = f"Ordinal {size(n)} x 8, 5 classes"
    race(title, lambda: estimates(x, y, "ordinal"), peers, agree, 10 if n > 1000 else 1)


def counts(n):
    x, full, first, second, rng = problem(n)
    y = rng.negative_binomial(2, 2 / (2 + np.exp(1 + first / 2)))
    return x, full, y * (rng.random(n) > special.expit(0.7 * second - 0.8)) * 1.0


@each_size
def test_zero_inflated(race, n):
    x, full, y = counts(n)
    race(
        f"Zero-inflated negative binomial {size(n)} x 8",
        lambda: estimates(x, y, "negative_binomial", zero="~ ."),
        settings(lambda **own: edi.fast_zinb_with_var(full, full, y, **own)["params"]),
        agree,
        10 if n > 1000 else 1,
    )


@each_size
def test_hurdle(race, n):
    x, full, y = counts(n)

    def theirs(**own):
        found = edi.fast_hurdle_negbin(full, y, full, **own)
        return np.append(found["b"], found["hurdle_b"])

    race(
        f"Hurdle negative binomial {size(n)} x 8",
        lambda: estimates(x, y, "negative_binomial", hurdle="~ ."),
        settings(theirs),
        agree,
        5 if n > 1000 else 1,
    )


@each_size
def test_beta(race, n):
    x, full, eta, _, rng = problem(n)
    y = rng.beta(12 * special.expit(0.6 * eta), 12 * special.expit(-0.6 * eta))
    peers = settings(lambda tol, **own: edi.fast_beta_regression(full, y, **own)["b"])
    race(f"Beta {size(n)} x 8", lambda: estimates(x, y, "beta"), peers, agree, 5 if n > 1000 else 1)


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R with mgcv")
@each_size
def test_tweedie(race, tmp_path, n):
    x, _, eta, _, rng = problem(n)
    root = np.exp(0.25 * eta)
    claims = rng.poisson(root)
    y = rng.gamma(np.maximum(claims, 1), root) * (claims > 0)
    np.column_stack([y, x]).tofile(tmp_path / "rows")
    script = f"""
suppressMessages(library(mgcv))
rows <- as.data.frame(matrix(readBin("{tmp_path / "rows"}", "double", {9 * n}), ncol=9, byrow=TRUE))
run <- function(rows) bam(reformulate(paste0("V", 2:9), "V1"), tw(), rows)
invisible(run(rows[1:300, ]))
seconds <- system.time(fit <- run(rows))
cat(format(c(seconds[["user.self"]] + seconds[["sys.self"]], coef(fit)), digits=12))
"""
    seconds, *coef = map(float, subprocess.check_output(["Rscript", "-e", script]).split())
    assert agree(estimates(x, y, "tweedie"), np.array(coef))
    title, floor = f"Tweedie {size(n)} x 8, power estimated", 30 if n > 1000 else 1
    race(title, lambda: estimates(x, y, "tweedie"), {"mgcv bam": seconds}, None, floor)
