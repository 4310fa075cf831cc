"""Changing and choosing a model's terms, and reporting the result."""

import pickle

import numpy as np
import pandas as pd
import pytest
from glm_oracles import policies
from numpy.testing import assert_allclose

import likely as lk
from likely.regression.inference import model_building
from references import dataset


@pytest.fixture(scope="module")
def frame():
    return policies(400, np.random.default_rng(1)).assign(**{"car age": np.arange(400) % 7})


@pytest.mark.parametrize(
    ("old", "change", "new"),
    [
        ("cost ~ age", ". ~ . + region", "cost ~ age + region"),
        ("cost ~ age * cover", "~ . - age:cover", "cost ~ age + cover"),
        ("cost ~ age + cover", "log(.) ~ .^2", "log(cost) ~ age + cover + age:cover"),
        ("cost ~ 0 + cover", ". ~ . + `car age`", "cost ~ cover + `car age` - 1"),
        ("cost ~ 0 + cover", ". ~ . + 1", "cost ~ cover"),
        ("cost ~ age + offset(0.5 * years)", ". ~ . - age", "cost ~ offset(0.5 * years)"),
        ("cost ~ age + offset(years)", "value ~ . - offset(years)", "value ~ age"),
        ("cost ~ 1", ". ~ . + I(cover == 'a.b')", "cost ~ I(cover == 'a.b')"),
        ("cost ~ age", ". ~ . - age - 1", "cost ~ 0"),
    ],
)
@pytest.mark.filterwarnings("ignore::likely.AliasWarning", "ignore::likely.DataWarning")
def test_update_rewrites_the_formula(frame, old, change, new):
    fit = lk.lm(old, frame, weights="years").update(change)
    assert fit.formula == new
    assert_allclose(fit.coef, lk.lm(new, frame, weights="years").coef)


def test_update_keeps_the_other_arguments(frame):
    options = {"exposure": frame["years"], "missing": "drop"}
    fit = lk.glm("claims ~ age", frame, "negative_binomial", theta=2, **options)
    robust = fit.robust("hc1", cluster="broker").update("~ . + cover", family="poisson")
    want = lk.glm("claims ~ age + cover", frame, "poisson", **options)
    assert_allclose(robust.p_values, want.robust("hc1", cluster="broker").p_values)
    ridge = want.update(penalty=0.1).update(". ~ . - age")
    assert_allclose(
        ridge.coef, lk.glm("claims ~ cover", frame, "poisson", penalty=0.1, **options).coef
    )
    assert lk.lm("cost ~ age", frame).update(data=frame[:50]).nobs == 50
    matrix = lk.lm(frame[["age"]].to_numpy(), frame["cost"])
    assert matrix.update(intercept=False).names == ["x0"]
    for call, words in [
        (matrix.step, "needs a formula"),
        (lambda: fit.update("age"), "needs a ~"),
        (lambda: pickle.loads(pickle.dumps(fit)).update("~ 1"), "rows of the fit"),
        (lambda: fit.add1("age"), "no term to add"),
        (fit.robust().step, "robust errors"),
        (want.update(family="quasipoisson").step, "quasipoisson"),
        (ridge.step, "penalised"),
    ]:
        with pytest.raises(lk.InputError, match=words):
            call()


@pytest.mark.parametrize("options", [{}, {"firth": True}])
def test_adding_a_term_is_the_reverse_of_dropping_it(frame, options):
    fit = lk.glm("lapsed ~ age + cover", frame, "binomial", **options)
    table = fit.add1("~ .^2 + region + region:value + value")
    assert list(table.index) == ["region", "value", "age:cover"]
    for term, row in table.iterrows():
        larger = fit.update(f"~ . + {term}")
        assert_allclose(row[:4], larger.drop1().loc[term], rtol=1e-7)
        assert_allclose(row["aic"], np.nan if options else larger.aic)
        wald = larger.robust(cluster="broker").test(term).p_value
        assert_allclose(fit.robust(cluster="broker").add1([term])["p_value"], wald)


