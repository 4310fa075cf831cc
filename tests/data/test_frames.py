"""Frames of every library, and text that is not what it seems."""

import decimal
import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import likely as lk
from likely.data.columns import read_column
from regression.glm_oracles import policies


@pytest.fixture
def frame():
    return policies(120, np.random.default_rng(1))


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


@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize("kind", FRAMES)
def test_every_kind_of_frame_gives_the_same_fit(kind, missing, frame):
    frame["old"] = frame["age"] > 60
    whole = frame.index
    if missing:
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
    assert np.flatnonzero(np.isnan(fit.predict(data))).tolist() == ([0, 1, 2, 3] if missing else [])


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


@pytest.mark.parametrize("twin", ["caf\u00e9.", "cafe\u0301", "\uff43af\u00e9", "caf\u00e9\u00a0"])
def test_levels_in_another_unicode_form_draw_a_warning(twin):
    with pytest.warns(lk.DataWarning, match="differ only by"):
        lk.lm("y ~ shop", {"y": [1, 2, 3, 5], "shop": ["caf\u00e9", twin] * 2})


TEXT_COLUMNS = {
    "objects": lambda labels: np.array(labels, dtype=object),
    "pandas": lambda labels: pd.Series(labels, dtype="string[pyarrow]"),
    "chunks": lambda labels: pa.chunked_array([["x", *labels[:9]], [], labels[9:]], pa.string())[
        1:
    ],
    "polars": pl.Series,
    "categories": lambda labels: pl.Series(labels, dtype=pl.Categorical),
}


@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize("count", [60, 25_000])
@pytest.mark.parametrize("kind", TEXT_COLUMNS)
def test_long_text_columns_keep_every_label(kind, count, missing):
    rng = np.random.default_rng(0)
    names = ["".join(rng.choice(list("ab"), k % 30)) + "\u00e9" * (k % 2) for k in range(count)]
    labels = [names[k] for k in rng.integers(0, count, 70_000)] + [None] * missing
    factor = read_column(TEXT_COLUMNS[kind](labels), "g")
    assert [None if code < 0 else factor.levels[code] for code in factor.codes] == labels
    assert len(factor.levels) == len(set(labels) - {None})


def test_bins_keep_their_names_in_arrow(frame):
    frame = frame.assign(band=pd.cut(frame["age"], [0, 30, 50, 100]))
    assert lk.lm("cost ~ band", pa.table(frame)).names[1:] == ["band[(30, 50]]", "band[(50, 100]]"]


@pytest.mark.parametrize(
    "call",
    [
        lambda f: lk.glm(f[["age"]], f["cost"], f),
        lambda f: lk.glm("cost ~ age", f, missing=pl.from_pandas(f)),
        lambda f: lk.glm("cost ~ age", f.to_csv()),
        lambda f: lk.lm("cost ~ region", f).predict({"region": [f.to_csv()]}),
        lambda f: lk.lm("cost ~ age", pl.from_pandas(f).lazy().select("cost", age="old")),
        lk.set_threads,
    ],
)
def test_an_error_does_not_print_the_data(call, frame):
    with pytest.raises(lk.InputError, match=r"\A.{20,300}\Z"):
        call(frame)


@pytest.mark.parametrize("held", [pl.from_pandas, pa.table, lambda f: f.to_dict("list")])
def test_a_frame_of_clusters_may_come_from_any_library(held, frame):
    fit, names = lk.lm("cost ~ age", frame), ["broker", "region"]
    assert_allclose(fit.robust(cluster=held(frame[names])).cov, fit.robust(cluster=names).cov)
