"""`by=` against a loop over `glm`, and the bootstrap against refitting copied rows."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

import likely as lk


def stores(seed=0, count=6, rows=90):
    rng = np.random.default_rng(seed)
    n = count * rows
    store = rng.permutation(np.arange(n) % count)
    data = pd.DataFrame({"store": [f"s{k:02}" for k in store], "x": rng.normal(size=n)})
    data = data.assign(
        g=rng.choice(list("abc"), n),
        year=rng.integers(2000, 2020, n),
        w=rng.integers(0, 4, n),
        t=rng.uniform(0.5, 2, n),
        town=rng.integers(9, size=n),
    )
    eta = rng.normal(0, 0.5, count)[store] * data.x
    return data.assign(
        binary=rng.binomial(1, special.expit(eta)),
        count=rng.poisson(np.exp(eta) * rng.gamma(2, 1, n)),
        size=rng.gamma(3, np.exp(eta)),
        share=rng.beta(2, 3, n),
        kind=rng.choice(list("pqr"), n),
        rank=rng.integers(3, size=n),
    )


MODELS = [
    ("size", {"weights": "w", "offset": "t"}),
    ("binary", {"family": "binomial", "frequencies": "w"}),
    ("binary", {"family": "binomial", "link": "probit", "firth": True}),
    ("binary", {"family": "binomial", "strata": "town"}),
    ("cbind(count, w)", {"family": "quasibinomial"}),
    ("count", {"family": "poisson", "exposure": "t"}),
    ("count", {"family": "poisson", "penalty": 0.02, "l1_ratio": 0.5}),
    ("count", {"family": "poisson", "prior": lk.Normal(0, 1)}),
    ("count", {"family": "poisson", "hurdle": "~ x"}),
    ("count", {"family": "negative_binomial"}),
    ("count", {"family": "tweedie", "power": 1.4}),
    ("size", {"family": "gamma", "link": "log"}),
    ("share", {"family": "beta"}),
    ("kind", {"family": "multinomial"}),
    ("rank", {"family": "ordinal"}),
]


@pytest.mark.parametrize(("response", "options"), MODELS, ids=lambda each: str(each)[:50])
def test_each_group_equals_its_own_fit(response, options, tmp_path):
    data, formula = stores(count=3), f"{response} ~ x * g + year"
    fits = lk.glm(formula, data, by="store", **options)
    fits.save(tmp_path / "fits.json")
    loaded = lk.load(tmp_path / "fits.json")
    assert fits.groups == list(fits) == ["s00", "s01", "s02"]
    assert str(loaded) == str(fits)
    scale = "link" if "strata" in options else "response"
    for k, (label, part) in enumerate(data.groupby("store")):
        alone = lk.glm(formula, part, **options)
        for each in (fits, loaded):
            assert (each.names, each.status[k]) == (alone.names, alone.status)
            for name in (
                "coef",
                "se",
                "cov",
                "p_values",
                "loglik",
                "aic",
                "bic",
                "deviance",
                "nobs",
            ):
                assert_allclose(getattr(each, name)[k], getattr(alone, name), rtol=1e-9)
            assert type(each[label]) is type(alone)
            assert_allclose(each[label].coef, alone.coef, rtol=1e-9)
            found = each.predict(data, scale)[data.store == label]
            assert_allclose(found, alone.predict(part, scale), rtol=1e-9)
        if "penalty" not in options:
            assert_allclose(fits.table().loc[label], alone.table(), rtol=1e-9)
        assert_allclose(fits[label].predict(scale=scale), alone.predict(scale=scale), rtol=1e-9)


def test_the_fit_of_a_group_has_its_rows():
    data = stores(1)
    fit = lk.lm("size ~ x + g", data, by="store")["s03"]
    alone = lk.lm("size ~ x + g", data[data.store == "s03"])
    assert fit.r_squared == alone.r_squared
    assert_allclose(fit.robust("hc1", cluster="town").se, alone.robust("hc1", cluster="town").se)
    assert_allclose(fit.anova(), alone.anova())
    assert_allclose(fit.cooks_distance(), alone.cooks_distance())
    assert_allclose(fit.avg_slopes("x").value, alone.avg_slopes("x").value)
    assert_allclose(fit.update(". ~ . + t").coef, alone.update(". ~ . + t").coef)
    assert_allclose(fit.bootstrap(20, rng=0).se, alone.bootstrap(20, rng=0).se)
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(data), alone.predict(data))


def test_levels_and_bases_are_learnt_from_all_rows():
    data = stores(2)
    data = data[~((data.store == "s01") & (data.g == "b"))]
    formula = "count ~ g + ns(x, 3) + scale(year)"
    with pytest.warns(lk.AliasWarning, match=r"1 of the 6 groups \('s01'\)"):
        fits = lk.glm(formula, data, "poisson", by="store")
    assert_array_equal(np.argwhere(np.isnan(fits.coef)), [[1, 1]])
    design = lk.glm(formula, data, "poisson").model_matrix()
    for k, label in enumerate(fits):
        own, known = (data.store == label).values, np.isfinite(fits.coef[k])
        alone = lk.glm(design.values[own][:, known], data["count"][own], "poisson", intercept=False)
        assert_allclose(fits.coef[k, known], alone.coef, rtol=1e-8)
        assert_allclose(fits.predict()[own], alone.predict(), rtol=1e-8)
        assert_allclose(fits[label].residuals(), alone.residuals(), rtol=1e-7)


@pytest.mark.parametrize(
    "terms", ["bs(x, 4) + ns(t, 2)", "bs(x, 4):g", "ns(x, 3):t", "poly(x, 2):g", "s(x, k=5)"]
)
def test_two_copies_of_the_rows_each_equal_one_fit(terms):
    data = stores(12, count=2)
    both = pd.concat([data.assign(copy=0), data[::-1].assign(copy=1)], ignore_index=True)
    fits = lk.glm(f"count ~ {terms}", both, "poisson", by="copy")
    pooled = lk.glm(f"count ~ {terms}", both, "poisson", weights=1 - both["copy"])
    assert_allclose(fits.coef[0], fits.coef[1], rtol=1e-6)
    assert_allclose(fits.predict()[:180], fits[1].predict()[::-1], rtol=1e-6)
    if terms.startswith("s("):
        assert_allclose(fits[0].deviance, pooled.deviance, rtol=1e-6)
    else:
        whole = lk.glm(f"count ~ {terms}", both, "poisson")
        assert_allclose(fits.coef[0], whole.coef, rtol=1e-7)


def test_a_bad_group_spoils_no_other():
    data = stores(3)
    clean = lk.glm("binary ~ x + t", data, "binomial", by="store")
    store = data.store
    data["binary"] = data.binary.mask(store == "s01", (data.x > 0).astype(int))
    data["t"] = data.t.mask(store == "s02", data.x * 2).mask(store == "s04")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fits = lk.glm("binary ~ x + t", data, "binomial", by="store", missing="drop")
    assert [w.category for w in caught] == [lk.AliasWarning, lk.SeparationWarning, lk.DataWarning]
    for each in (fits, pickle.loads(pickle.dumps(fits))):
        assert each.status.tolist()[1:5] == ["separated", "converged", "converged", "failed"]
        assert_array_equal(each.coef[[0, 3, 5]], clean.coef[[0, 3, 5]])
        assert (each.coef[1, 1], each["s02"].aliased, each.n_dropped) == (np.inf, ["t"], 90)
        assert np.isnan(each.coef[4]).all()
        assert "no rows" in each.failures["s04"]
        assert [label for label, _ in each.items()] == ["s00", "s01", "s02", "s03", "s05"]
        assert "1 separated" in str(each)
        with pytest.raises(lk.ConvergenceError, match="'s04' has no fit"):
            each["s04"]
        found = each.predict(data.fillna(1))
        assert_array_equal(found[store == "s01"], data.binary[store == "s01"])
        assert_array_equal(np.isnan(found), store == "s04")
    assert np.isfinite(fits["s01"].confint(method="profile", names="x")[0, 0])
    assert len(fits.predict()) == 450


def test_tiny_and_perfect_groups_have_no_tests():
    data = {"by": [1, 2, 2, 3, 3, 3, 4, 4, 4], "x": [1, 1, 2] + [0.1, 0.2, 0.3] * 2}
    data["y"] = [5, 1, 3, 0.3, 0.6, 0.9, 1, 3, 2]
    with pytest.warns(lk.AliasWarning):
        fits = lk.lm("y ~ x", data, by="by")
    assert np.isfinite(fits.p_values).all(axis=1).tolist() == [False, False, False, True]
    for label, fit in fits.items():
        assert_allclose(fits.table().loc[label], fit.table())


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, np.float32, sparse.csr_array])
def test_matrices_with_an_array_of_labels(form):
    data = stores(4)
    x, y, labels = form(data[["x", "t"]].values), data["count"].values, 1000 - 7 * data.town.values
    fits = lk.glm(x, y, "poisson", by=labels)
    assert fits.groups == sorted(set(labels))
    for k, label in enumerate(fits):
        alone = lk.glm(x[labels == label], y[labels == label], "poisson")
        assert_allclose(fits.coef[k], alone.coef, rtol=1e-10)
        assert_allclose(fits[np.int64(label)].residuals(), alone.residuals(), rtol=1e-9)
        assert_allclose(fits.predict(x, by=labels)[labels == label], alone.predict(), rtol=1e-9)
    with pytest.raises(lk.InputError, match="prediction needs it too"):
        fits.predict(x)


def test_frames_labels_and_threads():
    data = stores(5)[["store", "x", "count"]]
    fits = lk.glm("count ~ .", data, "poisson", by="store")
    assert fits.names == ["Intercept", "x"]
    for threads in (1, 3):
        with lk.set_threads(threads):
            other = lk.glm("count ~ x", pl.from_pandas(data), "poisson", by="store")
        assert_array_equal(other.coef, fits.coef)
    backwards = data.astype({"store": pd.CategoricalDtype(["none", *fits.groups[::-1]])})
    assert_array_equal(lk.glm("count ~ x", backwards, "poisson", by="store").coef, fits.coef[::-1])
    days = data.assign(store=pd.to_datetime("2024-01-1" + data.store.str[-1]))
    by_day = lk.glm("count ~ x", days, "poisson", by="store")
    assert_array_equal(by_day[pd.Timestamp("2024-01-12")].coef, fits.coef[2])
    assert_array_equal(by_day.predict(days), fits.predict())
    assert_allclose(
        np.concatenate(list(fits.predict(lambda: [data[:9], data[9:]]))), fits.predict()
    )
    new = {"store": ["s01", "new", None], "x": [0, 0, 0]}
    assert_allclose(fits.predict(new, "link", unseen="nan"), [fits.coef[1, 0], np.nan, np.nan])
    with pytest.raises(lk.InputError, match=r"store\[1\] is 'new'"):
        fits.predict(new)
    with pytest.raises(KeyError, match="No group is named 's9'"):
        fits["s9"]


def test_bad_input_is_an_error_of_the_whole_call():
    data = stores(6)
    for changed, formula, words in [
        (data.assign(x=data.x.mask(data.index == 400)), "size ~ x", r"x\[400\] is missing"),
        (data.assign(store=data.store.mask(data.index == 7)), "size ~ x", r"store\[7\] is missing"),
        (data, "size ~ x + (1 | g)", "by= does not go with a random"),
        (data, "cbind(size, t) ~ x", "by= does not go with a response of several"),
        (lambda: [data], "size ~ x", "by= does not go with data read in batches"),
    ]:
        with pytest.raises(lk.InputError, match=words):
            lk.lm(formula, changed, by="store")
    fits = lk.lm("size ~ x", data, by="store")
    for call in (fits.plot, lambda: lk.model_table(fits), lambda: lk.compare(fits, fits)):
        with pytest.raises(lk.InputError, match="does not go with by="):
            call()
    with pytest.raises(lk.InputError, match="by= takes one column"):
        lk.lm("size ~ x", data, by=["store", "g"])


def resamples(data, seed, count, column=None):
    """The copies that the bootstrap's own draws stand for."""
    rng = np.random.default_rng(seed)
    units = (
        [[i] for i in data.index] if column is None else list(data.groupby(column).groups.values())
    )
    for _ in range(count):
        drawn = rng.integers(len(units), size=len(units))
        yield (
            pd.concat([data.loc[units[u]].assign(copy=k) for k, u in enumerate(drawn)])
            if column
            else data.iloc[drawn]
        )


