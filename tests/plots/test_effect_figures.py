"""The figures of effects and tariffs, and the keywords that all figures take."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import same_color
from matplotlib.figure import Figure
from pytest import approx  # noqa: PT013

import likely as lk

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {"x": RNG.uniform(1, 9, 3000), "g": RNG.choice(list("abb"), 3000), "t": RNG.uniform(1, 2, 3000)}
)
DATA["y"] = RNG.poisson(DATA["t"] * np.exp(DATA["x"] / 4 - 3))
FIT = lk.glm("y ~ x * g", DATA, "poisson", exposure="t")
PLAIN = lk.glm("y ~ g", DATA, "poisson", exposure="t")


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_an_interaction_has_a_curve_for_each_level(ax):
    FIT.plot("effect", "x", by="g", ax=ax)
    assert legend(ax) == ["g = a", "g = b"]
    for line, level in zip(ax.lines, "ab", strict=True):
        assert line.get_ydata() == approx(FIT.predict({"x": line.get_xdata(), "g": level, "t": 1}))
    lines = FIT.plot("effect", "g", by="x", ax=Figure().subplots()).lines
    quartile = DATA["x"].quantile(0.75, interpolation="lower")
    assert lines[2].get_ydata() == approx(FIT.predict({"x": quartile, "g": list("ab"), "t": 1}))


def test_a_loaded_fit_draws_what_needs_no_rows(ax):
    loaded = pickle.loads(pickle.dumps(FIT))
    x, mean = loaded.plot("effect", "x", {"x": [2, 5]}, ax=ax).lines[0].get_data()
    assert [x[0], x[-1], *mean] == approx([2, 5, *FIT.predict({"x": x, "g": "a", "t": 1})])
    with pytest.raises(lk.InputError, match="Give at= a value for 'x'"):
        loaded.plot("effect", "g")
    with pytest.raises(lk.InputError, match="two ends"):
        loaded.plot("effect", "x")
    banded = pickle.loads(pickle.dumps(lk.glm("y ~ cut(x, [0, 4, 9]) + g", DATA, "poisson")))
    for column, rows in (("x", {"x": [1, 5], "g": "a"}), ("g", {"x": 1, "g": list("ab")})):
        drawn = banded.plot("effect", column, ax=Figure().subplots())
        assert drawn.lines[0].get_ydata() == approx(banded.predict(rows))


def test_binned_residuals(ax):
    x, errors = FIT.plot("binned_residuals", "x", bins=10, ax=ax).lines[0].get_data()
    rows = DATA.assign(error=FIT.residuals("response"), mean=FIT.predict())
    bins = rows.groupby(pd.qcut(DATA["x"], 10), observed=True)[["x", "error", "mean"]].mean()
    assert np.c_[x, errors] == approx(bins[["x", "error"]].to_numpy())
    top = ax.collections[0].get_paths()[0].vertices[:, 1].max()
    assert top == approx(1.96 * np.sqrt(bins["mean"].max() / 300))
    assert FIT.plot(ax=Figure().subplots()).get_title() == "Binned residuals"


def test_a_forest_of_ratios(ax):
    ratios = FIT.avg_comparisons("x", "ratio", by="g")
    ratios.plot(ax=ax)
    assert (ax.get_xscale(), [t.get_text() for t in ax.get_yticklabels()]) == ("log", ["a", "b"])
    ends = np.array(ax.collections[0].get_segments())[..., 0]
    assert ends == approx(np.c_[ratios.lower, ratios.upper])


def test_the_figures_of_a_tariff_show_its_tables(ax):
    table = PLAIN.relativities("g")
    assert PLAIN.plot("relativities", "g", ax=ax).lines[0].get_ydata() == approx(table.iloc[:, 1])
    assert [bar.get_height() for bar in ax.figure.axes[1].patches] == approx(table["weight"])
    table = FIT.calibration(DATA)
    lines = FIT.plot("lift", DATA, ax=Figure().subplots()).lines
    assert np.transpose([line.get_ydata() for line in lines]) == approx(table.iloc[:, :0:-1].values)
    x, y = FIT.plot("lorenz", ax=Figure().subplots()).lines[0].get_data()
    assert len(x) <= 2001
    assert 1 - 2 * np.trapezoid(y, x) == approx(FIT.evaluate().gini, abs=1e-3)


def test_double_lift_sorts_by_the_ratio(ax):
    ours, theirs, actual = (
        line.get_ydata() for line in FIT.plot("double_lift", PLAIN, ax=ax).lines
    )
    weights = np.array([bar.get_height() for bar in ax.figure.axes[1].patches])
    assert (np.diff(ours / theirs) > 0).all()
    assert [weights @ ours, weights @ theirs, weights @ actual] == approx([DATA["y"].sum()] * 3)
    with pytest.raises(lk.InputError, match="different rows"):
        FIT.plot("double_lift", lk.glm("y ~ g", DATA[:99], "poisson"))


def test_colour_label_and_title(ax):
    FIT.plot("effect", ax=ax, color="purple", label="_$new")
    FIT.robust().plot("effect", ax=ax, color="teal", label="robust", title="$x^$")
    assert (legend(ax), ax.get_title()) == (["_$new", "robust"], "$x^$")
    assert same_color([line.get_color() for line in ax.lines], ["purple", "teal"])
    assert same_color(ax.collections[1].get_facecolor()[0][:3], "teal")
    ax.figure.draw_without_rendering()
    grid = FIT.plot(ax=Figure().subplots(2, 2), title="All", color="red")
    assert grid[0, 0].figure.get_suptitle() == "All"
    with pytest.raises(lk.InputError, match="no colour"):
        FIT.plot("effect", color="plaid")
    for name in lk.plots.__all__:
        assert {"color", "label", "title"} <= set(
            inspect.signature(getattr(lk.plots, name)).parameters
        )


def test_axes_take_the_names_of_columns():
    def names(result):
        ax = result.plot(ax=Figure().subplots())
        return ax.get_xlabel(), ax.get_ylabel()

    assert names(lk.Gamma.fit(DATA["t"]))[0] == names(lk.Gamma.fit("t", data=DATA))[0] == "t"
    assert names(lk.monotone_binomial(DATA["t"], DATA["y"] > 0))[0] == "t"
    assert names(lk.smooth_counts(DATA["x"].rename("age"), DATA["y"], df=2)) == ("age", "y")