def test_terms_with_missing_values_are_judged_on_the_same_rows():
    air = dataset("airquality.csv")
    fit, terms = lk.lm("Ozone ~ Wind", air, missing="drop"), ["Solar_R", "Temp"]
    with pytest.warns(lk.DataWarning, match="111 observations"):
        table = fit.add1(terms, "f")
    assert_allclose(table, lk.lm("Ozone ~ Wind", air.dropna()).add1(terms, "f"))
    with pytest.raises(lk.InputError, match="same rows"):
        fit.step("~ . + Solar_R")


@pytest.mark.parametrize("family", ["gaussian", "poisson", "gamma"])
@pytest.mark.parametrize("seed", range(3))
def test_step_equals_refitting_every_candidate(family, seed, monkeypatch):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(150, 8)) + rng.normal(size=(150, 1))
    data = pd.DataFrame(x).add_prefix("x").assign(n=rng.integers(1, 3, 150))
    data["y"] = 1 + rng.poisson(np.exp(1 + x[:, :4] @ [0.3, -0.2, 0.1, 0.05]))
    options = {"link": None if family == "gaussian" else "log", "frequencies": "n"}
    best = first = lk.glm("y ~ .", data, family, **options)
    tried = 0
    while True:
        tried += len(best.terms)
        smaller = min((best.update(f"~ . - {term}") for term in best.terms), key=lambda f: f.aic)
        if smaller.aic >= best.aic:
            break
        best = smaller
    fitted, without = [], model_building.without
    monkeypatch.setattr(model_building, "without", lambda *a: fitted.append(a) or without(*a))
    assert first.step().formula == best.formula
    assert len(fitted) < tried or best is first
    streamed = lk.glm("y ~ .", lambda: [data[:70], data[70:]], family, **options)
    assert seed or streamed.step().formula == best.formula


def test_step_drops_what_is_aliased(frame):
    with pytest.warns(lk.AliasWarning):
        fit = lk.glm("claims ~ age + I(2 * age)", frame, "poisson")
    assert fit.step(k=0).terms == ["age"]
    assert fit.vif().tolist() == [np.inf, np.inf]


@pytest.mark.parametrize("response", ["lapsed", "plan"])
def test_type_3_is_a_test_in_the_model_with_sum_contrasts(frame, response):
    family = "binomial" if response == "lapsed" else "multinomial"
    signs = frame.assign(
        k=np.where(frame["cover"] == "full", 1, -1), o=np.sign(frame["car age"] - 2.5)
    )
    fit = lk.glm(f"{response} ~ age * cover * I(`car age` > 2)", frame, family)
    summed = lk.glm(f"{response} ~ age * k * o", signs, family)
    for test in ("lrt", "wald"):
        want = [summed.test(term, method=test).statistic for term in summed.terms]
        assert_allclose(fit.anova(test, type=3)["statistic"], want, rtol=1e-6)


@pytest.mark.filterwarnings("ignore::likely.AliasWarning")
def test_tables_of_a_layout_with_an_empty_cell():
    data = dataset("quine.csv")
    fit, main = lk.lm("Days ~ Age * Lrn", data), lk.lm("Days ~ Age + Lrn", data)
    table = fit.anova(type=2)
    assert table["df"].tolist() == [3, 1, 2]
    assert_allclose(table["deviance"], [*main.drop1()["deviance"], main.deviance - fit.deviance])
    assert_allclose(fit.anova("wald", type=2)["p_value"], table["p_value"])
    assert_allclose(fit.anova(type=3).iloc[-1], table.iloc[-1])
    assert fit.anova(type=3)["df"].tolist() == [2, 0, 2]


def test_dfbetas_and_studentized_residuals_of_a_linear_model_are_exact(frame):
    rows = frame[:30].assign(n=1 + np.arange(30) % 2, year=2000 + frame["age"][:30])
    fit = lk.lm("cost ~ year + I(year^2)", rows, weights="years", frequencies="n")
    for i in (0, 1):
        rest = fit.update(data=rows.assign(n=rows["n"] - (rows.index == i)))
        assert_allclose(fit.dfbetas()[i], (fit.coef - rest.coef) / fit.se * fit.sigma / rest.sigma)
        new = rest.predict_interval(rows[i : i + 1], kind="observation")
        assert_allclose(fit.residuals("studentized")[i], (rows["cost"][i] - new["fit"]) / new["se"])
    streamed = fit.update(data=lambda: [rows[:9], rows[9:]])
    assert_allclose(np.concatenate(list(streamed.dfbetas())), fit.dfbetas(), rtol=1e-6)


