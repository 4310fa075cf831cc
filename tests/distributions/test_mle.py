"""Log-likelihoods that the user writes."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import likely as lk
from references import dataset

X = np.random.default_rng(0).normal(3, 2, 80)


@pytest.mark.parametrize(("unit", "origin"), [(1, 0), (1e-9, 0), (1e9, 0), (1, 1e6)])
def test_the_normal_in_any_units(unit, origin):
    x = X * unit + origin
    start = {"mean": origin, "sd": unit}
    fit = lk.mle(lambda p: stats.norm.logpdf(x, p["mean"], p["sd"]), start)
    assert_allclose(fit.coef, [x.mean(), x.std()], rtol=1e-9)
    assert_allclose(fit.se, x.std() / np.sqrt([80, 160]), rtol=1e-7)
    assert fit.bic == pytest.approx(lk.Normal.fit(x).bic)


@pytest.mark.parametrize("spread", [3, 7, 8, 9, 10, 11, 15, 40])
def test_a_line_however_correlated_its_estimates(spread):
    rng = np.random.default_rng(0)
    height = rng.normal(170, spread, 200)
    weight = 0.8 * height - 60 + rng.normal(0, 8, 200)
    start = {"a": 0, "b": 0, "s": 10}
    fit = lk.mle(lambda p: lk.Normal(p["a"] + p["b"] * height, p["s"]).logpdf(weight), start)
    line = stats.linregress(height, weight)
    assert_allclose(fit.coef[:2], [line.intercept, line.slope], rtol=1e-7)
    assert_allclose(fit.se[1], line.stderr * math.sqrt(198 / 200), rtol=1e-6)


def test_rounding_noise_on_the_way_to_a_limit_is_no_maximum():
    rng = np.random.default_rng(0)
    for _ in range(12):
        x = rng.binomial(4, 0.7, 12)
        with pytest.raises(lk.ConvergenceError):
            lk.mle(
                lambda p, x=x: stats.nbinom.logpmf(x, p["k"], p["k"] / (p["k"] + p["m"])),
                {"k": 1, "m": 1},
            )


@pytest.mark.parametrize("seed", range(3))
def test_a_profile_follows_a_support_that_moves(seed):
    y = stats.genextreme.rvs(0.25, 1000, 300, size=50, random_state=np.random.default_rng(seed))

    def loglik(m, s, xi):
        t = 1 + xi * (y - m) / s
        inside = s > 0 and t.min() > 0
        return -(np.log(s) + (1 + 1 / xi) * np.log(t) + t ** (-1 / xi)).sum() if inside else -np.inf

    fit = lk.mle(lambda p: loglik(**p), {"m": y.mean(), "s": y.std(), "xi": 0.1}, {"s": (0, None)})
    lower = fit.confint(method="profile")[2, 0]
    options = {"method": "Nelder-Mead", "options": {"xatol": 1e-7, "fatol": 1e-10}}
    held = optimize.minimize(lambda p: -loglik(*p, lower), [1000, 2000], **options)
    assert 2 * (fit.loglik + held.fun) == pytest.approx(3.841459, abs=1e-4)


def test_a_bound_where_the_likelihood_vanishes_is_no_maximum():
    times = np.random.default_rng(0).weibull(1.5, 60) * 1000
    died, t = times < 1000, np.minimum(times, 1000)
    fit = lk.mle(
        lambda p: died * np.log(p["k"] * p["lam"] * t ** (p["k"] - 1)) - p["lam"] * t ** p["k"],
        {"k": 1, "lam": 1},
        {"k": (0, None), "lam": (0, None)},
    )
    wanted = lk.Weibull.fit(t, censored=~died)
    assert_allclose([fit.coef[0], fit.loglik], [wanted.coef[0], wanted.loglik], rtol=1e-6)


def test_profile_limits_match_the_closed_form():
    fit = lk.mle(lambda p: lk.Normal(p["mean"], p["sd"]).loglik(X), {"mean": 0, "sd": 1})
    margin = X.std() * math.sqrt(math.expm1(stats.chi2.ppf(0.9, 1) / 80))
    assert_allclose(fit.confint(0.9, "profile")[0], X.mean() + np.array([-margin, margin]))
    assert math.isnan(fit.bic)


def test_a_regression_with_badly_scaled_columns_matches_glm():
    births = dataset("birthwt.csv")
    y, year, weight = (
        births["low"].to_numpy(),
        births["age"].to_numpy() + 1950,
        births["lwt"].to_numpy() * 454,
    )

    def loglik(p):
        eta = p["a"] + p["b"] * year + p["c"] * weight
        return special.log_expit(np.where(y, eta, -eta))

    fit = lk.mle(loglik, dict.fromkeys("abc", 0))
    expected = lk.glm(np.column_stack([year, weight]), y, "binomial")
    assert_allclose([fit.coef, fit.se], [expected.coef, expected.se], rtol=1e-6)


def test_a_maximum_on_a_bound():
    start, bounds = {"mean": 6, "sd": 1}, {"mean": (5, None), "sd": (0, None)}
    fit = lk.mle(lambda p: lk.Normal(p["mean"], p["sd"]).logpdf(X), start, bounds)
    sd = np.sqrt(np.mean((X - 5) ** 2))
    assert fit.status == "boundary"
    assert_allclose([fit.coef, fit.se], [[5, sd], [np.nan, sd / np.sqrt(160)]], rtol=1e-7)
    assert fit.confint(method="profile")[0, 0] == 5


def test_a_maximum_where_the_support_ends_asks_for_a_bound():
    def uniform(p):
        return stats.uniform.logpdf(X, -10, 10 + p["top"])

    with pytest.raises(lk.ConvergenceError, match=f"edge.*top={X.max():.6g}.*bounds"):
        lk.mle(uniform, {"top": 20})
    assert lk.mle(uniform, {"top": 20}, {"top": (X.max() + 1e-12, None)}).status == "boundary"


def test_nested_likelihoods_are_tested():
    small = lk.mle(lambda p: lk.Normal(2.5, p["sd"]).logpdf(X), {"sd": 1})
    large = lk.mle(lambda p: lk.Normal(p["mean"], p["sd"]).logpdf(X), {"mean": 0, "sd": 1})
    expected = 80 * np.log(np.mean((X - 2.5) ** 2) / X.var())
    assert lk.compare(small, large)["statistic"][1] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("mean", "flat"),
    [
        (lambda p: p["a"] + p["b"], "'a', 'b'"),
        (lambda p: p["a"] * p["b"], "'a', 'b'"),
        (lambda p: p["a"] + 1e6 * p["b"], "'a', 'b'"),
        (lambda p: p["a"], "'b'"),
    ],
)
def test_flat_directions_are_named(mean, flat):
    with pytest.raises(lk.ConvergenceError, match=f"not identifiable.* along {flat}\\."):
        lk.mle(lambda p: lk.Normal(mean(p), p["sd"]).loglik(X), {"a": 1, "b": 0.5, "sd": 1})


@pytest.mark.parametrize(
    "loglik",
    [
        lambda p: p["a"],
        lambda p: special.log_expit(p["a"] * np.abs(X)),
        lambda p: ((X - p["a"]) ** 2).sum(),
        lambda p: -abs(p["a"] - 0.3),
    ],
)
def test_no_numbers_come_without_a_smooth_maximum(loglik):
    with pytest.raises(lk.ConvergenceError):
        lk.mle(loglik, {"a": 1})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((lambda p: p["b"], {"a": 1}), "read 'b'"),
        ((lambda p: -math.inf, {"a": 1}), "finite at start"),
        ((lambda p: None, {"a": 1}), "return a number"),
        ((lambda p: 0.0, {"a": 1}, {"a": (2, 3)}), "outside its bounds"),
        ((lambda p: 0.0, [1, 2]), "a function and a start"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(lk.InputError, match=message):
        lk.mle(*arguments)


def test_a_mixture_with_a_bounded_weight():
    """The velocities of galaxies (Roeder 1990). iminuit and SciPy's BFGS reach -786.4939."""
    v = np.array(
        [
            "9172",
            "9350",
            "9483",
            "9558",
            "9775",
            "10227",
            "10406",
            "16084",
            "16170",
            "18419",
            "18552",
            "18600",
            "18927",
            "19052",
            "19070",
            "19330",
            "19343",
            "19349",
            "19440",
            "19473",
            "19529",
            "19541",
            "19547",
            "19663",
            "19846",
            "19856",
            "19863",
            "19914",
            "19918",
            "19973",
            "19989",
            "20166",
            "20175",
            "20179",
            "20196",
            "20215",
            "20221",
            "20415",
            "20629",
            "20795",
            "20821",
            "20846",
            "20875",
            "20986",
            "21137",
            "21492",
            "21701",
            "21814",
            "21921",
            "21960",
            "22185",
            "22209",
            "22242",
            "22249",
            "22314",
            "22374",
            "22495",
            "22746",
            "22747",
            "22888",
            "22914",
            "23206",
            "23241",
            "23263",
            "23484",
            "23538",
            "23542",
            "23666",
            "23706",
            "23711",
            "24129",
            "24285",
            "24289",
            "24366",
            "24717",
            "24990",
            "25633",
            "26690",
            "26995",
            "32065",
            "32789",
            "34279",
        ],
        float,
    )

    def loglik(p):
        first, second = lk.Normal(p["m1"], p["s1"]), lk.Normal(p["m2"], p["s2"])
        return np.log(p["pi"] * first.pdf(v) + (1 - p["pi"]) * second.pdf(v))

    start = {"pi": 0.5, "m1": 1e4, "m2": 2e4, "s1": 3e3, "s2": 3e3}
    for weight in (0.5, 0.1, 0.9):
        assert lk.mle(loglik, start | {"pi": weight}, bounds={"pi": (0, 1)}).loglik > -786.7


