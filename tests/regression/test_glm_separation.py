"""Separation against a plain linear programme, and the limits that it leaves."""

import pickle

import numpy as np
import pandas as pd
import pytest
from glm_oracles import limit_by_lp, policies, separating_rows, with_intercept
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special

import likely as lk

pytestmark = pytest.mark.filterwarnings("ignore::likely.SeparationWarning")


def limits(values):
    return np.where(np.isfinite(values), 0, values)


def small_design(family, rng, widest=5):
    while True:
        n, p = rng.integers(6, 22), rng.integers(1, widest)
        X = (
            rng.integers(-1, 3, (n, p)).astype(float)
            if rng.random() < 0.6
            else rng.normal(size=(n, p)).round(2)
        )
        eta = X @ rng.normal(size=p) * 1.5
        if family == "poisson":
            y = rng.poisson(np.exp(np.minimum(eta - 2.5, 2)))
        else:
            y = np.digitize(eta + rng.logistic(size=n), [0] if family == "binomial" else [-1, 1])
        classes = {"poisson": 1, "binomial": 1, "multinomial": 3}[family]
        if np.linalg.matrix_rank(with_intercept(X)) == p + 1 and len(set(y)) >= classes:
            return X, y


@pytest.mark.parametrize(
    ("family", "link", "widest"),
    [
        ("binomial", "logit", 9),
        ("binomial", "probit", 5),
        ("binomial", "cloglog", 5),
        ("binomial", "cauchit", 4),
        ("poisson", "log", 5),
        ("multinomial", "logit", 4),
    ],
)
def test_verdicts_and_signs_equal_those_of_a_linear_programme(family, link, widest):
    rng, seen = np.random.default_rng(1), set()
    for _ in range(30):
        X, y = small_design(family, rng, widest)
        fit = lk.glm(X, y, family, link)
        cone = separating_rows(with_intercept(X), y, family)
        want = np.array([limit_by_lp(row, *cone) for row in np.eye(len(fit.coef))])
        assert_array_equal(limits(fit.coef), want)
        assert fit.status == ("separated" if want.any() else "converged")
        assert_array_equal(np.isnan(fit.se), want != 0)
        assert np.isfinite(fit.predict()).all()
        seen.add(fit.status)
        if family != "multinomial" and want.any():
            new = rng.integers(-2, 4, (3, X.shape[1]))
            assert_array_equal(
                limits(fit.predict(new, "link")),
                [limit_by_lp(x, *cone) for x in with_intercept(new)],
            )
    assert seen == {"separated", "converged"}


@pytest.mark.parametrize("n", [300, 40_000])
@pytest.mark.parametrize("empty", ["east", "south"])
@pytest.mark.parametrize(
    ("response", "family", "end"),
    [("claims", "poisson", 0), ("claims", "negative_binomial", 0), ("lapsed", "binomial", 1)],
)
def test_an_empty_level_leaves_the_fit_to_the_other_rows(response, family, end, empty, n):
    frame = policies(n, np.random.default_rng(2))
    gone = frame["region"] == empty
    frame.loc[gone, response] = end
    with pytest.warns(lk.SeparationWarning, match=r"region\[south\]"):
        fit = lk.glm(f"{response} ~ region + age", frame, family)
    rest = lk.glm(f"{response} ~ region + age", frame[~gone], family)
    infinity = np.inf if end else -np.inf
    if empty == "east":
        assert fit.coef[:4].tolist() == [infinity] + [-infinity] * 3
    else:
        assert fit.infinite == ["region[south]"]
        assert fit.coef[2] == infinity
    assert_allclose(
        [fit.coef[-1], fit.se[-1], fit.loglik], [rest.coef[-1], rest.se[-1], rest.loglik], rtol=1e-8
    )
    assert_allclose(fit.robust().se[-1], rest.robust().se[-1], rtol=1e-8)
    for each in (fit, pickle.loads(pickle.dumps(fit))):
        assert (each.predict(frame[gone]) == end).all()
        assert_allclose(
            each.predict_interval(frame[~gone])["se"], rest.predict_interval()["se"], rtol=1e-7
        )
    assert (fit.residuals()[gone] == 0).all()
    if family != "negative_binomial":
        assert_allclose(fit.null_deviance, lk.glm(f"{response} ~ 1", frame, family).deviance)
        assert_allclose(fit.anova()["deviance"].sum(), fit.null_deviance - fit.deviance)


