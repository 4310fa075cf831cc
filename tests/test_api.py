"""The public names are exported and documented."""

import contextlib
import inspect
import re
from typing import NoReturn, get_args, get_overloads

import pytest

import likely as lk
import likely.sklearn

PUBLIC = {
    name: getattr(module, name) for module in (lk, lk.plots, lk.sklearn) for name in module.__all__
}


def test_all_lists_every_function_and_class():
    found = [name for name, value in vars(lk).items() if callable(value) and name[0] != "_"]
    assert sorted(lk.__all__) == sorted(found)


def test_every_public_name_and_method_has_a_docstring():
    bare = [name for name, value in PUBLIC.items() if not value.__doc__]
    for cls in filter(inspect.isclass, PUBLIC.values()):
        for name, method in inspect.getmembers(cls, inspect.isroutine):
            ours = (getattr(method, "__module__", None) or "").startswith("likely")
            refuses = getattr(method, "__annotations__", {}).get("return") is NoReturn
            if ours and name[0] != "_" and not (refuses or inspect.getdoc(method)):
                bare.append(f"{cls.__name__}.{name}")
    assert bare == []


def test_every_public_name_has_an_example():
    own = {name: getattr(lk, name) for name in lk.__all__}
    errors = {name for name, value in own.items() if value.__module__ == "likely.errors"}
    assert {name for name, value in own.items() if ">>>" not in value.__doc__} <= errors


@pytest.mark.parametrize("function", [lk.glm, lk.lm])
def test_the_overloads_take_every_keyword(function):
    taken = set()
    for overload in get_overloads(function):
        hints = overload.__annotations__
        taken |= {*hints, *get_args(hints["options"])[0].__annotations__}
    assert taken - {"options", "return"} == set(inspect.signature(function).parameters)


def test_help_shows_short_signatures():
    """NumPy's aliases print in full, so annotations take theirs from `likely._types`."""
    wordy = []
    for name, value in PUBLIC.items():
        members = inspect.getmembers(value, inspect.isroutine) if inspect.isclass(value) else []
        for function in [value, *(each for label, each in members if label[0] != "_")]:
            ours = inspect.isfunction(function) or inspect.ismethod(function) or function is value
            with contextlib.suppress(ValueError):
                if ours and re.search(r"numpy\._|numpy\.dtype\[", str(inspect.signature(function))):
                    wordy.append(f"{name}: {function.__name__}")
    assert wordy == []
