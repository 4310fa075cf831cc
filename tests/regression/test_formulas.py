"""The formula language, and the kinds of frame that it reads."""

import numpy as np
import pandas as pd
import pytest
from glm_oracles import policies
from numpy.testing import assert_allclose

import likely as lk
from references import answers, dataset, each, numbers


@pytest.fixture
def frame():
    return policies(120, np.random.default_rng(1))


@pytest.mark.filterwarnings("ignore::likely.AliasWarning")
@each(answers("formulas"))
def test_terms_contrasts_and_bases_are_those_of_r(case):
    births = dataset("birthwt.csv")
    births["smoker"] = np.where(births["smoke"], "yes", "no")
    fit = lk.lm(case["id"], births)
    assert_allclose(fit.coef, numbers(case["coef"]), rtol=1e-8)
    new = births[:3].assign(age=[10, 22.5, 50], lwt=[260, 70, 133])
    assert_allclose(fit.predict(new), case["predictions"], rtol=1e-8)


def test_names(frame):
    fit = lk.lm("cost ~ region:age + C(cover, ref='full') + poly(value, 2) + I(age^2)", frame)
    assert fit.names == [
        "Intercept",
        "cover[basic]",
        "poly(value, 2)[1]",
        "poly(value, 2)[2]",
        "I(age^2)",
        *(f"region[{level}]:age" for level in ("east", "north", "south", "west")),
    ]
    dotted = lk.lm("cost ~ . - value", frame[["cost", "age", "value", "years"]], weights="years")
    assert dotted.names == ["Intercept", "age"]
    odd = frame.rename(columns={"age": "class", "value": "Sepal.Length", "years": "größe (m²)"})
    assert lk.lm("cost ~ class + log(Sepal.Length) + `größe (m²)`", odd).names[1:] == [
        "class",
        "log(Sepal.Length)",
        "größe (m²)",
    ]


@pytest.mark.parametrize(
    "spelling",
    [
        "'west'",
        "ref='west'",
        "Treatment('west')",
        "contr.treatment(base='west')",
        "levels=['west', 'east', 'north', 'south']",
    ],
)
def test_a_reference_level_can_be_chosen(spelling, frame):
    fit = lk.lm(f"cost ~ C(region, {spelling})", frame)
    assert fit.names[1:] == ["region[east]", "region[north]", "region[south]"]
    assert_allclose(fit.coef[0], frame.query("region == 'west'")["cost"].mean())


def test_cubic_regression_splines_are_natural_and_cardinal(frame):
    fit = lk.lm("cost ~ cr(age, knots=[35, 60]) - 1", frame)
    knots = [frame["age"].min(), 35, 60, frame["age"].max()]
    assert_allclose(fit.predict({"age": knots}), fit.coef)
    new = {"age": [0, 40, 120]}
    for formula in ("cost ~ ns(age, knots=[35, 60])", "cost ~ cr(age, knots=[35, 60])"):
        assert_allclose(lk.lm(formula, frame).predict(new), fit.predict(new))


@pytest.mark.parametrize(
    "term",
    [
        "__import__('os').getcwd()",
        "I(age.__class__)",
        "I([x for x in age])",
        "I(lambda: age)",
        "I(age[0])",
        "eval('age')",
        "np.load(age)",
        "exp(age, value)",
        "log(age, out=value)",
        "I(age := 1)",
        "I(f'{age}')",
        "age +",
        "(age",
        "age value",
        "2 * age",
        "age | region | value",
        "I(*age)",
        "poly(age, 9^9^9)",
        "poly(age, value)[0]",
        "bs(age, df=age)",
        "bs(age, knots=[500])",
        "cr(age)",
        "log(region)",
        "I(3)",
        "I(c(age))",
        "I(age # 1\n)",
        "(" * 2000 + "age" + ")" * 2000,
        "I(" + "-" * 5000 + "age)",
        "C(age, levels=3)",
        "poly()",
        "offset(age):region",
        "cost",
        "I(region + 1)",
    ],
    ids=lambda term: term[:30],
)
def test_a_formula_runs_no_code_and_explains_its_refusals(term, frame):
    before = frame.copy()
    with pytest.raises(lk.InputError):
        lk.lm(f"cost ~ {term}", frame)
    pd.testing.assert_frame_equal(frame, before)


def test_an_explosion_of_terms_is_refused():
    with pytest.raises(lk.InputError, match="more than 12,000 terms"):
        lk.lm("y ~ .^30", {name: [1.0] for name in ["y", *(f"x{j}" for j in range(40))]})


def test_one_value_stands_for_every_new_row():
    frame = policies(500, np.random.default_rng(0))
    fit = lk.glm("claims ~ age + region", frame, "poisson", exposure=frame["years"].to_numpy())
    wanted = fit.predict({"age": [20, 30], "region": ["east"] * 2}, exposure=[2, 2])
    assert_allclose(fit.predict({"age": [20, 30], "region": "east"}, exposure=2), wanted)
    assert_allclose(fit.predict({"age": 20, "region": "east"}, exposure=2.0), wanted[:1])


def test_identifiers_are_refused():
    ids = np.char.add("P", np.arange(30_000).astype(str))
    with pytest.raises(lk.InputError, match="'policy' has a different value in each"):
        lk.lm("y ~ policy", {"y": np.ones(30_000), "policy": ids})
    with pytest.raises(lk.InputError, match="limit is 12,000. 'policy' has that many levels"):
        lk.lm("y ~ policy", {"y": np.ones(60_000), "policy": np.tile(ids, 2)})


def test_the_summary_says_which_class_is_success(frame):
    fit = lk.glm("cover ~ age", frame, "binomial")
    assert fit.classes == ["basic", "full"]
    assert "cover = full" in fit.summary()
    assert_allclose(fit.coef, lk.glm(frame["age"], frame["cover"] == "full", "binomial").coef)


def test_three_ways_to_count_successes_agree():
    worms = dataset("budworm.csv")
    fits = [
        lk.glm("numdead ~ ldose", worms, "binomial", trials="total"),
        lk.glm("cbind(numdead, total - numdead) ~ ldose", worms, "binomial"),
        lk.glm("I(numdead / total) ~ ldose", worms, "binomial", weights="total"),
    ]
    assert_allclose(
        [[*fit.coef, *fit.se, fit.aic] for fit in fits],
        [[*fits[0].coef, *fits[0].se, fits[0].aic]] * 3,
    )


def test_labels_stay_text_in_html(frame):
    frame["region"] = frame["region"].replace("west", "z<script>alert(1)</script>")
    page = lk.lm("cost ~ region", frame)._repr_html_()
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