def test_a_class_that_a_level_never_has_gets_probability_zero():
    frame = policies(400, np.random.default_rng(3))
    frame = frame[(frame["region"] != "west") | (frame["plan"] != "a")]
    fit = lk.glm("plan ~ region", frame, "multinomial")
    assert fit.infinite == ["b:region[west]", "c:region[west]"]
    shares = pd.crosstab(frame["region"], frame["plan"], normalize="index")
    assert_allclose(fit.predict({"region": shares.index}), shares, rtol=1e-9)


@pytest.mark.parametrize("far", [1e3, 1e8, 1e15])
@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_a_far_point_is_no_separation(far, link):
    x, y = np.arange(1.0, 11), np.array([1, 1, 0, 1, 1, 0, 1, 0, 0, 0])
    fit = lk.glm(np.hstack([x, far]), np.hstack([y, 0]), "binomial", link)
    assert fit.status == "converged"
    assert_allclose(fit.coef, lk.glm(x, y, "binomial", link).coef, rtol=1e-8)


@pytest.mark.parametrize("width", [1, 3, 12])
def test_one_row_decides_among_many(width):
    rng = np.random.default_rng(4)
    X = rng.normal(size=(20_000, width))
    y = X.sum(axis=1) > 0.3
    fit = lk.glm(X, y, "binomial")
    assert fit.coef.tolist() == [-np.inf] + [np.inf] * width
    assert_array_equal(fit.predict(), y)
    y[np.argmax(X.sum(axis=1))] = False
    assert lk.glm(X, y, "binomial").status == "converged"


def test_aliasing_and_separation_are_told_apart():
    frame = policies(200, np.random.default_rng(5))
    frame["claims"] *= frame["region"] != "west"
    frame["twice"], frame["western"] = 2 * frame["age"], frame["region"] == "west"
    with pytest.warns(lk.AliasWarning):
        fit = lk.glm("claims ~ age + twice + region + western", frame, "poisson")
    assert (fit.aliased, fit.infinite) == (["twice", "western[True]"], ["region[west]"])
    assert fit.df_resid == 195


def test_the_profile_interval_is_one_sided():
    x, y = np.repeat([0, 1], [10, 6]), np.array([0] * 6 + [1] * 10)
    fit = lk.glm(x, y, "binomial")

    def rise(slope):
        best = optimize.minimize_scalar(
            lambda a: -2 * special.log_expit((2 * y - 1) * (a + slope * x)).sum()
        )
        return best.fun - fit.deviance

    lower = optimize.brentq(lambda b: rise(b) - special.ndtri(0.975) ** 2, -5, 9)
    assert_allclose(fit.confint(method="profile")[1], [lower, np.inf], rtol=1e-7)
    assert_allclose(fit.test("x0", method="lrt").statistic, rise(0), rtol=1e-9)
    with pytest.raises(lk.InputError, match="method='lrt'"):
        fit.test("x0")


@pytest.mark.parametrize("family", ["binomial", "poisson", "multinomial"])
def test_firth_adds_a_half_to_each_cell_of_a_saturated_table(family):
    counts = np.array([[5, 0, 2], [3, 4, 0]])[:, : 2 if family == "binomial" else 3]
    group, outcome = np.indices(counts.shape).reshape(2, -1)
    frame = {"group": group, "outcome": outcome, "count": counts.ravel()}
    if family == "poisson":
        fitted = lk.glm("count ~ group * C(outcome)", frame, family, firth=True).predict()
        assert_allclose(fitted, counts.ravel() + 0.5, rtol=1e-8)
        return
    fit = lk.glm("outcome ~ group", frame, family, frequencies="count", firth=True)
    shares = (counts + 0.5) / (counts + 0.5).sum(axis=1, keepdims=True)
    assert_allclose(
        fit.predict({"group": [0, 1]}), shares[:, 1] if family == "binomial" else shares, rtol=1e-8
    )


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_firth_is_finite_wherever_the_plain_fit_is_not(link):
    rng = np.random.default_rng(6)
    for _ in range(30):
        fit = lk.glm(*small_design("binomial", rng), "binomial", link, firth=True)
        assert np.isfinite([fit.coef, fit.se]).all()


