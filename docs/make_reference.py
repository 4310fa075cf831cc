"""Writes api.md from the docstrings: `python docs/make_reference.py`."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import likely as lk

PAGE = Path(__file__).with_name("api.md")
#: The heading for each part of the package.
AREAS = {
    "regression": "Regression",
    "distributions": "Distributions and likelihood",
    "inference": "Exact tests",
    "neighbors": "Neighbours and distances",
    "learning": "Validation and decisions",
    "results": "Shared results",
    "config": "Settings",
    "errors": "Errors and warnings",
    "plots": "Plots",
    "sklearn": "Estimators for scikit-learn",
}
HEAD = """# API reference

Names are those under `import likely as lk`. A class lists only what it adds to the classes that it
extends, and one without a signature comes from a function. `python docs/make_reference.py` writes
this page from the docstrings."""

PUBLIC = {name: getattr(lk, name) for name in lk.__all__} | {
    f"{part}.{name}": getattr(module, name)
    for part, module in [("plots", lk.plots), ("sklearn", lk.sklearn)]
    for name in module.__all__
}


def ancestry(cls: type) -> list[type]:
    return [base for base in cls.__mro__ if base.__module__.startswith("likely.")]


def members(cls: type) -> dict[str, Any]:
    """The public methods and properties in the body of a class, less those of scikit-learn."""
    kinds = (property, cached_property, classmethod, staticmethod)
    return {
        name: member
        for name, member in vars(cls).items()
        if name[0] != "_" and (inspect.isfunction(member) or isinstance(member, kinds))
    }


#: The public names, and the unexported classes that give methods to several public ones.
ENTRIES = PUBLIC | {
    base.__name__: base
    for cls in filter(inspect.isclass, PUBLIC.values())
    for base in ancestry(cls)
    if base not in PUBLIC.values()
    and base.__name__[0] != "_"
    and any(not hasattr(super(base, base), name) for name in members(base))
}
TITLES = {value: title for title, value in ENTRIES.items()}


def link(value: Any) -> str:
    return f"[`{TITLES[value]}`](#{TITLES[value].lower().replace('.', '')})"


def signature(name: str, function: Any) -> str:
    """Without annotations, which print differently in each version of Python and NumPy."""
    parameters = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return f"{name}{inspect.Signature(bare)}"


def prose(text: str) -> str:
    """One line of Markdown, in which only code spans are markup."""
    return re.sub(
        r"(`[^`]*`)|([*$]|<(?=\w))", lambda m: m[1] or f"\\{m[2]}", " ".join(text.split())
    )


def parse(value: Any) -> tuple[list[str], dict[str, list[str]]]:
    """The paragraphs of a docstring, and the items of each of its sections."""
    paragraphs, sections = [], {}
    for block in filter(None, inspect.cleandoc(value.__doc__ or "").split("\n\n")):
        head, _, body = block.partition("\n")
        if head in ("Args:", "Attributes:"):
            items = re.split(r"\n(?=\S)", textwrap.dedent(body))
            parts = (item.split(":", 1) for item in items)
            sections[head] = [prose(f"`{a.replace(', ', '`, `')}`:{b}") for a, b in parts]
        elif head == "Returns:":
            sections[head] = [prose(block)]
        else:
            paragraphs.append(prose(block))
    return paragraphs, sections


def describe(value: Any) -> Iterator[str]:
    paragraphs, sections = parse(value)
    yield from paragraphs
    if "Args:" in sections:
        yield "\n".join(f"- {item}" for item in sections["Args:"])
    yield from sections.get("Returns:", [])


def refuses(method: Any) -> bool:
    return getattr(method, "__annotations__", {}).get("return") is NoReturn


def is_constructed(cls: type) -> bool:
    made = issubclass(cls, lk.Distribution | lk.KDTree | lk.Loss | lk.set_threads)
    abstract = cls is lk.Distribution or cls not in PUBLIC.values()
    return (made and not abstract and cls is not lk.SmoothDensity) or "sklearn" in cls.__module__


def describe_class(cls: type) -> Iterator[str]:
    listed = [base for base in ancestry(cls)[1:] if base in TITLES]
    own = [base for base in ancestry(cls) if not any(issubclass(each, base) for each in listed)]
    parents = [link(a) for a in listed if not any(a in b.__mro__[1:] for b in listed)]
    parents += [f"`{base.__name__}`" for base in cls.__bases__ if base.__module__ == "builtins"]
    if parents := [parent for parent in parents if parent != "`object`"]:
        yield f"Extends {' and '.join(parents)}."

    items = [item for base in own for item in parse(base)[1].get("Attributes:", [])]
    plain = [name for base in own for name in inspect.get_annotations(base)]
    methods, refused = [], []
    for name in dict.fromkeys(name for base in own for name in members(base)):
        member, bound = inspect.getattr_static(cls, name), getattr(cls, name)
        inherited = [getattr(base, name).__doc__ for base in listed if hasattr(base, name)]
        if refuses(bound):
            refused.append(f"`{name}`")
        elif inherited and bound.__doc__ in (None, *inherited):
            continue
        elif callable(bound):
            owner = f"{cls.__name__}." if isinstance(member, classmethod) else ""
            text = textwrap.indent("\n\n".join(describe(bound)), "  ").lstrip()
            methods.append(f"- `{signature(owner + name, bound)}`: {text}")
        elif member.__doc__:
            items.append(f"`{name}`: {prose(member.__doc__)}")
        else:
            plain.append(name)

    known = {name for item in items for name in re.findall(r"\w+", item.partition(":")[0])}
    if issubclass(cls, lk.Distribution) and is_constructed(cls):
        known |= set(inspect.signature(cls).parameters)
    for base in listed:
        known |= {*vars(base), *inspect.get_annotations(base)}
    if plain := [name for name in dict.fromkeys(plain) if name[0] != "_" and name not in known]:
        items.insert(0, ", ".join(f"`{name}`" for name in plain))
    if items:
        yield "Attributes:\n\n" + "\n".join(f"- {item}" for item in items)
    if methods:
        yield "Methods:\n\n" + "\n".join(methods)
    if refused:
        yield f"It refuses {', '.join(refused)}."


def entry(title: str, value: Any) -> Iterator[str]:
    yield f"### {title}"
    if title not in PUBLIC:
        yield "A base class that is not exported."
    if not inspect.isclass(value) or is_constructed(value):
        call = textwrap.fill(signature(f"lk.{title}", value), 96, subsequent_indent="    ")
        yield f"```text\n{call}\n```"
    yield from describe(value)
    if inspect.isclass(value):
        yield from describe_class(value)


def page() -> str:
    areas: dict[str, list[str]] = {area: [] for area in AREAS}
    for title in sorted(ENTRIES, key=lambda title: (inspect.isclass(ENTRIES[title]), title)):
        areas[ENTRIES[title].__module__.split(".")[1]].append(title)
    index, body = ["| Area | Names |", "| --- | --- |"], []
    for area, titles in areas.items():
        links = (link(ENTRIES[title]) for title in titles if title in PUBLIC)
        index.append(f"| {AREAS[area]} | {', '.join(links)} |")
        body.append(f"## {AREAS[area]}")
        body += (block for title in titles for block in entry(title, ENTRIES[title]))
    return "\n\n".join([HEAD, "\n".join(index), *body]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8", newline="\n")
