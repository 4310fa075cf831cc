"""What follows a GLM fit, and the multinomial and negative binomial families."""

import shutil
import subprocess

import glum
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn import linear_model

import glm_problems as problems
import likely as lk
from conftest import best_time
from glm_problems import FORMULA, agree, by_tolerance, design, response, with_ones
from likely.regression.maximum import Problem
from likely.regression.separation import _empty_levels


def close(ours, theirs):
    return np.allclose(ours, theirs, rtol=1e-5, atol=0)


def test_multinomial(race):
    x, rng = design(500_000, 20), np.random.default_rng(3)
    y = (x @ rng.normal(0, 0.2, (20, 5)) + rng.gumbel(size=(len(x), 5))).argmax(axis=1)

    def sklearn(solver, tol):
        model = linear_model.LogisticRegression(C=np.inf, solver=solver, tol=tol, max_iter=1000)
        coef = np.column_stack([model.fit(x, y).intercept_, model.coef_])
        return coef[1:] - coef[0]

    full = with_ones(x)
    peers = {
        "scikit-learn newton-cholesky": by_tolerance(lambda tol: sklearn("newton-cholesky", tol)),
        "scikit-learn lbfgs": by_tolerance(lambda tol: sklearn("lbfgs", tol), (1e-8, 1e-10)),
        "statsmodels": lambda: sm.MNLogit(y, full).fit(disp=False, tol=1e-4).params.T,
    }
    title = "Multinomial 500k x 20, 5 classes"
    race(title, lambda: lk.glm(x, y, "multinomial"), peers, agree, 4, headline=True)


def test_negative_binomial(race):
    import polars as pl
    import rustystats

    x = design(300_000, 20)
    y, full, frame = response(x, "negative_binomial", "log"), with_ones(x), pl.DataFrame(x)
    terms, frame = {name: {"type": "linear"} for name in frame.columns}, frame.with_columns(y=y)

    def by_terms(tol):
        model = rustystats.glm_dict("y", terms, frame, family="negbinomial", theta="estimate")
        return model.fit(tol=tol, compute_covariance=False).params

    peers = {
        "rustystats": by_tolerance(by_terms, (1e-4, 1e-8)),
        "statsmodels": lambda: (
            sm.NegativeBinomial(y, full).fit(method="newton", disp=0).params[:-1]
        ),
    }
    title = "Negative binomial 300k x 20, theta estimated"
    race(title, lambda: lk.glm(x, y, "negative_binomial"), peers, agree, 4)


@pytest.mark.parametrize("job", ["HC1 errors", "Clustered errors", "Leverage"])
def test_after_the_fit(race, job):
    x = design(1_000_000, 20)
    y, clusters = response(x, "poisson", "log"), np.random.default_rng(0).integers(0, 5000, len(x))
    fit = lk.glm(x, y, "poisson")
    if job == "Leverage":
        model = sm.GLM(y, with_ones(x), sm.families.Poisson()).fit(fit.coef)
        ours, peers = fit.leverage, {"statsmodels": model.get_hat_matrix_diag}
    else:
        cluster = clusters if job.startswith("Clustered") else None
        model = glum.GeneralizedLinearRegressor(family="poisson", gradient_tol=1e-9).fit(x, y)
        peers = {"glum": lambda: model.std_errors(x, y, robust=True, clusters=cluster)}

        def ours():
            return fit.robust("hc1", cluster=cluster).se

    race(f"{job}, Poisson 1M x 20", ours, peers, close, 4)


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R with MASS")
@pytest.mark.parametrize("job", ["drop1", "Profile intervals"])
def test_against_r(race, tmp_path, job):
    x = design(200_000, 10)
    y = response(x, "binomial", "logit")
    np.column_stack([y, x]).tofile(tmp_path / "rows")
    call = "drop1(fit, test='LRT')$LRT[-1]" if job == "drop1" else "suppressMessages(confint(fit))"
    script = f"""
rows <- matrix(readBin("{tmp_path / "rows"}", "double", 2200000), ncol=11, byrow=TRUE)
fit <- glm(V1 ~ ., binomial, as.data.frame(rows))
seconds <- system.time(answer <- {call})[["elapsed"]]
cat(format(c(seconds, t(answer)), digits=12))
"""
    seconds, *answer = map(float, subprocess.check_output(["Rscript", "-e", script]).split())
    fit = lk.glm(x, y, "binomial")

    def ours():
        return fit.drop1()["deviance"] if job == "drop1" else fit.confint(method="profile").ravel()

    # R interpolates its profile with a spline.
    assert np.allclose(ours(), answer, rtol=1e-4, atol=1e-6)
    race(f"{job}, logistic 200k x 10", ours, {"R": seconds}, None, 20, headline=job != "drop1")


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
@pytest.mark.parametrize(("family", "link"), [("binomial", "logit"), ("gaussian", "identity")])
def test_step(race, tmp_path, family, link):
    # Half of the terms are noise.
    x = design(200_000, 20)
    frame = pd.DataFrame(x).add_prefix("x").assign(y=response(x[:, :10], family, link))
    frame.to_numpy(float).ravel().tofile(tmp_path / "rows")
    call = "lm(y ~ ., rows)" if family == "gaussian" else "glm(y ~ ., binomial, rows)"
    script = f"""
cells <- readBin("{tmp_path / "rows"}", "double", 4200000)
rows <- as.data.frame(matrix(cells, ncol=21, byrow=TRUE))
names(rows) <- c(paste0("x", 0:19), "y")
fit <- {call}
seconds <- system.time(chosen <- step(fit, trace=0))
cat(seconds[["user.self"]] + seconds[["sys.self"]], attr(terms(chosen), "term.labels"))
"""
    seconds, *terms = subprocess.check_output(["Rscript", "-e", script], text=True).split()
    fit = lk.glm("y ~ .", frame, family)
    assert fit.step().terms == terms
    race(f"step, {family} 200k x 20", fit.step, {"R": float(seconds)}, None, 30)


