"""Saving gives away neither rows nor access, and destroys nothing."""

import os
import pickle
import stat

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import likely as lk
from runtime import needs_linux

pytestmark = pytest.mark.filterwarnings(
    "ignore::likely.SeparationWarning", "ignore::likely.AliasWarning"
)


def copies(fit, folder):
    fit.save(folder / "fit.json")
    return lk.load(folder / "fit.json"), pickle.loads(pickle.dumps(fit))


def saved_edges(fit):
    """A cone's edges are the inverse of its facets, which are rows of the data."""
    return sum(len(part.edges) for part in fit._maximum.cone.parts if part.edges is not None)


@pytest.mark.parametrize(
    ("rows", "columns", "classes", "scale"),
    [(100, 150, 2, 1), (20, 50, 2, 1), (40, 39, 2, 1), (40, 60, 2, 1e9), (20, 30, 3, 1)],
)
def test_a_wide_separated_fit_keeps_no_row(rows, columns, classes, scale, tmp_path):
    X, y = scale * np.random.default_rng(0).normal(size=(rows, columns)), np.arange(rows) % classes
    fit = lk.glm(X, y, "binomial" if classes == 2 else "multinomial")
    for opened in copies(fit, tmp_path):
        assert saved_edges(opened) == 0
        assert str(opened) == str(fit)


def test_wide_flags_are_rows_too(tmp_path):
    X = np.random.default_rng(0).random((60, 90)) < 0.5
    for opened in copies(lk.glm(1.0 * X, np.arange(60) % 2, "binomial"), tmp_path):
        assert saved_edges(opened) == 0


def test_many_small_boundaries_do_not_add_up_to_every_row(tmp_path):
    x = np.random.default_rng(0).normal(size=120)
    data = {"g": np.arange(120) // 2, "x": x, "y": np.arange(120) % 2}
    for opened in copies(lk.glm("y ~ 0 + C(g) + C(g):x", data, "binomial"), tmp_path):
        # Of 120. The first column passes for an intercept, so its level counts as a plain one.
        assert saved_edges(opened) <= 2


@pytest.mark.parametrize("repeats", [1, 5])
@pytest.mark.parametrize("formula", ["y ~ C(g)", "y ~ 0 + C(g)"])
def test_any_number_of_empty_levels_is_saved(formula, repeats, tmp_path):
    g = np.arange(90).repeat(repeats)
    data = {"g": g, "y": 3 * (g % 4 == 3)}
    fit = lk.glm(formula, data, "poisson")
    for opened in copies(fit, tmp_path):
        assert_array_equal(opened.predict(data) == 0, data["y"] == 0)
        assert_array_equal(opened.predict(data), fit.predict(data))


@pytest.fixture
def line():
    return lk.lm("y ~ x", {"x": [1, 2, 3], "y": [1, 3, 2]})


@needs_linux
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
def test_a_file_is_never_more_open_than_it_was(line, mode, tmp_path, monkeypatch):
    path, seen = tmp_path / "fit.json", []
    monkeypatch.setattr(os, "fsync", lambda file: seen.append(os.fstat(file).st_mode & 0o777))
    mask = os.umask(0o022)
    try:
        line.save(path)
        path.chmod(mode)
        line.save(path)
    finally:
        os.umask(mask)
    assert seen == [0o644, 0o600]
    assert path.stat().st_mode & 0o777 == mode


@needs_linux
def test_a_group_that_cannot_be_kept_passes_its_access_to_no_other(line, tmp_path, monkeypatch):
    line.save(path := tmp_path / "fit.json")
    path.chmod(0o640)
    others = [65534] if os.geteuid() == 0 else set(os.getgroups()) - {path.stat().st_gid}
    if not others:
        pytest.skip("the user has one group")
    os.chown(path, -1, group := min(others))
    line.save(path)
    assert (path.stat().st_gid, path.stat().st_mode & 0o777) == (group, 0o640)
    monkeypatch.setattr(os, "chown", lambda *_: None)
    line.save(path)
    assert path.stat().st_mode & 0o777 == 0o600


@needs_linux
def test_a_pipe_is_written_to(line, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    (link := tmp_path / "link").symlink_to(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        line.save(link)
        (tmp_path / "fit.json").write_bytes(reader.read())
    assert stat.S_ISFIFO(pipe.stat().st_mode)
    assert_array_equal(lk.load(tmp_path / "fit.json").coef, line.coef)
