"""The coefficients of several fits side by side, as a paper prints them."""

import math
import re
from collections.abc import Mapping, Sequence
from numbers import Integral

from likely.errors import InputError
from likely.results.compare import labels_of
from likely.results.fit import Fit
from likely.results.report import Report, Result, show

_STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"))
_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After a line break, LaTeX would read these as its options.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}


class ModelTable(Result):
    """The result of `model_table`. It prints as text, and shows as HTML in a notebook.

    Attributes:
        labels: The heading of each fit's column.
        coefficients: Rows of text: a name and a cell for each fit. Errors stand below estimates.
        statistics: Rows of the same kind, for the figures of whole fits.
        note: What the brackets and stars mean.

    Examples:
        >>> fit = lk.lm("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [1.2, 1.9, 3.2, 3.8, 5.1]})
        >>> lk.model_table(fit).coefficients[2:]
        [['x', '0.970***'], ['', '(0.064)']]
    """

    labels: list[str]
    coefficients: list[list[str]]
    statistics: list[list[str]]
    note: str

    def __init__(
        self,
        labels: list[str],
        coefficients: list[list[str]],
        statistics: list[list[str]],
        note: str,
    ) -> None:
        self._set(labels=labels, coefficients=coefficients, statistics=statistics, note=note)

    def summary(self) -> Report:
        """The printable report."""
        blank = [""] * (len(self.labels) + 1)
        names, *columns = zip(*self.coefficients, blank, *self.statistics, strict=True)
        return Report(
            "Models", {}, names, dict(zip(self.labels, columns, strict=True)), [self.note]
        )

    def to_text(self) -> str:
        """The table as plain text, which `str` gives too."""
        return repr(self)

    def to_html(self) -> str:
        """The table as HTML."""
        return self._repr_html_()

    def to_markdown(self) -> str:
        """The table in Markdown."""

        def escaped(cell: str) -> str:
            return re.sub(r"([\\`*_\[\]<>|&$~#!^@])", r"\\\1", show(cell))

        rows = [["", *self.labels], *self.coefficients, *self.statistics]
        head, *body = (f"| {' | '.join(map(escaped, row))} |" for row in rows)
        rule = "| :-- |" + " --: |" * len(self.labels)
        return "\n".join([head, rule, *body, "", escaped(self.note)])

    def to_latex(self) -> str:
        """The table as a LaTeX `tabular`, which needs no packages."""

        def escaped(cell: str) -> str:
            return show(cell).translate(str.maketrans(_LATEX))

        lines = [rf"\begin{{tabular}}{{l{'r' * len(self.labels)}}}", r"\hline"]
        for rows in ([["", *self.labels]], self.coefficients, self.statistics):
            lines += [*(" & ".join(map(escaped, row)) + r" \\" for row in rows), r"\hline"]
        note = rf"\multicolumn{{{len(self.labels) + 1}}}{{l}}{{\footnotesize {escaped(self.note)}}}"
        return "\n".join([*lines, note, r"\end{tabular}"])


def model_table(
    *fits: Fit,
    labels: Sequence[str] | None = None,
    names: Sequence[str] | None = None,
    digits: int = 3,
    stars: bool = True,
) -> ModelTable:
    """Put the coefficients and standard errors of several fits side by side.

    The fits may be of any kind, and of different rows.

    Args:
        *fits: One fit for each column.
        labels: The headings of the columns. By default they are numbered.
        names: The coefficients or terms to show, in order. By default all are shown.
        digits: The decimal places. A smaller number gets two significant digits.
        stars: Whether to mark p-values below 0.05, 0.01 and 0.001.

    Returns:
        A `ModelTable`. Print it, or call `to_html`, `to_markdown` or `to_latex`.

    Examples:
        >>> data = {"x": [0, 1, 2, 3, 4, 5], "y": [1, 0, 2, 4, 3, 8]}
        >>> fit = lk.glm("y ~ x", data, family="poisson")
        >>> table = lk.model_table(fit, fit.robust("hc3"), labels=["plain", "robust"])
        >>> table.coefficients[-1]
        ['', '(0.170)', '(0.151)']
    """
    if not fits or not all(isinstance(fit, Fit) for fit in fits):
        raise InputError("model_table needs one or more fits, given as model_table(first, second).")
    if not (isinstance(digits, Integral) and 0 <= digits <= 17):
        raise InputError(f"digits must be a whole number from 0 to 17, but it is {digits!r:.60}.")
    headings = labels_of(fits, labels) or [f"({k + 1})" for k in range(len(fits))]
    if len(set(headings)) < len(headings):
        raise InputError("labels must differ from each other.")
    cells = [_cells(fit, digits, stars) for fit in fits]
    coefficients = []
    for name in _chosen(fits, names):
        estimates, errors = zip(*(own.get(name, ("", "")) for own in cells), strict=True)
        coefficients += [[name, *estimates], *[["", *errors]] * any(errors)]
    figures = [fit._figures() for fit in fits]
    statistics = [
        [name, *(_figure(own.get(name, ""), digits) for own in figures)]
        for name in _merged(figures)
    ]
    note = "Standard errors in brackets." + " * p < 0.05, ** p < 0.01, *** p < 0.001." * stars
    return ModelTable(headings, coefficients, [row for row in statistics if any(row[1:])], note)


def _merged(figures: Sequence[Mapping[str, object]]) -> list[str]:
    """The names of all fits' figures. A new one goes before the next that its fit shares."""
    names: list[str] = []
    for own in figures:
        place = len(names)
        for name in reversed(list(own)):
            if name in names:
                place = names.index(name)
            else:
                names.insert(place, name)
    return names


def _chosen(fits: Sequence[Fit], names: Sequence[str] | None) -> list[str]:
    if names is None:
        return list(dict.fromkeys(name for fit in fits for name in fit._names))
    chosen: list[str] = []
    for name in [names] if isinstance(names, str) else names:
        errors = []
        for fit in fits:
            try:
                chosen += [fit._names[j] for j in fit._places(name)]
            except InputError as error:
                errors.append(error)
        if len(errors) == len(fits):
            raise errors[-1]
    return list(dict.fromkeys(chosen))


def _cells(fit: Fit, digits: int, stars: bool) -> dict[str, tuple[str, str]]:
    """Each coefficient's estimate and error."""
    cells = {}
    p_values = fit._columns(0.95).get("p_value", [math.nan] * len(fit.coef))
    for name, value, se, p in zip(fit._names, fit.coef, fit.se, p_values, strict=True):
        mark = next((mark for most, mark in _STARS if p < most), "") if stars else ""
        error = "" if math.isnan(se) else f"({_number(se, digits)})"
        cells[name] = _number(value, digits) + mark, error
    return cells


def _number(value: float, digits: int) -> str:
    if 0 < abs(value) < 10.0**-digits or abs(value) >= 1e12:
        return f"{value:#.2g}"
    return f"{value:.{digits}f}"


def _figure(value: object, digits: int) -> str:
    if not isinstance(value, float):
        return show(value)
    return "" if math.isnan(value) else _number(value, digits)
