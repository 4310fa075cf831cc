"""Ordinal, two-part, beta and Tweedie fits: all that follows a fit, and the edges.

The twin here is each log-likelihood written out, and differentiated numerically.
"""

import math
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import likely as lk

N = 300


def simulated(n=N, seed=1):
    rng = np.random.default_rng(seed)
    x, z, g = rng.normal(size=n), rng.normal(size=n), rng.integers(0, 3, n)
    mean, share = np.exp(0.9 + 0.4 * x + 0.2 * g), special.expit(0.5 * x - 0.3 * g)
    claims = rng.poisson(mean / 3)
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "g": np.array(list("abc"))[g],
            "o": rng.normal(0, 0.2, n),
            "w": rng.integers(1, 4, n),
            "cluster": rng.integers(0, 25, n),
            "count": rng.negative_binomial(3, 3 / (3 + mean))
            * (rng.random(n) > special.expit(z - 1)),
            "rank": np.digitize(x + g / 2 + rng.logistic(size=n), [-1, 0.5, 2]),
            "share": rng.beta(6 * share, 6 * (1 - share)),
            "loss": rng.gamma(np.maximum(claims, 1) * 1.5, 2) * (claims > 0),
        }
    )


DATA = simulated()
MODELS = {
    "ordinal": ("rank", {"family": "ordinal"}),
    "ordinal cloglog": ("rank", {"family": "ordinal", "link": "cloglog"}),
    "zero poisson": ("count", {"family": "poisson", "zero": "~ z + x"}),
    "zero nb": ("count", {"family": "negative_binomial", "zero": "~ z + x"}),
    "hurdle poisson": ("count", {"family": "poisson", "hurdle": "~ z + x"}),
    "hurdle nb": ("count", {"family": "negative_binomial", "hurdle": "~ z + x"}),
    "beta": ("share", {"family": "beta"}),
    "tweedie": ("loss", {"family": "tweedie"}),
}
every = pytest.mark.parametrize("name", MODELS)
twinned = pytest.mark.parametrize("name", list(MODELS)[:-1])
of_parts = pytest.mark.parametrize("name", list(MODELS)[:-2])


def fit_of(name, data=DATA, terms="x + g + offset(o)", **more):
    response, options = MODELS[name]
    return lk.glm(f"{response} ~ {terms}", data, **options | more)


def twin(name, at, data=DATA):
    """The log-likelihood and the means of each row. Any extra parameter is last, as its log."""
    x, y = data["x"].to_numpy(), data[MODELS[name][0]].to_numpy()
    design = np.column_stack([np.ones(len(x)), x, data["g"] == "b", data["g"] == "c"])
    if name.startswith("ordinal"):
        cuts = at[:3] - (design[:, 1:] @ at[3:6] + data["o"].to_numpy())[:, None]
        below = -np.expm1(-np.exp(cuts)) if "cloglog" in name else special.expit(cuts)
        masses = np.diff(below, prepend=0, append=1)
        return np.log(masses[np.arange(len(y)), y]), masses
    eta = design @ at[:4] + data["o"].to_numpy()
    if name == "beta":
        mean, precision = special.expit(eta), np.exp(at[-1])
        return stats.beta.logpdf(y, mean * precision, (1 - mean) * precision), mean
    mean, p = np.exp(eta), special.expit(at[4] + at[5] * data["z"].to_numpy() + at[6] * x)
    theta = np.exp(at[-1])
    family, shape = (
        (stats.nbinom, (theta, theta / (theta + mean)))
        if "nb" in name
        else (stats.poisson, (mean,))
    )
    own, none = family.pmf([y, 0 * y], *shape)
    if name.startswith("zero"):
        return np.log(p * (y == 0) + (1 - p) * own), (1 - p) * mean
    return np.log(np.where(y == 0, 1 - p, p * own / (1 - none))), p * mean / (1 - none)


def estimates(fit):
    return np.append(fit.coef, np.log([each for each in (fit.theta, fit.precision) if each]))