def test_arrays_and_fixed_values(tmp_path):
    t = np.linspace(-1, 1, 80)

    def loglik(p):
        return stats.norm.logpdf(X, np.polyval(p["beta"], t), p["sd"])

    start, bounds = {"beta": np.zeros(3), "sd": 1}, {"beta": (-9, None), "sd": (0, None)}
    full = lk.mle(loglik, start, bounds)
    line = lk.mle(loglik, start, bounds, fixed={"beta[0]": 0})
    assert (line.names, line.fixed) == (["beta[1]", "beta[2]", "sd"], {"beta[0]": 0})
    assert_allclose(line.params["beta"], [0, *np.polyfit(t, X, 1)], rtol=1e-7)
    assert loglik(line.params).sum() == pytest.approx(line.loglik)
    assert lk.compare(line, full)["p_value"][1] == pytest.approx(
        full.test("beta[0]", 0, "lrt").p_value
    )
    assert (full.test("beta").df, len(full.confint(names="beta"))) == (3, 3)
    line.save(tmp_path / "fit.json")
    for fit in (line, lk.load(tmp_path / "fit.json")):
        total = fit.estimate(lambda p: p["beta"].sum())
        assert total.se == pytest.approx(np.sqrt(line.cov[:2, :2].sum()))
    known = lk.mle(loglik, {"beta": [0]}, fixed={"sd": 2})
    assert_allclose([known.coef, known.se], [[X.mean()], [2 / np.sqrt(80)]], rtol=1e-7)
    assert lk.mle(loglik, start, fixed=full.params).loglik == full.loglik
    with pytest.raises(lk.InputError, match="fixed names 'beta.3.'"):
        lk.mle(loglik, start, fixed={"beta[3]": 0})
    with pytest.raises(lk.InputError, match="Did you mean 'sd'"):
        lk.mle(loglik, start, fixed={"sds": 2})


