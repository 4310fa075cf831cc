"""Relativities, evaluation on new rows, and actual against expected."""

import pickle

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013
from scipy import optimize, stats
from sklearn import metrics

import likely as lk


def portfolio(seed, n=2000):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "area": rng.choice(list("abc"), n, p=[0.2, 0.5, 0.3]),
            "age": rng.integers(18, 80, n),
            "years": rng.uniform(0.1, 1, n),
            "shop": rng.choice(["web", "agent", None], n),
            "n": rng.integers(0, 3, n),
        }
    )
    data["claims"] = rng.poisson(
        data["years"] * np.exp(1 - data["age"] / 30 + (data["area"] == "c"))
    )
    return data.assign(rate=data["claims"] / data["years"], any=data["claims"] > 0)


TRAIN, TEST = portfolio(0), portfolio(1)
TERMS = "area + cut(age, [17, 25, 40, 101])"
FIT = lk.glm(f"claims ~ {TERMS}", TRAIN, "poisson", exposure="years")
ALIKE = [
    FIT,
    lk.glm(f"claims ~ {TERMS} + offset(log(years))", TRAIN, "poisson"),
    lk.glm(f"rate ~ {TERMS}", TRAIN, "poisson", weights="years"),
    lk.glm(f"claims ~ {TERMS}", lambda: (TRAIN[:50], TRAIN[50:]), "poisson", exposure="years"),
]


@pytest.mark.parametrize("fit", ALIKE)
def test_relativities_are_the_ratios_of_a_fit_with_that_base(fit):
    table = fit.relativities("area")
    rebased = lk.glm(f"claims ~ C(area, ref='b') + {TERMS[7:]}", TRAIN, "poisson", exposure="years")
    want = rebased.table(ratios=True).iloc[1:3, -3:].to_numpy()
    assert list(table.columns) == ["weight", "relativity", "lower", "upper"]
    assert table["weight"].to_dict() == approx(TRAIN.groupby("area")["years"].sum().to_dict())
    assert table.to_numpy()[:, 1:] == approx(np.insert(want, 1, 1, axis=0))
    ages = fit.relativities("age", base="(17,25]")
    assert ages.index.tolist() == ["(17,25]", "(25,40]", "(40,101]"]
    assert ages["relativity"].tolist() == approx([1, *np.exp(fit.coef[3:])])


def test_relativities_of_a_loaded_fit():
    loaded = pickle.loads(pickle.dumps(FIT))
    want = FIT.relativities("age")
    pd.testing.assert_frame_equal(
        loaded.relativities("age", data=TRAIN.drop(columns="claims")), want
    )
    assert loaded.relativities("age", "(40,101]").to_numpy()[:, 1:] == approx(
        want.to_numpy()[:, 1:]
    )
    with pytest.raises(lk.InputError, match="Pass data="):
        loaded.relativities("age")


def test_relativities_of_numbers_interactions_penalties_and_empty_levels():
    fit = lk.glm("claims ~ area * log(age)", TRAIN, "poisson")
    with pytest.raises(lk.InputError, match="depend on 'area'"):
        fit.relativities("age")
    table = fit.relativities("age", 40, at={"area": "c"})
    rates = fit.predict({"age": table.index, "area": "c"}) / fit.predict({"age": 40, "area": "c"})
    assert table["relativity"].tolist() == approx(rates)
    assert table["weight"].sum() == len(TRAIN)
    shrunk = lk.glm("claims ~ C(area, Sum)", TRAIN, "poisson", penalty=0.1)
    rates = shrunk.predict({"area": list("abc")})
    assert shrunk.relativities("area")["relativity"].tolist() == approx(rates / rates[1])
    none = TRAIN.assign(claims=TRAIN["claims"] * (TRAIN["area"] != "a"))
    with pytest.warns(lk.SeparationWarning):
        table = lk.glm("claims ~ area", none, "poisson").relativities("area")
    assert (table.loc["a", "relativity"], table["upper"].isna().tolist()) == (
        0,
        [True, False, False],
    )
    with pytest.raises(lk.InputError, match="no level"):
        FIT.relativities("area", "z")
    with pytest.raises(lk.InputError, match="log, logit"):
        lk.lm("claims ~ area", TRAIN).relativities("area")


@pytest.mark.parametrize("fit", ALIKE)
def test_evaluation_is_its_definition(fit):
    mean, y, years = FIT.predict(TEST), TEST["claims"], TEST["years"]
    pooled = TEST.groupby(FIT.predict(TEST, exposure=1).round(10))[["years", "claims"]].sum()
    x, height = np.pad((pooled.cumsum() / pooled.sum()).to_numpy(), [(1, 0), (0, 0)]).T
    deviance = metrics.mean_poisson_deviance(y, mean)
    null = metrics.mean_poisson_deviance(y, years * y.sum() / years.sum())
    for data in (TEST, lambda: (TEST[:9], TEST[9:])):
        found = fit.evaluate(data)
        assert [found.deviance, found.d2] == approx([deviance, 1 - deviance / null])
        assert found.actual_over_expected == approx(y.sum() / mean.sum())
        assert found.gini == approx(1 - 2 * np.trapezoid(height, x))
        assert found.auc is found.brier is None


