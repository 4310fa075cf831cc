"""Robust errors: their reference distributions, and where they support no test."""

import pickle

import numpy as np
import pandas as pd
import pytest
from glm_oracles import policies, with_intercept
from numpy.testing import assert_allclose
from scipy import linalg, special, stats

import likely as lk
from likely.regression.inference import bias_reduced

TWELVE = pd.DataFrame(
    {
        "y": [1.2, 2.9, 2.1, 4.4, 3.8, 5.9, 2.2, 2.6, 4.9, 5.1, 7.7, 6.3],
        "x": [1, 2, 3, 4, 5, 6, 1.5, 2.5, 3.5, 4.5, 5.5, 6.5],
        "cl": [1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4],
        "n": [0, 2, 1, 4, 3, 7, 1, 1, 5, 4, 9, 6],
        "g": ["a", "b"] * 6,
    }
)
FAMILIES = [
    ("cost", "gaussian", None),
    ("cost", "gamma", "log"),
    ("claims", "poisson", None),
    ("claims", "negative_binomial", None),
    ("lapsed", "binomial", "probit"),
    ("plan", "multinomial", None),
]
KINDS = [("hc2", None), ("hc3", None), ("hc1", ["broker", "batch"]), ("cr2", "broker")]


@pytest.fixture(scope="module")
def frame():
    return policies(400, np.random.default_rng(1)).assign(batch=np.arange(400) % 31)


def test_few_clusters_use_their_own_degrees_of_freedom():
    """The errors of R's vcovCL under t on G - 1 = 3, as in Stata and fixest."""
    fit = lk.lm("y ~ x", TWELVE).robust("hc1", cluster="cl")
    assert_allclose(fit.se, [0.33057338943, 0.12480731250], rtol=1e-9)
    assert_allclose(fit.p_values, [0.2379437909901, 0.0045452483208], rtol=1e-7)
    assert_allclose(fit.f_p_value, 0.0045452483208, rtol=1e-7)


@pytest.mark.parametrize(("y", "family", "link"), FAMILIES)
def test_every_clustered_result_uses_t(frame, y, family, link):
    plain = lk.glm(f"{y} ~ age", frame, family, link)
    fit, t = plain.robust(cluster=["batch", "broker"]), stats.t(24)
    name, margin = fit.names[1], t.ppf(0.975) * fit.se[1]
    for each in (fit, pickle.loads(pickle.dumps(fit))):
        assert_allclose(each.p_values, 2 * t.sf(abs(fit.coef / fit.se)))
        assert_allclose(each.confint()[1], fit.coef[1] + [-margin, margin])
        assert_allclose(each.test(name).p_value, fit.p_values[1])
        assert_allclose(each.estimate(lambda b: b[name]).upper, fit.coef[1] + margin)
    link = fit.predict_interval(frame[:2], scale="link")
    assert_allclose(link["upper"] - link["fit"], t.ppf(0.975) * link["se"])
    assert_allclose(fit.robust().p_values, plain.robust().p_values)


@pytest.mark.parametrize(("y", "family", "link"), FAMILIES)
@pytest.mark.parametrize("kind", ["hc0", "hc1"])
def test_clusters_that_are_the_tested_groups_give_no_test(frame, y, family, link, kind):
    """Each cluster's scores sum to 0, so the sandwich is exactly 0."""
    with pytest.warns(lk.DataWarning, match="zero but for rounding"):
        fit = lk.glm(f"{y} ~ region", frame, family, link).robust(kind, cluster="region")
    assert np.isnan([fit.se, fit.p_values, *fit.confint().T]).all()
    assert "zero but for rounding" in pickle.loads(pickle.dumps(fit)).summary()
    assert fit.predict_interval(frame[:3])[["se", "lower", "upper"]].isna().all(axis=None)
    for call in (
        lambda: fit.test("region").p_value,
        lambda: fit.drop1()["p_value"].iloc[0],
        lambda: fit.anova()["p_value"].iloc[0],
        lambda: fit.estimate(lambda b: b[fit.names[1]]).se,
    ):
        with pytest.warns(lk.DataWarning, match="zero but for rounding"):
            assert np.isnan(call())


def test_only_the_errors_that_vanish_are_lost():
    """Within each group x has mean 0, so the clusters say something of its slope alone."""
    data = TWELVE.assign(x=TWELVE["x"] - TWELVE.groupby("cl")["x"].transform("mean"))
    for kind in ("hc0", "cr2"):
        with pytest.warns(lk.DataWarning, match="This affects 'Intercept', 'cl.2.'"):
            fit = lk.lm("y ~ C(cl) + x", data).robust(kind, cluster="cl")
        assert np.isnan(fit.p_values).tolist() == [True] * 4 + [False]
        assert np.isnan(fit.f_p_value)


