"""What a formula accepts means what R or pandas means by it."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import likely as lk


def three_groups(labels):
    """Three groups of two rows, with means 2, 6 and 12."""
    return pd.DataFrame({"k": labels, "y": [1.0, 3, 5, 7, 11, 13]})


def value(expression, data):
    """An offset shows the value of an expression in each row."""
    rows = len(data["k"])
    fit = lk.lm(
        f"one ~ offset({expression})", {**dict(data), "one": np.arange(rows)}, missing="drop"
    )
    return fit.predict(data) - fit.coef[0]


SMOKERS = pd.DataFrame(
    {
        "y": [3.1, 2.4, 3.6, 2.9, 4.8, 6.1, 5.2, 7.9, 4.4, 6.6],
        "smoker": [0, 0, 0, 0, 1, 1, 1, 1, 1, 1],
        "packs": [np.nan] * 4 + [2, 5, 3, 8, 1, 4],
        "age": [21, 28, 34, 39, 42, 47, 55, 58, 63, 69],
    }
)


@pytest.mark.parametrize("missing", ["raise", "drop"])
def test_a_row_stays_if_the_formula_fills_its_missing_value(missing):
    """R's lm: 3.2524962179, 0.6293494705 on 10 rows."""
    formula = "y ~ ifelse(smoker == 1, packs, 0)"
    for data in (SMOKERS, lambda: iter([SMOKERS[:4], SMOKERS[4:]])):
        fit = lk.lm(formula, data, missing=missing)
        assert (fit.nobs, fit.n_dropped) == (10, 0)
        assert_allclose(fit.coef, [3.2524962179, 0.6293494705], rtol=1e-9)
    filled, folds = SMOKERS.fillna(0), np.arange(10) % 2
    assert_allclose(
        lk.validate(formula, SMOKERS, missing=missing, folds=folds).test_loss,
        lk.validate("y ~ packs", filled, folds=folds).test_loss,
    )


def test_a_missing_value_that_reaches_no_term_is_not_blamed():
    with pytest.raises(lk.InputError, match=r"age\[7\] is missing"):
        lk.lm("y ~ packs.fillna(0) + age", SMOKERS.replace(58, np.nan))
    with pytest.raises(lk.InputError, match=r"log\(age - 30\)\[0\] is NaN"):
        lk.lm("y ~ log(age - 30)", SMOKERS, missing="drop")


def test_a_mean_fills_in_from_the_rows_that_have_a_value():
    found = lk.lm("y ~ ifelse(is.na(packs), mean(packs), packs) + is.na(packs)", SMOKERS)
    filled = SMOKERS.assign(packs=SMOKERS["packs"].fillna(23 / 6))
    assert_allclose(found.coef, lk.lm("y ~ packs + I(1 - smoker)", filled).coef)


@pytest.mark.parametrize(
    "term",
    ["cut(age, [30, 50, 70])", "ifelse(age < 30, packs, age)", "I(y2 * (age > 30 | packs > 2))"],
)
def test_statistics_come_from_the_rows_that_other_terms_leave(term):
    data = SMOKERS.assign(y2=np.arange(10) ** 2, z=np.sin(np.arange(10)))
    fit = lk.lm(f"y ~ scale(z) + {term}", data, missing="drop")
    assert_allclose(fit.coef, lk.lm(f"y ~ scale(z) + {term}", data[2:]).coef)
    assert fit.n_dropped == 2


def test_logic_has_a_third_value():
    nan = np.nan
    data = {"k": np.repeat([1, 0, nan], 3), "b": np.tile([1, 0, nan], 3)}
    assert_allclose(value("k & b", data), [1, 0, nan, 0, 0, 0, nan, 0, nan], atol=1e-12)
    assert_allclose(value("k | b", data), [1, 1, 1, 1, 0, nan, 1, nan, nan], atol=1e-12)
    assert_allclose(value("k %in% c(1, 2)", data), [1] * 3 + [0] * 6, atol=1e-12)
    assert_allclose(value("k not in [1, NA]", data), [0] * 3 + [1] * 3 + [0] * 3, atol=1e-12)


@pytest.mark.parametrize(
    "expression",
    ["k == 0.1", "k > 0.1", "0.3 <= k", "k - 0.1 > 0", "k * 10 == 3", "k.between(0.1, 0.3)"],
)
def test_float32_compares_as_in_pandas(expression):
    k = pd.Series([0.1, 0.2, 0.3, 0.7], dtype="float32")
    assert_allclose(value(expression, {"k": k}), eval(expression), atol=1e-12)


def test_a_float32_value_on_a_break_is_in_the_band_that_it_closes():
    k = np.array([0.1, 0.2, 0.3], np.float32)
    assert_allclose(value("cut(k, [0, 0.1, 0.3], labels=FALSE)", {"k": k}), [1, 2, 2])