def test_profile_limits_of_chosen_coefficients(frame):
    fit = lk.glm("lapsed ~ region + age", frame, "binomial")
    every = fit.confint(0.9, "profile")
    assert_allclose(fit.confint(0.9, "profile", ["age", "region"]), np.roll(every[1:], 1, axis=0))
    table = fit.table(0.9, ratios=True, method="profile")
    assert_allclose(table[["ratio_lower", "ratio_upper"]], np.exp(every))
    with pytest.raises(lk.InputError, match="Did you mean 'age'"):
        fit.confint(names="agee")


def test_a_penalised_fit_has_the_members_that_need_no_errors(frame):
    fit = lk.glm("claims ~ age * C(cover, ref='full')", frame, "poisson", penalty=0.01)
    assert fit.terms == ["age", "cover", "age:cover"]
    assert fit.levels["cover"][0] == "full"
    assert list(fit.params.values()) == fit.coef.tolist()
    assert_allclose(fit.residuals("response"), frame["claims"] - fit.predict())
    assert_allclose(np.square(fit.residuals()).sum(), fit.deviance)
    assert np.isfinite(fit.residuals("quantile", rng=0)).all()
    assert_allclose(fit.table(ratios=True), np.column_stack([fit.coef, np.exp(fit.coef)]))
    for call in (fit.vif, fit.dfbetas, lambda: fit.residuals("studentized")):
        with pytest.raises(lk.InputError, match="penalised"):
            call()


def test_a_linear_summary_has_the_analysis_of_variance():
    """R's anova(lm(weight ~ group, PlantGrowth))."""
    fit = lk.lm("weight ~ group", dataset("plantgrowth.csv"))
    for each in (fit, pickle.loads(pickle.dumps(fit))):
        assert [line.split() for line in repr(each).splitlines()[-2:]] == [
            ["group", "2", "3.76634", "1.88317", "4.84609", "0.0159"],
            ["Residuals", "27", "10.4921", "0.388596"],
        ]


def test_a_long_table_is_shortened():
    g = np.arange(2000) % 200
    fit = lk.glm("y ~ C(g) + x", {"g": g, "x": np.sin(np.arange(2000)), "y": 1000 + g}, "poisson")
    assert fit.summary().rows[-2:] == ["... 194 more of g", "x"]
    assert "<1e-300" in fit.summary()
    assert len(fit.summary(max_rows=None).rows) == 201
    wide = lk.lm(np.random.default_rng(0).normal(size=(2000, 99)), g)
    assert wide.summary().rows[-2:] == ["x57", "... 41 more"]


def test_model_table(frame):
    small = lk.glm("claims ~ age", frame, "poisson")
    fits = small, small.update("~ . + cover").robust(), lk.Poisson.fit(frame["claims"])
    table = lk.model_table(*fits, names=["cover", "Intercept"], digits=2, stars=False)
    assert table.coefficients[:2] == [
        ["cover[full]", "", f"{fits[1].coef[2]:.2f}", ""],
        ["", "", f"({fits[1].se[2]:.2f})", ""],
    ]
    assert ["Observations", "400", "400", "400"] in table.statistics
    assert str(pickle.loads(pickle.dumps(table))) == table.to_text()
    with pytest.raises(lk.InputError, match="for each of the 3 fits"):
        lk.model_table(*fits, labels=["a"])


def test_model_table_keeps_text_as_text():
    fit = lk.lm("y ~ g", {"y": [1, 2, 4, 6], "g": ["!", "!", "<b>|\\a_$\n", "<b>|\\a_$\n"]})
    table = lk.model_table(fit, labels=["50% & <i>"])
    assert "<b>" not in table.to_html()
    assert "50% &amp; &lt;i&gt;" in table.to_html()
    assert r"| g\[\<b\>\|\\a\_\$\\n\] |" in table.to_markdown()
    assert r"50\% \& \textless{}i" in table.to_latex()
    assert r"\textbar{}\textbackslash{}a\_\$" in table.to_latex()
