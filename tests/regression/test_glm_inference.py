"""Tests, intervals and diagnostics against their definitions."""

import numpy as np
import pytest
from glm_oracles import policies, with_intercept
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import likely as lk
from references import dataset


@pytest.fixture(scope="module")
def frame():
    return policies(500, np.random.default_rng(1))


def test_the_three_tests_of_a_two_way_table_are_the_classical_ones():
    table = np.array([[12, 30, 22], [25, 18, 31]])
    row, column = np.indices(table.shape).reshape(2, -1)
    fit = lk.glm(
        "n ~ C(row) * C(column)", {"n": table.ravel(), "row": row, "column": column}, "poisson"
    )
    for method, statistic in [("score", "pearson"), ("lrt", "log-likelihood")]:
        test, want = (
            fit.test("row:column", method=method),
            stats.chi2_contingency(table, lambda_=statistic),
        )
        assert_allclose([test.statistic, test.df, test.p_value], [want.statistic, 2, want.pvalue])
    logs, variances = np.log(table[1] / table[0]), (1 / table).sum(axis=0)
    woolf = np.sum((logs - np.average(logs, weights=1 / variances)) ** 2 / variances)
    assert_allclose(fit.test("row:column").statistic, woolf)


def test_a_contrast_equals_the_model_that_obeys_it(frame):
    fit = lk.glm("cost ~ age + years", frame, "gamma", "log")
    obeys = lk.glm("cost ~ I(age + 2 * years) + offset(0.1 * years)", frame, "gamma", "log")
    test = fit.test({"years": 1, "age": -2}, 0.1, "lrt")
    assert_allclose(test.statistic, (obeys.deviance - fit.deviance) / fit.dispersion)
    assert_allclose(lk.compare(obeys, fit)["p_value"][1], test.p_value)
    assert_allclose(fit.test([[0, 1, 0]]).p_value, fit.p_values[1])


def test_derivatives_match_differences_of_the_likelihood(frame):
    frame = frame.assign(year=2000 + frame["years"])
    fit, X = (
        lk.glm("lapsed ~ year + value", frame, "binomial", "probit"),
        with_intercept(frame[["year", "value"]]),
    )
    at, sign = np.array([-200, 0.1, -0.2]), 2 * frame["lapsed"].to_numpy() - 1
    eta = sign * (X @ at)
    hazard = np.exp(stats.norm.logpdf(eta) - special.log_ndtr(eta))
    assert_allclose(fit.score(at), X.T @ (sign * hazard), rtol=1e-9)
    assert_allclose(fit.information(at, "observed"), X.T * (hazard * (hazard + eta)) @ X, rtol=1e-9)
    assert_allclose(np.linalg.inv(fit.information()), fit.cov, rtol=1e-6)


def test_compare_tests_nested_fits_and_refuses_other_rows(frame):
    def fit(terms, family="poisson", data=frame):
        return lk.glm(f"claims ~ {terms}", data, family)

    line, curve, other = fit("age"), fit("poly(age, 3)"), fit("region + cover")
    table = lk.compare(line, curve, other)
    assert_allclose(table.loc[1, ["df", "statistic"]], [2, line.deviance - curve.deviance])
    assert table.loc[[0, 2], "p_value"].isna().all()
    wider = fit("age", "negative_binomial")
    assert_allclose(lk.compare(wider, line)["statistic"][1], 2 * (wider.loglik - line.loglik))
    for first, second in [(frame, frame[1:]), (frame[:250], frame[250:])]:
        with pytest.raises(lk.InputError, match="different rows"):
            lk.compare(fit("age", data=first), fit("age + value", data=second))


# The figures of the next three tests are R 4.2.2's.
SMALL = {
    "x": np.arange(1, 9),
    "y": [1.1, 1.9, 3.4, 3.8, 5.3, 5.9, 6.1, 9.2],
    "z": [1, 0, 0, 1, 0, 0, 1, 1],
    "n": [0, 3, 1, 7, 2, 9, 4, 15],
}
NESTED = ["y ~ 1", "y ~ x", "y ~ x + z + n"]


def test_linear_models_have_exact_intervals_and_f_tests():
    fits = [lk.lm(formula, SMALL) for formula in NESTED]
    limits = [[-1.279302856, 1.165017142], [0.7901191131, 1.274166601]]
    assert_allclose(fits[1].confint(method="profile"), limits)
    want = [[106.169742, 0.0005004489511], [0.9249718804, 0.467537662]]
    assert_allclose(lk.compare(*fits)[["statistic", "p_value"]][1:], want)
    assert_allclose(lk.compare(*fits[::-1])[["statistic", "p_value"]][1:], want[::-1])
    assert_allclose(fits[2].drop1("f")["p_value"], [0.004308393908, 0.6402309339, 0.25161884])
    assert_allclose(fits[2].anova()["p_value"], [0.0005004489511, 0.8227277197, 0.25161884])