def test_a_long_identifier_matches_itself_alone():
    k = 2**60 + np.arange(3)
    assert_allclose(value(f"k == {2**60 + 1}", {"k": k}), [0, 1, 0], atol=1e-12)


@pytest.mark.parametrize("container", [lambda f: f, pl.from_pandas, pa.Table.from_pandas])
def test_a_clock_time_is_in_the_zone_of_the_fitted_column(container, tmp_path):
    times = pd.to_datetime([f"2024-01-10 {h}:00" for h in ["09", "09", "10", "10", "11", "11"]])
    frame = three_groups(times.tz_localize("Europe/Berlin"))
    for test in ("== '2024-01-10 09:00'", "< '2024-01-10 09:30'", "in ['2024-01-10 08:00Z']"):
        fit = lk.lm(f"y ~ I(k {test})", container(frame))
        assert_allclose(fit.coef, [9, -7])
        fit.save(tmp_path / "fit.json")
        elsewhere = {"k": frame["k"].dt.tz_convert("Asia/Tokyo")}
        assert_allclose(lk.load(tmp_path / "fit.json").predict(elsewhere), [2, 2, 9, 9, 9, 9])
    streamed = lk.lm("y ~ I(k < '2024-01-10 09:30')", lambda: iter([frame[:3], frame[3:]]))
    assert_allclose(streamed.coef, [9, -7])


@pytest.mark.parametrize(
    ("values", "limit"),
    [
        (pd.date_range("2024-01-09", periods=3), "2024-01-10"),
        (pd.date_range("2024-01-09", periods=3).date, "2024-01-10"),
        (pd.to_timedelta([9, 10, 11], "D"), "10 days"),
        (pd.period_range("2020Q1", periods=3, freq="Q"), "2020Q2"),
        ([datetime.time(hour) for hour in (9, 10, 11)], "10:00"),
    ],
)
def test_times_of_every_kind_compare_with_text(values, limit):
    frame = three_groups(pd.Series(values).repeat(2).to_numpy())
    for data in (frame, lambda: iter([frame[:3], frame[3:]])):
        assert_allclose(lk.lm(f"y ~ I(k < '{limit}')", data).coef, [9, -7])
        assert_allclose(lk.lm(f"y ~ I(k == '{limit}')", data).coef, [7, -1])


def test_an_ordered_category_compares_by_its_order_also_in_prediction(table):
    fit = lk.lm("y ~ I(o >= 'mid')", table)
    means = table.groupby(table["o"] >= "mid")["y"].mean()
    assert_allclose(fit.predict({"o": ["high", "low", "mid"]}), means.iloc[[1, 0, 1]])
    with pytest.raises(lk.InputError, match="'top', a level that the fit has not seen"):
        fit.predict({"o": ["top"]})
    with pytest.raises(lk.InputError, match="'top' is not among the levels"):
        lk.lm("y ~ I(o > 'top')", table)
    with pytest.raises(lk.InputError, match="h is not ordered"):
        lk.lm("y ~ I(h > 'u')", table)
    falling = three_groups(pd.Categorical([3, 3, 2, 2, 1, 1], [3, 2, 1], ordered=True))
    assert_allclose(lk.lm("y ~ I(k < 2)", falling).coef, [9, -7])


@pytest.mark.parametrize(
    ("term", "first"),
    [
        ("C(k, contr.treatment(3, base=2))", 6),
        ("C(k, base=3)", 12),
        ("relevel(k, ref=3)", 12),
        ("relevel(k, '3')", 6),
        ("C(k, ref=3)", 6),
        ("C(k, Treatment(2))", 2),
        ("C(k, Treatment(1))", 6),
    ],
)
def test_a_number_is_a_position_in_r_and_otherwise_a_value(term, first):
    assert_allclose(lk.lm(f"y ~ {term}", three_groups([2, 2, 3, 3, 4, 4])).coef[0], first)


def test_as_numeric_of_a_category_gives_its_codes():
    frame = three_groups(pd.Categorical([0, 0, 10, 10, 100, 100], ordered=True))
    fit = lk.lm("y ~ as.numeric(k)", frame)
    assert_allclose(fit.coef, [-10 / 3, 5])
    assert_allclose(fit.predict({"k": [100]}), 35 / 3)
    with pytest.raises(lk.InputError, match="is 7, a level that the fit has not seen"):
        fit.predict({"k": [7]})
    assert np.isnan(fit.predict({"k": [7]}, unseen="nan")).all()
    unused = {"k": pd.Categorical(list("acd"), list("abcd"))}
    assert_allclose(value("as.numeric(k)", unused), [1, 3, 4])
    assert_allclose(value("as.numeric(factor(k))", unused), [1, 2, 3])


