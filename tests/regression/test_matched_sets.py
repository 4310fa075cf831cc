"""Conditional logistic regression, against R's clogit and against listing every arrangement."""

import itertools
import math
import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse, special, stats

import likely as lk
from references import answers, dataset


def clogit(formula, data, strata="set", **options):
    return lk.glm(formula, data, "binomial", strata=strata, **options)


def esoph_people():
    table = dataset("esoph.csv")
    parts = [("cases", 1), ("controls", 0)]
    return pd.concat(
        [table.loc[table.index.repeat(table[n])].assign(case=y) for n, y in parts],
        ignore_index=True,
    )


def simulated(seed, sets=40, largest=7, effect=1.0):
    rng = np.random.default_rng(seed)
    label = np.repeat(np.arange(sets), rng.integers(1, largest + 1, sets))
    data = pd.DataFrame({"set": label, **{c: rng.normal(size=len(label)) for c in "abo"}})
    data["g"] = rng.choice(list("uvw"), len(data))
    eta = rng.normal(size=sets)[label] + effect * (data.a - data.b / 2)
    data["y"] = (rng.random(len(data)) < special.expit(eta)).astype(int)
    return data.sample(frac=1, random_state=seed).reset_index(drop=True)


class Listed:
    """The likelihood from every way to choose the cases of each set."""

    def __init__(self, x, y, sets, offset=0):
        x, y, sets = (
            np.column_stack([x, offset + np.zeros(len(y))]),
            np.asarray(y),
            np.asarray(sets),
        )
        self.totals = []
        for label in np.unique(sets):
            own, cases = x[sets == label], y[sets == label] == 1
            choices = itertools.combinations(range(len(own)), cases.sum())
            self.totals.append([own[list(c)].sum(0) - own[cases].sum(0) for c in choices])
        self.totals = [np.array(each) for each in self.totals]

    def loglik(self, coef):
        return -sum(special.logsumexp(t @ [*coef, 1]) for t in self.totals)

    def scores(self, coef):
        return np.array([-special.softmax(t @ [*coef, 1]) @ t[:, :-1] for t in self.totals])

    def information(self, coef):
        return sum(
            np.cov(t[:, :-1].T, aweights=special.softmax(t @ [*coef, 1]), ddof=0)
            for t in self.totals
        )


@pytest.mark.parametrize("case", answers("matched_sets"), ids=lambda c: c["formula"])
def test_fits_and_tests_equal_clogit(case):
    data = esoph_people() if case["data"] == "esoph" else dataset(f"{case['data']}.csv")
    fit = clogit(case["formula"], data, case["strata"])
    assert isinstance(fit, lk.ConditionalFit)
    assert_allclose(fit.coef, case["coef"], rtol=1e-9)
    assert_allclose(fit.cov, case["cov"], rtol=1e-8)
    assert_allclose([fit.loglik, fit.aic], [case["loglik"], case["aic"]], rtol=1e-12)
    assert_allclose(-fit.null_deviance / 2, case["null_loglik"], rtol=1e-12)
    ratio = 2 * (case["loglik"] - case["null_loglik"])
    for method, statistic in {"wald": case["wald"], "score": case["score"], "lrt": ratio}.items():
        assert_allclose(fit.test(fit.names, method=method).statistic, statistic, rtol=1e-8)
    steps = 2 * np.diff([case["null_loglik"], *case["steps"]])
    assert_allclose(fit.anova()["deviance"], steps, rtol=1e-8)


@pytest.mark.parametrize("seed", range(4))
def test_derivatives_equal_those_from_listing(seed):
    data = simulated(seed, largest=9)
    fit = clogit("y ~ a + b + offset(o)", data)
    listed = Listed(data[["a", "b"]], data.y, data.set, data.o)
    assert_allclose(fit.loglik, listed.loglik(fit.coef), rtol=1e-12)
    assert_allclose(listed.scores(fit.coef).sum(0), 0, atol=1e-9)
    for coef in ([0.3, -2], [25, 40], [-900, 300]):
        assert_allclose(fit.score(coef), listed.scores(coef).sum(0), rtol=1e-10)
        assert_allclose(fit.information(coef), listed.information(coef), rtol=1e-8, atol=1e-13)
    assert_array_equal(clogit("y ~ a + b", data, offset="o").coef, fit.coef)


def test_counts_equal_the_rows_that_they_stand_for():
    table, formula = dataset("esoph.csv"), " ~ factor(alcohol) + tobacco"
    people = clogit("case" + formula, esoph_people(), "age")
    long = table.melt(["age", "alcohol", "tobacco"]).assign(y=lambda d: d.variable == "cases")
    for fit in (
        clogit("cbind(cases, controls)" + formula, table, "age"),
        clogit("cases" + formula, table, "age", trials=table.cases + table.controls),
        clogit("y" + formula, long, "age", frequencies="value"),
    ):
        assert_allclose([*fit.coef, *fit.se], [*people.coef, *people.se], rtol=1e-9)
        assert_allclose(fit.loglik, people.loglik, rtol=1e-12)
        assert_allclose(fit.robust().se, people.robust().se, rtol=1e-8)


