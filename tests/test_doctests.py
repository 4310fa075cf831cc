"""The examples in the docstrings of the installed package print what they show."""

import doctest
import importlib
from pathlib import Path

import numpy as np
import pytest

import likely as lk

ROOT = Path(lk.__file__).parent
MODULES = [
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(ROOT.rglob("*.py"))
    if ">>>" in path.read_text("utf-8") or path == ROOT / "__init__.py"
]
OPTIONS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


@pytest.mark.usefixtures("as_a_script")
@pytest.mark.parametrize("name", MODULES)
def test_docstring_examples(name):
    # Without the module's own names, as a reader has only these two.
    names, report = {"lk": lk, "np": np}, []
    examples = doctest.DocTestFinder().find(importlib.import_module(name), globs=names)
    runner = doctest.DocTestRunner(verbose=False, optionflags=OPTIONS)
    for example in examples:
        runner.run(example, out=report.append)
    if report:
        pytest.fail("".join(report), pytrace=False)
