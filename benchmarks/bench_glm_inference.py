"""What follows a GLM fit, the families that need more than one predictor, and penalty paths."""

import shutil
import subprocess

import glum
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special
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


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_elastic_net_path(race, family):
    x = design(200_000, 100)
    y = response(x, family, {"gaussian": "identity", "binomial": "logit"}.get(family, "log"))
    penalties = lk.glm_path(x, y, family, l1_ratio=0.5).penalties

    def objectives(coefs):
        eta, coef = coefs[:, 0] + x @ coefs[:, 1:].T, coefs[:, 1:]
        losses = {
            "gaussian": lambda: np.square(y[:, None] - eta) / 2,
            "binomial": lambda: np.logaddexp(0, eta) - y[:, None] * eta,
            "poisson": lambda: special.kl_div(y[:, None], np.exp(eta)),
        }
        size = np.abs(coef).sum(axis=1) / 2 + np.square(coef).sum(axis=1) / 4
        return losses[family]().mean(axis=0) + penalties * size

    def by_glum(tol):
        model = glum.GeneralizedLinearRegressor(
            family=family, alpha=list(penalties), alpha_search=True, l1_ratio=0.5, gradient_tol=tol
        ).fit(x, y)
        return np.column_stack([model.intercept_path_, model.coef_path_])

    def by_sklearn(tol):
        centre, mean = x.mean(axis=0), y.mean()
        options = {"l1_ratio": 0.5, "alphas": penalties, "tol": tol, "max_iter": 100_000}
        coef = linear_model.enet_path(x - centre, y - mean, precompute=True, **options)[1].T
        return np.column_stack([mean - coef @ centre, coef])

    peers = {"glum": by_tolerance(by_glum, (1e-3, 1e-4, 1e-5))}
    if family == "gaussian":
        # glum is eighty times slower here.
        peers = {"scikit-learn": by_tolerance(by_sklearn)}
    race(
        f"Elastic-net path of 100, {family} 200k x 100",
        lambda: lk.glm_path(x, y, family, l1_ratio=0.5),
        peers,
        lambda ours, theirs: np.allclose(objectives(theirs), objectives(ours.coefs), 1e-6, 0),
        3,
        headline=family == "binomial",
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
        close,
    )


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
