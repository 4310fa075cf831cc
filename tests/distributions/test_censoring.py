"""Truncated, left-censored and interval-censored data."""

import json
import pickle
from pathlib import Path

import dask.dataframe as dd
import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from distribution_oracles import PARAMETRIC, SF, Twin, every, given
from numpy.testing import assert_allclose
from scipy import optimize, stats

import likely as lk

SURVIVAL = json.loads((Path(__file__).parents[1] / "reference" / "censoring.json").read_text())
ONE_OF_EACH = list({type(dist): dist for dist in PARAMETRIC[::-1] if type(dist) in SF}.values())


@pytest.mark.parametrize(
    ("name", "family"), [(name, family) for name in SURVIVAL for family in SURVIVAL[name]["fits"]]
)
def test_fits_match_r_survival(name, family):
    data = {role: np.array(values, dtype=float) for role, values in SURVIVAL[name]["data"].items()}
    fit, expected = getattr(lk, family).fit(**data), SURVIVAL[name]["fits"][family]
    for member in ("coef", "se", "loglik"):
        assert_allclose(getattr(fit, member), expected[member], rtol=1e-6, err_msg=member)


def mixed_rows(dist, size, seed):
    """Exact, right-censored and interval rows, under two truncation points and none."""
    rng = np.random.default_rng(seed)
    cuts = np.unique(dist.ppf([0.1, 0.25, 0.5, 0.75, 0.9]))
    truncated, x = rng.choice([-np.inf, *cuts[:2]], size), dist.sample(size, rng).astype(float)
    x, truncated = x[x > truncated], truncated[x > truncated]
    edges, place = np.hstack([-np.inf, cuts, np.inf]), cuts.searchsorted(x)
    grouped = np.arange(len(x)) >= 8
    lower, upper = (np.where(grouped, edges[place + k], x) for k in (0, 1))
    rows, weights = np.unique(
        np.column_stack([lower, upper, truncated]), axis=0, return_counts=True
    )
    return pd.DataFrame(rows, columns=["x", "upper", "truncated"]).assign(weights=weights)


@every(ONE_OF_EACH)
def test_a_fit_to_every_kind_of_row_solves_the_equations_of_mpmath(dist):
    rows = mixed_rows(dist, 3000, 0)
    fit = type(dist).fit(**rows, fixed=given(dist))
    twin, limits = Twin(fit.dist), {*rows["upper"], *rows["truncated"]}

    def loglik(*free):
        beyond = {x: twin.sf(x, *free) if np.isfinite(x) else int(x < 0) for x in limits - exact}
        return sum(
            w * (twin.logpdf(x, *free) if x == top else mp.log(beyond[x] - beyond[top]))
            - w * mp.log(beyond[limit])
            for x, top, limit, w in rows.to_numpy().tolist()
        )

    wide = rows[rows["x"] < rows["upper"]]
    exact = limits - {*wide["x"], *wide["upper"], *rows["truncated"]}
    with mp.workdps(15):
        assert fit.loglik == pytest.approx(float(loglik()), rel=1e-11)
    # One random direction checks the score and the information at a fraction of the cost.
    direction = np.linalg.cholesky(fit.cov) @ np.random.default_rng(1).normal(size=len(fit.coef))
    h = mp.mpf(1e-8)
    behind, here, ahead = (
        loglik(*(a + k * h * d for a, d in zip(twin.free, direction.tolist(), strict=True)))
        for k in (-1, 0, 1)
    )
    assert float((ahead - behind) / (2 * h)) == pytest.approx(0, abs=1e-8)
    curvature = direction @ np.linalg.solve(fit.cov, direction)
    assert float((2 * here - ahead - behind) / h**2) == pytest.approx(curvature, rel=1e-7)