@pytest.mark.parametrize(
    "options",
    [
        {"family": "tweedie", "power": 1.5, "exposure": "years"},
        {"family": "negative_binomial", "theta": 2, "exposure": "years", "frequencies": "n"},
        {"family": "gaussian", "weights": "n", "offset": "years"},
        {"family": "multinomial", "frequencies": "n"},
    ],
)
def test_evaluating_the_fits_own_rows_gives_its_deviances(options):
    fit = lk.glm(
        f"{'area' if 'multinomial' in options.values() else 'claims'} ~ age", TRAIN, **options
    )
    for found in (
        fit.evaluate(),
        fit.evaluate(TRAIN),
        pickle.loads(pickle.dumps(fit)).evaluate(TRAIN),
    ):
        assert found.deviance == approx(fit.deviance / fit.nobs)
        assert found.d2 == approx(1 - fit.deviance / fit.null_deviance)


def test_the_constant_rate_is_the_familys_own_estimate():
    fit = lk.glm("I(years / 4 + age / 200) ~ area + age", TRAIN, "beta")
    found = fit.evaluate(TRAIN)
    assert found.deviance == approx(fit.deviance / fit.nobs)
    y = TRAIN["years"] / 4 + TRAIN["age"] / 200

    def loss(mean):
        return -stats.beta.logpdf(y, mean * fit.precision, (1 - mean) * fit.precision).sum()

    null = optimize.minimize_scalar(loss, bounds=(0.1, 0.9), options={"xatol": 1e-9}).fun
    assert found.d2 == approx((null - loss(fit.predict())) / (null - loss(y)))
    assert np.isnan(FIT.evaluate(TEST.assign(claims=0)).d2)


def test_two_classes_in_any_form():
    fit = lk.glm(f"any ~ {TERMS}", TRAIN, "binomial")
    p = fit.predict(TEST)
    want = [metrics.roc_auc_score(TEST["any"], p), metrics.brier_score_loss(TEST["any"], p)]
    train, test = (
        d.groupby(["area", "age"])["any"].agg(s="sum", m="size").reset_index()
        for d in (TRAIN, TEST)
    )
    for found in (
        fit.evaluate(TEST),
        lk.glm(f"s ~ {TERMS}", train, "binomial", trials="m").evaluate(test),
        lk.glm(f"cbind(s, m - s) ~ {TERMS}", train, "binomial").evaluate(test),
        lk.glm(f"any ~ {TERMS}", TRAIN, "multinomial").evaluate(TEST),
    ):
        assert [found.auc, found.brier] == approx(want)
    matrix = lk.glm(TRAIN[["age"]].to_numpy(), TRAIN["any"], "binomial")
    found = matrix.evaluate(TEST[["age"]].to_numpy(), TEST["any"])
    assert found.auc == approx(metrics.roc_auc_score(TEST["any"], -TEST["age"]))


@pytest.mark.parametrize("fit", ALIKE)
def test_calibration_by_any_column(fit):
    sums = (
        TEST.assign(mean=FIT.predict(TEST))
        .groupby("shop", dropna=False)[["years", "claims", "mean"]]
        .sum()
    )
    table = fit.calibration(TEST, by="shop")
    assert list(table.columns) == ["weight", "actual", "expected"]
    assert table.index[:2].tolist() == ["agent", "web"]
    assert table.to_numpy() == approx(
        np.c_[sums["years"], sums.iloc[:, 1:].div(sums["years"], axis=0)]
    )
    own = fit.calibration(by="area")
    assert own["actual"].tolist() == approx(own["expected"].tolist())


def test_calibration_by_tenths():
    fit = lk.glm("claims ~ age + n + area", TRAIN, "poisson", exposure="years")
    table = fit.calibration(TEST)
    assert table.index.tolist() == list(range(1, 11))
    assert table["weight"].tolist() == approx([TEST["years"].sum() / 10] * 10, rel=0.06)
    assert table["expected"].is_monotonic_increasing
    assert table["weight"] @ table["actual"] == approx(TEST["claims"].sum())
    classes = lk.glm("area ~ age + claims", TRAIN, "multinomial").calibration(by="n")
    assert classes.groupby("n")["expected"].sum().tolist() == approx([1, 1, 1])