@pytest.mark.parametrize("awkward", [False, True])
def test_fifty_parameters_take_about_one_hessian(awkward):
    rng, calls = np.random.default_rng(0), []
    design = rng.normal(size=(1000, 50))
    y = rng.random(1000) < special.expit(design @ rng.normal(0, 0.2, 50))
    if awkward:
        design = (design + 5 * design[:, :1] + 20) * 10 ** rng.uniform(-3, 3, 50)
    signed = np.where(y, -1, 1)[:, None] * design

    def loglik(p):
        calls.append(1)
        return -np.logaddexp(0, signed @ p["beta"])

    fit, expected = (
        lk.mle(loglik, {"beta": np.zeros(50)}),
        lk.glm(design, y, "binomial", intercept=False),
    )
    assert_allclose((fit.coef - expected.coef) / fit.se, 0, atol=1e-7)
    assert_allclose(fit.se, expected.se, rtol=1e-6)
    assert len(calls) < (12_000 if awkward else 5000)
    limits = (each.confint(method="profile", names=each.names[3]) for each in (fit, expected))
    assert_allclose(*limits, rtol=1e-6)


def test_many_parameters_with_bounds_and_flat_directions():
    groups = np.arange(80) % 10

    def loglik(p):
        return -0.5 * (X - 3 - p["m"][groups] - p.get("shift", 0)) ** 2

    fit = lk.mle(loglik, {"m": np.ones(10)}, {"m": (0, None)})
    assert_allclose(fit.coef, np.maximum(X.reshape(8, 10).mean(axis=0) - 3, 0), atol=1e-7)
    assert fit.status == "boundary"
    with pytest.raises(lk.NoMaximumError, match="not identifiable"):
        lk.mle(loglik, {"m": np.ones(10), "shift": 0})
