"""Absorbed fixed effects against fereg. Both sides read a pandas frame and give standard errors."""

import time

import fereg
import numpy as np
import pandas as pd
import pytest

import likely as lk
from conftest import best_time, extra_megabytes
from outcomes import THREADS

COVARIATES = "x1 + x2 + x3"


def panel(hard, workers=150_000, firms=6_000, years=8):
    """In a hard panel a worker moves one year in twenty, and only to a nearby firm."""
    rng = np.random.default_rng(0)
    shape, n = (workers, years), workers * years
    if hard:
        steps = (rng.random(shape) < 0.05) * rng.choice([-2, -1, 1, 2], shape)
        firm = (rng.integers(0, firms, (workers, 1)) + steps.cumsum(axis=1)).clip(0, firms - 1)
    else:
        firm = rng.integers(0, firms, shape)
    worker, year = np.indices(shape).reshape(2, -1)
    data = pd.DataFrame({"worker": worker, "year": year, "firm": firm.ravel()})
    effects = sum(rng.normal(0, 0.4, data[name].max() + 1)[data[name]] for name in data)
    x = rng.normal(size=(3, n)) + effects / 2
    eta = [0.3, -0.2, 0.1] @ x + effects
    return data.assign(
        x1=x[0],
        x2=x[1],
        x3=x[2],
        job=pd.Categorical(rng.integers(0, 200, n)),
        count=rng.poisson(np.exp(eta)),
        wage=eta + rng.normal(size=n),
        event=1 * (rng.logistic(size=n) < eta),
    )


def gravity(countries=150, years=30):
    rng = np.random.default_rng(0)
    origin, target, year = np.indices((countries, countries, years)).reshape(3, -1)
    eta = rng.normal(1, 1, (countries, countries))[origin, target]
    for side in (origin, target):
        eta += rng.normal(0, 0.7, (countries, years))[side, year]
    pact = 1.0 * (year > rng.integers(0, 3 * years, (countries, countries))[origin, target])
    tariff = rng.normal(size=len(eta))
    trade = rng.poisson(np.exp(eta + 0.3 * pact - 0.2 * tariff))
    columns = {"origin": origin, "target": target, "year": year, "pact": pact, "tariff": tariff}
    return pd.DataFrame(columns | {"trade": trade})[origin != target]


def agree(ours, theirs):
    count = min(len(ours.coef), 2)
    return np.allclose(ours.coef[:count], theirs.coef()[ours.names[:count]], 0, 1e-6)


def compete(race, problem, formula, data, family):
    peer = {
        "gaussian": lambda: fereg.feols(formula, data, nthreads=THREADS),
        "poisson": lambda: fereg.fepois(formula, data, nthreads=THREADS),
        "binomial": lambda: fereg.feglm(formula, data, family="logit", nthreads=THREADS),
    }[family]
    title, headline = f"Absorbed: {problem}", problem.startswith("Poisson, hard")
    race(title, lambda: lk.glm(formula, data, family), {"fereg": peer}, agree, 2, None, headline)


@pytest.mark.parametrize(
    ("problem", "hard", "formula", "family"),
    [
        ("Poisson, firms at random", False, "count ~ {} | worker + year + firm", "poisson"),
        ("Poisson, hard", True, "count ~ {} | worker + year + firm", "poisson"),
        ("Least squares, hard", True, "wage ~ {} | worker + year + firm", "gaussian"),
        ("Logit, workers and years", False, "event ~ {} | worker + year", "binomial"),
    ],
)
def test_panel(race, problem, hard, formula, family):
    compete(race, f"{problem}, 1.2M rows", formula.format(COVARIATES), panel(hard), family)


def test_categorical_covariate(race):
    """fereg holds and demeans a column for each level, so it runs only once."""
    formula, data = f"event ~ {COVARIATES} + job | worker + year", panel(False)
    start = time.perf_counter()
    theirs = fereg.feglm(formula, data, family="logit", nthreads=THREADS)
    peers = {"fereg": time.perf_counter() - start}

    def ours():
        return lk.glm(formula, data, "binomial")

    assert agree(ours(), theirs)
    race("Absorbed: Logit with a covariate of 200 levels, 1.2M rows", ours, peers, None, 2)


def test_gravity(race):
    formula = "trade ~ pact + tariff | origin^target + origin^year + target^year"
    compete(race, "Gravity, three paired factors, 670k rows", formula, gravity(), "poisson")


def test_ten_times_the_rows_and_levels(record, tmp_path):
    formula, seconds, megabytes = f"count ~ {COVARIATES} | worker + year + firm", [], []
    for scale in (1, 10):
        data = panel(True, 150_000 * scale, 6000 * scale)
        seconds.append(best_time(lambda data=data: lk.glm(formula, data, "poisson")))
        data.to_pickle(path := tmp_path / "panel")
        setup = f"import pandas; data = pandas.read_pickle({str(path)!r})"
        megabytes.append(extra_megabytes(setup, f"lk.glm({formula!r}, data, 'poisson')"))
        path.unlink()
    record(
        f"Poisson, hard, at 12M rows and ten times the levels: {seconds[1]:.1f} s, and "
        f"{megabytes[1]:,.0f} MB beyond the data. That is {seconds[1] / seconds[0]:.0f} times the "
        f"time, and {megabytes[1] / megabytes[0]:.0f} times the memory."
    )
    assert seconds[1] < 15 * seconds[0]
    assert megabytes[1] < 12 * megabytes[0]


def test_plain_factor(record):
    data = panel(False, 4_000, 10, 10)

    def job():
        return lk.glm("count ~ x1 + C(worker)", data, "poisson").robust("hc1", cluster="worker").se

    record(f"C() with 4,000 levels and clustered errors takes {best_time(job):.3f} s.")