def jacobian(function, at, step=1e-5):
    moves = np.eye(len(at)) * step
    return np.stack([(function(at + m) - function(at - m)) / (2 * step) for m in moves], axis=-1)


def best_with(name, start, place, value):
    def loss(free):
        with np.errstate(all="ignore"):
            return np.nan_to_num(
                -twin(name, np.insert(free, place, value))[0].sum(), nan=1e6, posinf=1e6
            )

    return -optimize.minimize(loss, np.delete(start, place), method="BFGS").fun


@twinned
def test_scores_covariances_and_sandwiches(name):
    fit = fit_of(name, weights="w")
    at, size, weights = estimates(fit), len(fit.coef), DATA["w"].to_numpy()

    def scores(point):
        return weights[:, None] * jacobian(lambda p: twin(name, p)[0], point)

    rows = scores(at)
    assert_allclose(rows.sum(axis=0), 0, atol=1e-5)
    assert_allclose(fit.predict(), twin(name, at)[1], rtol=1e-10, atol=1e-15)
    if name == "beta":
        return
    bread = np.linalg.inv(-jacobian(lambda p: scores(p).sum(axis=0), at, 1e-4))
    assert_allclose(fit.cov, bread[:size, :size], rtol=1e-4, atol=1e-7)
    sums = pd.DataFrame(rows).groupby(DATA["cluster"]).sum().to_numpy() * math.sqrt(25 / 24)
    for robust, terms in ((fit.robust(), rows), (fit.robust(cluster="cluster"), sums)):
        expected = bread @ terms.T @ terms @ bread
        assert_allclose(robust.cov, expected[:size, :size], rtol=1e-4, atol=1e-7)


@twinned
def test_likelihood_ratios_and_profiles_estimate_everything_else(name):
    fit = fit_of(name)
    place = fit.names.index("x")
    expected = 2 * (fit.loglik - best_with(name, estimates(fit), place, 0))
    smaller = fit.update(". ~ . - x")
    assert fit.test("x", method="lrt").statistic == pytest.approx(expected)
    assert fit.drop1().loc["x", "statistic"] == pytest.approx(expected)
    assert fit.anova(type=3).loc["x", "statistic"] == pytest.approx(expected)
    assert smaller.add1(["x"]).loc["x", "statistic"] == pytest.approx(expected)
    assert lk.compare(smaller, fit)["statistic"].iloc[1] == pytest.approx(expected)
    assert fit.anova()["deviance"].sum() == pytest.approx(fit.null_deviance - fit.deviance)
    near = fit.coef[place] + fit.se[place] / 2
    assert fit.test("x", near, "score").statistic == pytest.approx(0.25, rel=0.15)
    for place in (0, len(fit.coef) - 1):
        limit = fit.confint(method="profile", names=fit.names[place])[0, 1]
        fall = fit.loglik - best_with(name, estimates(fit), place, limit)
        assert 2 * fall == pytest.approx(stats.chi2.ppf(0.95, 1), rel=1e-5)


@twinned
def test_effects_follow_the_delta_method(name):
    fit = fit_of(name)
    at, size = estimates(fit), len(fit.coef)

    def mean(coef, data):
        return twin(name, np.append(coef, at[size:]), data)[1].mean(axis=0).reshape(-1)

    def check(found, function):
        gradient = jacobian(function, fit.coef, 1e-4)
        assert_allclose(np.ravel(found[0]), function(fit.coef), rtol=1e-6, atol=1e-9)
        errors = np.sqrt(np.diag(gradient @ fit.cov @ gradient.T))
        assert_allclose(np.ravel(found[1]), errors, rtol=1e-4)

    average, slopes = fit.avg_predictions(at={"g": "b"}), fit.avg_slopes("x")
    check((average.value, average.se), lambda b: mean(b, DATA.assign(g="b")))
    up, down = (DATA.assign(x=DATA["x"] + step) for step in (1e-4, -1e-4))
    check((slopes.value, slopes.se), lambda b: (mean(b, up) - mean(b, down)) / 2e-4)
    row = fit.predict_interval(DATA[:1])
    check((row["fit"], row["se"]), lambda b: mean(b, DATA[:1]))
    assert np.all((row["lower"] < row["fit"]) & (row["fit"] < row["upper"]))
    held = {column: DATA[column].iloc[0] for column in fit._model.encoder.columns}
    means = fit.marginal_means("g", at=held)
    check((means.value, means.se), lambda b: mean(b, DATA[:1]))
    pairs = fit.marginal_means("g").pairs("none")
    assert pairs.value[0] == pytest.approx(-fit.params["g[b]"])