@pytest.mark.parametrize("family", [lk.Gamma, lk.Normal, lk.StudentT, lk.GeneralizedPareto])
def test_narrow_intervals_give_the_fit_to_exact_values(family):
    x = np.round(lk.Lomax(6, 1e12).sample(300, rng=0)) + 1e6
    fit, expected = family.fit(x - 0.5, upper=x + 0.5), family.fit(x)
    assert_allclose([fit.coef, fit.se], [expected.coef, expected.se], rtol=1e-8)
    assert fit.loglik == pytest.approx(expected.loglik, rel=1e-12)


def test_equivalent_ways_to_say_the_same():
    x = lk.Weibull(1.5, 10).sample(3000, rng=0)
    cut = x > 15
    x = np.minimum(x, 15)
    expected = lk.Weibull.fit(x, censored=cut)
    for fit in (
        lk.Weibull.fit(x, upper=np.where(cut, np.inf, x)),
        lk.Weibull.fit(x, censored=cut, truncated=0),
        lk.Weibull.fit([*x, np.nan], [*np.ones(3000), 0], [*cut, 0], truncated=-np.inf),
    ):
        assert_allclose([fit.coef, fit.se], [expected.coef, expected.se], rtol=1e-10)
    blank = lk.Weibull.fit([*x, -np.inf], upper=[*np.where(cut, np.inf, x), np.inf])
    assert_allclose(blank.coef, expected.coef, rtol=1e-10)
    single = np.float32([0.1, 0.4, 0.2])
    assert lk.Exponential.fit(single, truncated=0.1).coef == pytest.approx([0.4 / 3])


def test_a_zero_truncated_poisson():
    x = np.array([1, 1, 2, 1, 3, 5, 2, 1])
    rate = optimize.brentq(lambda r: r / -np.expm1(-r) - x.mean(), 0.1, 9)
    assert lk.Poisson.fit(x, truncated=0).coef == pytest.approx([rate])


def test_streams_give_the_fit_that_memory_gives(tmp_path):
    rows = mixed_rows(lk.Gamma(2, 3), 3000, 0).sample(3000, replace=True, random_state=0)
    rows = rows.reset_index(drop=True).assign(group=np.arange(3000) % 17)
    rows.to_parquet(tmp_path / "rows.parquet", row_group_size=700)
    names = {name: name for name in ("x", "upper", "truncated", "weights")}
    expected = lk.Gamma.fit(**rows.drop(columns="group"))
    errors = expected.robust(cluster=rows["group"]).se
    for data in (
        rows,
        tmp_path / "rows.parquet",
        lambda: [rows[:5], rows[5:]],
        dd.from_pandas(rows, 2),
    ):
        fit = lk.Gamma.fit(**names, data=data)
        assert_allclose([fit.coef, fit.se], [expected.coef, expected.se], rtol=1e-9)
        assert_allclose(fit.robust(cluster="group").se, errors, rtol=1e-8)
    assert repr(pickle.loads(pickle.dumps(fit))) == repr(expected)
    x = lk.Exponential(2).sample(500, rng=0) + 3
    assert lk.Exponential.fit(lambda: [x[:9], x[9:]], truncated=3).coef == pytest.approx(
        x.mean() - 3
    )


