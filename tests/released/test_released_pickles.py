"""What a release pickled or saved opens, and answers as it did there."""

import json
import lzma
import pickle
from pathlib import Path

import pytest
from matching import changed_answers, differences
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from record_pickles import COUNTS, DATA, STEPS, UNRELEASED, designs, plots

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
pytestmark = pytest.mark.filterwarnings(
    "ignore::likely.SeparationWarning", "ignore::likely.DataWarning"
)


def assert_answers(label, result, recorded):
    changed = changed_answers(label, result, recorded)
    lines = [f"{key}    {what}" for key, what in changed.items()]
    assert not lines, "\n".join(["If on purpose, list these in changes.py:", *lines[:20]])


def test_a_new_layout_or_column_matches_and_a_new_number_does_not():
    def differ(old, new):
        return bool(list(differences("fit :: summary", old, new)))

    assert not differ("x1  0.1234\nn 1,200", "n = 1200, slope 0.123 (0.02)")
    assert differ("x1  0.1234\nn 1,200", "n = 1200, slope 0.124, p = 0")
    table = {"index": ["a"], "columns": ["se"], "data": [[0.5]]}
    assert not differ(table, table | {"columns": ["df", "se"], "data": [[3, 0.5]]})
    assert differ(table, table | {"columns": ["se", "df"], "data": [[3, 0.5]]})
    assert differ([1.0], [1.0, 2.0])
    assert differ({"a": None}, {})


@pytest.mark.filterwarnings("ignore::likely.AliasWarning")
@pytest.mark.parametrize("name", FILES)
def test_a_released_file_answers_as_it_did(name):
    assert_answers(name, lk.load(Path(__file__).parent / name), FILES[name])


@pytest.mark.parametrize("state", ["fresh", "used"])
@pytest.mark.parametrize("label", RECORDS)
def test_a_released_pickle_answers_as_it_did(label, state):
    opened, expected = pickle.loads(RECORDS[label][state]), RECORDS[label]["answers"]
    for result in (pickle.loads(pickle.dumps(opened)), opened):
        assert_answers(label, result, expected)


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


def test_every_public_class_is_recorded_or_has_a_sample():
    recorded = {type(pickle.loads(record["fresh"])) for record in RECORDS.values()}
    recorded |= {type(make()) for make in UNRELEASED.values()}
    classes = [each for name in lk.__all__ if isinstance(each := getattr(lk, name), type)]
    for each in set(classes) - {lk.set_threads}:
        assert issubclass(each, Exception) or any(issubclass(own, each) for own in recorded), each