@every
def test_frequencies_are_repeated_rows(name):
    one = fit_of(name, frequencies="w")
    other = fit_of(name, DATA.loc[DATA.index.repeat(DATA["w"])])
    for figure in ("coef", "se", "loglik", "aic", "bic", "null_deviance"):
        assert_allclose(getattr(one, figure), getattr(other, figure), rtol=1e-7, err_msg=figure)
    for kind in ["hc1"] + ["hc3"] * (not one._has_joint_extra):
        assert_allclose(one.robust(kind).se, other.robust(kind).se, rtol=1e-6)


@every
def test_parquet_dask_and_saved_fits_agree(name, tmp_path):
    dask = pytest.importorskip("dask.dataframe")
    fit, path = fit_of(name), tmp_path / "rows.parquet"
    DATA.to_parquet(path, row_group_size=100)
    for source in (path, dask.from_pandas(DATA, npartitions=2))[: 1 + name.endswith(("l", "nb"))]:
        other = fit_of(name, source)
        for figure in ("coef", "se", "loglik", "null_deviance"):
            assert_allclose(getattr(other, figure), getattr(fit, figure), rtol=1e-7)
    assert_allclose(other.robust(cluster="cluster").se, fit.robust(cluster="cluster").se, rtol=1e-6)
    fit.save(tmp_path / "fit.json")
    for other in (lk.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        assert str(other) == str(fit)
        pd.testing.assert_frame_equal(other.predict_interval(DATA), fit.predict_interval(DATA))


@every
def test_the_rest_of_a_fit_works(name):
    fit = fit_of(name)
    assert len(fit.leverage()) == len(fit.cooks_distance()) == len(fit.residuals()) == N
    assert np.isfinite(fit.dfbetas()).all()
    assert fit.model_matrix().shape == (N, len(fit.coef))
    terms = fit.predict(scale="terms")
    link = fit.predict(scale="link").reshape(N, -1)[:, 0]
    constant = np.ravel(terms.attrs["constant"])[0]
    assert_allclose(terms[["x", "g"]].sum(axis=1) + constant + DATA["o"], link, atol=1e-10)
    assert_allclose(
        np.ravel(fit.predict_interval(scale="link")["fit"]), fit.predict(scale="link").ravel()
    )
    assert fit.relativities("g", base="a")["relativity"].max() > 0
    assert (fit.vif() >= 1 - 1e-9).all()
    assert np.isfinite(fit.evaluate(DATA).deviance)
    assert "x" in fit.update(". ~ . + z").step().terms
    response, options = MODELS[name]
    assert np.isfinite(lk.validate(f"{response} ~ x", DATA, folds=2, rng=0, **options).test_loss)


@pytest.mark.parametrize("name", ["ordinal", "zero nb", "hurdle poisson", "beta", "tweedie"])
def test_plots(name):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    fit = fit_of(name)
    assert fit.plot() is not None
    for scale in ("response", "link"):
        assert fit.plot("effect", "x", scale=scale).lines
    pyplot.close("all")


@of_parts
def test_far_and_dependent_columns(name):
    plain = fit_of(name)
    far = fit_of(name, DATA.assign(x=DATA["x"] + 1e6, z=DATA["z"] - 1e5))
    slopes = [j for j, each in enumerate(plain.names) if not ("Intercept" in each or "|" in each)]
    for one, other in ((far, plain), (far.robust(cluster="w"), plain.robust(cluster="w"))):
        assert_allclose(one.coef[slopes], other.coef[slopes], rtol=1e-7)
        assert_allclose(one.se[slopes], other.se[slopes], rtol=1e-6)
    assert_allclose(far.predict(), plain.predict(), rtol=1e-7)
    with pytest.warns(lk.AliasWarning):
        aliased = fit_of(name, terms="x + g + I(2 * x + 1) + offset(o)")
    assert aliased.aliased == ["I(2 * x + 1)"]
    assert_allclose(aliased.se[np.isfinite(aliased.coef)], plain.se, rtol=1e-7)


@of_parts
def test_a_matrix_is_like_a_formula(name):
    response, options = MODELS[name]
    options = {key: "~ ." if key in ("zero", "hurdle") else own for key, own in options.items()}
    fit = lk.glm(DATA[["z", "x"]].to_numpy(), DATA[response].to_numpy(), **options)
    frame = lk.glm(DATA[["z", "x"]], DATA[response], **options)
    named = fit_of(name, terms="z + x")
    for each in (fit, frame):
        assert_allclose(each.coef, named.coef, rtol=1e-7)
        restored = pickle.loads(pickle.dumps(each))
        assert_allclose(restored.predict(DATA[["z", "x"]].to_numpy()), named.predict(), rtol=1e-7)
    assert_allclose(fit.avg_slopes("x1").se, named.avg_slopes("x").se, rtol=1e-6)


@every
def test_many_rows_start_from_a_sample(name):
    once, often = fit_of(name), fit_of(name, pd.concat([DATA] * 40).sort_values(MODELS[name][0]))
    assert_allclose(often.coef, once.coef, rtol=1e-7)
    assert often.loglik == pytest.approx(40 * once.loglik)


def test_a_row_that_is_missing_in_either_part_is_dropped():
    data = DATA.assign(z=DATA["z"].mask(DATA.index < 5))
    fit = fit_of("zero poisson", data, missing="drop")
    assert fit.n_dropped == 5
    assert_allclose(fit.coef, fit_of("zero poisson", DATA[5:]).coef)
    with pytest.raises(lk.InputError, match=r"z\[0\] is missing"):
        fit_of("zero poisson", data)


def test_names_and_the_order_of_text():
    words = np.array(["poor", "fair", "good", "best"])
    data = DATA.assign(rank=words[DATA["rank"]])
    with pytest.raises(lk.InputError, match="classes in order"):
        fit_of("ordinal", data)
    fit = fit_of("ordinal", data.assign(rank=pd.Categorical(data["rank"], words, ordered=True)))
    assert fit.names == ["poor|fair", "fair|good", "good|best", "x", "g[b]", "g[c]"]
    assert_allclose(fit.coef, fit_of("ordinal").coef)
    assert fit_of("hurdle nb").names[3:] == ["g[c]", "hurdle:Intercept", "hurdle:z", "hurdle:x"]


def test_an_empty_class_is_reported_and_left_out():
    data = DATA.assign(rank=pd.Categorical(2 * DATA["rank"], [0, 1, 2, 4, 6], ordered=True))
    with pytest.warns(lk.DataWarning, match="No row has rank = 1"):
        fit = fit_of("ordinal", data)
    assert fit.classes == [0, 2, 4, 6]
    assert_allclose(fit.coef, fit_of("ordinal").coef)


def test_two_ordered_classes_are_a_binomial_fit():
    data = DATA.assign(rank=DATA["rank"] > 1)
    fit, plain = fit_of("ordinal", data), lk.glm("rank ~ x + g + offset(o)", data, "binomial")
    assert_allclose(fit.coef * [-1, 1, 1, 1], plain.coef)
    assert_allclose(fit.robust("hc3").se, plain.robust("hc3").se)


def test_proportional_odds_against_the_larger_model():
    fit = lk.glm("rank ~ x + z", DATA, "ordinal", frequencies="w")
    design, counts = np.column_stack([np.ones(N), -DATA[["x", "z"]]]), DATA["w"].to_numpy()

    def masses(at):
        return np.diff(special.expit(design @ at.reshape(3, 3)), prepend=0, append=1)

    at = np.append(fit.coef[:3], fit.coef[3:].repeat(3))
    slopes = jacobian(lambda p: np.log(masses(p)), at)
    score = counts @ slopes[np.arange(N), DATA["rank"]]
    information = np.einsum("n,nc,nca,ncb->ab", counts, masses(at), slopes, slopes)
    span = np.column_stack([np.eye(9)[:, :6], np.eye(9)[:, 6:].sum(axis=1)])
    expected = [
        score @ each @ np.linalg.solve(each.T @ information @ each, each.T @ score)
        for each in (np.eye(9), span)
    ]
    table = fit.test_proportional_odds()
    assert table["df"].to_dict() == {"all": 4, "x": 2, "z": 2}
    assert_allclose(table["statistic"][:2], expected, rtol=1e-6)
    with pytest.raises(lk.InputError, match="needs family='ordinal'"):
        fit_of("beta").test_proportional_odds()


def test_a_level_in_the_top_class_is_separated():
    data = DATA.assign(rank=DATA["rank"].mask(DATA["g"] == "c", 3))
    with pytest.warns(lk.SeparationWarning):
        fit = fit_of("ordinal", data)
    rest = fit_of("ordinal", data[data["g"] != "c"])
    assert (fit.status, fit.params["g[c]"]) == ("separated", math.inf)
    assert_allclose(fit.coef[:-1], rest.coef)
    assert_allclose(fit.se[:-1], rest.se)
    assert_allclose(fit.predict(data[data["g"] == "c"][:1]), [[0, 0, 0, 1]])
    assert np.isfinite(fit.confint(method="profile", names="g[c]")[0, 0])


def test_a_column_that_orders_the_classes_is_separated():
    with pytest.warns(lk.SeparationWarning):
        fit = lk.glm("y ~ x", {"x": range(1, 10), "y": np.repeat([1, 2, 3], 3)}, "ordinal")
    assert_allclose(fit.coef, np.inf)
    assert fit.loglik == pytest.approx(0)
    assert_allclose(fit.predict({"x": [0, 5, 20]}), np.eye(3))


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
@pytest.mark.parametrize("zero", ["~ 1", "~ g"])
def test_no_excess_zeros_is_the_plain_fit(family, zero):
    data = DATA.assign(count=np.maximum(DATA["count"], DATA.index % 60 > 0))
    fit, plain = lk.glm("count ~ x", data, family, zero=zero), lk.glm("count ~ x", data, family)
    assert (fit.status, fit.params["zero:Intercept"]) == ("boundary", -math.inf)
    assert "no excess zeros" in str(fit)
    assert_allclose(fit.coef[:2], plain.coef)
    assert_allclose(fit.se[:2], plain.se, rtol=1e-7 if family == "poisson" else 0.05)
    assert_allclose(fit.predict(data), plain.predict())
    assert fit.loglik == pytest.approx(plain.loglik)
    assert np.isfinite(fit.confint(method="profile", names="zero:Intercept")[0, 1])


@pytest.mark.parametrize("part", ["zero", "hurdle"])
def test_infinite_theta_is_the_poisson_fit(part):
    rng = np.random.default_rng(0)
    data = DATA.assign(count=rng.binomial(6, special.expit(DATA["x"] / 3)) * (DATA["count"] > 0))
    fit, plain = (fit_of(f"{part} {each}", data) for each in ("nb", "poisson"))
    assert (fit.status, fit.theta) == ("boundary", math.inf)
    assert "Theta is infinite" in str(fit)
    for one, other in ((fit, plain), (fit.robust(), plain.robust())):
        assert_allclose(one.se, other.se, rtol=1e-7)
    assert_allclose(fit.drop1().loc["g", "statistic"], plain.drop1().loc["g", "statistic"])


@pytest.mark.parametrize(
    ("part", "value", "terms", "zeros", "infinite"),
    [
        ("zero", 0, "x", "~ g", {"zero:g[c]": math.inf}),
        ("zero", 0, "x + g", "~ 1", {"g[c]": -math.inf}),
        ("zero", 2, "x", "~ g", {"zero:g[c]": -math.inf}),
        ("hurdle", 0, "x", "~ g", {"hurdle:g[c]": -math.inf}),
        ("hurdle", 1, "x + g", "~ g", {"g[c]": -math.inf, "hurdle:g[c]": math.inf}),
    ],
)
@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_separation_in_either_part(family, part, value, terms, zeros, infinite):
    data = DATA.assign(count=DATA["count"].mask(DATA["g"] == "c", value))
    with pytest.warns(lk.SeparationWarning):
        fit = lk.glm(f"count ~ {terms}", data, family, **{part: zeros})
    assert {name: fit.params[name] for name in fit.infinite} == infinite
    if value < 2:
        rest = lk.glm(f"count ~ {terms}", data[data["g"] != "c"], family, **{part: zeros})
        assert_allclose(fit.se[np.isfinite(fit.coef)], rest.se, rtol=1e-6)
        assert fit.loglik == pytest.approx(rest.loglik)
        assert_allclose(fit.predict()[data["g"] == "c"], value)
    assert np.isfinite(fit.residuals("quantile", rng=0)).all()


def test_a_hurdle_with_logarithmic_counts_has_theta_at_its_limit():
    y = np.repeat([0, 1, 2, 3, 9, 40], [30, 40, 6, 3, 2, 1])
    fit = lk.glm("y ~ 1", {"y": y}, "negative_binomial", hurdle="~ 1")
    series = optimize.minimize_scalar(
        lambda p: -stats.logser.logpmf(y[30:], p).sum(), bounds=(0, 1), options={"xatol": 1e-9}
    )
    assert fit.status == "boundary"
    assert "logarithmic series" in str(fit)
    assert fit.loglik == pytest.approx(stats.bernoulli.logpmf(y > 0, 52 / 82).sum() - series.fun)


def test_the_tweedie_power_has_a_profile_interval():
    fit = fit_of("tweedie", weights="w")
    given = fit_of("tweedie", weights="w", power=fit.power)
    for figure in ("coef", "se", "dispersion", "loglik"):
        assert_allclose(getattr(fit, figure), getattr(given, figure), rtol=1e-8)
    assert fit.aic == pytest.approx(given.aic + 2)
    for limit in fit.power_interval():
        other = fit_of("tweedie", weights="w", power=limit)
        assert 2 * (fit.loglik - other.loglik) == pytest.approx(stats.chi2.ppf(0.95, 1), rel=1e-5)
        assert lk.compare(other, fit)["p_value"].iloc[1] == pytest.approx(0.05, rel=1e-4)


def test_a_power_at_the_edge_is_reported():
    rng = np.random.default_rng(0)
    for y, power, end in ((rng.lognormal(size=N), 1.999, 2), (rng.poisson(2, N), 1.01, 1)):
        fit = fit_of("tweedie", DATA.assign(loss=y), "x")
        assert (fit.status, fit.power) == ("boundary", power)
        assert "edge of its range" in str(fit)
        assert np.isfinite(fit.p_values).all()
        assert end in fit.power_interval()


@pytest.mark.parametrize("seed", range(4))
def test_the_power_of_overdispersed_counts_beats_every_given_one(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=300)
    y = rng.poisson(np.exp(0.5 + 0.3 * x + rng.normal(0, 0.9, 300)))
    given = [lk.glm(x, y, "tweedie", power=power).loglik for power in (1.01, 1.1, 1.2, 1.3)]
    assert lk.glm(x, y, "tweedie").loglik >= max(given) - 1e-6


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("ordinal", {"firth": True}, "firth=True does not go with family='ordinal'"),
        ("ordinal", {"terms": "x - 1"}, "intercept"),
        ("ordinal", {"zero": "~ 1"}, "zero= belongs to"),
        ("ordinal", {"terms": "x + (1 | g)"}, "random or absorbed term does not go with"),
        ("zero nb", {"penalty": 1}, "penalty does not go with zero="),
        ("zero nb", {"hurdle": "~ 1"}, "zero= and hurdle="),
        ("zero nb", {"link": "sqrt"}, "zero= needs the log link"),
        ("zero nb", {"zero": "count ~ x"}, "no response"),
        ("zero nb", {"zero": "~ offset(o)"}, "zero= takes no offset"),
        ("zero nb", {"zero": "~ absent"}, "absent"),
        ("hurdle nb", {"data": DATA.assign(count=DATA["count"] / 2)}, "whole counts"),
        ("tweedie", {"penalty": 1}, "penalty does not go with an estimated Tweedie power"),
    ],
)
def test_what_cannot_work_says_why(name, changes, message):
    with pytest.raises(lk.InputError, match=message):
        fit_of(name, **changes)