def test_rows_that_cannot_be_scored():
    holes = TEST.assign(claims=TEST["claims"].mask(TEST.index == 4))
    with pytest.raises(lk.InputError, match=r"claims\[4\] is missing"):
        FIT.evaluate(holes)
    assert FIT.evaluate(holes, missing="drop").gini == approx(FIT.evaluate(TEST.drop(4)).gini)
    with pytest.raises(lk.InputError, match="counts >= 0"):
        FIT.evaluate(TEST.assign(claims=-1))
    with pytest.raises(lk.InputError, match="no column 'claims'"):
        FIT.calibration(TEST.drop(columns="claims"))
    with pytest.raises(lk.InputError, match="no rows"):
        FIT.evaluate(holes[4:5], missing="drop")


def test_what_a_shrunken_fit_lacks_is_refused_by_its_cause():
    with pytest.raises(lk.InputError, match="names the groups of a random"):
        FIT.update(". ~ . - area + (1 | area)").relativities("area")
    with pytest.raises(lk.InputError, match="A penalised fit has no intervals"):
        FIT.update(penalty=0.01).bootstrap()


@pytest.mark.parametrize("term", ["(1 | code)", "(1 | area:code)"])
@pytest.mark.parametrize(("known", "slip"), [(int, "01"), ("{:02}".format, 1), (str, 1.0)])
def test_a_known_group_in_another_type_is_not_priced_as_a_new_one(term, known, slip):
    data = TRAIN.assign(code=(TRAIN["age"] // 18).map(known))
    fit = lk.glm(f"claims ~ {term}", data, "poisson")
    with pytest.raises(lk.InputError, match=r"code has .*1.* as .*Convert"):
        fit.predict({"code": slip, "area": "a"})
    quotes = [{"code": code, "area": "a"} for code in (known(1), "new", "99", 98, None)]
    own, *new, missing = fit.predict(quotes)
    assert new == approx([np.exp(fit.coef[0])] * 3)
    assert own > new[0]
    assert np.isnan(missing)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("claims ~ area", {"family": "poisson", "zero": "~ @"}),
        ("claims ~ @", {"family": "negative_binomial", "theta": 3, "hurdle": "~ area + @"}),
        ("claims ~ 0 + area + @", {"family": "poisson", "zero": "~ 1"}),
        ("pmin(claims, 3) ~ @ + area", {"family": "ordinal"}),
    ],
)
def test_splines_in_a_design_of_parts_equal_their_columns(formula, options):
    columns = np.asarray(lk.lm("claims ~ ns(age, 2)", TRAIN).model_matrix())
    data = TRAIN.assign(a=columns[:, 1], b=columns[:, 2], claims=TRAIN["claims"] * (TRAIN["n"] > 0))

    def fitted(term):
        own = {k: v.replace("@", term) if isinstance(v, str) else v for k, v in options.items()}
        return lk.glm(formula.replace("@", term), data, **own)

    splines, written = fitted("ns(age, 2)"), fitted("a + b")
    assert splines.coef == approx(written.coef, rel=1e-6)
    assert splines.se == approx(written.se, rel=1e-6)
    assert splines.predict(data) == approx(written.predict(data), rel=1e-6)


@pytest.mark.parametrize(("key", "value"), [("prior", lk.Normal(0, 0.01)), ("penalty", 0.5)])
@pytest.mark.parametrize("name", ["area", "area[c]"])
def test_a_term_that_update_drops_takes_its_shrinkage_along(key, value, name):
    fit = lk.glm("claims ~ age + area", TRAIN, "poisson", **{key: {name: value, "age": value}})
    alone = lk.glm("claims ~ age", TRAIN, "poisson", **{key: {"age": value}})
    assert fit.update(". ~ . - area").coef == approx(alone.coef)
    assert fit.update(". ~ n").coef == approx(lk.glm("claims ~ n", TRAIN, "poisson").coef)


def test_the_advice_on_a_level_with_no_claims_can_be_followed():
    data = TRAIN.assign(claims=TRAIN["claims"] * (TRAIN["area"] != "c"))
    with pytest.warns(lk.SeparationWarning, match="Use prior="):
        fit = lk.glm("claims ~ area + s(age)", data, "poisson")
    assert fit.update(prior={"area": lk.Normal(0, 1)}).status == "converged"
    with pytest.warns(lk.AliasWarning, match="not determined by the counts above 0"):
        lk.glm("claims ~ area", data, "poisson", hurdle="~ 1")


def test_the_profile_of_zeros_that_may_vanish_has_no_end():
    data = TRAIN[:600].assign(claims=TRAIN["claims"] * (TRAIN.index % 9 > 0))
    fit = lk.glm("claims ~ area + age", data, "poisson", exposure="years", zero="~ n")
    # With no extra zeros any slope fits alike, and the data do not reject that model.
    assert 0 < 2 * (fit.loglik - fit.update(zero=None).loglik) < stats.chi2.ppf(0.999, 1)
    assert fit.confint(0.999, method="profile")[-1].tolist() == [-np.inf, np.inf]
