"""Absorbed effects, against the same models with C() terms and against fixest."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

import likely as lk
from likely.regression.absorbed import wide
from likely.regression.structured import Structured

REFERENCE = Path(__file__).parents[1] / "reference"
pytestmark = pytest.mark.filterwarnings(
    "ignore::likely.SeparationWarning", "ignore::likely.AliasWarning", "ignore::likely.DataWarning"
)


def close(actual, expected, tolerance=1e-8):
    assert_allclose(actual, expected, tolerance, tolerance / 10)


def panel(seed, n=360, units=40, parts=1, level=0.0):
    """Units `a`, firms `b` in `parts` connected sets, and periods `c`."""
    rng = np.random.default_rng(seed)
    a = rng.integers(0, units, n)
    b = rng.integers(0, 12 // parts, n) * parts + a % parts
    data = pd.DataFrame({"a": a, "b": b, "c": rng.integers(0, 4, n), "x": rng.normal(size=n)})
    data = data.assign(z=rng.normal(50, 1, n), g=rng.choice(list("pqr"), n), fixed=np.sin(a))
    eta = level + 0.4 * data.x + 0.7 * rng.normal(size=units)[a] + 0.3 * rng.normal(size=12)[b]
    return data.assign(
        count=rng.poisson(np.exp(eta) * rng.gamma(3, 1 / 3, n)),
        event=1 * (rng.logistic(size=n) < eta),
        size=rng.gamma(5, np.exp(eta) / 5),
        share=rng.beta(8 / (1 + np.exp(-eta)) + 1, 8 / (1 + np.exp(eta)) + 1),
        w=rng.uniform(0.5, 2, n),
        f=rng.integers(0, 4, n),
        k=rng.integers(0, 9, n),
    )


def both(left, factors, data, family="gaussian", **options):
    response, terms = left.split("~")
    dummies = " + ".join(f"C({name})" for name in factors.split(" + "))
    return (
        lk.glm(f"{left} | {factors}", data, family, **options),
        lk.glm(f"{response} ~ {dummies} + {terms}", data, family, **options),
    )


def same(fit, plain, tolerance=1e-8):
    places = [plain.names.index(name) for name in fit.names]
    close(fit.coef, plain.coef[places], tolerance)
    close(fit.se, plain.se[places], tolerance)
    assert (fit.status, fit.nobs, fit.df_resid) == (plain.status, plain.nobs, plain.df_resid)
    assert fit.aliased == [name for name in plain.aliased if name in fit.names]
    for name in ("deviance", "null_deviance", "loglik", "aic", "dispersion"):
        close(getattr(fit, name), getattr(plain, name), tolerance)


@pytest.mark.parametrize("factors", ["a", "a + b", "c + a + b"])
@pytest.mark.parametrize(
    ("response", "family", "options"),
    [
        ("size", "gaussian", {"weights": "w"}),
        ("count", "poisson", {"exposure": "w"}),
        ("count", "quasipoisson", {"frequencies": "f"}),
        ("count", "negative_binomial", {}),
        ("count", "tweedie", {"power": 1.5}),
        ("event", "binomial", {}),
        ("event", "binomial", {"link": "probit", "offset": "w"}),
        ("size", "gamma", {"link": "log"}),
        ("size", "gamma", {}),
        ("share", "beta", {}),
    ],
)
def test_equals_the_model_with_dummies(response, family, options, factors):
    data = panel(1, parts=2)
    fit, plain = both(f"{response} ~ x + z + g + fixed", factors, data, family, **options)
    same(fit, plain)
    close(fit.predict(), plain.predict())
    close(fit.residuals(), plain.residuals(), 1e-7)


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.parametrize(("response", "family"), [("count", "poisson"), ("event", "binomial")])
def test_separated_and_disconnected_designs(seed, response, family):
    data = panel(seed, n=70 + 5 * seed, units=20, parts=1 + seed % 3, level=-1.0)
    data["rare"] = 1.0 * (data[response] == 0) * (data.k < 2) * (seed % 2) + data.fixed
    factors = ["a", "a + b", "a + b + c"][seed // 2 % 3]
    fit, plain = both(f"{response} ~ x + rare", factors, data, family)
    same(fit, plain)
    close(fit.predict(), plain.predict())
    close(fit.predict(data), plain.predict())


def test_zeros_that_link_two_sets_one_way_are_separated():
    a, b = [0, 0, 1, 1, 2, 2, 3, 3, 0], [0, 1, 0, 1, 2, 3, 2, 3, 2]
    data = {"a": a, "b": b, "y": [1, 2, 3, 1, 2, 2, 4, 1, 0]}
    fit = lk.glm("y ~ 1 | a + b", data, "poisson")
    assert (fit.status, fit.df_resid) == ("separated", 2)
    close(fit.predict({"a": [1, 2, 0], "b": [3, 0, 0]}), [0, np.inf, 12 / 7])


@pytest.mark.parametrize("seed", range(6))
def test_two_factors_separate_the_rows_between_strong_components(seed):
    """Binary panels of a few rows a unit, whose other rows are fitted as if they were alone."""
    rng = np.random.default_rng(seed)
    a = np.arange(3000).repeat(3)
    b = np.where(rng.random(len(a)) < 0.3, rng.integers(700, size=len(a)), a % 700)
    data = pd.DataFrame({"a": a, "b": b, "x": rng.normal(size=len(a))})
    data["y"] = 1 * (rng.logistic(size=len(a)) < 0.3 * data.x)
    ends = np.where(data.y, [a, 3000 + b], [3000 + b, a])
    labels = connected_components(coo_array((np.ones(len(a)), ends), (3700, 3700)), True, "strong")[
        1
    ]
    inside = labels[a] == labels[3000 + b]
    fit, rest = (lk.glm("y ~ x | a + b", own, "binomial") for own in (data, data[inside]))
    assert (fit.status, rest.status) == ("separated", "converged")
    close(fit.predict()[~inside], data.y[~inside])
    close(fit.predict()[inside], rest.predict())
    close([fit.coef, fit.se], [rest.coef, rest.se])


@pytest.mark.parametrize("hidden", [0, 1])
def test_a_covariate_separates_beside_factors_that_are_solved_by_iteration(hidden):
    rng = np.random.default_rng(0)
    a, b = rng.integers(800, size=(2, 16000))
    data = pd.DataFrame({"a": a, "b": b, "x": rng.normal(size=len(a))})
    data["y"] = rng.poisson(np.exp(0.3 * data.x - 1))
    rare = (data.y == 0) & (rng.random(len(a)) < 0.02)
    data["r"] = rare + hidden * (np.sin(a) + np.cos(b))
    fit = lk.glm("y ~ x + r | a + b", data, "poisson")
    rest = lk.glm("y ~ x | a + b", data[~rare], "poisson")
    close(fit.coef, [rest.coef[0], -np.inf])
    close(fit.se[0], rest.se[0])
    assert fit._maximum.passes < 12


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(("response", "family"), [("count", "poisson"), ("event", "binomial")])
def test_new_pairs_of_levels_have_the_limits_of_the_model_with_dummies(
    seed, response, family, tmp_path
):
    data = panel(seed, n=70 + 2 * seed, units=20, level=-0.7)
    fit, plain = both(f"{response} ~ x", "a + b", data, family)
    new = data[["a"]].drop_duplicates().merge(data[["b"]].drop_duplicates(), "cross").assign(x=0.0)
    fit.save(tmp_path / "fit.json")
    for each in (fit, lk.load(tmp_path / "fit.json")):
        close(each.predict(new, scale="link"), plain.predict(new, scale="link"))


def test_every_row_may_be_separated():
    data = {"a": [0, 0, 1, 1], "x": [0, 1, 0, 2], "y": [0, 1, 0, 1], "z": [0, 0, 1, 1]}
    assert lk.glm("y ~ x | a", data, "binomial").coef[0] == np.inf
    fit = lk.glm("z ~ x | a", data, "binomial")
    assert np.isnan(fit.coef[0])
    close(fit.group_effects("a")[:, 0], [-np.inf, np.inf])


def test_columns_that_the_effects_span_or_nearly_span():
    data = panel(2)
    data = data.assign(age=data.c - data.fixed, big=1e6 * np.cos(data.b) + data.z, twice=2 * data.x)
    data["twice"] += np.cos(data.b)
    fit = lk.lm("size ~ age + x + twice + big + C(a % 3) | a + b + c", data)
    assert fit.aliased == ["age", "twice", *fit.names[4:]]
    small = lk.lm("size ~ x + z | a + b + c", data)
    close(fit.coef[[1, 3]], small.coef)
    close(fit.se[[1, 3]], small.se)


@pytest.mark.parametrize("reach", [1, 1500])
def test_large_graphs_are_solved_to_the_end(reach):
    """A chain of firms goes to the sparse factorisation, and a random graph to iterations."""
    rng = np.random.default_rng(3)
    a = np.arange(8000).repeat(5)
    b = (a * 1500 // 8000 + rng.integers(0, reach + 1, len(a))) % 1501
    data = pd.DataFrame({"a": a, "b": b, "c": np.arange(len(a)) % 5, "x": rng.normal(size=len(a))})
    data["x"] += np.sin(b / 200)
    data["y"] = rng.poisson(np.exp(1 + 0.3 * data.x + np.cos(b / 100)))
    fit = lk.glm("y ~ x | a + b + c", data, "poisson")
    left = data.y - fit.predict()
    assert max(np.abs(np.bincount(data[name], left)).max() for name in "abc") < 1e-8
    assert abs(left @ data.x) < 1e-7
    with lk.set_threads(1):
        assert lk.glm("y ~ x | a + b + c", data, "poisson").se[0] == fit.se[0]


def test_three_paired_factors_have_their_exact_rank():
    i, j, t = np.indices((6, 6, 4)).reshape(3, -1)
    rng = np.random.default_rng(4)
    data = pd.DataFrame({"i": i, "j": j, "t": t, "x": rng.normal(size=144)})
    data = data.assign(y=rng.poisson(5, 144), ij=6 * i + j, it=4 * i + t, jt=4 * j + t)
    plain = both("y ~ x", "ij + it + jt", data, "poisson")[1]
    same(lk.glm("y ~ x | i^j + i^t + j^t", data, "poisson"), plain)


@pytest.mark.parametrize("case", json.loads((REFERENCE / "absorbed.json").read_text()))
def test_fixest(case):
    data = pd.read_csv(REFERENCE / "data" / f"{case['data']}.csv")
    data = data[data.groupby("subject").y.transform("sum") > 0] if "subject" in data else data
    fit = lk.glm(case["formula"], data, case["family"])
    close(fit.coef, case["coef"], 1e-7)
    close(fit.deviance, case["deviance"])
    close(fit.se, case["se"], 1e-6)
    close(fit.robust("hc1").se, case["hc1"], 1e-6)
    close(fit.robust("hc1", cluster=case["clusters"]).se, case["clustered"], 1e-6)


@pytest.mark.parametrize("factors", ["a", "a + b"])
@pytest.mark.parametrize(("response", "family"), [("size", "gaussian"), ("count", "poisson")])
def test_inference(response, family, factors):
    data = panel(5, level=-0.5)
    data = data[data.groupby("a").x.transform("size") > 1]
    fit, plain = both(f"{response} ~ x + g", factors, data, family, weights="w")
    close(fit.leverage(), plain.leverage())
    close(fit.cooks_distance(), plain.cooks_distance())
    close(fit.dfbetas(), plain.dfbetas()[:, -3:])
    close(fit.confint(method="profile"), plain.confint(method="profile", names=fit.names), 1e-6)
    for method in ("wald", "lrt", "score"):
        close(fit.test("g", method=method).p_value, plain.test("g", method=method).p_value, 1e-7)
    close(fit.drop1(), plain.drop1().iloc[-2:], 1e-7)
    close(fit.anova(), plain.anova().iloc[-2:], 1e-7)
    kinds = [("hc0", None), ("hc1", None), ("hc3", None), ("hc1", "k"), ("hc0", ["a", "k"])]
    for kind, cluster in [(None, None), *kinds]:
        pair = [each.robust(kind, cluster=cluster) if kind else each for each in (fit, plain)]
        same(*pair)
        close(*(each.predict_interval(data[:6]) for each in pair))
        for found in (
            [each.avg_slopes("x") for each in pair],
            [each.avg_comparisons("g", by="c") for each in pair],
            [each.avg_predictions(at={"x": [0, 1]}) for each in pair],
            [each.marginal_means("g").pairs() for each in pair],
        ):
            close(*(each.value for each in found))
            close(*(each.cov for each in found))


def test_score_test_leaves_out_separated_rows():
    data = panel(5, level=-0.5)
    rest = data[data.groupby("a")["count"].transform("sum") > 0]
    tests = [
        lk.glm("count ~ C(a) + g", d, "poisson").test("g", method="score") for d in (data, rest)
    ]
    assert len(rest) < len(data)
    close(*(each.statistic for each in tests))


def test_a_sandwich_allows_for_the_precision():
    fit, plain = both("share ~ x + g", "a + b", panel(5), "beta")
    for cluster in (None, "k"):
        same(*(each.robust("hc0", cluster=cluster) for each in (fit, plain)))


@pytest.mark.parametrize("factors", ["a", "a + b"])
def test_errors_of_predictions_allow_for_the_precision(factors):
    data = panel(5)
    pair = both("share ~ x + g", factors, data, "beta")
    close(*(each.leverage() for each in pair))
    for own in (pair, [each.robust("hc0") for each in pair]):
        close(*(each.predict_interval(data[:20]) for each in own))
        close(*(each.avg_predictions(by="g").se for each in own))
    if factors == "a":
        close(
            pickle.loads(pickle.dumps(pair[0])).predict_interval(data),
            pair[1].predict_interval(data),
        )


def test_marginal_means_average_over_the_levels():
    fit, plain = both("size ~ x + g", "a + b", panel(6))
    close(*(each.marginal_means("g").table().select_dtypes(float) for each in (fit, plain)))


def test_hc1_does_not_count_factors_nested_in_the_clusters():
    data = panel(7).assign(pair=lambda d: d.a // 2)
    fit = lk.lm("size ~ x | a + c", data)
    ratio = (fit.robust("hc1", cluster="pair").se / fit.robust("hc0", cluster="pair").se) ** 2
    close(ratio, 359 / (360 - 5))


def test_comparing_fits():
    data = panel(8, level=1)
    pairs = [
        both(f, g, data, "poisson") for f, g in [("count ~ x", "a"), ("count ~ x + g", "a + b")]
    ]
    first = lk.glm("count ~ x", data, "poisson")
    tables = [lk.compare(first, *fits) for fits in zip(*pairs, strict=True)]
    close(
        *(each.table()["p_value"] if hasattr(each, "table") else each["p_value"] for each in tables)
    )


def test_predictions_that_are_not_identified_are_nan():
    data = panel(9, parts=2)
    fit = lk.lm("size ~ x + fixed | a + b", data)
    new = {"a": [0, 0, 0], "b": [2, 1, 2], "x": 0.0, "fixed": [0, 0, 1]}
    assert np.isnan(fit.predict(new)).tolist() == [False, True, True]
    assert np.isnan(fit.avg_slopes("fixed").value).all()
    with pytest.raises(lk.InputError, match="has not seen"):
        fit.predict(new | {"a": 99})
    assert np.isnan(fit.predict(new | {"a": 99}, unseen="nan")).all()


@pytest.mark.parametrize("factors", ["a", "a + b"])
def test_saving(factors, tmp_path):
    data = panel(10, level=-1.5)
    fit = lk.glm(f"count ~ x + fixed | {factors}", data, "poisson")
    fit.save(tmp_path / "fit.json")
    for loaded in (lk.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        assert str(loaded) == str(fit)
        lk.compare(lk.glm("count ~ x", data, "poisson"), loaded)
        close(loaded.predict(data), fit.predict())
        close(loaded.group_effects("a"), fit.group_effects("a"))
        if factors == "a":
            close(loaded.predict_interval(data), fit.predict_interval(data))


def test_one_factor_from_a_file(tmp_path):
    data = panel(11, level=-1.5).assign(rare=lambda d: 1.0 * (d["count"] == 0) * (d.k == 0))
    for k in range(3):
        data[k::3].to_parquet(tmp_path / f"{k}.parquet")
    fits = [lk.glm("count ~ x + z + g + fixed + rare | a", d, "poisson") for d in (tmp_path, data)]
    same(*fits)
    same(*(each.robust("hc1", cluster="a") for each in fits))
    close(*(each.avg_slopes("x").se for each in fits))
    with pytest.raises(lk.InputError, match=r"absorbed effects.*batches"):
        lk.glm("count ~ x | a + b", tmp_path, "poisson")


def test_summary():
    text = " ".join(str(lk.glm("event ~ x | b + a", panel(12, parts=3), "binomial")).split())
    for words in ("b (12 levels), a (40 levels)", "Connected sets", "incidental", "strata='a'"):
        assert words in text


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("event ~ x | a", {"family": "binomial", "firth": True}, "firth"),
        ("size ~ x | a", {"penalty": 0.1}, "penalty"),
        ("g ~ x | a", {"family": "multinomial"}, "multinomial"),
        ("size ~ x + (1 | b) | a", {}, "random"),
    ],
)
def test_refusals_name_both_features(formula, options, words):
    with pytest.raises(lk.InputError, match=f"(?s)(?=.*absorbed)(?=.*{words})"):
        lk.glm(formula, panel(0), **options)


@pytest.mark.parametrize("level", [2.0, -1.5], ids=["finite", "separated"])
@pytest.mark.parametrize(
    "terms",
    ["x + C(a) + z + g", "C(a) + fixed + x", "fixed + C(a) + z", "0 + C(a) + x", "C(a, ref=3)"],
)
def test_a_plain_factor_has_the_same_answers_when_absorbed(terms, level, monkeypatch, tmp_path):
    data = panel(13, level=level)
    data["count"] *= (data.a != 0) | (level > 0) | ("g" in terms)
    dense = lk.glm(f"count ~ {terms}", data, "poisson", exposure="w")
    monkeypatch.setattr(wide, "MANY_LEVELS", 20)
    fit = lk.glm(f"count ~ {terms}", data, "poisson", exposure="w")
    assert isinstance(fit._maximum.inverse, Structured)
    kinds = [(None, None), ("hc0", None), ("hc1", "a"), ("hc1", "k")]
    for kind, cluster in kinds:
        own, plain = (each.robust(kind, cluster=cluster) if kind else each for each in (fit, dense))
        own.save(tmp_path / "fit.json")
        for each in (own, lk.load(tmp_path / "fit.json")):
            same(each, plain)
            close(each.cov, plain.cov)
            close(each.predict_interval(data), plain.predict_interval(data), 1e-7)
    close(fit.leverage(), dense.leverage())
    close(fit.drop1(), dense.drop1(), 1e-7)
    close(fit.anova(test="wald"), dense.anova(test="wald"), 1e-7)
    close(*(each.confint(method="profile", names=each.names[-1]) for each in (fit, dense)), 1e-6)


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 4, 5, 121])
def test_a_plain_factor_with_constant_levels_may_follow_columns_that_it_spans(seed, monkeypatch):
    data = panel(seed, n=160, units=30, level=-1.3)
    data = data.assign(q=data.a % 3, s=1e3 * data.fixed + 5e3)
    formula = ["count ~ x + q + C(a)", "event ~ s + x + C(q) + C(a)", "count ~ 0 + s + C(a) + x"][
        seed % 3
    ]
    family = "binomial" if "event" in formula else "poisson"
    dense = lk.glm(formula, data, family)
    monkeypatch.setattr(wide, "MANY_LEVELS", 5)
    fit = lk.glm(formula, data, family)
    assert isinstance(fit._maximum.inverse, Structured)
    same(fit, dense)
    close(fit.predict(data.assign(q=1, s=5e3)), dense.predict(data.assign(q=1, s=5e3)))


@pytest.mark.parametrize("terms", ["x + C(a)", "x + fixed + C(a)"])
def test_thousands_of_levels_save_in_a_small_file(terms, tmp_path):
    data = panel(14, n=15_000, units=3000, level=-0.5)
    fit = lk.glm(f"count ~ {terms}", data, "poisson").robust("hc1", cluster="a")
    fit.save(tmp_path / "fit.json")
    assert (tmp_path / "fit.json").stat().st_size < 1_000_000
    close(fit.coef[1], lk.glm("count ~ x | a", data, "poisson").coef[0])


@pytest.mark.parametrize("factors", ["a", "a + b + c"])
@pytest.mark.parametrize(("response", "family"), [("size", "gaussian"), ("count", "poisson")])
def test_smooths(response, family, factors):
    data = panel(15, parts=2, level=-0.5)
    data[response] *= 1 + (data.x > 0)
    fit, plain = both(f"{response} ~ z + fixed + s(x)", factors, data, family)
    close(fit.coef, plain.coef[-2:], 1e-5)
    close(fit.se, plain.se[-2:], 1e-5)
    close(fit.edf, plain.edf, 1e-5)
    close(fit.aic, plain.aic, 1e-5)
    close(fit.smooths(), plain.smooths(), 1e-4)
    close(fit.predict_interval(data), plain.predict_interval(data), 1e-5)
    close(fit.avg_slopes("x").se, plain.avg_slopes("x").se, 1e-5)
    assert str(pickle.loads(pickle.dumps(fit))) == str(fit)
