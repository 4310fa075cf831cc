"""GLM fits against edi-kernels, glum, scikit-learn, statsmodels and rustystats.

Our time includes validation and standard errors. The peers give coefficients alone.
"""

import glum
import numpy as np
import pandas as pd
import polars as pl
import pytest
import rustystats
from scipy import sparse
from sklearn.linear_model import LinearRegression, LogisticRegression

import glm_problems as problems
import likely as lk
from conftest import extra_megabytes
from glm_problems import FACTORS, FORMULA, NUMBERS, agree, array_peers, design, response, size


@pytest.mark.parametrize("correlation", [0.7, 0], ids=["correlated", "independent"])
@pytest.mark.parametrize(
    ("n", "p", "floor"), [(1000, 5, 1.25), (1_500_000, 13, 10), (700_000, 61, 8), (70_000, 350, 4)]
)
def test_logistic(race, n, p, floor, correlation):
    x = design(n, p, correlation)
    y = response(x, "binomial", "logit", spread=1)
    # statsmodels is far behind on large data, so once is enough.
    skip = [] if n == 1000 or (correlation and p == 13) else ["statsmodels"]
    race(
        f"Logistic {size(n)} x {p}" + ("" if correlation else ", independent columns"),
        lambda: lk.glm(x, y, "binomial"),
        array_peers(x, y, "binomial", "logit", skip),
        agree,
        floor if correlation else None,
        problems.in_reads(x, gram=p >= 50) if n > 1000 else None,
        headline=bool(correlation),
    )


