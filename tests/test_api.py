"""The public names are exported, documented and in the reference."""

import inspect
import runpy
from pathlib import Path

import pytest

import likely as lk


@pytest.fixture(scope="module")
def script():
    return runpy.run_path(Path(__file__).parents[1] / "docs" / "make_reference.py")


def test_all_lists_every_function_and_class():
    found = [name for name, value in vars(lk).items() if callable(value) and name[0] != "_"]
    assert sorted(lk.__all__) == sorted(found)


def test_every_public_name_and_method_has_a_docstring(script):
    public, ancestry, members = script["PUBLIC"], script["ancestry"], script["members"]
    bare = [name for name, value in public.items() if not value.__doc__]
    for cls in filter(inspect.isclass, public.values()):
        found = [(name, each) for base in ancestry(cls) for name, each in members(base).items()]
        methods = {name for name, _ in found if callable(getattr(cls, name))}
        described = {name for name, each in found if each.__doc__ or script["refuses"](each)}
        bare += [f"{cls.__name__}.{name}" for name in methods - described]
    assert bare == []


def test_the_reference_is_current(script):
    assert script["PAGE"].read_text("utf-8") == script["page"](), "Run docs/make_reference.py."
