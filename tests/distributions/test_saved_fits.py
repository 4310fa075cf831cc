"""Saved and pickled fits of distributions and of custom likelihoods."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from distribution_oracles import PARAMETRIC, every, given
from numpy.testing import assert_allclose, assert_array_equal

import likely as lk

FILES = Path(__file__).parent / "version_1"
TIMES = [1.2, 0.4, 3.3, 2.1, 5.0, 0.9, 5.0]
ROWS = [[0.2, 0.3, 0.5], [0.1, 0.6, 0.3], [0.4, 0.35, 0.25], [0.3, 0.1, 0.6], [0.15, 0.4, 0.45]]
#: The fits that the files hold, by their kind.
FITS = {
    "distribution": lambda: lk.Gamma.fit(TIMES),
    "proportions": lambda: lk.Multinomial.fit([[1, 2, 3], [0, 5, 1]], fixed={"p[0]": 0.1}),
    "dirichlet": lambda: lk.Dirichlet.fit(ROWS, fixed={"alpha[1]": 3}),
    "multivariate_normal": lambda: lk.MultivariateNormal.fit(
        np.array(ROWS)[:, :2], fixed={"loc[0]": 0.25}
    ),
    "mle": lambda: lk.mle(
        lambda p: lk.Weibull(**p).logpdf(TIMES), {"shape": 1, "scale": 1}, {"shape": (0.1, None)}
    ),
}
EDGES = [
    lambda: lk.StudentT.fit(np.arange(12)),
    lambda: lk.StudentT.fit(TIMES, fixed={"df": np.inf}),
    lambda: lk.Poisson.fit([0, 0, 0]),
    lambda: lk.Binomial.fit([5, 5], fixed={"n": 5}),
    lambda: lk.Categorical.fit([0, 2, 2], weights=[0.5, 1, 2]),
    lambda: lk.Normal.fit(TIMES, fixed={"loc": 0, "scale": 1}),
    lambda: lk.Weibull.fit(TIMES, censored=np.equal(TIMES, 5)),
    lambda: lk.mle(lambda p: -((p["a"] + 1) ** 2), {"a": 1}, {"a": (0, None)}),
]


def assert_restored(fit, path):
    fit.save(path)
    json.loads(path.read_text(), parse_constant=pytest.fail)
    for restored in (lk.load(path), pickle.loads(pickle.dumps(fit))):
        assert (type(restored), repr(restored)) == (type(fit), repr(fit))
        for name in ("coef", "se", "cov", "p_values", "loglik", "aic", "bic", "nobs"):
            assert_array_equal(getattr(restored, name), getattr(fit, name), err_msg=name)
        assert getattr(restored, "dist", None) == getattr(fit, "dist", None)
        assert len(lk.compare(fit, restored)) == 2
        assert not restored.coef.flags.writeable


@every(PARAMETRIC)
def test_every_distribution_is_restored_and_holds_no_rows(dist, tmp_path):
    x = dist.sample(2000, rng=0)
    fit = type(dist).fit(x, fixed=given(dist))
    assert_restored(fit, tmp_path / "fit.json")
    pickled, text = pickle.dumps(fit), (tmp_path / "fit.json").read_text()
    assert len(pickled) < 2000
    for value in [] if dist.discrete else x[x != 0]:
        assert value.tobytes() not in pickled
        assert str(value) not in text


@pytest.mark.parametrize("make", [*FITS.values(), *EDGES])
def test_boundaries_and_fixed_values_are_restored(make, tmp_path):
    assert_restored(make(), tmp_path / "fit.json")


@pytest.mark.parametrize("kind", FITS)
def test_a_version_1_file_still_opens(kind, tmp_path):
    loaded, fresh = lk.load(FILES / f"{kind}.json"), FITS[kind]()
    assert repr(loaded) == repr(fresh)
    written = json.loads((FILES / f"{kind}.json").read_text())["fit"]
    loaded.save(tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text())["fit"] == written
    for name in ("coef", "se"):
        assert getattr(loaded, name).tolist() == written[name]["$array"]
    assert (loaded.loglik, loaded.nobs) == (written["loglik"], written["nobs"])
    compared = np.ones(fresh.cov.shape, dtype=bool)
    if kind == "multivariate_normal":
        # The likelihood of cov[0,0] is a factor of its own, so its covariance with loc[1] is 0.
        compared[[0, 1], [1, 0]] = False
    assert_allclose(loaded.cov[compared], fresh.cov[compared], rtol=1e-6)
    if kind != "mle":
        assert_allclose(loaded.confint(method="profile"), fresh.confint(method="profile"))


def test_a_profile_that_needs_the_rows_says_so():
    for fit in (lk.Weibull.fit(TIMES), FITS["mle"]()):
        with pytest.raises(lk.InputError, match="saved fit does not keep"):
            pickle.loads(pickle.dumps(fit)).confint(method="profile")


@pytest.mark.parametrize("kind", FITS)
def test_a_damaged_file_is_refused_or_still_whole(kind, tmp_path):
    document, path = json.loads((FILES / f"{kind}.json").read_text()), tmp_path / "fit.json"
    for name in document["fit"]:
        for value in (None, "mle", "Normal", [[1, 2]], {"a": "b"}):
            path.write_text(json.dumps({**document, "fit": {**document["fit"], name: value}}))
            try:
                fit = lk.load(path)
            except lk.InputError:
                continue
            assert fit.table().shape == (len(fit.cov), 6)
    del document["fit"]["coef"]
    path.write_text(json.dumps(document))
    with pytest.raises(lk.InputError, match="damaged"):
        lk.load(path)