def test_cells_without_claims_are_found_in_few_passes():
    rng, n = np.random.default_rng(1), 20_000
    shares = np.arange(1, 16) ** -1.3
    data = {"z": rng.choice(15, n, p=shares / shares.sum()), "r": rng.integers(0, 20, n)}
    data["y"], passes = rng.poisson(0.1, n), []
    fit = lk.glm("y ~ C(z) * C(r)", lambda: passes.append(1) or [data], "poisson")
    cells = 20 * data["z"] + data["r"]
    means = np.bincount(cells, data["y"])[cells] / np.bincount(cells)[cells]
    assert len(passes) < 60
    assert_allclose(fit.predict(data), means, rtol=1e-8)


@pytest.mark.parametrize("seed", [471, 912, 1589])
def test_facets_that_depend_on_each_other_do_not_upset_the_verdict(seed):
    rng = np.random.default_rng(seed)
    n, p, classes = rng.choice([15, 30, 60, 150, 400]), rng.integers(1, 7), rng.integers(3, 7)
    X = rng.normal(size=(n, p))
    X = X.round() if rng.random() < 0.3 else X
    eta = X @ rng.normal(size=(p, classes)) * rng.choice([2, 5, 15, 50])
    y = np.unique((eta + rng.gumbel(size=eta.shape)).argmax(axis=1), return_inverse=True)[1]
    fit = lk.glm(X, y, "multinomial")
    cone = separating_rows(with_intercept(X), y, "multinomial")
    assert_array_equal(limits(fit.coef), [limit_by_lp(row, *cone) for row in np.eye(len(fit.coef))])


@pytest.mark.parametrize("seed", range(3))
def test_complete_separation_within_each_of_many_levels(seed):
    rng = np.random.default_rng(seed)
    levels, X = np.arange(120) % 24, rng.normal(size=(120, 2))
    y = (X @ [1, -0.5] + rng.normal(size=24)[levels] > 0).astype(int)
    frame = {"y": y, "a": X[:, 0], "b": X[:, 1], "g": levels}
    fit = lk.glm("y ~ a + b + C(g)", frame, "binomial")
    design = with_intercept(np.column_stack([X, np.eye(24)[levels, 1:]]))
    cone = separating_rows(design, y, "binomial")
    assert_array_equal(limits(fit.coef), [limit_by_lp(row, *cone) for row in np.eye(26)])
    design[:, 1] += 0.5
    assert_array_equal(
        limits(fit.predict(frame | {"a": design[:, 1]}, "link")[:24]),
        [limit_by_lp(row, *cone) for row in design[:24]],
    )


@pytest.mark.filterwarnings("ignore::likely.AliasWarning")
def test_a_firth_profile_stops_at_the_rounding_of_ill_conditioned_information():
    rng = np.random.default_rng(209)
    n = rng.choice([6, 8, 15, 40])
    x = rng.normal(size=n) * 10.0 ** rng.integers(-2, 3) + rng.choice([0, 0, 100])
    g = rng.choice(rng.integers(2, 5), n)
    eta = (rng.normal(size=4) * rng.choice([1, 4]))[g]
    y = rng.poisson(np.exp(eta + rng.choice([0, 2]) * (x - x.mean()) / x.std(ddof=1)))
    far, near = (
        lk.glm("y ~ C(g) * x", {"y": y, "g": g, "x": x - origin}, "poisson", firth=True)
        for origin in (0, 100)
    )
    slopes = slice(len(set(g)), None)
    assert_allclose(
        far.confint(method="profile")[slopes], near.confint(method="profile")[slopes], rtol=1e-5
    )


@pytest.mark.parametrize("firth", [False, True])
def test_an_identity_link_reaches_levels_without_a_count(firth):
    frame = {"y": [2, 0, 0, 0, 0, 0], "g": list("abccdd")}
    fit = lk.glm("y ~ g", frame, "poisson", "identity", firth=firth)
    assert fit.status == "boundary"
    assert_allclose(fit.predict(), frame["y"], atol=1e-7)