def test_all_profile_limits(record):
    rng, n = np.random.default_rng(0), 68_000
    frame = pd.DataFrame({"x": rng.normal(size=n), "years": rng.uniform(0.1, 1, n)})
    for name, count in zip("abcde", (13, 6, 6, 4, 26), strict=True):
        frame[name] = pd.Categorical(rng.choice(count, n, p=rng.dirichlet(np.full(count, 2))))
    frame["y"] = rng.poisson(0.15 * frame["years"] * np.exp(0.2 * frame["x"]))
    fit = lk.glm("y ~ x + a + b + c + d + e", frame, "poisson", exposure="years")
    seconds = best_time(lambda: fit.confint(method="profile"))
    fits = seconds / best_time(fit.update)
    record(
        f"All profile limits, Poisson 68k with {len(fit.coef)} coefficients: {seconds:.2f} s, or "
        f"{fits:.0f} fits (limit 40)"
    )
    assert fits < 40


def test_wald_test_of_a_big_factor(record):
    data = {"g": np.arange(30_000) % 1500, "y": np.random.default_rng(0).poisson(2, 30_000)}
    fit = lk.glm("y ~ C(g)", data, "poisson")
    share = best_time(lambda: fit.test("g")) / best_time(fit.update)
    record(f"Wald test of a factor with 1,500 levels: {share:.2f} times the fit's time (limit 1)")
    assert share < 1


def test_an_empty_level(record):
    healthy = problems.policies(2_000_000)
    empty = healthy.assign(y=healthy["y"].where(healthy["f5"] != "f5_017", 0))
    assert lk.glm(FORMULA, empty, "poisson").infinite == ["f5[f5_017]"]
    plain, separated = (
        best_time(lambda f=f: lk.glm(FORMULA, f, "poisson")) for f in (healthy, empty)
    )
    record(f"One empty level among 2M rows: {separated / plain:.2f} times the time (limit 2)")
    # For numeric columns the test is one comparison, so factors are all that costs time.
    fit = lk.glm(FORMULA, healthy, "poisson")
    share = best_time(lambda: _empty_levels(Problem(fit._data, fit._family))) / plain
    record(f"Ruling out separation in the healthy fit: {share:.1%} of its time (limit 5%)")
    assert separated < 2 * plain
    assert share < 0.05


def test_intervals_of_predictions(race):
    x = design(1_000_000, 6)
    y, full = response(x[:5000], "binomial", "logit"), with_ones(x)
    ours = lk.glm(x[:5000], y, "binomial")
    peer = sm.GLM(y, full[:5000], sm.families.Binomial()).fit(tol=1e-12)
    race(
        "Intervals of predictions, logistic 1M x 6",
        lambda: ours.predict_interval(x),
        {"statsmodels": lambda: peer.get_prediction(full).summary_frame()},
        close,
        3,
    )
