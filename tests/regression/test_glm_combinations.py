"""Where features meet: each case against the plain form of the same model."""

import itertools
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from numpy.testing import assert_allclose

import likely as lk

pytestmark = pytest.mark.filterwarnings("ignore::likely.AliasWarning")


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 2)), columns=["x", "z"])
    frame = frame.assign(g=rng.choice(list("abc"), 300), k=rng.integers(0, 6, 300))
    frame["t"], frame["m"] = rng.uniform(1, 9, 300), rng.choice(list("uvw"), 300)
    frame["y"] = rng.poisson(frame["t"] * np.exp(0.3 * frame["x"]))
    return frame.assign(b=1 * (frame["x"] + rng.logistic(size=300) > 0))


def halves(frame):
    return lambda: [frame[: len(frame) // 3], frame[len(frame) // 3 :]]


@pytest.mark.parametrize("basis", ["scale(x)", "poly(x, 3)", "ns(x, df=4)", "bs(x, df=5)"])
def test_bases_count_the_frequencies(rows, basis):
    rows["n"], formula = 1 + rows["k"] ** 2, f"z ~ {basis}"
    wanted = lk.lm(formula, rows.loc[rows.index.repeat(rows["n"])])
    for data in (rows, halves(rows)):
        assert_allclose(lk.lm(formula, data, frequencies="n").coef, wanted.coef, 1e-9)
    # Knots that lie between two rows, and the n - 1 of a variance, move a little with the total.
    for factor in (1e9, 1 / rows["n"].sum()):
        scaled = lk.lm(formula, halves(rows.assign(n=factor * rows["n"])), frequencies="n")
        assert_allclose(scaled.predict(rows), wanted.predict(rows), atol=0.03)


def test_the_knots_of_many_counted_rows_are_exact():
    rng = np.random.default_rng(1)
    x, n = rng.normal(size=210_000), np.ones(210_000, int)
    n[rng.integers(210_000, size=40)] = 3000
    knots = np.quantile(x.repeat(n), [1 / 3, 2 / 3]).tolist()
    learnt, given = (
        lk.lm(f"y ~ ns(x, {how})", {"x": x, "y": np.sin(x)}, frequencies=n)
        for how in ("df=3", f"knots={knots}")
    )
    assert_allclose(learnt.coef, given.coef, 1e-10)


@pytest.mark.parametrize("streamed", [False, True])
def test_a_row_of_no_trials_is_left_out_of_successes_and_failures(rows, streamed):
    rows["n"] = np.where(rows["g"] == "a", 0, rows["k"])
    rows["s"] = np.random.default_rng(1).binomial(rows["n"], 0.4)
    data, tried = halves(rows) if streamed else rows, rows[rows["n"] > 0]
    fits, wanted = (
        [
            lk.glm(f"cbind(s, n - s) ~ {terms}", own, "binomial")
            for terms in ("x", "ns(x, df=3) + g")
        ]
        for own in (data, tried)
    )
    assert fits[1].names == wanted[1].names
    assert fits[1].rows.tolist() == tried.index.tolist()
    assert_allclose(fits[1].robust(cluster="k").se, wanted[1].robust(cluster="k").se)
    assert_allclose(lk.compare(*fits)["p_value"], lk.compare(*wanted)["p_value"])
    pairs = lk.glm(rows["x"], np.column_stack([rows["s"], rows["n"] - rows["s"]]), "binomial")
    assert_allclose(pairs.residuals(), wanted[0].residuals())


def test_an_offset_in_prediction_replaces_the_models(rows):
    fit, new = lk.glm("y ~ x + offset(log(t))", rows, "poisson"), {"x": [0.0], "t": [5.0]}
    rate = np.exp(fit.coef[0])
    assert_allclose(fit.predict(new), 5 * rate)
    assert_allclose(fit.predict(new, offset=np.log([2])), 2 * rate)
    assert_allclose(fit.predict_interval({"x": [0.0]}, offset=0)["fit"], rate)
    with pytest.raises(lk.InputError, match="on top of that offset"):
        fit.predict(new, exposure=1)
    both = lk.glm("y ~ x + offset(log(t))", rows, "poisson", offset=rows["z"])
    assert_allclose(both.predict(rows, offset=rows["z"]), both.predict())
    exposed = lk.glm("y ~ x", rows, "poisson", exposure="t")
    assert_allclose(exposed.predict(new, offset=1, exposure="t"), 5 * np.e * rate)
    with pytest.raises(lk.InputError, match="on top of that exposure"):
        exposed.predict(new, offset=0)
    with pytest.raises(lk.InputError, match="no offset"):
        lk.glm("m ~ x", rows, "multinomial").predict(new, offset=3)


@pytest.mark.parametrize("held", [pd.DataFrame, pl.DataFrame, pa.table])
def test_responses_take_their_names_and_nothing_else(rows, held):
    fits = lk.lm(rows["x"].to_numpy(), held({name: rows[name].to_numpy() for name in "zt"}))
    assert fits.responses == ["z", "t"]


@pytest.mark.parametrize(
    ("small", "large", "nested"),
    [
        ("poly(x, 2)", "poly(x, 3)", True),
        ("x", "ns(x, df=3)", True),
        ("k", "C(k)", True),
        ("g + offset(x)", "C(g) + x", True),
        ("z", "ns(x, df=3)", False),
        ("k + offset(1e8 * t)", "x + z + offset(1e8 * t)", False),
    ],
)
def test_nesting_is_found_from_any_source(rows, small, large, nested):
    rows["r"] = rows["y"] + 1e8 * rows["t"] * ("1e8" in small)
    for data in (rows, halves(rows)):
        a, b = (lk.lm(f"r ~ {terms}", data) for terms in (small, large))
        ratio = (a.deviance - b.deviance) / (a.df_resid - b.df_resid) / b.dispersion
        for smaller in (a, pickle.loads(pickle.dumps(a))):
            assert_allclose(
                lk.compare(smaller, b)["statistic"].iloc[1], ratio if nested else np.nan
            )


def test_unknown_offsets_are_not_taken_for_the_same(rows):
    fits = [lk.lm(f, rows, offset=rows[o]) for f, o in (("y ~ x", "t"), ("y ~ x + z", "k"))]
    assert np.isnan(lk.compare(*pickle.loads(pickle.dumps(fits)))["p_value"]).all()


def test_firths_tables_let_aliased_columns_stand_in(rows):
    rows["twice"], rows["h"] = 2 * rows["x"], rows["g"] == "a"
    table = lk.glm("b ~ x + twice + h + g", rows, "binomial", firth=True).drop1()
    assert table["df"].tolist() == [0, 0, 0, 1]
    plain = lk.glm("b ~ x + h + I(g == 'b')", rows, "binomial", firth=True).drop1()
    assert_allclose(table["deviance"].iloc[-1], plain["deviance"].iloc[-1], 1e-7)


@pytest.mark.parametrize("start", ["1", "0"])
def test_the_tables_of_a_linear_fit_match_refits(rows, start):
    terms = ["x", "I(t + 1000)", "g", "z"]

    def left(some):
        return lk.lm(" + ".join([f"y ~ {start}", *some]), rows, weights="t").deviance

    fit = lk.lm(" + ".join([f"y ~ {start}", *terms]), rows, weights="t")
    assert_allclose(fit.anova()["deviance"], -np.diff([left(terms[:k]) for k in range(5)]))
    rises = [left([t for t in terms if t != term]) - fit.deviance for term in terms]
    assert_allclose(fit.drop1()["deviance"], rises)


def test_multinomial_rows_give_the_same_in_runs(rows, monkeypatch):
    rows.loc[:4, "g"] = "rare"
    fit = lk.glm("m ~ x + g", rows, "multinomial", weights=1.0 * (rows["g"] != "rare"))

    def results():
        intervals = (fit.predict_interval(scale=scale) for scale in ("link", "response"))
        return [fit.cooks_distance(), fit.robust("hc3").se, *intervals]

    wanted = results()
    monkeypatch.setattr("likely.regression.predictor._RUN_CELLS", 100)
    for found, want in zip(results(), wanted, strict=True):
        assert np.isfinite(np.asarray(found)).all()
        assert_allclose(found, want)


@pytest.mark.parametrize(
    ("term", "back"), [("log(x - 273)", lambda u: u + 273), ("log(100 - x)", lambda u: 100 - u)]
)
def test_the_limits_of_a_dose_near_the_edge_of_its_function(term, back):
    trial = {"u": np.array([1.0, 2, 4, 8, 16]), "dead": [1, 4, 9, 13, 18], "n": [20] * 5}
    plain = lk.glm("dead ~ log(u)", trial, "binomial", trials="n").dose("u")
    dose = lk.glm(f"dead ~ {term}", trial | {"x": back(trial["u"])}, "binomial", trials="n").dose(
        "x"
    )
    assert_allclose([dose.lower, dose.upper], sorted(map(back, (plain.lower, plain.upper))))


@pytest.mark.parametrize("step", [1, 0.5])
def test_numeric_categories_stay_categories_in_parquet(rows, step, tmp_path):
    rows["k"] = (step * rows["k"]).astype("category")
    rows.to_parquet(path := tmp_path / "rows.parquet")
    wanted = lk.lm("y ~ k", rows)
    for data in (path, ds.dataset(path)):
        assert lk.lm("y ~ k", data).names == wanted.names
        assert_allclose(lk.lm("y ~ k", data).coef, wanted.coef)
    table = pa.table(rows[["y", "k"]])
    cast = table.set_column(1, "k", table["k"].cast(table["k"].type.value_type))
    assert lk.lm("y ~ k", cast).names == ["Intercept", "k"]


def test_a_formula_may_spell_a_date_in_any_way(rows):
    rows["day"] = pd.Categorical(pd.to_datetime(["2020-01-01", "2020-01-02"])[rows["b"]])
    late, wanted = "'2020-01-02 00:00:00'", lk.lm("y ~ b", rows).coef[1]
    assert_allclose(lk.lm(f"y ~ I(day == {late})", rows).coef[1], wanted)
    for option in (f"ref={late}", f"levels=[{late}, '2020-01-01T00:00']"):
        assert_allclose(lk.lm(f"y ~ C(day, {option})", rows).coef[1], -wanted)


def test_a_moment_is_one_level_in_any_time_zone(rows):
    rows["day"] = pd.to_datetime(["2020-01-01", "2020-07-02"])[rows["b"]].tz_localize(
        "Europe/Paris"
    )
    held = rows, pa.table(rows), pl.from_pandas(rows)
    for fitted, new in itertools.permutations(held, 2):
        assert_allclose(lk.lm("y ~ C(day)", fitted).predict(new), lk.lm("y ~ b", rows).predict())


def test_durations_sort_by_length(rows):
    rows["lag"] = pd.to_timedelta(7 * 2 ** (rows["k"] % 3), "D")
    for data in (rows, halves(rows.sort_values("lag", ascending=False))):
        assert lk.lm("y ~ C(lag)", data).names[1:] == [f"lag[{k} days 00:00:00]" for k in (14, 28)]


def test_a_multinomial_of_no_predictors_has_intervals(rows):
    table = lk.glm("m ~ 1", rows, "multinomial").predict_interval(rows[:2])
    shares = np.tile(rows["m"].value_counts(normalize=True).sort_index(), 2)
    assert_allclose(table["se"], np.sqrt(shares * (1 - shares) / len(rows)))


def test_nested_formulas_compare_in_any_order_of_rows(rows):
    large = lk.lm("y ~ x + z", rows)
    found, wanted = (lk.compare(lk.lm("y ~ x", d), large) for d in (rows.sort_values("x"), rows))
    assert_allclose(found["p_value"].iloc[1], wanted["p_value"].iloc[1])


def test_a_replaced_column_of_periods_is_what_it_now_holds(rows):
    table = pa.Table.from_pandas(rows[["y"]].assign(p=pd.Period("2020Q1")))
    replaced = table.set_column(1, "p", pa.array(rows["x"]))
    assert_allclose(lk.lm("y ~ p", replaced).coef, lk.lm("y ~ x", rows).coef)


def test_dates_are_the_same_levels_in_any_unit(rows):
    days = np.array(["2024-01-01", "2024-01-02", "2024-01-03T06:30"], "M8[s]")[rows["k"] % 3]
    parts = [rows.assign(day=days.astype(f"M8[{unit}]")) for unit in ("ns", "us")]
    fit = lk.lm("y ~ C(day)", lambda: parts)
    assert fit.names == ["Intercept", "day[2024-01-02]", "day[2024-01-03T06:30]"]
    for held in (days, days.tolist(), list(pd.to_datetime(days)), pd.Categorical(days)):
        assert_allclose(fit.predict({"day": held}), rows["y"].groupby(days).transform("mean"))


def test_a_version_1_fit_knows_its_dates_in_any_unit(tmp_path):
    old = lk.load(Path(__file__).parent / "dates_version_1.json")
    assert old.names[1] == "day[2024-01-02T00:00:00.000000000]"
    old.save(tmp_path / "again.json")
    days, waits = np.array(["2024-01-02", "2024-01-03T06:30"], "M8[m]"), np.array([1, 36], "m8[h]")
    for fit in (old, lk.load(tmp_path / "again.json")):
        for unit in ("ns", "s"):
            new = {"day": days.astype(f"M8[{unit}]"), "wait": waits.astype(f"m8[{unit}]")}
            assert_allclose(fit.predict(new), [2, 14])


def test_very_many_timestamps_stay_distinct_clusters():
    y = np.random.default_rng(0).normal(size=200_000)
    frame = pd.DataFrame({"y": y, "at": np.arange(200_000).astype("M8[s]")})
    fit = lk.lm("y ~ 1", lambda: [frame[:100_000], frame[100_000:]])
    assert_allclose(fit.robust(cluster="at").se, fit.robust(cluster="y").se)


def test_a_stream_gives_the_weights_of_new_responses(rows, tmp_path):
    rows.to_parquet(path := tmp_path / "rows.parquet")
    options = {"kind": "observation", "weights": "t"}
    wanted = lk.lm("y ~ x", rows).predict_interval(rows, **options)
    for data in (path, None):
        assert_allclose(pd.concat(lk.lm("y ~ x", path).predict_interval(data, **options)), wanted)


def test_a_column_of_gaps_compares_with_text(rows):
    assert np.isnan(lk.lm("y ~ I(g == 'a')", rows).predict({"g": [None]})).all()


def test_a_fold_that_holds_a_whole_class_is_named(rows):
    with pytest.raises(lk.InputError, match="class 'u' is in fold 0"):
        lk.glm_path("m ~ x + z", rows, "multinomial", folds=rows["m"].to_numpy())
    with pytest.raises(lk.InputError, match="below 1 is in fold 0"):
        lk.glm_path("b ~ x + z", rows, "binomial", folds=rows["b"].to_numpy())
