"""The formula language, and the kinds of frame that it reads."""

import decimal
import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from glm_oracles import policies
from numpy.testing import assert_allclose, assert_array_equal

import likely as lk
from references import answers, dataset, each, numbers


@pytest.fixture
def frame():
    return policies(120, np.random.default_rng(1))


@pytest.mark.filterwarnings("ignore::likely.AliasWarning")
@each(answers("formulas"))
def test_terms_contrasts_and_bases_are_those_of_r(case):
    births = dataset("birthwt.csv")
    births["smoker"] = np.where(births["smoke"], "yes", "no")
    fit = lk.lm(case["id"], births)
    assert_allclose(fit.coef, numbers(case["coef"]), rtol=1e-8)
    new = births[:3].assign(age=[10, 22.5, 50], lwt=[260, 70, 133])
    assert_allclose(fit.predict(new), case["predictions"], rtol=1e-8)


def test_names(frame):
    fit = lk.lm("cost ~ region:age + C(cover, ref='full') + poly(value, 2) + I(age^2)", frame)
    assert fit.names == [
        "Intercept",
        "cover[basic]",
        "poly(value, 2)[1]",
        "poly(value, 2)[2]",
        "I(age^2)",
        *(f"region[{level}]:age" for level in ("east", "north", "south", "west")),
    ]
    dotted = lk.lm("cost ~ . - value", frame[["cost", "age", "value", "years"]], weights="years")
    assert dotted.names == ["Intercept", "age"]
    odd = frame.rename(columns={"age": "class", "value": "Sepal.Length", "years": "größe (m²)"})
    assert lk.lm("cost ~ class + log(Sepal.Length) + `größe (m²)`", odd).names[1:] == [
        "class",
        "log(Sepal.Length)",
        "größe (m²)",
    ]


@pytest.mark.parametrize(
    "spelling",
    [
        "'west'",
        "ref='west'",
        "Treatment('west')",
        "contr.treatment(base='west')",
        "levels=['west', 'east', 'north', 'south']",
    ],
)
def test_a_reference_level_can_be_chosen(spelling, frame):
    fit = lk.lm(f"cost ~ C(region, {spelling})", frame)
    assert fit.names[1:] == ["region[east]", "region[north]", "region[south]"]
    assert_allclose(fit.coef[0], frame.query("region == 'west'")["cost"].mean())


def test_cubic_regression_splines_are_natural_and_cardinal(frame):
    fit = lk.lm("cost ~ cr(age, knots=[35, 60]) - 1", frame)
    knots = [frame["age"].min(), 35, 60, frame["age"].max()]
    assert_allclose(fit.predict({"age": knots}), fit.coef)
    new = {"age": [0, 40, 120]}
    for formula in ("cost ~ ns(age, knots=[35, 60])", "cost ~ cr(age, knots=[35, 60])"):
        assert_allclose(lk.lm(formula, frame).predict(new), fit.predict(new))


@pytest.mark.parametrize(
    "term",
    [
        "__import__('os').getcwd()",
        "I(age.__class__)",
        "I([x for x in age])",
        "I(lambda: age)",
        "I(age[0])",
        "eval('age')",
        "np.load(age)",
        "exp(age, value)",
        "log(age, out=value)",
        "I(age := 1)",
        "I(f'{age}')",
        "age +",
        "(age",
        "age value",
        "2 * age",
        "age | region",
        "I(*age)",
        "poly(age, 9^9^9)",
        "poly(age, value)[0]",
        "bs(age, df=age)",
        "bs(age, knots=[500])",
        "cr(age)",
        "log(region)",
        "I(3)",
        "I(c(age))",
        "I(age # 1\n)",
        "(" * 2000 + "age" + ")" * 2000,
        "I(" + "-" * 5000 + "age)",
        "C(age, levels=3)",
        "poly()",
        "offset(age):region",
        "cost",
        "I(region + 1)",
    ],
    ids=lambda term: term[:30],
)
def test_a_formula_runs_no_code_and_explains_its_refusals(term, frame):
    before = frame.copy()
    with pytest.raises(lk.InputError):
        lk.lm(f"cost ~ {term}", frame)
    pd.testing.assert_frame_equal(frame, before)