@pytest.mark.parametrize(
    ("family", "want"),
    [("gaussian", [6.768223344e-25, 0.3965425696]), ("gamma", [4.131980326e-06, 0.35023973])],
)
def test_compare_scales_by_the_largest_fit(family, want):
    fits = [lk.glm(formula, SMALL, family) for formula in NESTED]
    assert_allclose(lk.compare(*fits)["p_value"][1:], want, rtol=1e-6)
    stranger = lk.glm("y ~ x * z + n", SMALL, "inverse_gaussian", "log")
    assert_allclose(lk.compare(*fits, stranger)["p_value"][1:], [*want, np.nan], rtol=1e-6)


@pytest.mark.parametrize(
    ("family", "drop1", "anova"),
    [
        ("poisson", [0.04550449836, 0.9194012278], [4.227219677e-05, 0.8792573948]),
        ("quasipoisson", [0.04550449836, 0.9194012278], [0.03289102217, 0.9178570861]),
        ("inverse_gaussian", [0.06447038786, 0.593911402], [0.05579395855, 0.5855879347]),
    ],
)
def test_f_tests_of_terms(family, drop1, anova):
    fit = lk.glm("I(n + 1) ~ x + z", SMALL, family, "log")
    assert_allclose([fit.drop1("f")["p_value"], fit.anova("f")["p_value"]], [drop1, anova], 1e-6)


def test_a_sandwich_refuses_what_would_ignore_it(frame):
    fit = lk.glm("claims ~ age + region", frame, "poisson")
    robust = fit.robust(cluster="broker")
    for call in (
        lambda: robust.anova("lrt"),
        lambda: robust.drop1("lrt"),
        lambda: robust.confint(method="profile"),
        lambda: lk.compare(fit, robust),
        lambda: robust.test("age", method="score"),
    ):
        with pytest.raises(lk.InputError, match="Wald test"):
            call()
    assert_allclose(robust.test("age").statistic, (robust.coef[1] / robust.se[1]) ** 2)
    assert_allclose(
        robust.estimate(lambda b: np.exp(b["age"])).se, np.exp(fit.coef[1]) * robust.se[1]
    )
    assert "25 clusters" in robust.summary()


def test_multinomial_with_two_classes_is_logistic(frame):
    logistic, classes = (
        lk.glm("cover ~ age + region", frame, family, weights="years")
        for family in ("binomial", "multinomial")
    )
    for method in (
        lambda f: f.se,
        lambda f: f.leverage(),
        lambda f: f.cooks_distance(),
        lambda f: f.robust("hc3").se,
        lambda f: f.robust(cluster="broker").se,
        lambda f: f.confint(method="profile"),
        lambda f: f.drop1(),
        lambda f: abs(f.residuals()),
        lambda f: f.null_deviance,
    ):
        assert_allclose(method(classes), method(logistic), rtol=1e-7)
    assert_allclose(
        classes.predict_interval(frame).xs("full", level="class"), logistic.predict_interval(frame)
    )


def test_multinomial_sandwich_sums_the_scores(frame):
    fit, X = lk.glm("plan ~ age", frame, "multinomial"), with_intercept(frame["age"])
    scores = np.einsum("nk,nj->nkj", fit.residuals("response")[:, 1:], X).reshape(len(X), -1)
    assert_allclose(fit.robust().cov, fit.cov @ scores.T @ scores @ fit.cov)
    assert_allclose(fit.leverage().sum(), 4)


def test_firth_intervals_profile_the_penalised_likelihood():
    data = dataset("endometrial.csv")
    fit, X = (
        lk.glm("HG ~ NV + EH", data, "binomial", firth=True),
        with_intercept(data[["NV", "EH"]]),
    )

    def penalised(coef):
        p = special.expit(X @ coef)
        return (
            stats.bernoulli.logpmf(data["HG"], p).sum()
            + np.linalg.slogdet(X.T * (p * (1 - p)) @ X)[1] / 2
        )

    def rise(value):
        best = optimize.minimize(lambda b: -penalised(np.insert(b, 1, value)), fit.coef[[0, 2]])
        return 2 * (fit.penalized_loglik + best.fun)

    assert_allclose(
        [rise(b) for b in fit.confint(method="profile")[1]], stats.chi2.ppf(0.95, 1), rtol=1e-6
    )
    assert_allclose(fit.drop1().loc["NV", "statistic"], rise(0), rtol=1e-6)


