"""Folders of Parquet files, and datasets of other formats."""

import numpy as np
import pandas as pd
import pyarrow.dataset as ds
import pytest
from numpy.testing import assert_allclose

import likely as lk
from likely.data import files


def groups(labels):
    """Three groups of two rows, with means 2, 6 and 12."""
    return pd.DataFrame({"k": np.repeat(labels, 2), "y": [1.0, 3, 5, 7, 11, 13]})


def write_by_hand(folder, keys):
    """As Spark and DuckDB write, with no word on the type of the key."""
    for key, part in groups(keys).groupby("k"):
        (folder / f"k={key}").mkdir(parents=True)
        part[["y"]].to_parquet(folder / f"k={key}" / "0.parquet", index=False)
    (folder / "_SUCCESS").touch()
    return folder


@pytest.mark.parametrize("codes", [["01", "02", "10"], ["1", "2", "3"], ["false", "true", "x"]])
def test_text_that_names_folders_stays_text(codes, tmp_path):
    groups(codes).to_parquet(tmp_path, partition_cols=["k"])
    fit = lk.lm("y ~ k", tmp_path)
    assert fit.names[1:] == [f"k[{code}]" for code in codes[1:]]
    assert_allclose(fit.coef, [2, 4, 10])


@pytest.mark.parametrize(
    ("keys", "names", "coef"),
    [
        (["01", "02", "10"], ["k[02]", "k[10]"], [2, 4, 10]),
        (["1", "2", "3"], ["k"], [-10 / 3, 5]),
        (["-0.5", "0", "0.5"], ["k"], [20 / 3, 10]),
        ([str(2**40), "0", "NULL"], ["k"], [6, -4 / 2**40]),
        (["false", "true", "__HIVE_DEFAULT_PARTITION__"], ["k[True]"], [2, 4]),
        (["a%20b", "a%2Fb", "c"], ["k[a/b]", "k[c]"], [2, 4, 10]),
    ],
)
def test_keys_of_unknown_type_are_what_they_all_spell(keys, names, coef, tmp_path):
    fit = lk.lm("y ~ k", write_by_hand(tmp_path, keys), missing="drop")
    assert fit.names[1:] == names
    assert_allclose(fit.coef, coef)


def test_folders_above_the_path_give_no_columns(tmp_path):
    (folder := tmp_path / "run=7").mkdir()
    groups([1, 2, 3]).to_parquet(folder / "a.parquet")
    for path in (folder, f"{folder}/", folder / "a.parquet", folder.as_uri()):
        assert lk.lm("y ~ .", path).names == ["Intercept", "k"]


@pytest.mark.parametrize("wrap", [str, ds.dataset])
def test_integers_in_one_file_and_floats_in_the_next(wrap, tmp_path):
    """A missing value makes pandas write floats. The means are 2, 6 and 12 at 1, 2 and 3."""
    pd.DataFrame({"k": [1, 1, 2], "y": [1.0, 3, 5]}).to_parquet(tmp_path / "a.parquet")
    later = pd.DataFrame({"k": [2, 3, 3, np.nan], "y": [7.0, 11, 13, 4]})
    later.to_parquet(tmp_path / "b.parquet")
    assert_allclose(lk.lm("y ~ k", wrap(tmp_path), missing="drop").coef, [-10 / 3, 5])


def test_a_dataset_does_not_round_later_files_to_the_type_of_the_first(tmp_path):
    frame = groups([1e9, 1e9 + 1, 1e9 + 2])
    frame[:2].astype("f4").to_parquet(tmp_path / "a.parquet")
    frame[2:].to_parquet(tmp_path / "b.parquet")
    assert len(lk.lm("y ~ C(k)", ds.dataset(tmp_path)).names) == 3


def test_a_level_named_na_draws_a_warning(tmp_path):
    """It may be a missing value from R, or Namibia."""
    (tmp_path / "a.csv").write_text("y,g\n1,a\n3,a\n5,b\n7,b\n11,NA\n13,NA\n")
    data = ds.dataset(tmp_path / "a.csv", format="csv")
    with pytest.warns(lk.DataWarning, match=r"'g' has a level named 'NA'.*C\(g\)"):
        lk.lm("y ~ g", data, missing="drop")
    assert_allclose(lk.lm("y ~ C(g)", data).coef, [12, -10, -6])


@pytest.mark.parametrize("part", ["..", ".", "data", "data/k=1"])
@pytest.mark.parametrize(
    ("name", "log"),
    [
        ("Delta", "_delta_log/0.json"),
        ("Hudi", ".hoodie/hoodie.properties"),
        ("Iceberg", "metadata/v1.metadata.json"),
    ],
)
def test_a_table_with_a_log_is_not_read_as_a_plain_folder(name, log, part, tmp_path):
    write_by_hand((table := tmp_path / "table") / "data", [1, 2, 3])
    (table / log).parent.mkdir()
    (table / log).write_text("{}")
    with pytest.raises(lk.InputError, match=f"{name} format, which keeps deleted"):
        lk.lm("y ~ 1", table / part)


def test_a_delta_table_is_read_through_its_log(tmp_path):
    deltalake = pytest.importorskip("deltalake")
    deltalake.write_deltalake(tmp_path, groups([3, 2, 1]))
    deltalake.write_deltalake(tmp_path, groups([1, 2, 3]), mode="overwrite")
    with pytest.raises(lk.InputError, match="Delta"):
        lk.lm("y ~ k", tmp_path)
    live = deltalake.DeltaTable(tmp_path).to_pyarrow_dataset()
    assert_allclose(lk.lm("y ~ k", live).coef, [-10 / 3, 5])


@pytest.mark.parametrize("group_rows", [30, 700, 5000])
def test_row_groups_are_read_side_by_side_and_kept_in_order(tmp_path, monkeypatch, group_rows):
    monkeypatch.setattr(files, "BATCH_ROWS", 100)
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=3000), "g": rng.choice(list("abc"), 3000)})
    data["y"] = rng.poisson(np.exp(data.x / 2))
    data.to_parquet(path := tmp_path / "rows.parquet", row_group_size=group_rows)
    expected, found = lk.glm("y ~ x + g", data, "poisson"), []
    for threads in (1, 3):
        with lk.set_threads(threads):
            found.append(fit := lk.glm("y ~ x + g", path, "poisson"))
            assert_allclose(np.concatenate(list(fit.predict(path))), expected.predict(), 1e-9)
    assert np.array_equal(found[0].cov, found[1].cov)
    data.loc[2345, "x"] = np.nan
    data.to_parquet(path, row_group_size=group_rows)
    with lk.set_threads(3), pytest.raises(lk.InputError, match=r"x\[2345\]"):
        lk.glm("y ~ x + g", path, "poisson")
