"""Random effects with the other features: weights, streams, aliasing, saving and comparison."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import likely as lk
from references import dataset


@pytest.fixture(scope="module")
def data():
    return dataset("mixed.csv").assign(k=np.arange(360) % 3)


@pytest.fixture(scope="module")
def slopes(data):
    return lk.glm("poisson ~ x + f + (x | a)", data, "poisson", exposure="t")


def figures(fit, group="a"):
    own = fit.group_cov(group), fit.group_effects(group), fit.group_table(group)["se"]
    return np.concatenate([fit.coef, fit.se, [fit.loglik, fit.edf, fit.dispersion], *own], None)


def test_a_balanced_design_has_the_estimates_of_the_analysis_of_variance():
    y = np.random.default_rng(0).normal(size=(12, 5)) + np.arange(12)[:, None] / 4
    fit = lk.lm("y ~ (1 | g)", {"y": y.ravel(), "g": np.arange(60) // 5})
    within, between = y.var(axis=1, ddof=1).mean(), 5 * y.mean(axis=1).var(ddof=1)
    kept = 1 - within / between
    assert_allclose([fit.dispersion, fit.se[0] ** 2], [within, between / 60], rtol=1e-5)
    assert_allclose(fit.group_cov("g"), [[(between - within) / 5]], rtol=1e-5)
    assert_allclose(fit.group_effects("g")[:, 0], kept * (y.mean(axis=1) - y.mean()), rtol=1e-5)
    assert fit.edf == pytest.approx(1 + 11 * kept, rel=1e-5)
    assert (fit.names, fit.group_levels("g")) == (["Intercept"], list(range(12)))


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("gaussian", {"weights": "w"}),
        ("poisson", {"exposure": "t"}),
        ("gamma", {"link": "log", "weights": "w"}),
        ("negative_binomial", {}),
        ("tweedie", {"power": 1.4, "weights": "w"}),
    ],
)
def test_frequencies_are_repeated_rows(data, family, options):
    formula = f"{family} ~ x + (1 | a) + (1 | b)"
    counted = lk.glm(formula, data, family, frequencies="k", **options)
    repeated = lk.glm(formula, data.loc[data.index.repeat(data["k"])], family, **options)
    assert_allclose(figures(counted), figures(repeated), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "gamma"])
@pytest.mark.parametrize("source", ["parquet", "batches", "dask"])
def test_one_factor_fits_from_data_in_batches(data, tmp_path, family, source):
    data = data.assign(n=data["b"].str[1:].astype(float).where(data.index % 50 > 0))
    data.to_parquet(tmp_path / "rows.parquet", row_group_size=100)
    stream = tmp_path / "rows.parquet" if source == "parquet" else lambda: (data[:99], data[99:])
    if source == "dask":
        stream = pytest.importorskip("dask.dataframe").from_pandas(data, 2)
    link = "log" if family == "gamma" else None
    whole, streamed = (
        lk.glm(f"{family} ~ x + (1 | n:c)", each, family, link, weights="w", missing="drop")
        for each in (data, stream)
    )
    assert_allclose(figures(streamed, "n:c"), figures(whole, "n:c"), rtol=1e-4, atol=1e-5)
    fitted = streamed.predict()
    fitted = fitted.compute() if source == "dask" else np.concatenate(list(fitted))
    assert_allclose(fitted, whole.predict(), rtol=1e-4, atol=1e-5)


def test_new_groups_and_excluded_terms_add_nothing(data, slopes):
    fixed = slopes.model_matrix(data[["x", "f"]]).to_numpy() @ slopes.coef + np.log(data["t"])
    effects = slopes.group_effects("a")[pd.Index(slopes.group_levels("a")).get_indexer(data["a"])]
    assert_allclose(slopes.predict(scale="link"), fixed + effects[:, 0] + effects[:, 1] * data["x"])
    assert_allclose(slopes.predict(data.assign(a="new"), "link"), fixed)
    for name in ("(x|a)", "(1 + x | a)", "a"):
        assert_allclose(slopes.predict(data[["x", "f", "t"]], "link", exclude=[name]), fixed)
    assert_allclose(slopes.predict(scale="link", exclude="(x | a)"), fixed)
    assert np.isnan(slopes.predict(data[:2].assign(a=[None, "a1"]))).tolist() == [True, False]
    assert_allclose(slopes.residuals("response"), data["poisson"] - slopes.predict())
    with pytest.raises(lk.InputError, match=r"no term '\(1 \| a\)'.*\(1 \+ x \| a\)"):
        slopes.predict(data, exclude=["(1 | a)"])


def test_the_terms_of_a_prediction_add_up(data, slopes):
    parts = slopes.predict(data, "terms")
    assert list(parts) == ["x", "f", "(1 + x | a)"]
    total = parts.sum(axis=1) + parts.attrs["constant"] + np.log(data["t"])
    assert_allclose(total, slopes.predict(data, "link"))


@pytest.mark.parametrize(
    "terms",
    [
        "(x | a)",
        "(x || a)",
        "(x | a/c)",
        "(1 | a) + (x | b)",
        "(1 | a/c/k)",
        "(x | a/c) + (1 | f)",
        "(1 | c/b/a)",
        "(1 | c:a) + (x | c:b)",
    ],
)
def test_errors_of_predictions_are_those_of_the_joint_posterior(data, terms):
    fit = lk.lm(f"gaussian ~ x + {terms}", data, weights="w")
    x, parts = fit.model_matrix().to_numpy(), []
    for k, group in enumerate(fit._rows.batch.groups):
        z = np.column_stack([np.ones(360) if v is None else v for v in group.values])
        values, vectors = np.linalg.eigh(fit._group_cov(k))
        z = z @ vectors * np.sqrt(values.clip(0))
        parts += [np.eye(group.levels)[group.codes] * column[:, None] for column in z.T]
    whole, weights = np.hstack([x, *parts]), data["w"].to_numpy() / fit.dispersion
    information = whole.T * weights @ whole + np.diag(np.arange(whole.shape[1]) >= 2)
    variances = np.einsum("ij,ji->i", whole, np.linalg.solve(information, whole.T))
    assert_allclose(fit.predict_interval()["se"] ** 2, variances, rtol=1e-5)
    assert_allclose(fit.leverage(), variances * weights, rtol=1e-5)
    assert fit.edf == pytest.approx(variances @ weights, rel=1e-5)
    alone = fit.predict_interval(data[["x"]], exclude=[terms])["se"] ** 2
    assert_allclose(alone, np.einsum("ij,jk,ik->i", x, fit.cov, x))


def test_nested_terms_may_have_any_size_but_crossed_ones_may_not():
    rng, parents = np.random.default_rng(2), 13_000
    y = sum(rng.normal(size=(parents, *shape)) for shape in ((1, 1), (2, 1), (2, 2)))
    rows = np.arange(y.size)
    data = {"y": y.ravel(), "a": rows // 4, "b": rows // 2, "c": rng.permutation(rows // 4)}
    fit = lk.lm("y ~ (1 | a/b)", data)
    # Balanced, so the analysis of variance gives the same estimates.
    within, middle = y.var(axis=2, ddof=1).mean(), y.mean(axis=2).var(axis=1, ddof=1).mean()
    expected = [within, middle - within / 2, y.mean(axis=(1, 2)).var(ddof=1) - middle / 2]
    found = [fit.dispersion, fit.group_cov("a:b").item(), fit.group_cov("a").item()]
    assert_allclose(found, expected, rtol=1e-5)
    with pytest.raises(lk.InputError, match="12,000 crossed effects"):
        lk.lm("y ~ (1 | a) + (1 | c)", data)


def test_a_new_group_has_the_variance_between_groups(data):
    fit = lk.lm("gaussian ~ x + (x | a)", data)
    row, point = {"x": [2.0], "a": ["new"]}, np.array([1, 2])
    variance = point @ (fit.cov + fit.group_cov("a")) @ point
    assert fit.predict_interval(row)["se"][0] ** 2 == pytest.approx(variance)
    noisy = fit.predict_interval(row, kind="observation")["se"][0] ** 2
    assert noisy == pytest.approx(variance + fit.dispersion)


@pytest.mark.parametrize("formula", ["poisson ~ x + (f | a)", "poisson ~ x + (1 | a/c) + (1 | b)"])
def test_a_saved_fit_gives_the_same_answers(data, tmp_path, formula):
    fit = lk.glm(formula, data, "negative_binomial", method="ml")
    fit.save(tmp_path / "fit.json")
    for copy in (lk.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        assert repr(copy) == repr(fit)
        assert_allclose(figures(copy), figures(fit), rtol=1e-12)
        pd.testing.assert_frame_equal(copy.predict_interval(data), fit.predict_interval(data))


def test_a_file_grows_with_the_groups_and_not_with_their_pairs(tmp_path):
    rng = np.random.default_rng(1)
    a, b = rng.integers(200, size=(2, 30_000))
    fit = lk.lm("y ~ (1 | a) + (1 | b)", {"a": a, "b": b, "y": rng.normal(np.sin(a) + np.cos(b))})
    fit.save(tmp_path / "fit.json")
    assert (tmp_path / "fit.json").stat().st_size < 400 * 100


def test_a_variance_of_zero_is_reached_and_reported():
    data = dataset("dyestuff2.csv")
    fit, plain = lk.lm("Yield ~ (1 | Batch)", data), lk.lm("Yield ~ 1", data)
    assert (fit.status, fit.group_cov("Batch").tolist()) == ("boundary", [[0]])
    assert not fit.group_table("Batch")[["value", "se"]].to_numpy().any()
    assert_allclose([*fit.coef, *fit.se], [*plain.coef, *plain.se])
    assert "variance of (1 | Batch) is zero" in fit.summary()


def test_a_correlation_of_one_is_reached_and_reported():
    x, g = np.tile([-1.0, 0, 1], 8), np.arange(24) // 3
    # The errors are orthogonal to every group's line.
    y = np.sin(g) * (2 - x) + 0.1 * np.tile([1, -2, 1], 8)
    fit = lk.lm("y ~ x + (x | g)", {"x": x, "g": g, "y": y})
    assert fit.status == "boundary"
    assert np.isfinite(fit.confint()).all()
    assert "correlation of its effects is -1" in " ".join(fit.summary().notes)


def test_aliased_and_separated_columns_leave_the_rest_as_without_them(data):
    plain = lk.glm("binomial ~ x + (1 | a)", data[data["b"] != "b1"], "binomial", method="ml")
    data = data.assign(twice=2 * data["x"], cured=data["b"] == "b1")
    data["binomial"] |= data["cured"]
    with pytest.warns(lk.SeparationWarning), pytest.warns(lk.AliasWarning):
        fit = lk.glm("binomial ~ x + twice + cured + (1 | a)", data, "binomial", method="ml")
    assert (fit.aliased, fit.infinite, fit.status) == (["twice"], ["cured[True]"], "separated")
    assert_allclose([fit.coef[:2], fit.se[:2]], [plain.coef, plain.se], rtol=1e-4)
    assert_allclose(fit.group_cov("a"), plain.group_cov("a"), rtol=1e-3)
    assert fit.loglik == pytest.approx(plain.loglik)
    assert (fit.predict(data)[data["cured"]] == 1).all()


def test_an_estimated_tweedie_power_has_the_highest_likelihood(data):
    fit = lk.glm("tweedie ~ x + (1 | a)", data, "tweedie", method="ml")
    below, given, above = (fit.update(power=fit.power + step) for step in (-0.002, 0, 0.002))
    assert below.loglik < fit.loglik > above.loglik
    assert fit.aic == pytest.approx(given.aic + 2)


@pytest.mark.parametrize("terms", ["x + (1 | g)", "s(x)"])
def test_a_tweedie_power_at_the_end_of_its_range_is_on_the_boundary(terms):
    rng = np.random.default_rng(0)
    own = {"g": (g := np.arange(600) // 30), "x": (x := rng.normal(size=600))}
    # Its variance is the cube of the mean, so the power would go on past 2.
    own["y"] = rng.wald(np.exp(x + rng.normal(0, 0.5, 20)[g]), 2)
    fit = lk.glm(f"y ~ {terms}", own, "tweedie")
    assert (fit.status, fit.power) == ("boundary", lk.glm("y ~ x", own, "tweedie").power)
    assert np.isfinite(fit.se).all()
    assert "boundary" in str(fit.summary())
    assert fit.update(power=fit.power).status == "converged"


@pytest.mark.parametrize("method", ["reml", "ml"])
def test_the_error_of_theta_is_from_the_curvature_of_its_profile(method):
    rng = np.random.default_rng(0)
    own = {"g": (g := np.arange(600) // 3), "x": (x := rng.normal(size=600))}
    own["y"] = rng.poisson(rng.gamma(2, np.exp(1 + x / 3 + rng.normal(0, 0.5, 200)[g]) / 2))
    fit = lk.glm("y ~ x + (1 | g)", own, "negative_binomial", method=method)
    sides = [fit.update(theta=fit.theta * np.exp(step)).loglik for step in (-0.02, 0.02)]
    expected = fit.theta * 0.02 / np.sqrt(2 * fit.loglik - sum(sides))
    assert fit.theta_se == pytest.approx(expected, rel=0.01)


def test_wald_tests_use_the_covariance(slopes):
    block = slopes.coef[2:] @ np.linalg.solve(slopes.cov[2:, 2:], slopes.coef[2:])
    assert slopes.test("f").statistic == pytest.approx(block)
    for table in (slopes.anova(), slopes.anova(type=2), slopes.anova(type=3), slopes.drop1()):
        assert table.loc["f", "statistic"] == pytest.approx(block)
    assert slopes.contrast([0, 1, 0, 0]).se[0] == pytest.approx(slopes.se[1])


def test_compare_tests_nested_fits_with_one_kind_of_likelihood(data):
    formulas = ["x", "x + (1 | a)", "x + (x || a)", "x + (x | a)", "x + f + (x | a)"]
    fits = [lk.lm(f"gaussian ~ {each}", data, method="ml") for each in formulas]
    table = lk.compare(*fits)
    assert table["df"].tolist()[1:] == [1, 1, 1, 2]
    assert_allclose(table["statistic"][1:], 2 * np.diff(table["loglik"]))
    assert fits[-1].drop1("lrt").loc["f", "p_value"] == pytest.approx(table["p_value"][4])
    wider = lk.lm("gaussian ~ x + z + f", data)
    for other in (wider, lk.lm("gaussian ~ x + z + (1 | b)", data, method="ml")):
        assert lk.compare(fits[1], other)["p_value"].isna().all()

    restricted = [fit.update(method="reml") for fit in fits[1:]]
    assert lk.compare(*restricted[:3])["df"].tolist()[1:] == [1, 1]
    rescaled = lk.lm("gaussian ~ I(10 * x) + (x | a)", data)
    for other in (restricted[3], rescaled, fits[0], fits[3]):
        with pytest.raises(lk.InputError, match="REML.*method='ml'"):
            lk.compare(restricted[0], other)


def test_update_keeps_adds_and_removes_random_terms(slopes):
    new = slopes.update(". ~ . - f - (x | a) + (1 | a/c)")
    assert new.formula == "poisson ~ x + (1 | a) + (1 | a:c)"


def test_averages_are_over_each_rows_own_group(data, slopes):
    def mean(**columns):
        return slopes.predict(data.assign(**columns)).mean()

    x = data["x"]
    assert slopes.avg_predictions().value[0] == pytest.approx(mean())
    assert_allclose(
        slopes.avg_predictions(at={"a": ["a2", "?"]}).value, [mean(a="a2"), mean(a="?")]
    )
    assert slopes.avg_comparisons("x").value[0] == pytest.approx(mean(x=x + 1) - mean())
    assert slopes.avg_comparisons("f").value[0] == pytest.approx(mean(f="q") - mean(f="p"))
    slope = (mean(x=x + 1e-5) - mean(x=x - 1e-5)) / 2e-5
    assert slopes.avg_slopes("x").value[0] == pytest.approx(slope)
    gradient = slopes.predict() @ slopes.model_matrix().to_numpy() / 360
    assert slopes.avg_predictions().se[0] ** 2 == pytest.approx(gradient @ slopes.cov @ gradient)
    assert slopes.evaluate(data).deviance == pytest.approx(slopes.deviance / 360)


def test_marginal_means_and_doses_are_of_a_typical_group(data, slopes):
    grid = pd.DataFrame({"f": ["p", "q", "r"], "x": data["x"].mean(), "t": 1.0})
    expected = slopes.predict_interval(grid, exclude="a")
    means = slopes.marginal_means("f", at={"t": 1}).table()
    assert_allclose(means[["value", "lower"]], expected[["fit", "lower"]])
    ratios = slopes.relativities("f", base="p")["relativity"]
    assert_allclose(ratios, np.exp([0, *slopes.coef[2:]]))
    fit = lk.glm("binomial ~ x + (1 | a)", data, "binomial")
    assert fit.dose("x").value == pytest.approx(-fit.coef[0] / fit.coef[1])
    own = -(fit.coef[0] + fit.group_effects("a")[0, 0]) / fit.coef[1]
    assert fit.dose("x", at={"a": "a1"}).value == pytest.approx(own)


def test_averages_of_many_groups_do_not_depend_on_their_labels():
    rng = np.random.default_rng(0)
    own = pd.DataFrame({"g": rng.integers(70_000, size=150_000), "x": rng.normal(size=150_000)})
    own["y"] = rng.normal(own.x * np.sin(own.g) + np.cos(own.g))
    numbered, named = (
        lk.lm("y ~ x + (x || g)", own.assign(g=g)) for g in (own.g, own.g.astype(str))
    )
    assert_allclose(named.avg_slopes("x").value, numbered.avg_slopes("x").value, atol=1e-7)
    assert_allclose(named.avg_predictions().value, named.predict().mean(), 1e-9)


def test_validation_predicts_held_out_groups_without_their_effects(data):
    formula, folds = "gaussian ~ x + (1 | a) + (1 | b)", data["b"].str[1:].astype(int) % 3
    errors = [
        data["gaussian"][folds == k]
        - lk.lm(formula, data[folds != k]).predict(data[folds == k], exclude="b")
        for k in range(3)
    ]
    found = lk.validate(formula, data, groups=folds, folds=3)
    assert found.test_loss == pytest.approx(np.square(np.concatenate(errors)).mean())


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("gaussian ~ (1 | one)", {}, "'one' has only one level"),
        ("gaussian ~ (1 | row)", {}, "a group for each row"),
        ("gaussian ~ (x | pair)", {}, "an effect for each row"),
        ("gaussian ~ c + (1 | c)", {}, "already fit every group"),
        ("gaussian ~ (one | a)", {}, "'one' is constant"),
        ("I(x + pair) ~ x + (1 | pair)", {}, "fits every response exactly"),
        ("gaussian ~ (log(row) | a)", {}, r"log\(row\)\[0\] is -inf"),
        ("f ~ (1 | a)", {"family": "multinomial"}, "multinomial.*random effects"),
        ("poisson ~ (1 | a)", {"family": "poisson", "firth": True}, "firth.*random effects"),
        ("gaussian ~ x + (1 | a)", {"penalty": 0.1}, "penalty=.*random effects"),
        ("gaussian ~ x + (1 | a) | b", {}, "absorbed.*random|random.*absorbed"),
        ("gaussian ~ (1 | a)", {"method": "REML"}, "method"),
    ],
)
def test_models_that_cannot_be_fitted_say_why(data, formula, options, words):
    with pytest.raises(lk.InputError, match=words):
        lk.glm(formula, data.assign(one=1, row=data.index, pair=data.index // 2), **options)


@pytest.mark.parametrize("seed", range(8))
def test_an_exact_fit_is_refused_whatever_its_rounding(seed):
    data = {"x": np.random.default_rng(seed).normal(size=240), "pair": np.arange(240) // 2}
    with pytest.raises(lk.InputError, match="fits every response exactly"):
        lk.lm("I(x + pair) ~ x + (1 | pair)", data)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda fit: fit.robust(), "robust.*random effects"),
        (lambda fit: fit.confint(method="profile"), "profile.*random effects"),
        (lambda fit: fit.test("x", method="lrt"), "likelihood-ratio.*random effects"),
        (lambda fit: fit.drop1("lrt"), "lrt.*random effects"),
        (lambda fit: fit.step(), "step.*random effects"),
        (lambda fit: fit.group_cov("b"), "no grouping factor 'b'"),
        (lambda fit: fit.marginal_means("a"), "'a' names the groups"),
        (lambda fit: fit.avg_comparisons("a"), "'a' names the groups"),
        (lambda fit: fit.posterior, "needs a prior"),
        (lambda fit: lk.glm_path(fit.formula, dataset("mixed.csv")), "random"),
        (
            lambda fit: fit.update(". ~ . + (1 | b)", data=lambda: [dataset("mixed.csv")]),
            "two random terms.*batches",
        ),
    ],
)
def test_what_does_not_go_with_random_effects_is_refused(slopes, call, words):
    with pytest.raises(lk.InputError, match=words):
        call(slopes)