@pytest.mark.parametrize("scale", [1, 300, 1_000_000])
def test_one_large_set_has_the_noncentral_hypergeometric_likelihood(scale):
    cases, trials = np.array([7, 3]) * scale, np.array([12, 15]) * scale
    data = {"y": cases, "n": trials, "x": [1, 0], "set": [0, 0]}
    fit = clogit("y ~ x", data, trials="n")
    k = np.arange(max(cases[0] - 30_000, 0), min(cases.sum(), cases[0] + 30_000) + 1)
    # Ratios of neighbouring terms keep the digits that their factorials would lose.
    ratios = (trials[0] - k) * (cases.sum() - k) / ((k + 1.0) * (trials[1] - cases.sum() + k + 1))
    chances = special.softmax(np.cumsum([0, *(np.log(ratios[:-1]) + fit.coef[0])]))
    assert abs(chances @ (k - cases[0])) * fit.se[0] < 1e-8
    assert_allclose(fit.se**-2, chances @ (k - cases[0]) ** 2, rtol=1e-8)


def test_sets_of_thousands_equal_the_exact_mantel_haenszel_estimate():
    rng = np.random.default_rng(0)
    sets, x = np.arange(15_000) % 3, rng.integers(2, size=15_000)
    y = rng.random(15_000) < special.expit(x + sets - 1.5)
    fit = lk.glm(1e8 + x[:, None], y, "binomial", strata=sets)
    tables = [stats.contingency.crosstab(x[sets == s], y[sets == s]).count for s in range(3)]
    assert_allclose(np.exp(fit.coef), lk.mantel_haenszel(tables, exact=True).odds_ratio, rtol=1e-8)


def test_pairs_are_a_logistic_model_of_differences():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(200, 2, 3)) + np.array([0.4, 0])[:, None]
    y, sets, towns = np.tile([1, 0], 200), np.arange(400) // 2, np.arange(400) // 20
    fit = lk.glm(x.reshape(400, 3), y, "binomial", strata=sets)
    twin = lk.glm(x[:, 0] - x[:, 1], np.ones(200), "binomial", intercept=False)
    assert fit.names == twin.names
    assert_allclose(fit.confint(method="profile"), twin.confint(method="profile"), rtol=1e-6)
    assert_allclose(fit.drop1(), twin.drop1(), rtol=1e-7)
    assert_allclose(fit.predict(scale="response")[::2], twin.predict(), rtol=1e-9)
    assert_allclose(fit.residuals("pearson")[::2], twin.residuals("pearson"), rtol=1e-8)
    for kind in ("hc0", "hc1"):
        assert_allclose(fit.robust(kind).table(), twin.robust(kind).table(), rtol=1e-7)
        own, other = fit.robust(kind, cluster=towns), twin.robust(kind, cluster=towns[::2])
        assert_allclose(own.table(), other.table(), rtol=1e-7)
    stored = sparse.csr_array(x.reshape(400, 3))
    assert_allclose(lk.glm(stored, y, "binomial", strata=sets).coef, fit.coef, rtol=1e-12)


def test_the_sandwich_sums_the_scores_of_sets():
    data = simulated(5)
    fit = clogit("y ~ a + b", data)
    scores = Listed(data[["a", "b"]], data.y, data.set).scores(fit.coef)
    expected = fit.cov @ scores.T @ scores @ fit.cov
    assert_allclose(fit.robust().cov, expected, rtol=1e-8)
    assert_allclose(fit.robust(cluster="set").cov, expected * 40 / 39, rtol=1e-8)
    assert_allclose(fit.robust("hc1").update(". ~ .").cov, expected * 40 / 38, rtol=1e-8)


def test_what_is_constant_within_sets_is_aliased():
    data = simulated(6)
    data["born"] = 1900 + np.random.default_rng(0).random(40)[data.set] * 100
    data["year"], data["rounded"] = data.born + data.a / 100, data.born + data.b - data.b
    with pytest.warns(lk.AliasWarning, match="constant within each set"):
        fit = clogit("y ~ born + rounded + a + year + b + born:b", data)
    plain = clogit("y ~ a + b + born:b", data)
    assert fit.aliased == ["born", "rounded", "year"]
    assert_allclose(fit.coef[[2, 4, 5]], plain.coef, rtol=1e-7)
    assert_allclose(fit.predict(data), plain.predict(data), rtol=1e-6, atol=1e-8)
    assert fit.anova()["df"].tolist() == [0, 0, 1, 0, 1, 1]


