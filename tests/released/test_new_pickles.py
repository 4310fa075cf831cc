"""A pickle of today names only public paths, so that any rename leaves it whole."""

import copy
import io
import pickle
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
from matching import differences
from record_more import more_results
from record_pickles import answers, results

import likely as lk
from likely import migrations, pickling

PUBLIC = {("likely", name) for name in lk.__all__}
PUBLIC |= {("likely.sklearn", name) for name in lk.sklearn.__all__}
ERRORS = [
    each
    for name in lk.__all__
    if isinstance(each := getattr(lk, name), type) and issubclass(each, Exception)
]


@pytest.fixture(scope="module")
def samples():
    with warnings.catch_warnings(action="ignore"):
        return results() | more_results()


def internal_paths(value):
    named = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            named.add((module, name))
            return super().find_class(module, name)

    Recorder(io.BytesIO(pickle.dumps(value))).load()
    return {path for path in named - PUBLIC if path[0].startswith(("likely", "scipy"))}


@pytest.mark.filterwarnings("ignore")
def test_every_kind_of_result_pickles_whole_by_public_paths(samples):
    """To mend a failure, mark the class that it names with `pickling.stored`."""
    internal = {}
    for label, made in samples.items():
        fresh = pickle.loads(pickle.dumps(made))
        expected = answers(fresh)
        # Use fills the caches of a result, which its pickle then holds.
        if paths := internal_paths(made) | internal_paths(fresh):
            internal[label] = paths
        assert not list(differences(label, expected, answers(pickle.loads(pickle.dumps(fresh)))))
    assert internal == {}


@pytest.mark.parametrize("kind", ERRORS)
def test_errors_pickle_by_public_paths(kind):
    error = kind("the cause")
    error.add_note("in fold 2")
    opened = pickle.loads(pickle.dumps(error))
    assert (type(opened), str(opened), opened.__notes__) == (kind, "the cause", ["in fold 2"])
    assert not internal_paths(error)


def test_a_new_process_finds_every_class(samples):
    script = """
import lzma, pathlib, pickle, sys
# The first import of all is that of a module which has gone.
pickle.loads(b"clikely.distributions.laws.gamma\\nGamma\\n.")
pickle.load(sys.stdin.buffer)
for path in pathlib.Path(sys.argv[1]).glob("*.pickle.xz"):
    for record in pickle.load(lzma.open(path)).values():
        pickle.loads(record["used"])
"""
    command = [sys.executable, "-c", script, Path(__file__).parent]
    subprocess.run(command, input=pickle.dumps(samples), check=True)


def test_copies_hold_the_same_classes(samples):
    model = samples["conjugate"]
    assert repr(copy.copy(model)) == repr(copy.deepcopy(model)) == repr(model)


class Normal(lk.Normal):
    """A user's class, which shares the name of ours."""


def test_a_subclass_of_the_user_stays_theirs():
    assert type(pickle.loads(pickle.dumps(Normal(1, 2)))) is Normal
    assert type(pickle.loads(pickle.dumps(lk.Normal(1, 2)))) is lk.Normal


def test_renames_and_steps_reach_an_older_state(monkeypatch):
    monkeypatch.setitem(pickling.RENAMED_CLASSES, "Gaussian", "Normal")
    monkeypatch.setitem(pickling.RENAMED_MEMBERS, "Distribution", {"mu": "loc"})
    monkeypatch.setattr(pickling, "STEPS", [])
    migrations.step(3, "Normal")(lambda state: state.update(loc=state["loc"] * 10))
    migrations.step(2, "Distribution")(lambda state: state.update(loc=state["loc"] + 1))
    state = lk.Normal(4, 2).__getstate__().copy()
    state["mu"] = state.pop("loc")
    opened = [lk.restore("Gaussian", state | {"_version": version}) for version in (1, 2, 3)]
    assert [each.loc for each in opened] == [50, 40, 4]


def test_a_pickle_of_a_later_release_is_refused():
    with pytest.raises(ValueError, match="version 99.*Upgrade"):
        lk.restore("Normal", {"_version": 99})


def test_migrations_name_classes_that_exist():
    estimators = [getattr(lk.sklearn, name) for name in lk.sklearn.__all__]
    known = {
        base.__name__ for cls in [*pickling.CLASSES.values(), *estimators] for base in cls.__mro__
    }
    named = {name for _, name, _ in pickling.STEPS}
    assert named | {*pickling.RENAMED_MEMBERS, *pickling.RENAMED_CLASSES.values()} <= known
