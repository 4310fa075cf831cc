"""Reports that print as text in a terminal and as HTML in a notebook."""

import html
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, NoReturn, Self

import numpy as np

from likely import pickling


def show(value: object) -> str:
    """One cell of a report."""
    if isinstance(value, Integral) and not isinstance(value, bool):
        return f"{int(value):,}"
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        return f"{number:.2f}" if 1e4 <= abs(number) < 1e12 else f"{number:.6g}"
    # A line break or an escape code in a label must not reach the terminal.
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(value))


def show_p(p: float) -> str:
    """A p-value to three digits. One that underflows is not shown as 0."""
    return "<1e-300" if p < 1e-300 else f"{p:.2e}" if p < 1e-3 else f"{p:#.3g}"


@pickling.stored
@dataclass(frozen=True, repr=False)
class Report:
    """A title, labelled facts, a table, further sections and notes.

    `str` gives the text, and a notebook shows HTML.

    Examples:
        >>> report = lk.Poisson.fit([2, 4, 3, 7]).summary()
        >>> report.facts["observations"]
        4
    """

    title: str
    facts: Mapping[str, object] = field(default_factory=dict)
    rows: Sequence[object] = ()
    columns: Mapping[str, Any] = field(default_factory=dict)
    notes: Sequence[str] = ()
    sections: Sequence["Report"] = ()

    def _cells(self) -> list[list[str]]:
        body = zip(self.rows, *self.columns.values(), strict=True)
        return [[show(cell) for cell in row] for row in (("", *self.columns), *body)]

    def __repr__(self) -> str:
        parts = [show(self.title)]
        if self.facts:
            width = max(map(len, self.facts))
            parts.append("\n".join(f"{k:<{width}}  {show(v)}" for k, v in self.facts.items()))
        if len(self.rows):
            cells = self._cells()
            first, *others = (max(map(len, column)) for column in zip(*cells, strict=True))
            lines = ([row[0].ljust(first), *map(str.rjust, row[1:], others)] for row in cells)
            parts.append("\n".join("  ".join(line).rstrip() for line in lines))
        parts += map(repr, self.sections)
        if self.notes:
            parts.append("\n".join(textwrap.fill(show(note), 88) for note in self.notes))
        return "\n\n".join(parts)

    def __contains__(self, text: str) -> bool:
        return text in repr(self)

    def _repr_html_(self) -> str:
        def tag(name: str, value: object, align: str = "") -> str:
            # A page or an email has no notebook's style sheet.
            style = align and f' style="padding: 0.2em 0.6em; text-align: {align}"'
            return f"<{name}{style}>{html.escape(show(value))}</{name}>"

        def row(
            label: object, cells: Sequence[object], kind: str = "td", align: str = "right"
        ) -> str:
            others = "".join(tag(kind, cell, align) for cell in cells)
            return f"<tr>{tag('th', label, 'left')}{others}</tr>"

        parts = [f"<p>{tag('strong', self.title)}</p>"]
        if self.facts:
            lines = "".join(row(k, [v], align="left") for k, v in self.facts.items())
            parts.append(f"<table>{lines}</table>")
        if len(self.rows):
            head, *body = self._cells()
            lines = "".join(row(cells[0], cells[1:]) for cells in body)
            parts.append(f"<table><thead>{row('', head[1:], 'th')}</thead>{lines}</table>")
        parts += [section._repr_html_() for section in self.sections]
        parts += [tag("p", note) for note in self.notes]
        # The classes stop MathJax from typesetting a label that holds dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


class Result:
    """An immutable result that prints as its `summary()`."""

    def summary(self) -> Report:
        """The printable report."""
        raise NotImplementedError

    def _set(self, **members: object) -> None:
        """How subclasses fill themselves."""
        for value in members.values():
            if type(value) is np.ndarray:
                value.setflags(write=False)
        self.__dict__.update(members)

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        pickling.register(cls)

    def __reduce__(self) -> tuple[Any, ...]:
        return pickling.reduced(self, pickling.by_public_names(self.__getstate__() or {}))

    def __setstate__(self, members: dict[str, Any]) -> None:
        self._set(**pickling.upgraded(type(self), members))

    def __copy__(self) -> Self:
        return self

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"Results are immutable, so {name!r} cannot be set.")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"Results are immutable, so {name!r} cannot be deleted.")

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
