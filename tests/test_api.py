"""The public names are exported and documented."""

import inspect
from typing import NoReturn

import likely as lk
import likely.sklearn

PUBLIC = {name: getattr(module, name) for module in (lk, lk.sklearn) for name in module.__all__}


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