def test_a_precise_group_keeps_its_small_error():
    noise = np.random.default_rng(0).normal(size=40) * np.repeat([1, 1e-6], 20)
    fit = lk.lm("y ~ 0 + g", {"y": noise, "g": np.repeat(["a", "b"], 20)}).robust()
    assert_allclose(fit.se[1], noise[20:].std() / np.sqrt(20))


def test_clusters_test_fewer_combinations_than_their_number(frame):
    fit = lk.lm("cost ~ poly(age, 3)", frame).robust(cluster=np.arange(400) % 3)
    assert 0 < fit.test(fit.names[1:3]).p_value < 1
    with pytest.warns(lk.DataWarning, match="singular"):
        assert np.isnan(fit.test(fit.names[1:]).p_value)


def test_a_negative_two_way_variance_is_kept_but_gives_no_error():
    data = {"y": [1, -1, -1, 1.1] * 2, "a": [0, 0, 1, 1] * 2, "b": [0, 1, 0, 1] * 2}
    with pytest.warns(lk.DataWarning, match="negative"):
        fit = lk.lm("y ~ 1", data).robust(cluster=["a", "b"])
    assert fit.cov[0, 0] < 0
    assert np.isnan([fit.se, fit.p_values]).all()


@pytest.mark.parametrize("kind", ["hc2", "hc3"])
@pytest.mark.parametrize(
    ("family", "link"), [("gaussian", None), ("gamma", "log"), ("poisson", "sqrt")]
)
def test_a_row_of_leverage_1_is_always_refused(kind, family, link):
    rng = np.random.default_rng(0)
    for n in (12, 40, 300, 300, 3000, 60_000):
        x = 2000 + rng.normal(size=n)
        data = {"x": x, "y": 1 + rng.poisson(20, n), "lone": np.arange(n) != rng.integers(n)}
        fit = lk.glm("y ~ x + I(x^2) + lone", data, family, link)
        with pytest.raises(lk.InputError, match="leverage 1"):
            fit.robust(kind)
        lone = ~data["lone"]
        assert fit.leverage()[lone] == 1
        for values in (fit.cooks_distance(), fit.residuals("studentized"), fit.dfbetas()[:, 0]):
            assert (np.isnan(values) == lone).all()


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x | k"])
def test_two_ways_count_combinations_of_one_row_like_any_other(formula):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers([20, 15, 4, 3, 5], size=(300, 5)), columns=[*"abkfy"])
    data = data.assign(x=rng.normal(size=300), ab=15 * data.a + data.b, w=rng.uniform(1, 2, 300))
    fit = lk.glm(formula, data, "poisson", weights="w", frequencies="f")
    one, other, joint = (fit.robust("hc0", cluster=each).cov for each in ("a", "b", "ab"))
    assert_allclose(fit.robust("hc0", cluster=["a", "b"]).cov, one + other - joint, 1e-9)


def test_ways_of_giving_clusters(frame):
    fit, names = lk.lm("cost ~ age", frame), ["broker", "batch"]
    want = fit.robust(cluster=names).cov
    for given in (frame[names], frame[names].to_numpy(), ("broker", frame["batch"])):
        assert_allclose(fit.robust(cluster=given).cov, want)
    for given in (["broker"], [f"b{k}" for k in frame["broker"]]):
        assert_allclose(fit.robust(cluster=given).cov, fit.robust(cluster="broker").cov)
    for kind, cluster, words in [
        ("cr2", None, "needs cluster"),
        ("cr2", names, "one cluster column"),
        ("hc2", "broker", "takes no cluster"),
        ("hc0", ["broker", "bach"], "Did you mean 'batch'"),
    ]:
        with pytest.raises(lk.InputError, match=words):
            fit.robust(kind, cluster=cluster)
    with pytest.raises(lk.InputError, match="cr2.*multinomial"):
        lk.glm("plan ~ age", frame, "multinomial").robust("cr2", cluster="broker")