@pytest.mark.parametrize("name", ["zero poisson", "hurdle poisson"])
def test_parts_with_no_intercept(name):
    fit = fit_of(name, terms="g - 1", **{name.split()[0]: "~ g - 1"})
    usual = fit_of(name, terms="g", **{name.split()[0]: "~ g"})
    assert fit.loglik == pytest.approx(usual.loglik)
    null = twin(name, np.zeros(7), DATA.assign(o=0.0))[0].sum()
    assert fit.null_deviance == pytest.approx(-2 * null)


@pytest.mark.parametrize("name", ["zero nb", "hurdle nb"])
def test_the_null_model_has_its_own_theta(name):
    data = DATA.assign(w=DATA["w"] - 1, z=DATA["z"].mask(DATA.index < 9))
    fit = fit_of(name, data, "x", weights="w", frequencies="cluster", missing="drop")
    null = fit.update(". ~ 1", data=data[9:], **{name.split()[0]: "~ 1"})
    assert fit.null_deviance == pytest.approx(null.deviance, rel=1e-10)


def test_the_best_of_several_maxima_is_found():
    """A mean that falls with x and extra zeros that rise with it explain the same zeros."""
    found = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=60)
        y = rng.poisson(np.exp(x / 2)) * (rng.random(60) > special.expit(2 * x - 3))

        def loss(b, x=x, y=y):
            odds, own = b[2] + b[3] * x, stats.poisson.logpmf(y, np.exp(b[0] + b[1] * x))
            either = np.where(y == 0, np.logaddexp(odds, own), own)
            return (np.logaddexp(0, odds) - either).sum()

        with warnings.catch_warnings():
            warnings.simplefilter("ignore", lk.SeparationWarning)
            fit = lk.glm("y ~ x", {"x": x, "y": y}, "poisson", zero="~ x")
        ends = [optimize.minimize(loss, [0, 0.3, -3, slope]).fun for slope in (-3, 3)]
        assert -fit.loglik <= min(ends) + 1e-6
        found.append(np.ptp(ends) > 0.1)
        if sum(found) == 3:
            return
    pytest.fail("These data should have several maxima.")