def test_an_explosion_of_terms_is_refused():
    with pytest.raises(lk.InputError, match="more than 12,000 terms"):
        lk.lm("y ~ .^30", {name: [1.0] for name in ["y", *(f"x{j}" for j in range(40))]})


FRAMES = {
    "objects": lambda f: f.astype(object),
    "nullable": lambda f: f.convert_dtypes(),
    "arrow-backed": lambda f: f.convert_dtypes(dtype_backend="pyarrow"),
    "categories": lambda f: f.astype({"region": "category"}),
    "decimals": lambda f: f.assign(age=f["age"].map(decimal.Decimal)),
    "sparse": lambda f: f.astype({"age": "Sparse[float]"}),
    "polars": pl.from_pandas,
    "polars categories": lambda f: pl.from_pandas(f).cast(
        {"region": pl.Categorical, "claims": pl.UInt16}
    ),
    "arrow": lambda f: pa.concat_tables([pa.Table.from_pandas(part) for part in (f[:50], f[50:])]),
    "arrow batch": pa.RecordBatch.from_pandas,
    "lists": lambda f: f.to_dict("list"),
    "series": lambda f: dict(f.items()),
    "records": lambda f: f.to_records(),
    "csv": lambda f: pd.read_csv(io.StringIO(f.to_csv())),
}


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("kind", FRAMES)
def test_every_kind_of_frame_gives_the_same_fit(kind, gaps, frame):
    frame["old"] = frame["age"] > 60
    whole = frame.index
    if gaps:
        frame = frame.astype({"old": object})
        for row, name in enumerate(["age", "region", "broker", "old", "claims"]):
            frame[name] = frame[name].mask(frame.index == row)
        whole = frame.index[5:]
    formula = "claims ~ age * region + old + C(broker %/% 9)"
    want = lk.glm(formula, frame.loc[whole], "poisson", exposure="years")
    data = FRAMES[kind](frame)
    fit = lk.glm(formula, data, "poisson", exposure="years", missing="drop")
    assert fit.names == want.names
    assert_allclose([fit.coef, fit.se], [want.coef, want.se], rtol=1e-10)
    assert_array_equal(fit.rows, whole)
    assert np.flatnonzero(np.isnan(fit.predict(data))).tolist() == ([0, 1, 2, 3] if gaps else [])


def test_a_declared_order_is_kept_and_unused_levels_go_first(frame):
    order = ["nowhere", "west", "south", "north", "east"]
    declared = frame.astype({"region": pd.CategoricalDtype(order)})
    enum = pl.from_pandas(frame).cast({"region": pl.Enum(order)})
    for data in (declared, enum, pa.Table.from_pandas(declared)):
        fit = lk.lm("cost ~ region", data)
        assert fit.names[1:] == [f"region[{level}]" for level in order[2:]]
        assert_allclose(fit.predict(frame), frame.groupby("region")["cost"].transform("mean"))


@pytest.mark.parametrize(
    "values",
    [
        ["1,5", "2,25"],
        [" 12", "13 "],
        ["1.5", "n/a", "-"],
        ["1,200.50", "900"],
        ["$5", "$7"],
        ["5%", "12 %"],
        ["\u22121", "(2)"],
        [1.5, "2"],
    ],
)
def test_numbers_held_as_text_are_refused_unless_declared(values, frame):
    frame["size"] = np.resize(np.array(values, dtype=object), len(frame))
    with pytest.raises(lk.InputError, match=r"'size' holds numbers as text.*C\(size\)"):
        lk.lm("cost ~ size", frame)
    assert len(lk.lm("cost ~ C(size)", frame).names) == len(values)


def test_levels_that_look_alike_draw_a_warning(frame):
    frame.loc[:3, "region"] = ["North", "North", "west ", "west "]
    with pytest.warns(lk.DataWarning, match="'North', 'north'|'north', 'North'"):
        lk.lm("cost ~ region", frame)


