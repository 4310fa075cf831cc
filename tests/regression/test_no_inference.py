"""Where the data support no test or limit, the answer is NaN with the cause."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import likely as lk

X = np.random.default_rng(0).uniform(1, 3, 30)
Z = np.random.default_rng(1).normal(size=30)
CELLS = {
    "a": ["p"] * 6 + ["q"] * 6,
    "b": ["u", "v"] * 6,
    "y": [1.1, 2.3, 1.9, 3.2, 3.1, 3.8, 9.2, 9.9, 10.1, 11.2, 10.8, 12.1],
}


@pytest.mark.parametrize(
    ("y", "family", "link"),
    [
        (0.1 + 0.7 * X, "gaussian", None),
        (1e9 + 0.7 * X, "gaussian", None),
        (np.full(30, 0.1), "gaussian", None),
        (np.zeros(30), "gaussian", None),
        (np.exp(0.3 * X), "gaussian", "log"),
        (np.exp(20 + 0.3 * X), "gamma", "log"),
        (np.ones(30), "gamma", "log"),
        (1 / (0.2 + X), "gamma", None),
        (np.exp(X), "quasipoisson", None),
        (1 / (1 + np.exp(X - 2)), "quasibinomial", None),
    ],
)
def test_a_perfect_fit_has_no_tests_or_limits(y, family, link):
    data = {"y": y, "x": X, "z": Z}
    fit = lk.glm("y ~ x + z", data, family, link)
    for each in (fit, pickle.loads(pickle.dumps(fit))):
        assert each.table()[["statistic", "p_value", "lower", "upper"]].isna().all(axis=None)
        assert "The fit is perfect" in each.summary()
    assert np.isnan(fit.confint(method="profile")).all()
    assert fit.predict_interval()[["lower", "upper"]].isna().all(axis=None)
    assert np.isnan([fit.cooks_distance(), fit.residuals("studentized")]).all()
    assert lk.compare(fit.update("~ x"), fit)["p_value"].isna().all()
    for call in (
        *(lambda m=m: fit.test("z", method=m).p_value for m in ("wald", "score", "lrt")),
        *(lambda t=t: fit.anova(t, type=2)["p_value"] for t in ("wald", "f", "lrt")),
        *(lambda t=t: fit.drop1(t)["p_value"] for t in ("f", "lrt")),
        lambda: fit.anova()["p_value"],
        lambda: fit.robust("hc1").p_values,
        lambda: fit.estimate(lambda b: b["x"] + 1).upper,
        lambda: fit.update("~ x").add1("z")["p_value"],
    ):
        with pytest.warns(lk.DataWarning, match="perfect"):
            assert np.isnan(call()).all()


def test_a_perfect_linear_model_has_no_f_test():
    assert np.isnan(lk.lm(X, 0.1 + 0.7 * X).f_p_value)
    fits = lk.lm(X, np.column_stack([0.1 + 0.7 * X, Z]))
    assert np.isnan(fits.p_values).tolist() == [[True, False]] * 2


@pytest.mark.parametrize(
    ("x", "y", "family", "link"),
    [
        (X, X + 1e-13 * Z, "gaussian", None),
        (X, 1e-60 * (X + Z), "gaussian", None),
        (X + 1.7e9, X + 1e-4 * Z, "gaussian", None),
        (X + 1.7e9, np.exp(X + 1e-4 * Z), "gamma", "log"),
        (X, np.exp(X + 1e-7 * Z), "gamma", "log"),
        (X, 1e12 * np.exp(Z / 9), "gamma", None),
    ],
)
def test_small_but_real_residuals_keep_their_tests(x, y, family, link):
    fit = lk.glm(x, y, family, link)
    assert np.isfinite([fit.p_values, fit.robust("hc3").p_values]).all()


@pytest.mark.parametrize(
    "g",
    [
        lambda b: 3.0,
        lambda b: b["x0"] - b["x0"],
        lambda b: np.exp(np.log(b["x0"])) / b["x0"],
        lambda b: b["x0"] > 0,
        lambda b: round(b["x0"], 1),
        lambda b: b["Intercept"] + np.floor(10 * b["x0"]),
    ],
)
def test_a_flat_or_step_function_has_no_error(g):
    with pytest.warns(lk.DataWarning, match="flat or is a step"):
        found = lk.lm(X, X + Z / 3).estimate(g)
    assert np.isfinite(found.value)
    assert np.isnan([found.se, found.lower, found.upper]).all()
    assert "a step" in repr(found)


def test_a_discrete_quantile_has_no_delta_method_error():
    """The mean, 107/43 with error 0.241, puts the 90% point at 4 or 5."""
    fit = lk.Poisson.fit([0, 1, 2, 3, 4, 5, 6], weights=[3, 8, 12, 10, 6, 3, 1])
    with pytest.warns(lk.DataWarning, match="a step"):
        found = fit.estimate(lambda p: fit.at(p).ppf(0.9))
    assert found.value == 5
    assert np.isnan([found.se, found.lower, found.upper]).all()


def test_a_function_may_read_a_coefficient_that_it_does_not_need():
    fit = lk.lm(X, X + Z / 3)
    assert_allclose(fit.estimate(lambda b: 0 * b["Intercept"] + b["x0"]).se, fit.se[1])
    assert_allclose(fit.estimate(lambda b: 1e9 + b["x0"]).se, fit.se[1], rtol=1e-4)
    assert "\n" not in repr(fit.estimate(lambda b: b["x0"]))


def test_a_boundary_has_no_wald_inference():
    fit = lk.glm([0, 0, 0, 1, 1], [0, 0, 0, 2, 5], "poisson", "identity")
    assert fit.table().drop(columns="coef").isna().all(axis=None)
    assert fit.predict_interval()[["se", "lower", "upper"]].isna().all(axis=None)
    assert "on the boundary" in fit.summary()
    for call in (lambda: fit.test("x0").p_value, lambda: fit.robust().se):
        with pytest.warns(lk.DataWarning, match="boundary"):
            assert np.isnan(call()).all()
    assert_allclose(fit.test("x0", method="lrt").statistic, 14 * np.log(3.5 / 1.4))
    assert np.isfinite(fit.table(method="profile")[["lower", "upper"]]).all(axis=None)


@pytest.mark.filterwarnings("ignore::likely.AliasWarning")
@pytest.mark.parametrize("family", ["gaussian", "gamma"])
def test_an_estimable_contrast_of_a_rank_deficient_fit(family):
    """It equals the contrast in the model of cell means, for which R's lm has p 2.2663408915e-6."""
    fit, cells = (lk.glm(f"y ~ {terms}", CELLS, family) for terms in ("a:b", "0 + a:b"))
    contrast = {"a[q]:b[v]": 1, "a[p]:b[u]": -1}
    if family == "gaussian":
        assert_allclose(fit.test(contrast).p_value, 2.2663408915e-6, rtol=1e-7)
    for method in ("wald", "score", "lrt"):
        assert_allclose(*(f.test(contrast, 0.1, method).p_value for f in (fit, cells)), rtol=1e-6)
    found = fit.estimate(lambda b: 1 / (b["Intercept"] + b["a[q]:b[v]"]))
    want = cells.estimate(lambda b: 1 / b["a[q]:b[v]"])
    assert_allclose([found.value, found.se], [want.value, want.se], rtol=1e-7)
    with pytest.raises(lk.InputError, match="not estimable"):
        fit.test({"a[q]:b[v]": 1, "a[p]:b[u]": 1})
    with pytest.warns(lk.AliasWarning, match="not estimable"):
        assert np.isnan(fit.estimate(lambda b: b["a[q]:b[v]"]).value)


