"""Ridge, lasso and elastic net against adelie, glmnet, glum and scikit-learn.

A path has 100 penalties. A peer agrees if its objective is within a millionth of ours at each.
glmnet uses one thread. adelie needs NumPy 1, so `LIKELY_BENCH_ADELIE` names a Python that has it.
"""

import os
import shutil
import subprocess

import glum
import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn import linear_model

import glm_problems as problems
import likely as lk
from glm_problems import by_tolerance, design, response
from outcomes import THREADS

# Each reads the files x, y and penalties, writes the coefficients, and prints its seconds.
ADELIE = """
import time, adelie, numpy as np
y, penalties = np.fromfile("y"), np.fromfile("penalties")
x = np.fromfile("x").reshape(-1, len(y)).T
start = time.perf_counter()
path = adelie.grpnet(
    x, adelie.glm.{family}(y), alpha={l1_ratio}, penalty=np.ones(x.shape[1]), lmda_path=penalties,
    tol={tol}, irls_tol={tol}, early_exit=False, progress_bar=False, n_threads={threads},
)
print(time.perf_counter() - start)
np.column_stack([path.intercepts, path.betas.toarray()]).tofile("coefs")
"""
GLMNET = """
suppressMessages(library(glmnet))
read <- function(name) readBin(name, "double", file.size(name) / 8)
y <- read("y"); x <- matrix(read("x"), length(y)); penalties <- read("penalties")
cat(system.time(path <- glmnet(x, y, "{family}", alpha={l1_ratio}, lambda=penalties,
                               standardize=FALSE, thresh={tol}, maxit=1e7))[["elapsed"]])
writeBin(as.vector(as.matrix(coef(path))), "coefs")
"""


def is_as_good(coefs, path, x, y, family, l1_ratio):
    def objectives(coefs):
        eta, coef = coefs[:, 0] + x @ coefs[:, 1:].T, coefs[:, 1:]
        losses = {
            "gaussian": lambda: np.square(y[:, None] - eta) / 2,
            "binomial": lambda: np.logaddexp(0, eta) - y[:, None] * eta,
            "poisson": lambda: special.kl_div(y[:, None], np.exp(eta)),
        }
        size = (l1_ratio * np.abs(coef) + (1 - l1_ratio) * np.square(coef) / 2).sum(axis=1)
        return losses[family]().mean(axis=0) + path.penalties * size

    return len(coefs) == len(path.coefs) and np.allclose(
        objectives(coefs), objectives(path.coefs), 1e-6, 0
    )


def path_peers(folder, x, y, family, l1_ratio, path):
    """The seconds of adelie and glmnet, each at the loosest tolerance that agrees."""
    for name, values in {"x": x.T, "y": y, "penalties": path.penalties}.items():
        np.ravel(values).tofile(folder / name)
    programs = {"adelie": (os.environ.get("LIKELY_BENCH_ADELIE"), "-Ic", ADELIE)}
    # For least squares glmnet scales its ridge by the deviation of y, which is another problem.
    if family != "gaussian" or l1_ratio == 1:
        programs["glmnet"] = (shutil.which("Rscript"), "-e", GLMNET)
    peers = {}
    for name, (program, flag, script) in programs.items():
        for tol in (1e-7, 1e-8, 1e-9, 1e-10, 1e-12) if program else ():
            text = script.format(family=family, l1_ratio=l1_ratio, tol=tol, threads=THREADS)
            seconds = float(subprocess.check_output([program, flag, text], cwd=folder))
            coefs = np.fromfile(folder / "coefs").reshape(-1, x.shape[1] + 1)
            # One that is already slower than another cannot be the fastest.
            if seconds > min(peers.values(), default=np.inf):
                break
            if is_as_good(coefs, path, x, y, family, l1_ratio):
                peers[name] = seconds
                break
    return peers


