"""Long Parquet files, whose scan for levels also sums a score. The fit in memory is the twin."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import likely as lk
from likely._native import core
from likely.data import files
from likely.regression import first_pass

ROWS = 200_000


@pytest.fixture(scope="module")
def policies():
    rng = np.random.default_rng(0)
    x, region, years = rng.normal(40, 9, ROWS), rng.integers(0, 3, ROWS), rng.uniform(0.5, 2, ROWS)
    mean = np.exp((x - 40) / 30 + 0.2 * region)
    return pd.DataFrame(
        {
            "x": x,
            "region": np.array(["east", "north", "west"])[region],
            "years": years,
            "claims": rng.poisson(mean * years),
            "visits": rng.negative_binomial(2, 2 / (2 + mean)) * (rng.random(ROWS) < 0.8),
            "cost": rng.gamma(2, mean),
            "lapsed": np.where(rng.random(ROWS) < mean / (1 + mean), "yes", "no"),
            "grade": np.digitize(np.log(mean) + rng.logistic(size=ROWS), [-0.5, 1]),
            "patchy": np.where(rng.random(ROWS) < 0.1, np.nan, x),
            "count": rng.integers(0, 3, ROWS),
        }
    )


@pytest.fixture
def from_file(tmp_path, monkeypatch):
    """Fits from a file, and counts the passes over all its rows."""
    monkeypatch.setattr(files, "BATCH_ROWS", 5000)
    monkeypatch.setattr(first_pass, "_SHARE", 1 / 4)
    passes, reduce = [], files.ParquetFiles.reduce
    monkeypatch.setattr(files.ParquetFiles, "reduce", lambda *a: passes.append(1) or reduce(*a))

    def fit(formula, data, family, least_rows=0, **options):
        monkeypatch.setattr(first_pass, "_LEAST_ROWS", least_rows)
        data.to_parquet(path := tmp_path / "rows.parquet", row_group_size=20_000)
        passes.clear()
        return lk.glm(formula, path, family, **options), len(passes)

    return fit


def assert_same(found, expected):
    assert_allclose(found.coef, expected.coef, 1e-9, 1e-11)
    assert_allclose(found.se, expected.se, 1e-9)
    assert_allclose(found.loglik, expected.loglik, 1e-12)
    assert_allclose(found.null_deviance, expected.null_deviance, 1e-11)


@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        ("claims ~ x + region", "poisson", {"exposure": "years"}),
        ("claims ~ patchy + region", "poisson", {"missing": "drop", "frequencies": "count"}),
        ("claims ~ poly(x, 2) + region - 1", "poisson", {}),
        ("lapsed ~ x + region", "binomial", {"link": "probit"}),
        ("cost ~ x + region", "gamma", {"link": "log", "weights": "years"}),
        ("visits ~ x + region", "negative_binomial", {}),
        ("visits ~ x + region", "poisson", {"zero": "~ x"}),
        ("grade ~ x + region", "multinomial", {}),
        ("grade ~ x + region", "ordinal", {}),
    ],
)
def test_it_saves_a_pass_and_changes_no_answer(policies, from_file, formula, family, options):
    fit, passes = from_file(formula, policies, family, **options)
    assert_same(fit, lk.glm(formula, policies, family, **options))
    assert passes < from_file(formula, policies, family, ROWS + 1, **options)[1]


@pytest.mark.parametrize("order", ["x", "region", "claims"])
def test_sorted_rows_take_no_more_passes(policies, from_file, order):
    data = policies.sort_values(order)
    fit, passes = from_file("claims ~ x + region", data, "poisson")
    assert_same(fit, lk.glm("claims ~ x + region", data, "poisson"))
    assert passes <= from_file("claims ~ x + region", data, "poisson", ROWS + 1)[1]


def test_the_excerpt_need_not_show_every_level(policies, from_file):
    data = policies.assign(region=policies.region.where(policies.index % 20_000 < 19_000, "all"))
    fit, _ = from_file("claims ~ x + region", data, "poisson")
    assert_same(fit, lk.glm("claims ~ x + region", data, "poisson"))
    # Here the excerpt has one level, of which only the whole table may warn.
    data = data.assign(region=data.region == "all")
    fit, _ = from_file("claims ~ x + region", data, "poisson")
    assert_same(fit, lk.glm("claims ~ x + region", data, "poisson"))


def test_aliased_and_separated_columns_are_found(policies, from_file):
    data = policies.assign(
        twice=2 * policies.x, claims=policies.claims * (policies.region < "west")
    )
    with pytest.warns(lk.AliasWarning):
        fits = [f("cost ~ x + twice", data, "gamma", link="log") for f in (from_file, lk.glm)]
    assert_same(fits[0][0], fits[1])
    with pytest.warns(lk.SeparationWarning):
        fits = [f("claims ~ x + region", data, "poisson") for f in (from_file, lk.glm)]
    assert_same(fits[0][0], fits[1])


@pytest.mark.parametrize("row", [7, 159_000])
@pytest.mark.parametrize(("name", "value"), [("x", np.nan), ("claims", -1), ("region", None)])
def test_a_bad_value_is_named_by_its_row(policies, from_file, row, name, value):
    data = policies.copy()
    data.loc[row, name] = value
    with pytest.raises(lk.InputError, match=rf"{name}\[{row}\]"):
        from_file("claims ~ x + region", data, "poisson")


def test_part_of_the_information_gives_the_same_bits_on_any_threads(
    policies, from_file, monkeypatch
):
    monkeypatch.setattr(first_pass, "_NEAR", 3e-4)
    fits = []
    for threads in (1, 3):
        with lk.set_threads(threads):
            fits.append(from_file("claims ~ x + region", policies, "poisson")[0])
    assert np.array_equal(fits[0].cov, fits[1].cov)
    assert_same(fits[0], lk.glm("claims ~ x + region", policies, "poisson"))


@pytest.mark.parametrize("rows", [1, 255, 256, 257, 1000, 1025, 5000])
def test_part_of_the_information_is_scaled_to_all_the_rows(rows):
    fit = lk.glm("y ~ 1", {"y": np.full(rows, 3)}, "poisson")
    request = core.glm.Request(
        fit._family.native, fit._maximum.basis, "basis", fit.coef, "observed"
    )
    request.gram_stride = 4
    assert_allclose(core.glm.evaluate(fit._data.batch.rows, request).information, 3 * rows, 1e-9)