@pytest.mark.parametrize(("kind", "cluster"), KINDS)
@pytest.mark.parametrize("family", ["lm", "poisson"])
@pytest.mark.filterwarnings("ignore::likely.AliasWarning")
def test_sandwiches_with_frequencies_missing_values_aliasing_and_batches(
    frame, family, kind, cluster
):
    rows = frame.assign(n=np.arange(400) % 3, age=frame["age"].mask(frame.index % 50 == 1))

    def robust(terms, data, **options):
        options |= {"weights": "years", "missing": "drop"}
        if family == "lm":
            return lk.lm(f"claims ~ {terms}", data, **options).robust(kind, cluster=cluster)
        return lk.glm(f"claims ~ {terms}", data, family, **options).robust(kind, cluster=cluster)

    want = robust("age + cover", rows.loc[rows.index.repeat(rows["n"])].dropna())
    for data in (rows, lambda: [rows[:150], rows[150:]]):
        fit = robust("age + I(2 * age) + cover", data, frequencies="n")
        assert_allclose(np.delete(fit.confint(), 2, axis=0), want.confint(), rtol=1e-7)


@pytest.mark.parametrize(("kind", "cluster"), [*KINDS[:2], ("hc1", "broker"), KINDS[3]])
def test_separated_rows_have_no_part_in_a_sandwich(frame, kind, cluster):
    rows = frame.assign(out=frame.index % 40 == 0)
    with pytest.warns(lk.SeparationWarning):
        fit = lk.glm("I(claims * !out) ~ age + out", rows, "poisson")
    want = lk.glm("claims ~ age", rows[~rows["out"]], "poisson").robust(kind, cluster=cluster)
    scale = (399 / 397 / (389 / 388)) ** 0.5 if kind == "hc1" else 1
    assert_allclose(fit.robust(kind, cluster=cluster).se, [*(scale * want.se), np.nan], rtol=1e-7)


@pytest.mark.parametrize(("kind", "cluster"), KINDS)
def test_complete_separation_leaves_no_robust_errors(frame, kind, cluster):
    with pytest.warns(lk.SeparationWarning):
        fit = lk.glm("I(age > 40) ~ age", frame, "binomial")
    assert np.isnan(fit.robust(kind, cluster=cluster).p_values).all()


@pytest.mark.parametrize(("kind", "power"), [("hc2", 0.5), ("hc3", 1)])
def test_multinomial_scores_are_corrected_by_their_block_of_the_hat_matrix(frame, kind, power):
    fit = lk.glm("plan ~ age", frame[:60], "multinomial", weights="years")
    meat, residuals = 0, fit.residuals("response")[:, 1:]
    for x, w, p, r in zip(
        with_intercept(frame["age"]), frame["years"], fit.predict()[:, 1:], residuals, strict=False
    ):
        design = np.kron(np.eye(2), x)
        hat = w * (np.diag(p) - np.outer(p, p)) @ design @ fit.cov @ design.T
        score = design.T @ linalg.fractional_matrix_power(np.eye(2) - hat, -power).real @ (w * r)
        meat += np.outer(score, score)
    assert_allclose(fit.robust(kind).cov, fit.cov @ meat @ fit.cov, rtol=1e-7)


def plain_cr2(X, residuals, weights, variances, clusters):
    """The last coefficient's error and degrees of freedom, from the n by n matrices."""
    solve = np.linalg.inv(X.T * weights @ X) @ X.T * weights
    annihilator, scores, forms = np.eye(len(X)) - X @ solve, [], []
    for own in (clusters == each for each in np.unique(clusters)):
        root = np.sqrt(variances[own])
        vectors, values, _ = np.linalg.svd(root[:, None] * annihilator[own] * variances**0.5, False)
        vectors, values = vectors[:, values > 1e-6], values[values > 1e-6]
        adjusted = root * (vectors / values @ vectors.T @ (root * solve[-1, own]))
        scores.append(adjusted @ residuals[own])
        forms.append(adjusted @ annihilator[own])
    cross = np.array(forms) * variances @ np.transpose(forms)
    return np.linalg.norm(scores), np.trace(cross) ** 2 / np.square(cross).sum()


@pytest.mark.parametrize("terms", ["value + age", "region + value + age"])
@pytest.mark.parametrize("family", ["lm", "weighted lm", "poisson"])
@pytest.mark.parametrize("most_dense", [10, 1000])
def test_cr2_follows_its_definition_in_clusters_of_any_size(
    frame, terms, family, most_dense, monkeypatch
):
    monkeypatch.setattr(bias_reduced, "_MOST_DENSE", most_dense)
    weights = frame["years"].to_numpy() if family == "weighted lm" else np.ones(400)
    if family == "poisson":
        fit = lk.glm(f"claims ~ {terms}", frame, family)
        slopes = variances = fit.predict()
    else:
        fit = lk.lm(f"claims ~ {terms}", frame, weights=weights)
        slopes = variances = np.ones(400)
    X = slopes[:, None] * np.asarray(fit.model_matrix())
    want = plain_cr2(
        X, fit.residuals("response"), weights / variances, variances, frame["region"].to_numpy()
    )
    fit = fit.robust("cr2", cluster="region")
    assert_allclose([fit.se[-1], fit.test("age").df_resid], want, rtol=1e-7)