LAYOUTS = {
    "Fortran order": np.asfortranarray,
    "float32": lambda x: x.astype(np.float32),
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(race, layout):
    y = response(design(700_000, 30), "binomial", "logit")
    x = LAYOUTS[layout](design(700_000, 30))
    solvers = ["newton-cholesky", "lbfgs"]
    peers = {
        f"scikit-learn {s}": problems.sklearn_jobs(x, y, "binomial", "logit", s) for s in solvers
    }
    # A peer that computes in float32 cannot reach 1e-6.
    close = (lambda a, b: np.allclose(a.coef, b, 0, 1e-4)) if layout == "float32" else agree
    race(f"Logistic 700k x 30, {layout}", lambda: lk.glm(x, y, "binomial"), peers, close, 3)


FRAMES = {
    "pandas categories": lambda frame: frame,
    "pandas text": lambda frame: frame.astype(dict.fromkeys(FACTORS, "str")),
    "polars categories": pl.from_pandas,
    "polars text": lambda frame: pl.from_pandas(FRAMES["pandas text"](frame)),
}


@pytest.mark.parametrize(
    ("n", "kind"), [*((2_000_000, kind) for kind in FRAMES), (20_000, "pandas categories")]
)
def test_factors(race, n, kind):
    frame = FRAMES[kind](problems.policies(n))
    # glum's formulas fail on polars categories, so it gets a pandas frame off the clock.
    in_pandas = FRAMES[kind.replace("polars", "pandas")](problems.policies(n))
    x, y = frame[NUMBERS + FACTORS], frame["y"].to_numpy()
    terms = {name: {"type": "categorical" if name in FACTORS else "linear"} for name in x.columns}

    def by_formula(tol):
        model = glum.GeneralizedLinearRegressor(
            family="poisson", alpha=0, formula=FORMULA, drop_first=True, gradient_tol=tol
        )
        return problems.coefficients(model.fit(in_pandas))

    def by_terms(tol):
        model = rustystats.glm_dict("y", terms, pl.DataFrame(frame), family="poisson")
        return model.fit(tol=tol, compute_covariance=False).params

    peers = {"glum by formula": problems.by_tolerance(by_formula, problems.TOLERANCES[2:])}
    if kind == "pandas categories":
        peers["glum by columns"] = problems.glum_jobs(x, y, "poisson", "log", drop_first=True)
    if n < 100_000:
        peers["rustystats"] = problems.by_tolerance(by_terms)
    headline = n > 100_000 and kind == "pandas categories"
    race(
        f"Poisson {size(n)} by formula, 385 levels, {kind}",
        lambda: lk.glm(FORMULA, frame, "poisson"),
        peers,
        agree,
        10 if headline else 3,
        headline=headline,
    )


@pytest.mark.parametrize(
    ("family", "link"),
    [
        ("gaussian", "identity"),
        ("gaussian", "log"),
        *(("binomial", link) for link in ("probit", "cloglog", "cauchit")),
        *(("poisson", link) for link in ("log", "sqrt", "identity")),
        *(("gamma", link) for link in ("inverse", "log")),
        *(("inverse_gaussian", link) for link in ("inverse_squared", "log")),
        ("quasibinomial", "logit"),
        ("quasipoisson", "log"),
        ("tweedie", "log"),
        ("negative_binomial", "log"),
    ],
)
def test_families(race, family, link):
    x = design(300_000, 20)
    y = response(x, family, link)
    options = {"tweedie": {"power": 1.5}, "negative_binomial": {"theta": 2}}.get(family, {})
    peers = array_peers(x, y, family, link)
    if len(peers) > 2:
        del peers["statsmodels"]
    if (family, link) == ("gaussian", "identity"):
        peers["scikit-learn least squares"] = lambda: problems.coefficients(
            LinearRegression().fit(x, y)
        )
    race(
        f"{family}, {link} link, 300k x 20",
        lambda: lk.glm(x, y, family, link, **options),
        peers,
        agree,
        3,
        problems.in_reads(x),
    )


@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_sparse(race, layout):
    x = sparse.random_array((500_000, 500), density=0.02, format=layout, rng=0)
    y = response(x, "binomial", "logit")
    peers = {
        f"scikit-learn {solver}": problems.sklearn_jobs(x, y, "binomial", "logit", solver)
        for solver in ("newton-cholesky", "lbfgs")
    }
    peers["glum"] = problems.glum_jobs(x, y, "binomial", "logit")
    title = f"Logistic 500k x 500, 2% filled, {layout.upper()}"
    race(title, lambda: lk.glm(x, y, "binomial"), peers, agree, 3)


def _close(ours, theirs):
    return np.allclose(ours, theirs, rtol=1e-5)


@pytest.mark.parametrize(("n", "p"), [(1, 10), (1000, 10), (2_000_000, 10), (1_000_000, 50)])
def test_predict(race, n, p):
    x = design(max(n, 20_000), p)
    known, y = x[:20_000], response(x[:20_000], "binomial", "logit")
    ours, x = lk.glm(known, y, "binomial"), x[:n]
    first = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-10).fit(known, y)
    second = glum.GeneralizedLinearRegressor(family="binomial", gradient_tol=1e-10).fit(known, y)
    peers = {
        "scikit-learn": lambda: first.predict_proba(x)[:, 1],
        "glum": lambda: second.predict(x),
    }
    note = problems.in_reads(x) if n > 1000 else None
    race(f"Predict {size(n)} x {p}", lambda: ours.predict(x), peers, _close, 3, note)


def test_predict_with_factors(race):
    frame = problems.policies(2_000_000)
    x, ours = frame[NUMBERS + FACTORS], lk.glm(FORMULA, frame[:200_000], "poisson")
    peer = glum.GeneralizedLinearRegressor(family="poisson", drop_first=True, gradient_tol=1e-10)
    peer.fit(x[:200_000], frame["y"][:200_000])
    peers = {"glum": lambda: peer.predict(x)}
    race("Predict 2M, 385 levels", lambda: ours.predict(x), peers, _close, 3)


@pytest.mark.parametrize("order", ["C", "F"])
def test_memory(record, order):
    setup = f"""
rng = np.random.default_rng(0)
x = rng.standard_normal(100_000_000).reshape(4_000_000, 25, order="{order}")
y = (rng.random(len(x)) < 0.4).astype(float)
"""
    megabytes = extra_megabytes(setup, "lk.glm(x, y, 'binomial')")
    record(f"Logistic 4M x 25 (800 MB, order {order}): {megabytes:.0f} MB extra (limit 80)")
    assert megabytes < 80