@pytest.mark.parametrize(
    ("fit", "message"),
    [
        (lambda: lk.Gamma.fit([2, 3, 1], truncated=1.5), r"x\[2\] is 1 and truncated\[2\] is 1.5"),
        (lambda: lk.Gamma.fit([2, 3, 1], censored=[0, 0, 1], truncated=1.5), r"x\[2\] is 1 and"),
        (lambda: lk.Poisson.fit([2, 1, 4], truncated=1), r"x\[1\] is 1 .* truncated=0"),
        (lambda: lk.Tweedie.fit([2, 0, 4], truncated=0), r"x\[1\] is 0"),
        (lambda: lk.Gamma.fit([1, 2], upper=[3, 1]), r"upper\[1\] is 1"),
        (lambda: lk.Gamma.fit([1, 2], upper=[3, np.nan]), r"upper\[1\] is NaN"),
        (lambda: lk.Gamma.fit([1, 2], truncated=[0, np.nan]), r"truncated\[1\] is NaN"),
        (lambda: lk.Gamma.fit([1, -2], upper=[3, 0]), r"upper\[1\] is 0, with no such value"),
        (lambda: lk.Poisson.fit([1, 2.2], upper=[3, 2.7]), "no such value"),
        (lambda: lk.Gamma.fit([1, 2], upper=[3]), "upper has 1"),
        (lambda: lk.Gamma.fit([1, 2], censored=[0, 1], upper=[1, 3]), "censored or upper"),
        (lambda: lk.Normal.fit([0, 1, 2], upper=[3, 4, 5]), "no single maximum"),
        (lambda: lk.Exponential.fit([0, 0], upper=[3, 4]), "no single maximum"),
        (
            lambda: lk.Normal.fit(lk.Pareto(1.5).sample(200, rng=0), truncated=1),
            "no single maximum",
        ),
        (lambda: lk.Categorical.fit([1, 2], truncated=0), "Leave truncated out"),
        (lambda: lk.Pareto.fit([3, 1], fixed={"scale": 2}), r"x\[1\] is 1"),
        (lambda: lk.Uniform.fit([3, 1], fixed={"high": 2}), r"x\[0\] is 3"),
        (
            lambda: lk.compare(*(lk.Gamma.fit([3, 4, 9, 5], truncated=t) for t in (1, 2))),
            "different",
        ),
    ],
)
def test_refusals(fit, message):
    with pytest.raises(lk.InputError, match=message):
        fit()


def test_the_ends_of_a_support_are_the_extremes():
    x = lk.Pareto(2, 5).sample(50, rng=0)
    fit, shape = lk.Pareto.fit(x), 1 / np.log(x / x.min()).mean()
    assert fit.status == "boundary"
    assert_allclose([fit.coef, fit.se], [[shape, x.min()], [shape / np.sqrt(50), np.nan]])
    assert np.isfinite(fit.confint()[0]).all()
    # The exact limit, since (max / high)^n is uniform.
    fit = lk.Uniform.fit(x, fixed={"low": 0})
    assert_allclose(fit.confint(method="profile"), [[x.max(), x.max() / 0.05 ** (1 / 50)]])
    assert lk.Uniform.fit(x).dist == lk.Uniform(x.min(), x.max())


def test_censoring_hides_an_end():
    # A quarter of the rows lie beyond 6, so the end is at 8.
    fit = lk.Uniform.fit([0, 1, 5, 6], censored=[0, 0, 0, 1])
    assert_allclose(fit.coef, [0, 8], atol=1e-10)
    for dist in (lk.Uniform(2, 9), lk.Pareto(2, 5)):
        rows = mixed_rows(dist, 500, 2)
        fit = type(dist).fit(**rows)

        def loss(values, rows=rows, dist=dist):
            own = type(dist)(*values).to_scipy()
            x, top, limit, w = rows.to_numpy().T
            with np.errstate(all="ignore"):
                terms = np.where(x == top, own.pdf(x), own.sf(x) - own.sf(top)) / own.sf(limit)
                return -w @ np.log(terms)

        assert fit.loglik == pytest.approx(-loss(fit.coef))
        moves = 1 + np.random.default_rng(0).normal(0, 1e-3, (30, 2))
        assert min(map(loss, fit.coef * moves)) > -fit.loglik


def test_intervals_match_scipy():
    x = lk.GeneralizedExtremeValue(0.1, 30, 5).sample(200, rng=0) // 2 * 2
    fit = lk.GeneralizedExtremeValue.fit(x, upper=x + 2)
    peer = stats.genextreme(-fit.coef[0], *fit.coef[1:])
    assert fit.loglik == pytest.approx(np.log(peer.cdf(x + 2) - peer.cdf(x)).sum())