@pytest.mark.filterwarnings("ignore::likely.AliasWarning")
def test_estimability_does_not_depend_on_units_or_origin():
    data = {"y": X + Z, "x": X + 1e4, "z": 1e6 * Z**2, "both": X + 1e4 + 1e3 * Z**2}
    fit, plain = lk.lm("y ~ x + z + both", data), lk.lm("y ~ x + z", data)
    assert_allclose(fit.test({"x": 1, "both": 1}).p_value, plain.p_values[1], rtol=1e-6)
    assert_allclose(fit.test({"z": 1e3, "both": 1}).p_value, plain.p_values[2], rtol=1e-6)
    with pytest.raises(lk.InputError, match="not estimable"):
        fit.test({"x": 1, "both": 1.001})


def test_an_impossible_smaller_model_costs_its_own_row():
    """Under the inverse link the empty model has no valid mean, nor has one of a signed column."""
    rng = np.random.default_rng(0)
    data = {"g": rng.choice(list("abc"), 60), "x": rng.normal(size=60), "y": rng.gamma(5, size=60)}
    small, fit = (lk.glm(f, data, "gamma") for f in ("y ~ 0 + g", "y ~ 0 + g + x"))
    for table in (fit.anova, fit.drop1, lambda: fit.anova(type=2), lambda: fit.anova(type=3)):
        with pytest.warns(lk.DataWarning, match="no test of 'g'"):
            found = table()
        assert found["df"].tolist() == [3, 1]
        assert_allclose(found["deviance"], [np.nan, small.deviance - fit.deviance])
    assert "g" in fit.step().terms


