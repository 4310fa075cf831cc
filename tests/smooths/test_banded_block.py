"""Every operation on a banded block equals the same on its columns, which SciPy writes out."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline, CubicSpline

import likely as lk
from likely._native import core
from likely.data import bases, splines
from likely.data.blocks import Banded, Coded, CodedFactor, Margin
from likely.regression.families import Family

ROWS = 700


def margin(rng, pieces, degree=3):
    knots = splines.clamped([0, *np.sort(rng.uniform(size=pieces - 1)), 1], degree)
    x, own = rng.uniform(-0.002, 1.002, ROWS), splines.b_splines(knots, degree)
    return Margin(x, own), BSpline(knots, np.eye(len(knots) - degree - 1, own.size), degree)(x)


def banded(rng, pieces, by=None, multiplied=False, degree=3):
    margins, tables = zip(*(margin(rng, each, degree) for each in pieces), strict=True)
    products = tables[0]
    for table in tables[1:]:
        products = (table[:, :, None] * products[:, None]).reshape(ROWS, -1)
    transform = rng.normal(size=(products.shape[1], 3))
    multiplier = rng.normal(size=ROWS) if multiplied else None
    columns = products @ transform * (multiplier[:, None] if multiplied else 1)
    levels = 1 if by is None else int(by.shifts.max()) + 1
    if by is not None:
        columns = np.hstack([columns * (by.shifts[by.codes] == k)[:, None] for k in range(levels)])
    return Banded(list(margins), transform, multiplier, by, levels), columns


@pytest.fixture(scope="module")
def twins():
    rng = np.random.default_rng(5)
    first, second = (
        CodedFactor(rng.integers(-1, 4, ROWS).astype(kind), np.array([0, 2, -1, 1, -1], np.int32))
        for kind in (np.int8, np.int64)
    )
    pairs = [
        banded(rng, [5]),
        (dense := rng.normal(size=(ROWS, 2)), dense),
        banded(rng, [90], multiplied=True),
        banded(rng, [3], first),
        banded(rng, [1], first, multiplied=True),
        banded(rng, [2, 3], second),
        banded(rng, [2, 1, 2]),
        banded(rng, [4], degree=1),
    ]
    width = 1 + sum(columns.shape[1] for _, columns in pairs)
    for factor, values in ((first, None), (second, rng.normal(size=ROWS))):
        columns = (factor.shifts[factor.codes][:, None] == np.arange(3)) * 1.0
        columns *= 1 if values is None else values[:, None]
        pairs.append((Coded([factor], values, list(range(width, width := width + 3))), columns))
    beside = {"y": rng.poisson(2, ROWS) * 1.0, "weights": rng.integers(0, 3, ROWS) * 1.0}
    return [core.glm.Rows(ROWS, True, list(each), beside) for each in zip(*pairs, strict=True)]


@pytest.mark.parametrize("replaced", [[], [2, 12]])
def test_sums_equal_those_of_the_columns(twins, replaced):
    rng, width = np.random.default_rng(1), twins[0].columns
    combinations = np.tril(rng.normal(size=(width, width)), -1) + np.eye(width)
    basis = core.glm.Basis([0.0] * width, replaced, combinations[replaced].T if replaced else None)
    coef, root = rng.normal(size=width) / 30, rng.normal(size=(width, width))
    family = Family("poisson", "log").native
    request = core.glm.Request(family, basis, "basis", coef, "observed", measure=True)
    ours, theirs = (core.glm.evaluate(rows, request) for rows in twins)
    assert_allclose(ours.score, theirs.score, rtol=1e-9)
    assert_allclose(ours.information, theirs.information, rtol=1e-9, atol=1e-9)

    request = core.glm.Request(family, basis, "basis", coef, inverse=root @ root.T)
    assert_allclose(*(core.glm.describe(rows, request, "variance")[0] for rows in twins), rtol=1e-9)
    groups, scores = rng.integers(0, 9, ROWS), rng.normal(size=(ROWS, 2))
    sums = (core.glm.group_sums(rows, request, scores, groups, 9) for rows in twins)
    assert_allclose(*sums, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("cyclic", [False, True])
@pytest.mark.parametrize("count", [3, 4, 9])
def test_cardinal_splines_and_their_slopes(cyclic, count):
    knots = np.sort(np.random.default_rng(count).uniform(2, 9, count))
    x = np.linspace(*([-20, 20] if cyclic else knots[[0, -1]]), 101)
    heights = np.eye(count - cyclic)[np.arange(count) % (count - cyclic)]
    expected = CubicSpline(knots, heights, bc_type="periodic" if cyclic else "natural")
    for nu in (0, 1):
        found = bases.cr(x, knots=knots.tolist(), cyclic=cyclic, nu=nu).values
        assert_allclose(found, expected(x, nu=nu), atol=1e-10)


@pytest.mark.parametrize("options", [{}, {"penalty": 0.01}, {"penalty": 0.01, "l1_ratio": 1}])
@pytest.mark.parametrize("rows", [25, 400])
def test_fits_equal_those_of_the_columns(options, rows):
    rng = np.random.default_rng(2)
    frame = pd.DataFrame({"x": rng.normal(size=rows), "z": rng.uniform(size=rows)})
    frame["g"], frame["y"] = rng.choice(list("abc"), rows), rng.poisson(np.exp(frame["z"] + 1))
    many = 40 if options else 4
    fit = lk.glm(f"y ~ ns(x, 4) + g + bs(z, df={many})", frame, "poisson", **options)
    matrix = np.asarray(fit.model_matrix())[:, 1:]
    twin = lk.glm(matrix, frame["y"].to_numpy(), "poisson", **options)
    assert_allclose(fit.predict(), twin.predict(), rtol=1e-6)


def test_splines_that_no_row_reaches_are_aliased():
    x = np.tile([0.0, 1, 2, 4], 5)
    data = {"x": x, "y": np.random.default_rng(0).normal(size=20)}
    with pytest.warns(lk.AliasWarning):
        fit = lk.lm("y ~ 0 + cr(x, knots=[1, 2, 3])", data)
    assert fit.aliased == [fit.names[3]]
    assert_allclose(fit.coef[[0, 1, 2, 4]], data["y"].reshape(5, 4).mean(axis=0))


@pytest.mark.parametrize("pieces", [1, 4, 9, 60])
@pytest.mark.parametrize("multiplied", [False, True])
def test_a_curve_has_the_same_sums_whether_or_not_a_tile_writes_it_out(pieces, multiplied):
    rng = np.random.default_rng(pieces)
    own, table = margin(rng, pieces)
    multiplier = rng.normal(size=ROWS) if multiplied else None
    block = Banded([own], np.eye(table.shape[1]), multiplier)
    columns = table * (multiplier[:, None] if multiplied else 1)
    beside = {"y": rng.poisson(2, ROWS) * 1.0, "weights": rng.integers(0, 3, ROWS) * 1.0}
    basis = core.glm.Basis([0.0] * (1 + table.shape[1]), (), None)
    coef = rng.normal(0, 0.2, 1 + table.shape[1])
    request = core.glm.Request(Family("poisson", "log").native, basis, "basis", coef, "expected")
    found, expected = (
        core.glm.evaluate(core.glm.Rows(ROWS, True, [each], beside), request)
        for each in (block, columns)
    )
    assert_allclose(found.score, expected.score, 1e-10, 1e-10)
    assert_allclose(found.information, expected.information, 1e-10, 1e-10)


@pytest.mark.parametrize("kind", ["smooth", "tied", "sorted", "counted", "batches"])
def test_the_knots_of_a_long_column_are_its_exact_quantiles(kind):
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=130_001)
    x = {"tied": x.round(1), "sorted": np.sort(x)}.get(kind, x)
    counts = rng.integers(0, 3, len(x)) if kind == "counted" else np.ones(len(x), int)
    data = pd.DataFrame({"x": x, "y": rng.normal(np.log1p(x)), "f": counts})
    knots = np.quantile(x.repeat(counts), [0.25, 0.5, 0.75]).tolist()
    source = (lambda: [data[:50_000], data[50_000:]]) if kind == "batches" else data
    options = {"frequencies": "f"} if kind == "counted" else {}
    fit = lk.lm("y ~ ns(x, 4)", source, **options)
    assert_allclose(fit.coef, lk.lm(f"y ~ ns(x, knots={knots})", data, **options).coef, 1e-9)
