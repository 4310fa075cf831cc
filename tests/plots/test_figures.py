"""What each figure draws, read back from its artists."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from pytest import approx  # noqa: PT013
from scipy import stats

import likely as lk
from likely.regression.inference.inputs import Inputs
from references import dataset

RNG = np.random.default_rng(0)
X = RNG.uniform(1, 10, 300)
FRAME = pd.DataFrame(
    {"x": X, "g": RNG.choice(["a", "b", "b", "c"], 300), "t": RNG.uniform(1, 3, 300)}
)
FRAME["y"] = RNG.poisson(np.exp(0.2 * X) * FRAME["t"])
FIT = lk.glm("y ~ x + g", FRAME, "poisson", exposure="t")
DEGREES = {degree: f"y ~ poly(x, {degree})" for degree in (3, 1, 2)}


def points(ax):
    return np.asarray(ax.collections[0].get_offsets())


def words(ax):
    return [text.get_text() for text in ax.findobj(Text)]


def test_matplotlib_loads_only_on_use():
    script = "import likely, sys; assert 'matplotlib' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_diagnostics_show_the_fits_own_numbers():
    (residuals, _), (spread, leverage) = FIT.plot()
    pearson, hat = FIT.residuals("pearson"), FIT.leverage()
    assert points(residuals) == approx(np.c_[FIT.predict(scale="link"), pearson])
    assert points(spread)[:, 1] == approx(np.abs(pearson) / np.sqrt(1 - hat))
    assert points(leverage)[:, 0] == approx(hat)
    assert {int(t.get_text()) for t in leverage.texts} == set(FIT.cooks_distance().argsort()[-3:])


@pytest.mark.parametrize("family", ["gaussian", "poisson", "binomial", "multinomial", "gamma"])
def test_the_qq_plot_of_a_true_model_is_straight(ax, family):
    rng = np.random.default_rng(0)
    x = rng.random(250_000)
    y = {
        "gaussian": lambda: x + 3 * rng.normal(size=len(x)),
        "poisson": lambda: rng.poisson(np.exp(x)),
        "binomial": lambda: x > rng.logistic(size=len(x)),
        "multinomial": lambda: (np.outer(x, [0, 1, 2]) + rng.gumbel(size=(len(x), 3))).argmax(1),
        "gamma": lambda: rng.gamma(4, 1 / (1 + x)),
    }[family]()
    expected, seen = lk.glm(x, y, family).plot("qq", ax=ax).lines[0].get_data()
    assert seen[abs(expected) < 3] == approx(expected[abs(expected) < 3], abs=0.1)


def test_thinning_keeps_an_outlier_and_names_its_row():
    rng = np.random.default_rng(1)
    x = rng.normal(size=300_000)
    y = x + rng.normal(size=len(x))
    x[77_777], y[77_777], y[5] = 1, 13, np.nan
    fit = lk.lm("y ~ x", {"x": x, "y": y}, missing="drop")
    (residuals, qq), (_, leverage) = fit.plot()
    assert len(points(residuals)) < 11_000
    assert residuals.collections[0].get_array().sum() == fit.nobs
    assert np.isin(points(residuals)[:, 1], fit.residuals("pearson")).all()
    assert [points(residuals)[:, 1].max(), qq.lines[0].get_ydata().max()] == approx([12, 12], 0.01)
    assert "77777" in words(leverage)


def test_data_in_batches_draw_as_they_do_in_memory(ax):
    streamed = lk.glm("y ~ x + g", lambda: (FRAME[:99], FRAME[99:]), "poisson", exposure="t")
    for ours, theirs in zip(streamed.plot().flat, FIT.plot().flat, strict=True):
        assert ours.dataLim.bounds == approx(theirs.dataLim.bounds)
    want = FIT.plot("effect").lines[0].get_xydata()
    assert streamed.plot("effect", ax=ax).lines[0].get_xydata() == approx(want)


def test_coefficients(ax):
    FIT.plot("coefficients", level=0.9, ax=ax)
    assert [tick.get_text() for tick in ax.get_yticklabels()] == FIT.names[1:]
    assert np.array(ax.collections[0].get_segments())[..., 0] == approx(FIT.confint(0.9)[1:])
    wide = RNG.normal(size=(300, 80))
    many = lk.lm(wide, wide[:, 70] + RNG.normal(size=300)).plot("coefficients")
    assert len(many.get_yticklabels()) == 30
    assert "x70" in words(many)


def test_an_effect_is_the_prediction_at_typical_values(ax):
    x, mean = FIT.plot("effect", "x", ax=ax).lines[0].get_data()
    want = FIT.predict_interval(pd.DataFrame({"x": x, "g": "b", "t": 1}))
    assert [x[0], x[-1], *mean] == approx([X.min(), X.max(), *want["fit"]])
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert [band.min(), band.max()] == approx([want["lower"].min(), want["upper"].max()])
    levels = FIT.plot("effect", "g", {"x": 2, "t": 3}).lines[0].get_ydata()
    assert levels == approx(FIT.predict(pd.DataFrame({"x": 2, "g": list("abc"), "t": 3})))


@pytest.mark.parametrize(
    "fit",
    [
        lambda: lk.glm(np.c_[X, FRAME["t"]], FRAME["y"], "poisson", offset=np.log(X)),
        lambda: lk.glm(pl.from_pandas(FRAME[["x", "g"]]), FRAME["y"], penalty=0.1),
        lambda: lk.glm("y ~ x * big + offset(log(t))", FRAME.assign(big=X > 4), "poisson"),
        lambda: lk.glm("g ~ x", FRAME, "multinomial"),
        lambda: lk.glm("y ~ x + C(k)", FRAME.assign(k=X // 4), weights=np.arange(300) % 3),
    ],
)
def test_every_input_of_every_kind_of_model_has_an_effect(fit):
    fit = fit()
    for column in Inputs(fit._model).columns:
        ax = fit.plot("effect", column, ax=Figure().subplots())
        assert np.isfinite(ax.lines[0].get_ydata()).all()


def test_a_dose_response_curve(ax):
    worms = dataset("budworm.csv").query("sex == 'M'").assign(dose=lambda w: 2.0 ** w["ldose"])
    fit = lk.glm("numdead ~ log(dose)", worms, "binomial", trials="total")
    fit.plot("dose_response", p=0.75, ax=ax)
    assert ax.get_xscale() == "log"
    assert ax.lines[-1].get_xydata()[0] == approx([fit.dose("dose", 0.75).value, 0.75])
    assert np.asarray(ax.collections[1].get_offsets())[:, 1] == approx(worms["numdead"] / 20)


@pytest.mark.parametrize(
    "fit",
    [
        lambda: lk.glm(X[:12], [0, 1, 1, 0, 1, 0, 0, 0, 1, 1, 0, 0], "binomial"),
        lambda: lk.lm(X, FRAME["y"]),
        lambda: lk.Gamma.fit(X[:6]),
        lambda: lk.Bernoulli.fit([0, 0, 0, 1]),
        lambda: lk.mle(lambda p: lk.Cauchy(p["a"], 1).loglik(X[:4]), {"a": 3}),
    ],
)
def test_a_profile_crosses_its_line_at_the_profile_limits(ax, fit):
    fit = fit()
    x, height = fit.plot("profile", ax=ax).lines[0].get_data()
    assert np.interp(fit.confint(method="profile")[-1], x, height) == approx(-1.92, abs=0.03)


@pytest.mark.filterwarnings("ignore::likely.SeparationWarning", "ignore::likely.AliasWarning")
def test_separated_aliased_and_exact_fits():
    data = {"x": [0, 0, 0, 0, 1, 1, 1], "z": [1, 2, 3, 4, 1, 2, 3], "y": [0, 1, 0, 1, 1, 1, 1]}
    fit = lk.glm("y ~ x + z + I(2 * z)", data, "binomial")
    assert {"∞ →", "no estimate"} <= set(words(fit.plot("coefficients")))
    assert "without 3 separated" in fit.plot()[0, 0].get_title()
    assert (np.diff(fit.plot("profile", "x").lines[0].get_ydata()) > 0).all()
    for exact in (lk.lm([1, 2], [3, 5]), lk.lm("y ~ 1", data), lk.glm([0, 1], [0, 1], "binomial")):
        exact.plot()[0, 0].figure.draw_without_rendering()


def test_a_fitted_density_with_weights():
    weights = np.arange(300) % 4
    fit = lk.Gamma.fit(X, weights)
    density, qq = fit.plot()
    heights, edges, _ = density.patches[0].get_data()
    assert heights == approx(np.histogram(X, edges, weights=weights, density=True)[0])
    x, curve = density.lines[0].get_data()
    assert curve == approx(stats.gamma(fit.coef[0], scale=fit.coef[1]).pdf(x))
    assert qq.lines[0].get_ydata() == approx(np.sort(X[weights > 0]))


def test_censored_data_show_kaplan_and_meiers_curve(ax):
    lost = np.arange(300) % 3 == 0
    x, share = lk.Weibull.fit(X, censored=lost).plot(ax=ax).lines[0].get_data()
    assert share == approx(stats.ecdf(stats.CensoredData.right_censored(X, lost)).sf.evaluate(x))


@pytest.mark.parametrize("kind", [int, np.uint8, np.float32, bool])
@pytest.mark.parametrize("size", [1, 40, 5000])
def test_samples_of_any_type_and_size(kind, size):
    counts = np.random.default_rng(size).poisson(3, size).astype(kind)
    for weights in (None, np.arange(size, dtype=np.int32) % 3 + 1):
        density, qq = lk.Poisson.fit(counts, weights).plot(ax=Figure().subplots(2))
        heights, edges, _ = density.patches[0].get_data()
        assert heights == approx(
            np.histogram(counts * 1.0, edges, weights=weights, density=True)[0]
        )
        assert set(qq.lines[0].get_ydata()) == set(counts * 1.0)


def test_far_values_are_counted_at_the_margin(ax):
    lk.Cauchy.fit(np.hstack([X, [1e6, 2e6]])).plot(ax=ax)
    assert ax.get_xlim()[1] < 40
    assert "2 more, to 2e+06 →" in words(ax)


def test_prior_and_posterior(ax):
    prior, posterior = lk.conjugate(lk.Bernoulli, lk.Beta(2, 2)).update([1, 1, 0]).plot(ax=ax).lines
    assert prior.get_ydata() == approx(stats.beta(2, 2).pdf(prior.get_xdata()))
    assert posterior.get_ydata() == approx(stats.beta(4, 3).pdf(posterior.get_xdata()))


@pytest.mark.parametrize(
    "test",
    [
        lambda: lk.permutation_test(X[:20], X[20:50], alternative="greater", rng=0),
        lambda: lk.permutation_test(X[:6], X[6:12], "rank_sum", "greater", resamples="exact"),
        lambda: lk.energy_test(X[:20], X[20:50], resamples=9999, rng=0),
        lambda: lk.independence_test(X[:20], X[20:40], resamples=9999, rng=0),
    ],
)
def test_the_tail_of_a_null_is_the_p_value(ax, test):
    test = test()
    heights, edges, _ = test.plot(ax=ax).patches[0].get_data()
    assert ax.lines[0].get_xdata()[0] == test.statistic
    assert heights @ np.diff(edges) == approx(1, abs=0.02)
    assert np.mean(test.null >= test.statistic) == approx(test.p_value, abs=0.04)


@pytest.mark.parametrize("increasing", [True, False])
def test_a_long_monotone_curve_keeps_its_shape(ax, increasing):
    x = np.arange(50_000)
    fit = lk.monotone_binomial(x, (x * x)[:: 1 if increasing else -1], 2.5e9, increasing)
    corners = fit.plot(ax=ax).lines[0].get_data()
    assert len(corners[0]) <= 2000
    assert np.interp(x, *corners) == approx(fit.prob, abs=0.002)


def test_curves_of_learning():
    chosen = lk.select(DEGREES, FRAME, rng=0)
    _, test, best = chosen.plot().lines
    assert test.get_xydata() == approx(np.array([[d, chosen[d].test_loss] for d in (1, 2, 3)]))
    assert best.get_xdata()[0] == chosen.best
    assert chosen[1].plot().lines[2].get_ydata() == approx(chosen[1].table()["test_loss"])
    curve = lk.learning_curve(DEGREES[1], FRAME, sizes=[20, 90], rng=0)
    assert curve.plot().lines[0].get_ydata() == approx(curve.train_loss)
    parts = {d: lk.bias_variance(f, FRAME, repeats=10, rng=0) for d, f in DEGREES.items()}
    lines = lk.plots.bias_variance(parts).lines
    assert lines[0].get_ydata() + lines[1].get_ydata() == approx(
        [parts[d].total for d in (1, 2, 3)]
    )
    assert parts[1].plot().patches[-1].get_height() == parts[1].total
    model = lk.knn_regressor(X, FRAME["y"])
    assert model.plot().lines[0].get_ydata() == approx(model.losses)
    drawn = lk.sampling_distribution(np.mean, lk.Normal(0, 2), 16, "loc", repeats=500, rng=0)
    x, bound = drawn.plot().lines[1].get_data()
    assert bound == approx(stats.norm(0, 0.5).pdf(x))


def test_a_penalty_path(ax):
    path = lk.glm_path("y ~ x + g", FRAME, folds=3, rng=0)
    assert path.plot(ax=ax).lines[0].get_xydata() == approx(np.c_[path.penalties, path.coefs[:, 1]])
    loss, chosen = path.plot("penalty_loss").lines
    assert [*loss.get_ydata(), chosen.get_xdata()[0]] == approx(
        [*path.test_loss, path.best.penalty]
    )


def test_distance_concentration(ax):
    result = lk.distance_concentration(RNG.normal(size=(100, 50)))
    nearest, farthest = (bars.get_data().edges for bars in result.plot(ax=ax).patches)
    assert [nearest[0], farthest[-1]] == approx([result.nearest.min(), result.farthest.max()])
    curve = lk.curse_of_dimensionality(n=30, dimensions=[2, 10], rng=0)
    assert curve.plot().lines[0].get_ydata() == approx(curve.ratios["euclidean"])


def test_users_text_stays_text():
    name, levels = r"$\bad{$", np.array(["_hidden", "$x^$", "two\nlines"])
    data = {name: X, "_g": levels[np.arange(300) % 3], "$y_$": levels[RNG.integers(3, size=300)]}
    classes = lk.glm({name: X, "_g": data["_g"]}, data["$y_$"], "multinomial")
    chosen = lk.select({name: "y ~ x", "_b": "y ~ 1"}, FRAME)
    path = lk.glm_path({name: X, "_g": data["_g"]}, FRAME["y"])
    for ax, wanted in [
        (classes.plot("effect"), {name, "_hidden", "$x^$", r"two\nlines"}),
        (classes.plot("effect", "_g"), {"_g", "$x^$"}),
        (classes.plot("coefficients"), {f"_hidden:{name}"}),
        (classes.plot("profile", f"_hidden:{name}"), {f"_hidden:{name}"}),
        (path.plot(), {name, "_g[_hidden]"}),
        (chosen.plot(), {name, "_b"}),
    ]:
        # As mathtext, these names would not parse.
        ax.figure.draw_without_rendering()
        assert wanted <= set(words(ax))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: FIT.plot("efect"), "Did you mean 'effect'"),
        (lambda: FIT.plot("effect", "X"), "Did you mean 'x'"),
        (lambda: FIT.plot("effect", "x", {"g": "z"}), "has not seen"),
        (lambda: FIT.plot("dose_response"), "binomial"),
        (lambda: FIT.plot("qq", ax=3), "ax must be"),
        (lambda: FIT.plot(ax=Figure().subplots(2)), "one Axes or 4"),
        (lambda: FIT.robust().plot("profile"), "sandwich"),
        (lambda: pickle.loads(pickle.dumps(FIT)).plot(), "rows of the fit"),
        (lambda: pickle.loads(pickle.dumps(lk.Gamma.fit(X))).plot(), "rows of the fit"),
        (lambda: lk.Normal([0, 1], 1).plot(), "one distribution"),
        (lambda: lk.glm_path(X, FRAME["y"]).plot("penalty_loss"), "folds=10"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(lk.InputError, match=message):
        call()


@pytest.mark.parametrize("name", lk.plots.__all__)
def test_each_figure_refuses_what_it_cannot_draw(name):
    with pytest.raises(lk.InputError, match="needs .* given a ndarray"):
        getattr(lk.plots, name)(*[X] * (2 if name in ("double_lift", "relativities") else 1))


def test_smoothed_counts_are_drawn_as_rates_under_their_curve(ax):
    ages, years = np.arange(40.0, 90), np.linspace(3000, 500, 50)
    deaths = np.random.default_rng(0).poisson(years * 5e-5 * np.exp(0.09 * ages))
    smooth = lk.smooth_counts(ages, deaths, exposure=years)
    x, y = smooth.plot(ax=ax).lines[0].get_data()
    assert y == approx(smooth.predict(x))
    assert np.asarray(ax.collections[-1].get_offsets()) == approx(np.c_[ages, deaths / years])
    assert ax.get_ylabel() == "Rate"
