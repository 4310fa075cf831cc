"""Offsets in effects, and text that has to be read."""

from itertools import pairwise

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

import likely as lk
from likely.regression.inference import profiles

RATES = {"x": [1, 1, 2, 2, 3, 3], "t": [10, 30, 5, 15, 20, 20], "y": [1, 3, 2, 2, 9, 11]}


def overlap(ax, texts):
    ax.figure.draw_without_rendering()
    return any(a.overlaps(b) for a, b in pairwise(text.get_window_extent() for text in texts))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + offset(log(t))", {}),
        ("y ~ x", {"exposure": "t"}),
        ("y ~ x", {"offset": np.log(RATES["t"])}),
    ],
)
def test_an_effect_shows_rates_however_the_exposure_came(formula, options):
    fit = lk.glm(formula, RATES, "poisson", **options)
    ax = fit.plot("effect")
    x, mean = ax.lines[0].get_data()
    assert mean == approx(np.exp(fit.coef[0] + fit.coef[1] * x))
    assert np.asarray(ax.collections[-1].get_offsets())[:, 1] == approx([0.1, 0.2, 0.5])


def test_an_offset_that_is_also_a_predictor_keeps_a_typical_value():
    fit = lk.glm("y ~ x + t + offset(log(t))", RATES, "poisson")
    assert fit.plot("effect").get_title() == "At t = 15"


def test_forty_years_are_all_named_without_commas():
    years = np.arange(1990, 2030).repeat(3)
    fit = lk.lm(
        "y ~ C(year) + x", {"year": years, "x": np.cos(years * np.arange(120)), "y": years % 7}
    )
    assert fit.plot("effect", "x", {"year": 2021}).get_title() == "At year = 2021"
    named = lk.lm("y ~ g", {"g": [f"year {y}" for y in years], "y": np.cos(np.arange(120))})
    ax = named.plot("effect")
    assert len(ax.get_xticklabels()) == 40
    assert not overlap(ax, ax.get_xticklabels())


def test_small_leverages_have_room():
    x, y = np.random.default_rng(0).random((2, 20_000))
    ax = lk.lm(x, y).plot()[1, 1]
    assert not overlap(ax, ax.get_xticklabels())


def test_a_far_point_is_counted_beside_the_name_of_its_histogram():
    points = np.vstack([np.random.default_rng(0).random((200, 2)), [1.4, 1.4]])
    ax = lk.distance_concentration(points).plot()
    assert ax.get_legend().get_texts()[0].get_text().startswith("nearest (1 more, to")
    assert not ax.texts


def test_only_the_coefficients_drawn_are_profiled(monkeypatch, ax):
    fit = lk.glm("y ~ x + t", RATES, "poisson")
    want, profiled, solve = fit.confint(method="profile")[2], set(), profiles._solve
    monkeypatch.setattr(profiles, "_solve", lambda f, j, *a: profiled.update(j) or solve(f, j, *a))
    lk.plots.coefficients(fit, ["t"], method="profile", ax=ax)
    assert ax.collections[0].get_segments()[0][:, 0] == approx(want)
    assert profiled == {2}


@pytest.mark.filterwarnings("ignore::likely.SeparationWarning")
def test_infinite_losses_are_marked_on_a_learning_curve():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    data = {"x": x, "y": 4 * x > rng.logistic(size=200)}
    curve = lk.learning_curve("y ~ x", data, family="binomial", sizes=[6, 100, 180], rng=0)
    ax = curve.plot()
    assert ax.lines[-1].get_xdata().tolist() == [6]
    assert curve.test_loss[1:].max() < ax.get_ylim()[1] < 1


@pytest.mark.parametrize("term", ["C(pmin(x, 3))", "C(x %% 2)", "x + C(x * t > 20)"])
def test_a_number_that_makes_a_factor_is_drawn_at_values_that_occur(ax, term):
    data = {"x": np.arange(60) % 6, "t": np.arange(60) % 7 + 1, "y": np.arange(60) % 11}
    fit = lk.glm(f"y ~ {term}", data, "poisson")
    x, mean = fit.plot("effect", "x", ax=ax).lines[0].get_data()
    assert x.tolist() == list(range(6))
    assert mean == approx(fit.predict({"x": x, "t": 4}))
