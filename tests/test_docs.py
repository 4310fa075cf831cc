"""Every example and every Python block of the manual runs, from outside the checkout."""

import re
import runpy
import sys
import tomllib
from pathlib import Path

import pytest

import likely as lk

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.M | re.S)


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.stem)
def test_examples_run(script, as_a_script, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", [str(script)])
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.stem
)
def test_code_blocks_run(page, as_a_script, capsys):
    text, names = page.read_text("utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        # Blank lines in front make a traceback name the line of the page.
        code = "\n" * text.count("\n", 0, block.start(1)) + block[1]
        exec(compile(code, page, "exec"), names)
    printed = trimmed(capsys.readouterr().out)
    for shown in re.findall(r"^```output\n(.*?)^```", text, re.M | re.S):
        assert trimmed(shown) in printed, f"The page shows\n{shown}\nbut prints\n{printed}"


def trimmed(text):
    return re.sub(r" +$", "", text, flags=re.M)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", BLOCK.sub("", page.read_text("utf-8")))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_requirements_of_the_tests_are_those_of_their_extra():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    listed = (ROOT / "tests" / "requirements.txt").read_text("utf-8").splitlines()[1:]
    assert listed == project["optional-dependencies"]["test"]


def test_the_changelog_starts_with_this_version():
    newest = re.search(r"^## (\S+)", (ROOT / "CHANGELOG.md").read_text("utf-8"), re.M)
    assert newest[1] == lk.__version__


def test_nothing_advises_installing_by_a_name_that_is_not_ours_on_the_index():
    files = [*PAGES, *(ROOT / "python").rglob("*.py")]
    advice = re.compile(r"pip install ['\"]?likely")
    assert [path.name for path in files if advice.search(path.read_text("utf-8"))] == []