def test_splines_equal_their_columns():
    data = simulated(13, sets=80)
    fit = clogit("y ~ ns(a, 3) + b:g", data)
    written = lk.glm(fit.model_matrix().values, data.y, "binomial", strata=data.set)
    assert fit.aliased == []
    assert_allclose(fit.coef, written.coef, rtol=1e-9)
    assert_allclose(
        fit.model_matrix(), lk.lm("y ~ ns(a, 3) + b:g", data).model_matrix().iloc[:, 1:]
    )


def test_nearly_dependent_columns_keep_their_digits():
    data = simulated(7).assign(c=lambda d: d.a + 2.0**-20 * d.b)
    near, plain = clogit("y ~ a + c", data), clogit("y ~ a + b", data)
    assert_allclose(near.table().iloc[1, :2] * 2.0**-20, plain.table().iloc[1, :2], rtol=1e-7)
    assert_allclose(near.robust(cluster="set").se[1], plain.robust(cluster="set").se[1] * 2**20)


def limits_by_linear_programmes(x, y, sets):
    """Where each coefficient goes: 0 if it stays finite."""
    same = (sets[:, None] == sets) & (y[:, None] > y)
    pairs = (x[:, None] - x)[same]

    def reaches(direction):
        return optimize.linprog(-direction, -pairs, 0 * pairs[:, 0], bounds=(-1, 1)).fun < -1e-7

    moves = [(reaches(unit), reaches(-unit)) for unit in np.eye(x.shape[1])]
    return [[[0, -np.inf], [np.inf, np.nan]][up][down] for up, down in moves]


@pytest.mark.parametrize("seed", range(24))
def test_separation_agrees_with_linear_programming(seed):
    data = simulated(seed, sets=7, largest=6, effect=2.5)
    x = np.column_stack([data.a.round(), data.b > 0, data.o.round(1)])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fit = lk.glm(x, data.y, "binomial", strata=data.set)
    if fit.aliased:
        x = x[:, [name not in fit.aliased for name in fit.names]]
    coef = fit.coef[[name not in fit.aliased for name in fit.names]]
    expected = limits_by_linear_programmes(x, data.y.values, data.set.values)
    assert_array_equal(np.where(np.isfinite(coef), 0, coef), expected)
    assert (fit.status == "separated") == any(expected)
    listed = Listed(x, data.y, data.set)
    best = optimize.minimize(
        lambda b: -listed.loglik(b), 0 * x[0], jac=lambda b: -listed.scores(b).sum(0), tol=1e-7
    )
    assert_allclose(fit.loglik, -best.fun, atol=1e-5)


def test_a_separated_fit_is_the_limit_and_has_a_one_sided_interval():
    data = simulated(8)
    data["rare"] = data.y * (data.index < 12)
    with pytest.warns(lk.SeparationWarning, match="no finite estimate of 'rare'"):
        fit = clogit("y ~ a + rare", data)
    rest = clogit("y ~ a", data[data.rare == 0])
    assert (fit.status, fit.coef[1]) == ("separated", math.inf)
    assert_allclose([fit.coef[0], fit.se[0], fit.loglik], [*rest.coef, *rest.se, rest.loglik])
    assert_allclose(fit.robust(cluster="set").se[0], rest.robust().se[0] * math.sqrt(40 / 39))
    lower, upper = fit.confint(method="profile")[1]
    held = clogit("y ~ a", data, offset=lower * data.rare)
    assert upper == math.inf
    assert_allclose(2 * (fit.loglik - held.loglik), stats.chi2.ppf(0.95, 1), rtol=1e-6)
    assert_array_equal(fit.predict(scale="response")[data.rare == 1], 1)
    assert_array_equal(pickle.loads(pickle.dumps(fit)).coef, fit.coef)


def test_large_sets_can_be_wholly_separated():
    x = np.random.default_rng(2).normal(size=(6000, 2))
    with pytest.warns(lk.SeparationWarning):
        fit = lk.glm(x, x[:, 0] > x[:, 1], "binomial", strata=np.arange(6000) % 2)
    assert (fit.coef.tolist(), fit.loglik) == ([math.inf, -math.inf], 0)