@pytest.mark.parametrize(
    ("family", "link"), [("poisson", "log"), ("binomial", "cloglog"), ("gamma", "inverse")]
)
@pytest.mark.parametrize("n", [25, 3000])
def test_the_deviance_at_a_profile_limit_has_risen_by_the_quantile(family, link, n):
    rng = np.random.default_rng(n)
    X = rng.uniform(size=(n, 3)) + np.array([0, 0, 1000])
    y = rng.gamma(9, 1 / 9, n) if family == "gamma" else (rng.random(n) < 0.4).astype(float)
    options = {"weights": rng.integers(1, 4, n), "family": family, "link": link}
    fit = lk.glm(X, y, **options)
    for j, limits in enumerate(fit.confint(method="profile")[1:]):
        held = [lk.glm(np.delete(X, j, 1), y, offset=b * X[:, j], **options) for b in limits]
        rises = [(each.deviance - fit.deviance) / fit.dispersion for each in held]
        assert_allclose(rises, stats.chi2.ppf(0.95, 1), rtol=1e-7)
        assert limits[0] < fit.coef[j + 1] < limits[1]


def test_profile_intervals_stop_at_the_boundary():
    fit = lk.glm([0, 0, 0, 1, 1], [0, 0, 0, 2, 5], "poisson", "identity")
    assert fit.status == "boundary"
    assert_allclose(fit.confint(method="profile")[0], [0, stats.chi2.ppf(0.95, 1) / 6], atol=1e-7)


@pytest.mark.parametrize(
    ("term", "forth", "back"),
    [
        ("log10(dose)", np.log10, lambda t: 10**t),
        ("sqrt(dose)", np.sqrt, lambda t: np.maximum(t, 0) ** 2),
        ("I(-dose)", np.negative, np.negative),
    ],
)
@pytest.mark.parametrize("p", [0.25, 0.5])
def test_the_limits_of_a_dose_follow_its_scale(term, forth, back, p):
    trial = {"dose": 10.0 ** np.arange(-3, 3), "dead": [0, 1, 1, 3, 6, 9], "n": [10] * 6}
    straight = lk.glm(forth(trial["dose"]), trial["dead"], "binomial", trials=trial["n"])
    wanted = straight.estimate(lambda b: (np.log(p / (1 - p)) - b["Intercept"]) / b["x0"])
    dose = lk.glm(f"dead ~ {term}", trial, "binomial", trials="n").dose("dose", p)
    limits = np.sort(back(np.array([wanted.lower, wanted.upper])))
    assert_allclose([dose.lower, dose.upper], limits, rtol=1e-7)


def test_a_term_is_tested_as_it_was_written():
    fit = lk.glm("Claims ~ C(District) + Age", dataset("insurance.csv"), "poisson")
    assert fit.test("C( District )").statistic == fit.test("District").statistic


def test_a_dose_is_in_the_units_of_its_column():
    worms = dataset("budworm.csv").assign(amount=lambda d: 2.0 ** d["ldose"])
    logged = lk.glm("numdead ~ sex * ldose", worms, "binomial", trials="total").dose(
        "ldose", 0.9, {"sex": "M"}
    )
    fit = lk.glm("numdead ~ sex * log(amount)", worms, "binomial", trials="total")
    dose = fit.dose("amount", 0.9, {"sex": "M"})
    assert_allclose([dose.value, dose.se], 2**logged.value * np.array([1, np.log(2) * logged.se]))
    limits = logged.value + np.array([-1, 1]) * 1.959963984540054 * logged.se
    assert_allclose([logged.lower, logged.upper], limits)
    assert_allclose([dose.lower, dose.upper], 2**limits)
    with pytest.raises(lk.InputError, match="at= a value for 'sex'"):
        fit.dose("amount")
    curved = lk.glm("numdead ~ poly(ldose, 2)", worms, "binomial", trials="total")
    assert_allclose(curved.predict({"ldose": [curved.dose("ldose").value]}), 0.5)