def test_a_prediction_interval_reads_the_weights_of_the_new_rows():
    frame = pd.DataFrame({"x": X, "y": X + Z, "w": np.arange(1, 31.0)})
    fit, new = lk.lm("y ~ x", frame, weights="w"), frame[:4].assign(w=[1, 25, 0, np.nan])
    variances = fit.predict_interval(new)["se"] ** 2 + fit.dispersion / new["w"].replace(0, np.nan)
    margins = stats.t.ppf(0.975, 28) * np.sqrt(variances)
    for each in (fit, pickle.loads(pickle.dumps(fit))):
        found = each.predict_interval(new, kind="observation")
        assert_allclose(found["upper"] - found["fit"], margins)
    [streamed] = fit.predict_interval(lambda: [new], kind="observation")
    assert_allclose(streamed, found)
    one = fit.predict_interval({"x": X[1], "w": 25}, kind="observation")
    assert_allclose(one, found[1:2])
    with pytest.warns(lk.DataWarning, match="no column 'w'"):
        assert_allclose(fit.predict_interval(new[["x"]][:1], kind="observation"), found[:1])
    columns = lk.lm(frame[["x"]], frame["y"], weights=frame["w"])
    with pytest.warns(lk.DataWarning, match="Pass weights="):
        columns.predict_interval(new, kind="observation")


def case_control(seed, shuffle=True):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat([0, 1], 150)) if shuffle else np.repeat([0, 1], 150)
    x, z = rng.normal(size=(2, 300))
    return pd.DataFrame({"y": y, "x": seed * y + x, "z": z, "g": rng.choice(list("abc"), 300)})


def batches(frame):
    return lambda: [frame[:100], frame[100:]]


@pytest.mark.parametrize("shuffle", [True, False])
@pytest.mark.parametrize("held", [pd.DataFrame, batches])
@pytest.mark.parametrize("terms", ["x", "g"])
def test_compare_refuses_different_samples_with_equal_counts(shuffle, held, terms):
    small = lk.glm(f"y ~ {terms}", held(case_control(0, shuffle)), "binomial")
    large = lk.glm("y ~ x + z + g", held(case_control(1, shuffle)), "binomial")
    for pair in [(small, large), (large, small), (pickle.loads(pickle.dumps(small)), large)]:
        with pytest.raises(lk.InputError, match="different rows"):
            lk.compare(*pair)


def test_compare_refuses_matrices_of_different_samples():
    first, second = case_control(0), case_control(1)
    small = lk.glm(first[["x"]].to_numpy(), first["y"], "binomial")
    with pytest.raises(lk.InputError, match="different rows"):
        lk.compare(small, lk.glm(second[["x", "z"]].to_numpy(), second["y"], "binomial"))
    mixed = first.sample(frac=1, random_state=0)
    large = lk.glm(mixed[["x", "z"]].to_numpy(), mixed["y"], "binomial")
    assert_allclose(lk.compare(small, large)["aic"], [small.aic, large.aic])


@pytest.mark.filterwarnings("ignore::likely.SeparationWarning")
@pytest.mark.parametrize("terms", ["x", "ns(x, df=3) + g", "x + I(y * (g == 'a'))"])
def test_the_same_rows_compare_in_any_order_or_container(terms):
    rows = case_control(1, shuffle=False)
    small, large = (lk.glm(f"y ~ {t}", rows, "binomial") for t in (terms, f"{terms} + z"))
    mixed = rows.sample(frac=1, random_state=0)
    for data in (mixed, mixed.sort_values("y"), batches(mixed), mixed.drop(columns="z")):
        other = lk.glm(f"y ~ {terms}", data, "binomial")
        for each in (other, pickle.loads(pickle.dumps(other))):
            assert_allclose(
                lk.compare(each, large)["statistic"][1], small.deviance - large.deviance
            )


def test_a_recoded_column_compares_but_is_nested_only_if_it_is():
    rows = case_control(1)
    large = lk.glm("y ~ x + z", rows, "binomial")
    for x, nested in [(3 * rows["x"] + 1, True), (np.exp(rows["x"]), False)]:
        small = lk.glm("y ~ x", rows.assign(x=x), "binomial")
        want = small.deviance - large.deviance if nested else np.nan
        assert_allclose(lk.compare(small, large)["statistic"][1], want)
