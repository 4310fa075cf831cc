"""Where absorbed and random effects meet sandwiches, comparisons, updates and validation."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import likely as lk

pytestmark = pytest.mark.filterwarnings("ignore::likely.AliasWarning")


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 150
    worker = np.repeat(np.arange(30), 5)
    rows = pd.DataFrame({"worker": worker, "town": worker // 5, "firm": rng.integers(0, 5, n)})
    rows = rows.assign(x=rng.normal(size=n), g=rng.choice(list("abc"), n), w=rng.uniform(1, 3, n))
    eta = 0.4 * rows.x + rng.normal(0, 0.4, 30)[worker]
    share = 1 / (1 + np.exp(-eta))
    return rows.assign(
        y=rng.normal(eta),
        count=rng.poisson(3 * np.exp(eta)),
        share=rng.beta(9 * share, 9 - 9 * share),
        f=rng.integers(1, 3, n),
    )


@pytest.mark.filterwarnings("ignore::likely.DataWarning")
@pytest.mark.parametrize("factors", ["worker", "firm", "worker + firm", "worker + town"])
@pytest.mark.parametrize(
    ("fit", "response", "options"),
    [
        (lk.lm, "y", {}),
        (lk.lm, "y", {"weights": "w"}),
        (lk.lm, "y", {"frequencies": "f"}),
        (lk.glm, "count", {"family": "poisson"}),
    ],
)
def test_cr2_counts_the_leverage_of_absorbed_effects(data, factors, fit, response, options):
    dummies = " + ".join(f"C({name})" for name in factors.split(" + "))
    own, plain = (
        fit(text, data, **options)
        for text in (f"{response} ~ x + g | {factors}", f"{response} ~ {dummies} + x + g")
    )
    own, plain = (each.robust("cr2", cluster="town") for each in (own, plain))
    assert_allclose(own.se, plain.se[-3:], rtol=1e-6)
    assert_allclose(own.confint(), plain.confint()[-3:], rtol=1e-6)
    assert_allclose(own.test("g").p_value, plain.test("g").p_value, rtol=1e-6)


def test_linear_models_with_absorbed_effects_are_compared_by_f(data):
    own = ("y ~ x", "y ~ x | worker", "y ~ x | worker + firm")
    plain = ("y ~ x", "y ~ x + C(worker)", "y ~ x + C(worker) + C(firm)")
    found, expected = (lk.compare(*(lk.lm(text, data) for text in each)) for each in (own, plain))
    assert_allclose(found[["statistic", "p_value"]], expected[["statistic", "p_value"]])


@pytest.mark.parametrize("kind", ["hc1", "cr2"])
def test_differences_in_which_the_effects_cancel_need_no_rows(data, kind):
    fit = lk.lm("y ~ g + x | worker + firm", data).robust(kind, cluster="town")
    assert_allclose(fit.avg_comparisons("g").lower, fit.confint()[:2, 0])
    loaded = pickle.loads(pickle.dumps(fit))
    assert_allclose(loaded.avg_comparisons("g", data=data).se, fit.se[:2])
    assert_allclose(loaded.avg_slopes("x", data=data).se, fit.se[2:])


def test_pairs_beside_absorbed_effects_have_the_errors_of_the_coefficients(data):
    fit = lk.glm("share ~ g + x | worker", data, "beta").robust("hc1", cluster="town")
    assert_allclose(fit.marginal_means("g").pairs().se[:2], fit.se[:2])


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (". ~ . + g", "y ~ x + g | worker + firm"),
        (". ~ . | town", "y ~ x | town"),
        (". ~ . | . + g^town", "y ~ x | worker + firm + g^town"),
        (". ~ . + I((x > 0) | (w > 2)) | . - firm", "y ~ x + I((x > 0) | (w > 2)) | worker"),
        (". ~ . | 0", "y ~ x"),
        (". ~ . + (1 | town) | . - .", "y ~ x + (1 | town)"),
    ],
)
def test_a_dot_after_the_bar_stands_for_the_absorbed_factors(data, change, expected):
    assert lk.lm("y ~ x | worker + firm", data).update(change).formula == expected


def test_a_table_of_models_names_the_effects_and_the_kind_of_likelihood(data):
    mixed = lk.lm("y ~ x + (1 | worker)", data)
    table = lk.model_table(lk.lm("y ~ x | firm", data), mixed, mixed.update(method="ml"))
    rows = {name: cells for name, *cells in table.statistics}
    assert rows["Absorbed firm"] == ["5 levels", "", ""]
    assert rows["Random (1 | worker)"] == ["", "30 levels", "30 levels"]
    assert rows["Likelihood"] == ["", "REML", "ML"]
    assert list(rows)[-4:] == ["Observations", "Log-likelihood", "AIC", "R-squared"]


def test_validation_treats_an_unseen_absorbed_level_as_any_other(data):
    own, plain = (
        lk.validate(text, data, groups="worker", folds=3, rng=0)
        for text in ("y ~ x | worker", "y ~ x + C(worker)")
    )
    assert own.test_loss == pytest.approx(plain.test_loss)


@pytest.mark.filterwarnings("ignore::likely.SeparationWarning")
@pytest.mark.parametrize("factors", ["firm", "firm + town"])
def test_averages_under_separation_are_those_of_the_plain_model(data, factors):
    rows = data.assign(count=data["count"] * (data.g != "c"))
    dummies = " + ".join(f"C({name})" for name in factors.split(" + "))
    texts = f"count ~ g + x | {factors}", f"count ~ {dummies} + g + x"
    fits = [lk.glm(text, rows, "poisson") for text in texts]
    for call in ("avg_comparisons", "marginal_means"):
        own, plain = (getattr(fit, call)("g") for fit in fits)
        assert np.isfinite(own.se[0])
        assert np.isnan(own.se[-1])
        assert_allclose([own.value, own.se], [plain.value, plain.se], rtol=1e-6)


def test_refusals_name_both_features(data):
    with pytest.raises(lk.InputError, match="Validation does not go with strata="):
        lk.validate("I(y > 0) ~ x", data, family="binomial", strata="town")
    with pytest.raises(lk.InputError, match="Validation does not go with by="):
        lk.validate("count ~ x + g", data, family="poisson", by="g")
    with pytest.raises(lk.InputError, match="absorbed term does not go with family='ordinal'"):
        lk.glm("firm ~ x | town", data, "ordinal")


def test_the_remedy_for_separation_is_one_that_the_fit_takes(data):
    rows = data.assign(event=(data.y > 0) | (data.g == "c"))
    with pytest.warns(lk.SeparationWarning, match=r"Use prior=lk.Normal\(0, 2.5\)"):
        fit = lk.glm("event ~ g + (1 | worker)", rows, "binomial")
    assert np.isfinite(fit.update(prior=lk.Normal(0, 2.5)).coef).all()


@pytest.mark.parametrize("change", [". ~ . + (1 | worker)", ". ~ . + s(w)"])
def test_an_update_gives_no_sandwich_to_a_fit_that_refuses_one(data, change):
    with pytest.raises(lk.InputError, match=r"robust\(\) is not available"):
        lk.lm("y ~ x", data).robust("hc1").update(change)


def test_an_update_to_matched_sets_has_their_sandwich(data):
    plain = lk.glm("I(y > 0) ~ x", data, "binomial")
    found = plain.robust("hc1", cluster="town").update(strata="worker")
    assert_allclose(found.se, plain.update(strata="worker").robust("hc1", cluster="town").se)
    with pytest.raises(lk.InputError, match="strata="):
        lk.compare(plain.update(strata="worker"), plain)


@pytest.mark.parametrize("groups", ["| day", "+ (1 | day)"])
def test_dates_name_groups_as_numbers_do(data, groups):
    numbers, dates = (
        data.assign(day=data.town),
        data.assign(day=pd.to_datetime(data.town, unit="D")),
    )
    text = f"count ~ x {groups}"
    found, expected = (lk.glm(text, rows, "poisson").evaluate(rows) for rows in (dates, numbers))
    assert found.deviance == pytest.approx(expected.deviance)
    with pytest.raises(lk.InputError, match="family='poisson' needs"):
        lk.glm(text, dates.assign(count=dates["count"] - 1), "poisson")
