"""Smooths where they meet the other features, and their refusals."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import likely as lk
from likely.data.summaries import Counted, Values
from likely.regression.inference.smooth_tests import chi_square_sum_tail
from references import dataset

DATA = dataset("curves.csv")
TERMS = "g + s(x, by=g) + s(hour, bs='cc') + te(z, u, k=4)"


@pytest.fixture(scope="module")
def fit():
    return lk.glm(f"count ~ {TERMS}", DATA, "poisson", exposure="w")


def test_coefficients_are_parametric_and_smooths_keep_their_order(fit):
    assert fit.names == ["Intercept", "g[b]", "g[c]"]
    labels = [*(f"s(x):g[{level}]" for level in "abc"), "s(hour)", "te(z, u)"]
    assert fit.smooths().index.tolist() == labels
    assert fit.edf == pytest.approx(3 + fit.smooths()["edf"].sum())


def test_a_smooth_is_centred_and_is_what_exclude_removes(fit):
    own = fit.smooth_interval("s(hour)", DATA)["fit"].to_numpy()
    rest = fit.predict(DATA, scale="link", exclude="s(hour, bs='cc')")
    assert_allclose(np.asarray(fit.predict(DATA, scale="link") - rest), own, atol=1e-10)
    assert own.mean() == pytest.approx(0, abs=1e-12)


def test_saving_keeps_every_answer(fit, tmp_path):
    fit.save(tmp_path / "fit.json")
    new = DATA.assign(x=DATA["x"] * 1.5)
    for other in (lk.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        assert_allclose(other.predict_interval(new), fit.predict_interval(new), rtol=1e-10)
        assert str(other.summary()) == str(fit.summary())


@pytest.mark.parametrize("source", ["parquet", "dask"])
def test_streams_equal_memory(fit, source, tmp_path):
    if source == "dask":
        data = pytest.importorskip("dask.dataframe").from_pandas(DATA, npartitions=2)
    else:
        DATA.to_parquet(data := tmp_path / "rows.parquet", row_group_size=70)
    other = lk.glm(f"count ~ {TERMS}", data, "poisson", exposure="w")
    assert_allclose(other.predict(DATA), fit.predict(DATA), rtol=1e-3)
    assert_allclose(other._misfit, fit._misfit, rtol=0.02)


def test_frequencies_are_copies_and_missing_rows_are_dropped():
    counts, holed = DATA["w"] - 1, DATA.assign(z=DATA["z"].mask(DATA.index % 9 == 0))
    short = lk.lm(f"y ~ {TERMS}", holed, frequencies=counts, missing="drop")
    long = lk.lm(f"y ~ {TERMS}", holed.loc[holed.index.repeat(counts)].dropna())
    assert_allclose(short.predict_interval(DATA), long.predict_interval(DATA), atol=1e-4)
    assert_allclose(short.smooths(), long.smooths(), atol=1e-3)
    assert np.isnan(short.predict(holed)).sum() == holed["z"].isna().sum()


def test_slopes_are_exact_through_margins_and_multipliers():
    fit = lk.lm("y ~ s(log(z + 1), by=g) + te(x, I(x * z), k=4) + s(u, by=z, bs='ps') + g", DATA)
    for name in "xz":
        up, down = (fit.predict(DATA.assign(**{name: DATA[name] + h})) for h in (1e-6, -1e-6))
        assert fit.avg_slopes(name).value == pytest.approx(np.mean(up - down) / 2e-6, rel=1e-5)
    shifted = fit.model_matrix(DATA.assign(x=DATA["x"] + 1e-6)) - fit.model_matrix(DATA)
    row = np.asarray(shifted).mean(axis=0) / 1e-6
    assert fit.avg_slopes("x").se == pytest.approx(np.sqrt(row @ fit._whole.cov @ row), rel=1e-3)


def test_straight_smooths_need_few_passes():
    rng = np.random.default_rng(0)
    data = dict(zip("xzu", rng.random((3, 5000)), strict=True))
    data["y"] = rng.poisson(np.exp(np.sin(6 * data["x"]) + data["z"]))
    assert lk.glm("y ~ s(x) + s(z) + s(u)", data, "poisson")._maximum.passes <= 16


def test_validation_and_update():
    line = lk.lm("y ~ x", DATA)
    curved = line.update(". ~ . - x + s(x, by=g) + g")
    assert len(curved.update(". ~ . + u").smooths()) == 3
    crash = dataset("mcycle.csv")
    losses = [lk.validate(f"accel ~ {x}", crash, rng=0).test_loss for x in ("times", "s(times)")]
    assert losses[1] < 0.4 * losses[0]


def test_the_summary_names_straight_lines_and_small_bases():
    rng = np.random.default_rng(1)
    x, z = rng.random((2, 2000))
    data = {"x": x, "z": z, "y": np.sin(60 * x) + z + rng.normal(size=2000)}
    assert "too small for s(x)." in lk.lm("y ~ s(x) + s(z)", data).summary()
    assert "too small" not in lk.lm("y ~ s(x, k=80) + s(z)", data).summary()
    assert (
        "a straight line: s(Height)"
        in lk.glm("Volume ~ s(Girth) + s(Height)", dataset("trees.csv"), "gamma", "log").summary()
    )


@pytest.mark.parametrize("basis", ["cr", "ps"])
@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("count", "poisson")])
def test_a_monotone_smooth_is_the_constrained_maximum(basis, response, family):
    fit = lk.glm(f"{response} ~ s(x, bs='{basis}', monotone='decreasing')", DATA, family)
    assert np.diff(fit.predict({"x": np.linspace(-1, 2, 999)}, scale="link")).max() < 1e-9
    design, y = np.asarray(fit.model_matrix()), DATA[response].to_numpy()
    ridge, rises = fit._penalised.ridge, fit._curve(fit._smooths[0]).rises()

    def objective(coef):
        eta = design @ coef
        loss = (y - eta) ** 2 if family == "gaussian" else 2 * (np.exp(eta) - y * eta)
        return (loss.sum() + ridge @ coef**2) / len(y)

    held = {"type": "ineq", "fun": lambda coef: rises @ coef[1:]}
    best = optimize.minimize(objective, 0 * ridge, method="SLSQP", constraints=held, tol=1e-12)
    assert objective(fit._whole.coef) == pytest.approx(best.fun, abs=1e-7)
    assert 0 < fit.edf - 1 < lk.glm(f"{response} ~ s(x, bs='{basis}')", DATA, family).edf - 1


def test_a_monotone_smooth_from_a_file(tmp_path):
    DATA.to_parquet(path := tmp_path / "rows.parquet", row_group_size=70)
    fits = [lk.lm("y ~ u + s(x, monotone='decreasing')", data) for data in (DATA, path)]
    assert_allclose(*(fit.predict(DATA) for fit in fits), atol=1e-5)


def test_monotone_smooths_by_level_beside_groups():
    formula = "count ~ g + s(x, by=g, monotone='decreasing') + s(u, monotone='decreasing')"
    fit = lk.glm(f"{formula} + (1 | site)", DATA, "negative_binomial")
    for label in fit.smooths().index:
        assert np.diff(fit.smooth_interval(label)["fit"]).max() < 1e-9
    assert "flat: s(u)" in fit.summary()


@pytest.mark.parametrize("seed", range(24))
def test_monotone_fits_of_any_shape(seed):
    rng, family = np.random.default_rng(seed), ["gaussian", "binomial", "poisson"][seed % 3]
    x = rng.beta(1, 2, 300)
    eta = rng.normal() * np.sin(rng.uniform(0, 9) * x) + rng.choice([0, 2]) * (x > 0.4)
    y = [rng.normal(eta, 0.2), 1 * (rng.logistic(size=300) < eta), rng.poisson(np.exp(eta))]
    options = f"k={rng.choice([5, 10, 60])}, bs='{rng.choice(['cr', 'ps'])}'"
    fit = lk.glm(f"y ~ s(x, {options}, monotone='increasing')", {"x": x, "y": y[seed % 3]}, family)
    assert np.diff(fit.smooth_interval()["fit"]).min() > -1e-12
    assert fit.deviance <= fit.null_deviance + 1e-6


@pytest.mark.parametrize("line", ["I(0 * x + 3)", "I(0 * x)", "I(2 * x)"])
def test_a_response_that_is_a_straight_line(line):
    fit = lk.lm(f"{line} ~ s(x)", DATA)
    assert_allclose(fit.residuals(), 0, atol=1e-9)
    assert "perfect" in fit.summary()


@pytest.mark.parametrize("count", [1, 2, 9, 60])
@pytest.mark.parametrize("x", [1e-4, 0.7, 12, 300])
def test_tails_of_sums_of_squares(count, x):
    weights = np.full(count, 0.5)
    assert chi_square_sum_tail(weights, x) == pytest.approx(stats.chi2.sf(2 * x, count), 1e-6, 0)
    for df in (1, 40):
        expected = stats.f.sf(2 * x / count, count, df)
        assert chi_square_sum_tail(weights, x, df) == pytest.approx(expected, 1e-6, 0)


def test_the_sample_of_distinct_values_ignores_batches():
    x = np.random.default_rng(0).integers(20_000, size=50_000) / 7
    whole = Values(lambda work, merge: work(Counted(x))).distinct_sample(3000)
    split = Values(lambda work, merge: merge(work(Counted(x[:999])), work(Counted(x[999:]))))
    assert np.array_equal(split.distinct_sample(3000), whole)
    assert stats.kstest(whole, stats.uniform(0, 20_000 / 7).cdf).pvalue > 0.01


@pytest.mark.parametrize("count", [1, 24, 25, 5000, 65_536, 200_001])
def test_distinct_values_are_those_of_numpy(count):
    rng = np.random.default_rng(count)
    clustered = np.where(rng.random(count) < 0.9, 1 + 1e-9 * rng.random(count), -1e300)
    for x in (rng.standard_cauchy(count), rng.normal(size=count).round(), clustered):
        values = Values(lambda work, merge, x=x: work(Counted(x)))
        assert np.array_equal(values.distinct_sample(1 << 21), np.unique(x))


def test_the_figure_draws_each_smooth(fit):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    panels = fit.plot("smooths")
    assert [ax.get_xlabel() for ax in panels] == ["x", "hour", "z"]
    assert_allclose(panels[1].lines[0].get_ydata(), fit.smooth_interval("s(hour)")["fit"])
    pyplot.close("all")


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("s(w)", "4 distinct values, too few for k=10"),
        ("te(x, w)", "too few for k=5"),
        ("s(x, z)", r"write te\(x, z\)"),
        ("s(x, bs='tp')", "bs must be"),
        ("s(x, k=2)", "k must be"),
        ("s(g)", "g"),
        ("s(x):g", "by=g"),
        ("I(2 * s(x))", "term of its own"),
        ("(s(x) | g)", "cannot be in"),
        ("s(x, by='g')", "must be a column"),
        ("s(x, bs='cc', monotone='increasing')", "exclude each other"),
        ("x + s(x, monotone='increasing')", "aliased"),
        ("s(x, knots=[0, 0.5])", "must span"),
        ("s(log(x - 0.5))", "NaN"),
    ],
)
def test_refusals(terms, message):
    with pytest.raises(lk.InputError, match=message):
        lk.lm(f"y ~ {terms}", DATA)


def test_a_smooth_that_separates_the_responses_says_so():
    x = np.random.default_rng(0).random(900)
    with pytest.warns(lk.SeparationWarning, match="only their penalty"):
        fit = lk.glm("y ~ s(x)", {"x": x, "y": 1 * (abs(x - 0.5) > 0.2)}, "binomial")
    assert "p-values mean nothing" in " ".join(str(fit.summary()).split())