def test_lm_matches_the_textbook(frame):
    fit, line = lk.lm("cost ~ age", frame), stats.linregress(frame["age"], frame["cost"])
    assert_allclose(
        [fit.r_squared, fit.f_p_value, fit.anova()["p_value"].iloc[0]],
        [line.rvalue**2, line.pvalue, line.pvalue],
    )
    margin = stats.t.ppf(0.975, 498) * np.hypot(fit.sigma, line.intercept_stderr)
    new = fit.predict_interval({"age": [0]}, kind="observation")
    assert_allclose(new[["lower", "upper"]], [[line.intercept - margin, line.intercept + margin]])


def test_a_matrix_response_equals_its_columns(frame):
    frame = frame.assign(exact=1e6 + 3 * frame["age"], value=frame["value"].mask(frame.index == 4))
    options = {"weights": "years", "offset": "lapsed", "missing": "drop"}
    fits = lk.lm("cbind(cost, value, exact) ~ age + region", frame, **options)
    for k, name in enumerate(fits.responses):
        one = lk.lm(f"{name} ~ age + region", frame.drop(4), **options)
        assert_allclose(
            [fits.coef[:, k], fits.se[:, k], fits[name].se], [one.coef, one.se, one.se], rtol=1e-7
        )
        assert_allclose(fits.r_squared[k], one.r_squared)
        assert_allclose(fits.predict(frame)[:, k], one.predict(frame))
    assert lk.lm(frame[["age"]], frame[["cost", "years"]]).responses == ["cost", "years"]


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("poisson", {}),
        ("gamma", {"link": "log"}),
        ("tweedie", {"power": 1.5}),
        ("inverse_gaussian", {"link": "log"}),
        ("negative_binomial", {}),
        ("binomial", {}),
    ],
)
def test_quantile_residuals_are_normal(family, options):
    rng = np.random.default_rng(2)
    x = rng.normal(size=4000)
    mean = np.exp(0.5 * x)
    y = {
        "poisson": rng.poisson(mean),
        "gamma": rng.gamma(3, mean / 3),
        "tweedie": rng.gamma(rng.poisson(2 * np.sqrt(mean)), np.sqrt(mean) / 2),
        "inverse_gaussian": rng.wald(mean, 4),
        "negative_binomial": rng.poisson(rng.gamma(2, mean / 2)),
        "binomial": rng.random(4000) < mean / (1 + mean),
    }[family]
    assert (
        stats.kstest(lk.glm(x, y, family, **options).residuals("quantile", rng=0), "norm").pvalue
        > 0.01
    )


def test_ratios_are_exponentiated_coefficients(frame):
    table = lk.glm("lapsed ~ age", frame, "binomial").table(ratios=True)
    assert_allclose(
        table[["odds_ratio", "ratio_lower", "ratio_upper"]],
        np.exp(table[["coef", "lower", "upper"]]),
    )


def test_intervals_cover_as_often_as_they_claim():
    rng, runs, hits = np.random.default_rng(3), 600, []
    for _ in range(runs):
        x = rng.normal(size=200)
        counts = lk.glm(x, rng.poisson(np.exp(0.5 * x)), "poisson")
        spread = lk.glm(x, rng.poisson(np.exp(0.5 * x) * rng.gamma(4, 1 / 4, 200)), "poisson")
        limits = [
            counts.confint(),
            counts.confint(method="profile"),
            spread.robust("hc3").confint(),
        ]
        hits.append([low < 0.5 < high for _, (low, high) in limits])
    assert_allclose(np.mean(hits, axis=0), 0.95, atol=3 * np.sqrt(0.95 * 0.05 / runs))


def test_firth_intervals_widen_with_their_level():
    fit = lk.glm("HG ~ NV + EH", dataset("endometrial.csv"), "binomial", firth=True)
    limits = np.array([fit.confint(level, "profile") for level in np.linspace(0.9, 0.999, 34)])
    assert (np.diff(limits, axis=0) * [-1, 1] > 0).all()


@pytest.mark.parametrize("family", ["poisson", "gaussian"])
@pytest.mark.parametrize("formula", ["y ~ C(g)", "y ~ x + C(g)", "y ~ 0 + C(g) + x"])
def test_the_wald_test_of_a_large_factor_is_its_quadratic_form(formula, family):
    rng = np.random.default_rng(0)
    data = {"g": np.arange(6000) % 520, "x": rng.normal(50, 1, 6000), "y": rng.poisson(4, 6000)}
    fit = lk.glm(formula, data, family)
    own = np.array(["[" in name for name in fit.names])
    square = fit.coef[own] @ np.linalg.solve(fit.cov[np.ix_(own, own)], fit.coef[own])
    assert fit.test("C(g)").statistic == pytest.approx(square, rel=1e-8)
