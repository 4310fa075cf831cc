"""Saved and pickled fits."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from glm_oracles import policies
from numpy.testing import assert_allclose, assert_array_equal

import likely as lk
from references import dataset

pytestmark = pytest.mark.filterwarnings(
    "ignore::likely.SeparationWarning", "ignore::likely.AliasWarning"
)

FITS = {
    "bases": lambda f: lk.glm(
        "claims ~ bs(age, df=4) * cover + poly(value, 2) + offset(age / 90)",
        f,
        "poisson",
        exposure="years",
    ),
    "robust": lambda f: lk.glm("claims ~ C(broker) + scale(age)", f, "negative_binomial").robust(
        "hc1"
    ),
    "separated": lambda f: lk.glm("I(lapsed | region == 'east') ~ region * age", f, "binomial"),
    "aliased": lambda f: lk.lm("cost ~ . - plan + I(age + 1e9) + I(value^2) + I(value > 1)", f),
    "classes": lambda f: lk.glm("plan ~ cr(age, df=3)", f, "multinomial", firth=True),
    "columns": lambda f: lk.glm(f[["age", "region"]], f["cost"], "tweedie", power=1.5),
    "penalised": lambda f: lk.glm("cover ~ age + region", f, "binomial", penalty=0.01, l1_ratio=1),
}


@pytest.mark.parametrize("kind", FITS)
def test_a_restored_fit_reports_and_predicts_identically(kind, tmp_path):
    frame = policies(2000, np.random.default_rng(1))
    fit = FITS[kind](frame)
    fit.save(tmp_path / "fit.json")
    json.loads((tmp_path / "fit.json").read_text(), parse_constant=pytest.fail)
    for restored in (lk.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        assert (type(restored), repr(restored)) == (type(fit), repr(fit))
        assert_array_equal(restored.cov, fit.cov)
        assert_array_equal(restored.predict(frame), fit.predict(frame))
        if kind != "penalised":
            assert_array_equal(restored.predict_interval(frame), fit.predict_interval(frame))
        with pytest.raises(lk.InputError, match="needs the rows"):
            restored.predict()
    more = FITS[kind](policies(20_000, np.random.default_rng(1)))
    assert len(pickle.dumps(more)) < 1.5 * len(pickle.dumps(fit))
    assert [path.name for path in tmp_path.iterdir()] == ["fit.json"]


def test_a_version_1_file_still_opens():
    fit = lk.load(Path(__file__).parent / "fit_version_1.json")
    data = dataset("insurance.csv")
    fresh = lk.glm(
        "Claims ~ Group + Age + poly(log_holders, 2)", data, "quasipoisson", exposure="Holders"
    )
    assert fit.names == fresh.names
    assert_allclose(fit.predict_interval(data), fresh.predict_interval(data), rtol=1e-9)


def test_damaged_and_newer_files_are_refused(tmp_path):
    path = tmp_path / "fit.json"
    text = (Path(__file__).parent / "fit_version_1.json").read_text()
    for changed, message in [
        (text[:200], "cut short"),
        ("[]", "not a fit"),
        (text.replace('"version": 1', '"version": 99'), "version 99.*Upgrade"),
        (text.replace("Group + ", ""), "damaged"),
        (text.replace("Group", "__import__('os')"), "damaged"),
        (text.replace('"kind": "glm"', '"kind": "os:system"'), "damaged"),
    ]:
        path.write_text(changed)
        with pytest.raises(lk.InputError, match=message):
            lk.load(path)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "fit.json"
    path.write_text("old")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match="No space"):
        lk.lm([1, 2, 3], [1, 3, 2]).save(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_a_separated_fit_does_not_save_its_rows(tmp_path):
    sizes = []
    for n in (400, 4000):
        X = np.random.default_rng(0).normal(size=(n, 8))
        fit = lk.glm(X, X.sum(axis=1) > 0, "binomial")
        fit.save(tmp_path / "fit.json")
        sizes.append(len(pickle.dumps(fit)))
    assert sizes[1] == pytest.approx(sizes[0], abs=50)
    assert (tmp_path / "fit.json").stat().st_size < 6000
    loaded = lk.load(tmp_path / "fit.json")
    assert str(loaded) == str(fit)
    with pytest.warns(lk.SeparationWarning, match="does not hold"):
        assert np.isnan(loaded.predict(X)).all()


def test_many_simple_boundaries_are_saved_whole():
    rng = np.random.default_rng(0)
    data = {"g": np.arange(3000) % 40, "x": rng.normal(size=3000)}
    data["y"] = rng.poisson(2, 3000) * (data["g"] % 3 != 1)
    fit = lk.glm("y ~ C(g) * x", data, "poisson")
    new = {"g": data["g"], "x": 2 * data["x"]}
    assert_array_equal(pickle.loads(pickle.dumps(fit)).predict(new), fit.predict(new))
    assert_array_equal(fit.predict(data) == 0, data["g"] % 3 == 1)