def test_a_saved_cr2_fit_keeps_the_degrees_of_freedom_of_each_coefficient(frame, tmp_path):
    fit = lk.glm("claims ~ age + region", frame, "poisson").robust("cr2", cluster="broker")
    fit.save(tmp_path / "fit.json")
    loaded = lk.load(tmp_path / "fit.json")
    assert_allclose(loaded.table(), fit.table())
    assert_allclose([loaded.test(name).p_value for name in fit.names], fit.p_values)
    least = min(fit.test(name).df_resid for name in fit.names[2:])
    assert loaded.test("region").df_resid == least


def test_cr2_states_its_limit(frame, monkeypatch):
    monkeypatch.setattr(bias_reduced, "MOST_CELLS", 799)
    with pytest.raises(lk.InputError, match="up to 799 rows times"):
        lk.lm("cost ~ age", frame).robust("cr2", cluster="broker")


def test_wald_tables_of_a_robust_fit(frame):
    fit = lk.lm("cost ~ age + region + value", frame).robust("hc1", cluster="broker")
    table = fit.drop1()
    assert_allclose(table["p_value"], [fit.test(term).p_value for term in fit.terms])
    assert_allclose(fit.anova(type=2)["statistic"], table["statistic"] / table["df"])
    assert_allclose(fit.anova()["p_value"].iloc[-1], table["p_value"].iloc[-1])
    plain = lk.lm("cost ~ age + region + value", frame)
    for kind in (1, 2, 3):
        assert_allclose(*(plain.anova(test, type=kind)["p_value"] for test in ("wald", "f")))


def test_inference_counts_the_precision_of_a_beta_fit():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(120, 2)), columns=["x", "z"])
    mean = special.expit(0.8 * rows["x"] - 1.5)
    rows = rows.assign(y=rng.beta(8 * mean, 8 - 8 * mean), g=rows.index % 12, n=1 + rows.index % 2)
    fit = lk.glm("y ~ x + z", rows, "beta", frequencies="n")
    small, rows = fit.update("~ x"), rows.loc[rows.index.repeat(rows["n"])]

    def derivatives(coef, precision):
        """The scores of each row and the expected information (Ferrari and Cribari-Neto 2004)."""
        X, y = with_intercept(rows[["x", "z"]]), rows["y"].to_numpy()
        a, b = precision * special.expit([X @ coef, -X @ coef])
        moves = [
            np.column_stack([s * X * (a * b / precision)[:, None], v]) for s, v in [(1, a), (-1, b)]
        ]
        parts = list(zip([*moves, -sum(moves)], [a, b, a + b], [1, 1, -1], strict=True))
        logs = [
            np.log(y) - special.digamma(a),
            np.log1p(-y) - special.digamma(b),
            -special.digamma(a + b),
        ]
        scores = sum(move * log[:, None] for (move, *_), log in zip(parts, logs, strict=True))
        return scores, sum(
            sign * move.T * special.polygamma(1, v) @ move for move, v, sign in parts
        )

    scores, information = derivatives(fit.coef, fit.precision)
    moves = pd.DataFrame(scores @ np.linalg.inv(information)[:, :3])
    assert_allclose(fit.robust().cov, moves.T @ moves, rtol=1e-6)
    sums = moves.groupby(rows["g"].to_numpy()).sum()
    assert_allclose(fit.robust(cluster="g").cov, 12 / 11 * sums.T @ sums, rtol=1e-6)
    scores, information = derivatives([*small.coef, 0], small.precision)
    score = scores.sum(axis=0) @ np.linalg.solve(information, scores.sum(axis=0))
    assert_allclose(fit.test("z", method="score").statistic, score, rtol=1e-5)
    assert_allclose(fit.leverage() @ (1 + np.arange(120) % 2), 3)
    ratio = 2 * (fit.loglik - small.loglik)
    assert_allclose(lk.compare(small, fit)["statistic"][1], ratio)
    assert_allclose(small.add1("z")[["statistic", "aic"]], [[ratio, fit.aic]])
    assert fit.step().aic == min(fit.aic, small.aic)
    assert np.isfinite(fit.dfbetas()).all()