@pytest.mark.parametrize(
    ("family", "n", "p", "floor"),
    [("binomial", 150_000, 80, 3), ("binomial", 3000, 1500, 2), ("gaussian", 400, 12_000, 2)],
)
def test_lasso_path(race, tmp_path, family, n, p, floor):
    x = design(n, p, 0.5)
    y = response(x[:, :40], family, "logit" if family == "binomial" else "identity", spread=1.5)

    def ours():
        return lk.glm_path(x, y, family, weakest=0.01)

    peers = path_peers(tmp_path, x, y, family, 1, ours())
    if not peers:
        pytest.skip("needs adelie or glmnet")
    race(f"Lasso path, {family} {n:,} x {p:,}", ours, peers, None, floor, headline=n == 3000)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_elastic_net_path(race, tmp_path, family):
    x = design(50_000, 100)
    y = response(x, family, {"gaussian": "identity", "binomial": "logit"}.get(family, "log"))
    path = lk.glm_path(x, y, family, l1_ratio=0.5)

    def by_sklearn(tol):
        centre, mean = x.mean(axis=0), y.mean()
        options = {"l1_ratio": 0.5, "alphas": path.penalties, "tol": tol, "max_iter": 100_000}
        coef = linear_model.enet_path(x - centre, y - mean, precompute=True, **options)[1].T
        return np.column_stack([mean - coef @ centre, coef])

    peers = path_peers(tmp_path, x, y, family, 0.5, path)
    if family == "gaussian":
        peers["scikit-learn"] = by_tolerance(by_sklearn)
    race(
        f"Elastic-net path of 100, {family} 50k x 100",
        lambda: lk.glm_path(x, y, family, l1_ratio=0.5),
        peers,
        lambda ours, theirs: is_as_good(theirs, ours, x, y, family, 0.5),
        3,
    )


@pytest.mark.parametrize("l1_ratio", [0, 1], ids=["ridge", "lasso"])
@pytest.mark.parametrize("family", ["binomial", "gaussian"])
@pytest.mark.parametrize(("n", "p"), [(100, 3000), (500, 20_000), (5000, 2000), (20_000, 50_000)])
def test_many_columns(race, n, p, family, l1_ratio):
    # On correlated columns scikit-learn's lasso takes minutes.
    x = problems.words(n, p) if n > 10_000 else design(n, p, 0 if l1_ratio else 0.3)
    y = response(x, family, "logit" if family == "binomial" else "identity", spread=2)
    strongest = np.abs(x.T @ (y - y.mean())).max() / n
    penalty = strongest / (100 if n > 10_000 else 10) if l1_ratio else 10 / n

    def objective(coef):
        eta, size = coef[0] + x @ coef[1:], np.abs(coef[1:]) if l1_ratio else coef[1:] ** 2 / 2
        loss = np.logaddexp(0, eta) - y * eta if family == "binomial" else (y - eta) ** 2 / 2
        return loss.mean() + penalty * size.sum()

    def jobs(make, key="tol", **options):
        return by_tolerance(
            lambda tol: problems.coefficients(make(**options, **{key: tol}).fit(x, y)),
            problems.TOLERANCES[:6],
        )

    logistic = {"C": 1 / (n * penalty), "l1_ratio": l1_ratio, "max_iter": 40 if l1_ratio else 1000}
    if family == "gaussian" and l1_ratio:
        peers = {"scikit-learn": jobs(linear_model.Lasso, alpha=penalty, precompute=n > p)}
    elif family == "gaussian":
        peers = {"scikit-learn": jobs(linear_model.Ridge, alpha=n * penalty)}
    else:
        # liblinear penalises the intercept, which a large scale all but undoes.
        solvers = {"liblinear": 300} if l1_ratio else {"newton-cg": 1, "lbfgs": 1}
        peers = {
            f"scikit-learn {solver}": jobs(
                linear_model.LogisticRegression, solver=solver, intercept_scaling=scale, **logistic
            )
            for solver, scale in solvers.items()
        }
    if p <= 3000 and l1_ratio and family == "binomial":
        options = {"family": family, "alpha": penalty, "l1_ratio": l1_ratio}
        peers["glum"] = jobs(glum.GeneralizedLinearRegressor, "gradient_tol", **options)
    race(
        f"{'Lasso' if l1_ratio else 'Ridge'}, {family} {n:,} x {p:,}" + ", sparse" * (n > 10_000),
        lambda: lk.glm(x, y, family, penalty=penalty, l1_ratio=l1_ratio),
        peers,
        lambda ours, theirs: objective(theirs) <= objective(ours.coef) * (1 + 1e-6),
    )


@pytest.mark.parametrize(("n", "p"), [(200, 5), (200, 20_000)])
def test_fit_and_predict_on_a_short_frame(race, n, p):
    x = pd.DataFrame(design(n, p, 0.3)).add_prefix("x")
    y = response(x.to_numpy(), "binomial", "logit")

    def by_sklearn(tol):
        model = linear_model.LogisticRegression(C=10 / n, solver="newton-cg", tol=tol)
        return model.fit(x, y).predict_proba(x)[:, 1]

    race(
        f"Ridge fit and predict, pandas {n} x {p:,}",
        lambda: lk.glm(x, y, "binomial", penalty=0.1).predict(x),
        {"scikit-learn newton-cg": by_tolerance(by_sklearn)},
        lambda ours, theirs: np.allclose(ours, theirs, rtol=1e-5, atol=0),
    )