def test_a_value_outside_the_bands_is_missing(table):
    with pytest.raises(lk.InputError, match=r"cut\(i, \[1, 3, 6\]\)\[\d+\] is missing"):
        lk.lm("y ~ cut(i, [1, 3, 6])", table)
    for term in ("cut(i, [1, 3, 6])", "as.numeric(cut(i, [1, 3, 6]))"):
        fit = lk.lm(f"y ~ {term}", table, missing="drop")
        assert_array_equal(fit.rows, np.flatnonzero(table["i"] > 1))
        assert np.isnan(fit.predict({"i": [1, 2, 7]})).tolist() == [True, False, True]


def test_a_scaled_constant_is_zero(table):
    with pytest.warns(lk.AliasWarning, match="scale"):
        fit = lk.lm("y ~ x + scale(one)", table.assign(one=0.1))
    assert_allclose(fit.coef[:2], lk.lm("y ~ x", table).coef)
    rare = table[:12].assign(rare=[1] + [0] * 11)
    options = {"penalty": 0.1, "l1_ratio": 1, "folds": np.arange(12) % 3}
    assert np.isfinite(lk.validate("y ~ scale(x) + scale(rare)", rare, **options).test_loss)


def test_a_column_comes_before_a_constant_of_its_name(table, tmp_path):
    data = table.assign(pi=table["x"], T=table["z"])
    fit = lk.lm("y ~ log(pi) + T + I(T^2 * np.pi)", data)
    assert_allclose(fit.coef, lk.lm("y ~ log(x) + z + I(z^2 * pi)", table).coef)
    fit.save(tmp_path / "fit.json")
    assert_allclose(lk.load(tmp_path / "fit.json").predict(data), fit.predict())
    assert fit.update(". ~ . + i").names == [*fit.names, "i"]


@pytest.mark.parametrize("choice", ["C(g, ref='b')", "relevel(factor(g), 2)", "C(g, Treatment(1))"])
def test_a_base_chosen_once_holds_in_every_term(choice, table, tmp_path):
    wanted = lk.lm("y ~ C(g, ref='b') * h", table)
    for formula in (f"y ~ {choice} + h + g:h", f"y ~ g * h + {choice}", f"y ~ {choice} + h * C(g)"):
        fit = lk.lm(formula, table)
        assert fit.names == wanted.names
        assert_allclose(fit.coef, wanted.coef)
        fit.save(tmp_path / "fit.json")
        assert_allclose(lk.load(tmp_path / "fit.json").predict(table), wanted.predict())
    smaller = lk.lm(f"y ~ {choice} + h", table)
    assert smaller.add1(["g:h"]).loc["g:h", "df"] == 4
    assert smaller.update(". ~ . + g:h").names == wanted.names


def test_validation_takes_a_level_that_a_fold_lacks(table):
    table.loc[0, "g"] = "rare"
    found = lk.validate("y ~ interaction(g, flag) + as.numeric(factor(g)):x", table, rng=0)
    assert np.isfinite(found.test_loss)


def test_a_number_stays_a_slope_beside_its_own_factor(table):
    fit = lk.lm("y ~ C(k, ref=10) + k:x", table)
    assert_allclose(fit.coef, lk.lm("y ~ C(k, ref=10) + I(k * x)", table).coef)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("lag(x)", "cannot call 'lag', which is not in the manual's table of functions. Compute"),
        ("np.cumsum(x)", "cannot call 'np.cumsum'.*functions. Compute"),
        ("Log(x)", "Did you mean 'log'"),
        ("stadardize(x)", "Did you mean 'standardize'"),
        ("bs(x, dof=4)", r"argument 'dof'. Write bs\(x, df, "),
        ("C(g, ref=b)", "needs a constant where it has the column b.*in quotes"),
        ("I(g == c('a', 'b'))", "%in% matches any of several"),
        ("I(1 < x < 3)", "Join the comparisons"),
        ("max(x, 0)", r"Write max\(x\)"),
        ("mean(x)", "has no value for each row"),
        ("C(k, contr.treatment(2))", "for 2 levels, but it has 3"),
        ("relevel(k, 10)", "none is at position 10"),
        ("as.numeric(g)", r"write as.numeric\(factor\(g\)\)"),
        ("factor(k, labels=['a', 'b'])", "2 labels for 3 levels"),
        ("!flag + x", "brackets around"),
    ],
)
def test_a_refusal_names_its_cause(term, message, table):
    with pytest.raises(lk.InputError, match=message):
        lk.lm(f"y ~ {term}", table)
