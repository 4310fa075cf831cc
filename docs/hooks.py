"""Completes the site with a front page, the examples, the API reference and a list of its pages."""

import inspect
import json
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

import likely as lk

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text("utf-8")
#: The heading of each part of the package, in order. Any other part goes under its own name.
AREAS = {
    "regression": "Regression",
    "distributions": "Distributions and likelihood",
    "inference": "Exact tests",
    "neighbors": "Neighbours and distances",
    "learning": "Validation and decisions",
    "results": "Shared results",
    "plots": "Plots",
    "sklearn": "Estimators for scikit-learn",
    "config": "Settings",
    "errors": "Errors and warnings",
}
LINK = re.compile(r"(?<=\]\()(?!\w+:|#)[^)#\s]+")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    def add(path: str, text: str) -> str:
        files.append(File.generated(config, path, content=text))
        return path

    # The README's table gives the order, and a page that it lacks comes last.
    listed = re.findall(r"^\| \[.*?\]\(docs/(.*?\.md)\)", README, re.M)
    manual = list(dict.fromkeys([*listed, *(f.src_uri for f in files.documentation_pages())]))
    examples = [
        add(
            f"examples/{path.name}.md",
            f"# {path.name}\n\n````python\n{path.read_text('utf-8')}````",
        )
        for path in sorted((ROOT / "examples").glob("*.py"))
    ]
    add("LICENSE.md", f"# Licence\n\n{(ROOT / 'LICENSE').read_text('utf-8')}")

    areas: dict[str, dict[str, object]] = {title: {} for title in AREAS.values()}
    for name, value in public():
        areas.setdefault(area_of(value), {})[name] = value
    reference: list[object] = [{"All names": add("reference/index.md", overview(areas))}]
    for area, members in areas.items():
        pages = [{k: add(f"reference/{page_of(k)}", entry(k, v))} for k, v in members.items()]
        reference.append({area: pages})

    config.nav = [
        {"Manual": [{"Start here": add("index.md", README)}, *manual, "LICENSE.md"]},
        {"Examples": examples},
        {"API reference": reference},
    ]
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """Links are written to work in the repository, where the README lies above the manual."""
    here = posixpath.dirname(page.file.src_uri)
    if here in ("examples", "reference"):
        return markdown
    folder = "" if page.file.src_uri == "index.md" else posixpath.join("docs", here)

    def on_the_site(link: re.Match[str]) -> str:
        target = posixpath.normpath(posixpath.join(folder, link[0]))
        if target.startswith("docs/"):
            target = target.removeprefix("docs/")
        else:
            target = "index.md" if target == "README.md" else f"{target}.md"
        return posixpath.relpath(target, here or ".")

    parts = re.split(r"(^```.*?^```|`[^`\n]*`(?!\]))", markdown, flags=re.M | re.S)
    parts[::2] = [LINK.sub(on_the_site, prose) for prose in parts[::2]]
    return "".join(parts)


def public() -> Iterator[tuple[str, object]]:
    for prefix, module in [("", lk), ("plots.", lk.plots), ("sklearn.", lk.sklearn)]:
        # Functions first, as most classes are what they return.
        for name in sorted(module.__all__, key=lambda name: (name[0].isupper(), name)):
            yield prefix + name, getattr(module, name)


def area_of(value: object) -> str:
    part = value.__module__.partition(".")[2].partition(".")[0] or "results"
    return AREAS.get(part, part.capitalize())


def page_of(name: str) -> str:
    """Some file systems cannot tell the name of a class from that of a function."""
    return f"{name}.md" if name.islower() else f"{name}-class.md"


def overview(areas: dict[str, dict[str, object]]) -> str:
    lines = ["# API reference", "", "The names are those under `import likely as lk`."]
    for area, members in areas.items():
        lines += ["", f"## {area}", "", "| Name | Purpose |", "| --- | --- |"]
        for name, value in members.items():
            purpose = " ".join((value.__doc__ or "").partition("\n\n")[0].split())
            lines.append(f"| [`{name}`]({page_of(name)}) | {purpose} |")
    return "\n".join(lines)


def entry(name: str, value: object) -> str:
    if not inspect.isclass(value):
        return f"::: likely.{name}"
    bases = [base for base in value.__mro__[1:] if getattr(lk, base.__name__, None) is base]
    # Thirty copies of the same methods would hide what each family adds.
    shared = dir(lk.Distribution) if lk.Distribution in bases else []
    # Any other class comes from a function, and its constructor is not for users.
    constructed = shared or "Args:" in f"{value.__doc__}{value.__init__.__doc__}"
    options = {
        "filters": ["!^_", f"!^({'|'.join(shared)})$"],
        "merge_init_into_class": bool(constructed),
    }
    parts = [f"::: likely.{name}\n    options: {json.dumps(options)}"]
    # This method and its docstring are made at run time, where mkdocstrings does not look.
    if getattr(getattr(value, "plot", None), "__qualname__", "").startswith("plotted_by"):
        parts += ["## plot", inspect.getdoc(value.plot)]
    if bases:
        links = ", ".join(f"[`{base.__name__}`][likely.{base.__name__}]" for base in bases)
        parts += ["## Further members", f"It also has every member of {links}."]
    return "\n\n".join(parts)