@pytest.mark.parametrize(
    "form",
    [
        lambda d: d,
        lambda d: d.date,
        lambda d: d.strftime("%d/%m/%Y"),
        lambda d: d.tz_localize("UTC"),
        lambda d: d - d[0],
    ],
)
def test_dates_are_refused_with_the_remedy(form, frame):
    frame["start"] = form(
        pd.DatetimeIndex(np.resize(pd.date_range("2020-01-01", periods=3), len(frame)))
    )
    for data in (frame, pl.from_pandas(frame), pa.Table.from_pandas(frame)):
        with pytest.raises(lk.InputError, match="'start' holds dates.*days since"):
            lk.lm("cost ~ start", data)
        assert len(lk.lm("cost ~ C(start)", data).names) == 3


@pytest.mark.parametrize("kind", ["period", "interval"])
def test_pandas_types_keep_their_meaning_in_arrow(kind, tmp_path):
    levels = getattr(pd, f"{kind}_range")(
        **{"start": "2020Q1" if kind == "period" else 0}, periods=3
    )
    frame = pd.DataFrame({"g": levels.take(np.arange(30) % 3), "y": np.arange(30.0) ** 2})
    frame.to_parquet(path := tmp_path / "rows.parquet")
    wanted, bare = lk.lm("y ~ C(g)", frame), pa.table(dict(frame.items()))
    # Arrow shows only the storage until pandas has registered its types, as in a new process.
    stored = bare.set_column(0, "g", bare["g"].chunk(0).storage)
    stored = stored.replace_schema_metadata(pa.Schema.from_pandas(frame).metadata)
    for data in (path, bare, stored, pd.read_parquet(path, dtype_backend="pyarrow")):
        fit = lk.lm("y ~ C(g)", data)
        assert fit.names == wanted.names
        assert_allclose(fit.predict(frame), wanted.predict())
        if kind == "period":
            with pytest.raises(lk.InputError, match="holds dates"):
                lk.lm("y ~ g", data)


def test_one_value_stands_for_every_new_row():
    frame = policies(500, np.random.default_rng(0))
    fit = lk.glm("claims ~ age + region", frame, "poisson", exposure=frame["years"].to_numpy())
    wanted = fit.predict({"age": [20, 30], "region": ["east"] * 2}, exposure=[2, 2])
    assert_allclose(fit.predict({"age": [20, 30], "region": "east"}, exposure=2), wanted)
    assert_allclose(fit.predict({"age": 20, "region": "east"}, exposure=2.0), wanted[:1])


def test_identifiers_are_refused():
    ids = np.char.add("P", np.arange(30_000).astype(str))
    with pytest.raises(lk.InputError, match="'policy' has a different value in each"):
        lk.lm("y ~ policy", {"y": np.ones(30_000), "policy": ids})
    with pytest.raises(lk.InputError, match="limit is 12,000. 'policy' has that many levels"):
        lk.lm("y ~ policy", {"y": np.ones(60_000), "policy": np.tile(ids, 2)})


def test_the_summary_says_which_class_is_success(frame):
    fit = lk.glm("cover ~ age", frame, "binomial")
    assert fit.classes == ["basic", "full"]
    assert "cover = full" in fit.summary()
    assert_allclose(fit.coef, lk.glm(frame["age"], frame["cover"] == "full", "binomial").coef)


def test_three_ways_to_count_successes_agree():
    worms = dataset("budworm.csv")
    fits = [
        lk.glm("numdead ~ ldose", worms, "binomial", trials="total"),
        lk.glm("cbind(numdead, total - numdead) ~ ldose", worms, "binomial"),
        lk.glm("I(numdead / total) ~ ldose", worms, "binomial", weights="total"),
    ]
    assert_allclose(
        [[*fit.coef, *fit.se, fit.aic] for fit in fits],
        [[*fits[0].coef, *fits[0].se, fits[0].aic]] * 3,
    )


def test_labels_stay_text_in_html(frame):
    frame["region"] = frame["region"].replace("west", "z<script>alert(1)</script>")
    page = lk.lm("cost ~ region", frame)._repr_html_()
    assert "<script>" not in page
    assert "&lt;script&gt;" in page


@pytest.mark.parametrize("twin", ["caf\u00e9.", "cafe\u0301", "\uff43af\u00e9", "caf\u00e9\u00a0"])
def test_levels_in_another_unicode_form_draw_a_warning(twin):
    with pytest.warns(lk.DataWarning, match="differ only by"):
        lk.lm("y ~ shop", {"y": [1, 2, 3, 5], "shop": ["caf\u00e9", twin] * 2})
