"""What a release pickled or saved opens, and answers as it did there."""

import json
import lzma
import pickle
from pathlib import Path

import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from record_pickles import COUNTS, DATA, STEPS, answer, designs, plots

import likely as lk

RECORDS = {
    f"{path.name.removesuffix('.pickle.xz')} {label}": record
    for path in sorted(Path(__file__).parent.glob("*.pickle.xz"))
    for label, record in pickle.loads(lzma.decompress(path.read_bytes())).items()
}
FILES = {
    f"{path.name.removesuffix('.answers.json')}/{name}": answers
    for path in sorted(Path(__file__).parent.glob("*.answers.json"))
    for name, answers in json.loads(path.read_text()).items()
}
pytestmark = pytest.mark.filterwarnings("ignore::likely.SeparationWarning")


def leaves(value, path=""):
    """By their paths."""
    if not isinstance(value, dict | list):
        return {path: value}
    pairs = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for key, each in pairs for k, v in leaves(each, f"{path}/{key}").items()}


def assert_answers(result, expected):
    assert leaves({name: answer(result, name) for name in expected}) == {
        path: pytest.approx(leaf, nan_ok=True, rel=1e-9, abs=1e-12) if type(leaf) is float else leaf
        for path, leaf in leaves(expected).items()
    }


@pytest.mark.filterwarnings("ignore::likely.AliasWarning")
@pytest.mark.parametrize("name", FILES)
def test_a_released_file_answers_as_it_did(name):
    assert_answers(lk.load(Path(__file__).parent / name), FILES[name])


@pytest.mark.parametrize("state", ["fresh", "used"])
@pytest.mark.parametrize("label", RECORDS)
def test_a_released_pickle_answers_as_it_did(label, state):
    opened, expected = pickle.loads(RECORDS[label][state]), RECORDS[label]["answers"]
    for result in (pickle.loads(pickle.dumps(opened)), opened):
        assert_answers(result, expected)


@pytest.mark.parametrize("label", [label for label in RECORDS if RECORDS[label]["plots"]])
def test_a_released_pickle_still_plots(label):
    assert plots(pickle.loads(RECORDS[label]["fresh"]))


@pytest.mark.parametrize(("label", "exposure"), [("counts", None), ("rates", DATA["w"])])
def test_smoothed_counts_recover_their_exposure(label, exposure):
    opened = pickle.loads(RECORDS[f"0.1.0 smooth {label}"]["fresh"])
    fresh = lk.smooth_counts(STEPS, COUNTS, df=3, exposure=exposure)
    ours, theirs = (each.plot(ax=Figure().subplots()) for each in (opened, fresh))
    assert ours.get_ylabel() == theirs.get_ylabel()
    assert_allclose(ours.collections[-1].get_offsets(), theirs.collections[-1].get_offsets())


@pytest.mark.parametrize("label", [f"0.1.0 {label}" for label in designs()])
def test_a_design_redraws_by_its_scheme(label):
    opened = pickle.loads(RECORDS[label]["fresh"])
    fresh = designs()[label.partition(" ")[2]]
    assert_array_equal(opened.redraw(3), fresh.redraw(3))


def test_every_public_class_is_recorded():
    recorded = {type(pickle.loads(record["fresh"])) for record in RECORDS.values()}
    classes = [each for name in lk.__all__ if isinstance(each := getattr(lk, name), type)]
    for each in set(classes) - {lk.set_threads}:
        assert issubclass(each, Exception) or any(issubclass(own, each) for own in recorded), each