@pytest.mark.parametrize("cluster", [None, "town"])
@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("size", {"weights": "t"}),
        ("binary", {"family": "binomial", "firth": True}),
        ("count", {"family": "negative_binomial", "exposure": "t"}),
        ("kind", {"family": "multinomial"}),
        ("rank", {"family": "ordinal"}),
    ],
    ids=lambda each: str(each)[:30],
)
def test_replicates_are_fits_to_resampled_rows(response, options, cluster):
    data, formula = stores(7, count=2), f"{response} ~ x + g + year"
    found = lk.glm(formula, data, **options).bootstrap(4, cluster=cluster, rng=1)
    expected = [lk.glm(formula, each, **options).coef for each in resamples(data, 1, 4, cluster)]
    assert_allclose(found.replicates, expected, rtol=1e-6, atol=1e-8)
    assert_allclose(found.se, np.std(expected, axis=0, ddof=1), rtol=1e-5)


def test_matched_sets_are_resampled_whole():
    data = stores(8, count=1)
    found = lk.glm("binary ~ x", data, "binomial", strata="town").bootstrap(4, rng=2)
    parts = resamples(data, 2, 4, "town")
    expected = [lk.glm("binary ~ x", each, "binomial", strata="copy").coef for each in parts]
    assert_allclose(found.replicates, expected, rtol=1e-8)