def test_a_tweedie_fit_prints_and_saves_after_its_rows_have_gone(tmp_path):
    DATA.to_parquet(path := tmp_path / "rows.parquet")
    fit = fit_of("tweedie", path, power=1.5)
    path.unlink()
    with pytest.warns(lk.DataWarning, match="needs the rows"):
        assert "Deviance" in str(fit)
    assert math.isnan(pickle.loads(pickle.dumps(fit)).loglik)


@pytest.mark.parametrize("power", [1.0001, 1.02, 1.08, 1.99999])
def test_the_tweedie_loglik_is_at_the_best_dispersion_near_either_end(power):
    y = DATA["count" if power > 1.01 else "loss"]
    fit = fit_of("tweedie", DATA.assign(loss=y), "x", power=power)
    each = [
        lk.Tweedie(fit.predict(), power, d).logpdf(y).sum() for d in np.geomspace(0.1, 1e6, 150)
    ]
    assert max(each) <= fit.loglik < math.inf


def test_a_group_that_lacks_a_middle_class_fails_alone():
    data = DATA[(DATA["g"] != "b") | (DATA["rank"] != 1)]
    with pytest.warns(lk.DataWarning, match="no fit in 1 of the 3"):
        fits = fit_of("ordinal", data, "x", by="g")
    assert "no row of the class 1" in fits.failures["b"]
    assert_allclose(fits.coef[0], fit_of("ordinal", data[data["g"] == "a"], "x").coef)