def test_labels_missing_values_and_frames():
    data = simulated(9)
    fit = clogit("y ~ a + g", data)
    assert fit.names == ["a", "g[v]", "g[w]"]
    assert (fit.nobs, fit.n_strata) == (len(data), 40)
    assert fit.n_informative == (data.groupby("set").y.nunique() == 2).sum()
    named = data.assign(set=data.set.astype(str), y=data.y.map({0: "no", 1: "yes"}))
    assert_allclose(clogit("y ~ a + g - 1", pl.from_pandas(named)).coef, fit.coef)
    assert_allclose(clogit("y ~ .", named.drop(columns=["b", "o"])).coef, fit.coef)
    holes = data.assign(set=data.set.where(data.index != 3), a=data.a.where(data.index != 5))
    with pytest.raises(lk.InputError, match=r"set\[3\] is missing"):
        clogit("y ~ g", holes)
    dropped = clogit("y ~ a + g", holes, missing="drop")
    assert dropped.n_dropped == 2
    assert_allclose(dropped.residuals(), clogit("y ~ a + g", holes.dropna()).residuals())


def test_the_number_of_threads_changes_no_bit():
    data, found = simulated(10, sets=3000), []
    for threads in (1, 3):
        with lk.set_threads(threads):
            found.append(clogit("y ~ a + g", data).cov)
    assert_array_equal(*found)


def test_prediction_and_saving(tmp_path):
    data = simulated(11)
    fit = clogit("y ~ a + g + offset(o)", data).robust("hc1", cluster="set")
    new = {"a": [0.0, 2.0], "g": ["u", "w"], "o": [0.0, 1.0]}
    rows = np.array([[0, 0, 0], [2, 0, 1]])
    fit.save(tmp_path / "fit.json")
    for each in (fit, lk.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        assert str(each) == str(fit)
        assert_allclose(each.predict(new), rows @ fit.coef + [0, 1])
        assert_allclose(each.predict_interval(new)["se"], np.diag(rows @ fit.cov @ rows.T) ** 0.5)
        assert_allclose(each.contrast(rows[1]).value, rows[1] @ fit.coef)
    totals = data.assign(p=fit.predict(scale="response")).groupby("set")[["p", "y"]].sum()
    assert_allclose(totals.p, totals.y, atol=1e-12)


def test_model_building_and_comparison():
    data = simulated(12, sets=80)
    small, large = clogit("y ~ a", data), clogit("y ~ a + g", data)
    ratio = 2 * (large.loglik - small.loglik)
    assert_allclose(small.add1(["g"])["deviance"], ratio)
    assert_allclose(large.anova(type=3).loc["g", "deviance"], ratio)
    for other in (small, pickle.loads(pickle.dumps(small))):
        p_values = lk.compare(other, large)["p_value"]
        assert_allclose(p_values.dropna(), [stats.chi2.sf(ratio, 2)])
    assert small.update(". ~ . + g").names == large.names
    assert large.step().formula == ("y ~ a" if ratio < 4 else "y ~ a + g")
    plain, coarse = lk.glm("y ~ a", data, "binomial"), clogit("y ~ a", data, data.set // 2)
    for fits in ((plain, large), (large, plain), (coarse, large)):
        with pytest.raises(lk.InputError):
            lk.compare(*fits)


@pytest.mark.parametrize(
    ("options", "other"),
    [
        ({"family": "poisson"}, "family='poisson'"),
        ({"link": "probit"}, "link='probit'"),
        ({"weights": "set"}, "weights="),
        ({"firth": True}, "firth="),
        ({"penalty": 0.1}, "penalty="),
        ({"formula": "y ~ a + (1 | g)"}, "random"),
        ({"formula": "y ~ a | g"}, "absorbed"),
        ({"formula": "I(y / 2) ~ a"}, "whole numbers"),
        ({"frequencies": np.full(len(simulated(0)), 1.5)}, "whole numbers"),
        ({"data": lambda: [simulated(0)]}, "batches"),
        ({"strata": "y"}, "both a case and a control"),
    ],
)
def test_what_cannot_be_fitted_names_both_features(options, other):
    call = {"formula": "y ~ a", "data": simulated(0), "family": "binomial", "strata": "set"}
    with pytest.raises(lk.InputError, match=other) as caught:
        lk.glm(**call | options)
    assert "strata=" in str(caught.value)


def test_what_needs_a_baseline_or_independent_rows_is_refused():
    data = simulated(0)
    fit = clogit("y ~ a + g", data)
    for call in (
        fit.leverage,
        fit.avg_predictions,
        lambda: fit.marginal_means("g"),
        lambda: fit.evaluate(data),
        lambda: fit.predict(data, "response"),
        lambda: fit.predict_interval(data, scale="response"),
        lambda: fit.residuals("deviance"),
        lambda: fit.robust("hc3"),
        lambda: fit.robust(cluster="g"),
        lambda: lk.plots.effect(fit, "a"),
    ):
        with pytest.raises(lk.InputError, match="strata="):
            call()
    with pytest.raises(lk.InputError, match=r"a\[2\] is inf"):
        clogit("y ~ a", data.assign(a=data.a.where(data.index != 2, np.inf)))