def test_errors_and_limits_approach_the_sandwich():
    data = stores(9, count=4)
    fit = lk.glm("count ~ x", data, "poisson", frequencies="w")
    found = fit.bootstrap(1500, rng=0)
    assert_allclose(found.se, fit.robust().se, rtol=0.06)
    assert_allclose(found.cov, np.cov(found.replicates.T))
    limits = np.quantile(found.replicates, [0.05, 0.95], axis=0).T
    assert_allclose(found.table(0.9)[["lower", "upper"]], limits)
    assert_allclose(found.confint(0.9, "basic"), 2 * fit.coef[:, None] - limits[:, ::-1])
    ratio = found.estimate(lambda b: np.exp(b["x"]), 0.9)
    assert_allclose([ratio.lower, ratio.upper], np.exp(limits[1]), rtol=1e-6)
    assert str(pickle.loads(pickle.dumps(found))) == str(found)
    with lk.set_threads(1):
        assert_array_equal(fit.bootstrap(30, rng=0).replicates, found.replicates[:30])


def test_resamples_that_are_separated_or_lack_a_level():
    data = stores(10, count=1).assign(g=["a"] * 2 + ["b", "c"] * 44, rare=[0] * 87 + [1] * 3)
    data.loc[87:, "binary"] = [1, 1, 0]
    copies = list(resamples(data, 3, 40))
    with pytest.warns(lk.DataWarning, match="not determined"):
        found = lk.lm("size ~ g + x", data).bootstrap(40, rng=3)
    lacks = np.array(["a" not in each.g.values for each in copies])
    assert_array_equal(np.isnan(found.replicates), np.outer(lacks, [True, True, True, False]))
    with pytest.warns(lk.DataWarning, match="affects 'rare'"):
        found = lk.glm("binary ~ x + rare", data, "binomial").bootstrap(40, rng=3)
    means = np.array([each.binary[each.rare == 1].mean() for each in copies])
    assert_array_equal(found.replicates[:, 2] == np.inf, means == 1)
    assert found.confint()[2, 1] == np.inf


def test_what_the_bootstrap_refuses():
    data = stores(11, count=1)
    fit = lk.lm("size ~ x", data)
    for call, words in [
        (lambda: fit.bootstrap(1), "at least 2"),
        (lambda: fit.bootstrap(cluster="store"), "at least two clusters"),
        (lambda: fit.bootstrap(cluster=["g", "town"]), "one column"),
        (lk.lm("size ~ x", data, frequencies="t").bootstrap, "whole frequencies"),
        (lk.lm("size ~ x", lambda: [data]).bootstrap, "batches"),
        (pickle.loads(pickle.dumps(fit)).bootstrap, "needs the rows"),
    ]:
        with pytest.raises(lk.InputError, match=words):
            call()
