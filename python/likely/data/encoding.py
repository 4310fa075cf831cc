"""From a frame to the blocks of a design matrix. Factors stay codes."""

import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from likely._types import Array, Flags
from likely.data.bases import Columns
from likely.data.columns import Dates
from likely.data.expressions import Variable, evaluate
from likely.data.factors import Factor, Level, factorize, quoted
from likely.data.formula import MOST_PENALISED, Formula, Term
from likely.data.frames import Frame, numbers_of
from likely.errors import InputError

_ROW_VALUES = (np.ndarray, Factor, Columns)


@dataclass(frozen=True)
class Coding:
    """The columns of one variable: one for each level, several labelled ones, or just one."""

    levels: Sequence[Level] | None = None
    labels: Sequence[str] | None = None
    spans_constant: bool = False
    #: The levels are integers that were learnt as their nearest floats.
    rounded: bool = False

    @property
    def suffixes(self) -> list[str]:
        parts = self.labels if self.levels is None else self.levels
        return [""] if parts is None else [f"[{part}]" for part in parts]


#: Of a variable that is one column of numbers.
PLAIN = Coding()


def value_of(variable: Variable, frame: Frame, states: Mapping[str, Any]) -> Any:
    """A variable on a frame: a vector, a factor or several columns."""
    value = evaluate(variable.tree, frame, states)
    if isinstance(value, Dates):
        raise InputError(
            f"{variable.text!r} holds dates or times. Convert them to a number, such as days since "
            f"a start, or write C({quoted(variable.text)}) if they are categories."
        )
    if not isinstance(value, _ROW_VALUES):
        raise InputError(f"{variable.text} in the formula does not give one value a row.")
    return value


def refuse_if_wide(count: int, most: int, cause: Callable[[], str]) -> None:
    if count > most:
        other = " A penalised fit in memory may have more." if count <= MOST_PENALISED else ""
        raise InputError(
            f"The model would have {count:,} coefficients, and the limit is {most:,}. "
            f"{cause()}{other}"
        )


class FormulaEncoder:
    """Codes a formula's terms by R's rules.

    Attributes:
        terms: The columns of each term, by its label.
    """

    def __init__(
        self, formula: Formula, states: Mapping[str, Any], codings: Mapping[str, Coding], most: int
    ) -> None:
        self.formula, self.states, self.codings = formula, states, codings
        self.intercept = formula.intercept
        self.columns = formula.predictors
        self._coded_variables = [v for v in formula.variables if codings[v.key].levels is not None]
        # Frames may have thousands of columns, which need none of the work of the other terms.
        self._plain = [len(term) == 1 and codings[term[0].key] == PLAIN for term in formula.terms]
        self._skips = self._choose_contrasts()
        widths = {term: math.prod(self._widths(term)) for term in self._skips}
        count = sum(widths.values()) + sum(self._plain) + self.intercept
        refuse_if_wide(count, most, lambda: _widest(widths))

        labels = [variable.label for variable in formula.variables]
        distinct = len(set(labels)) == len(labels)
        self.terms: dict[str, range] = {}
        names = ["Intercept"] if self.intercept else []
        for term, plain in zip(formula.terms, self._plain, strict=True):
            own = [v.label if distinct else v.text for v in term]
            if plain:
                self.terms[own[0]] = range(len(names), len(names) + 1)
                names += own
                continue
            parts = [
                [label + suffix for suffix in codings[v.key].suffixes[skip:]]
                for v, label, skip in zip(term, own, self._skips[term], strict=True)
            ]
            first = len(names)
            names += [":".join(each[::-1]) for each in itertools.product(*parts[::-1])]
            self.terms[":".join(own)] = range(first, len(names))
        self.names = tuple(names)

    def _choose_contrasts(self) -> dict[Term, list[int]]:
        """A factor skips its first level where the rest of its term is already in the model."""
        skips: dict[Term, list[int]] = {}
        holders: dict[str, set[int]] = {}
        has_constant = self.intercept
        for number, term in enumerate(self.formula.terms):
            if self._plain[number]:
                holders.setdefault(term[0].key, set()).add(number)
                continue
            skips[term] = []
            for variable in term:
                skip = self.codings[variable.key].spans_constant
                if skip:
                    rest = [holders.get(other.key, set()) for other in term if other != variable]
                    skip = has_constant and (not rest or bool(set.intersection(*rest)))
                    has_constant = True
                skips[term].append(int(skip))
            for variable in term:
                holders.setdefault(variable.key, set()).add(number)
        return skips

    def _widths(self, term: Term) -> list[int]:
        codings = [self.codings[variable.key] for variable in term]
        sizes = [len(coding.levels or coding.labels or [""]) for coding in codings]
        return [size - skip for size, skip in zip(sizes, self._skips[term], strict=True)]

    def blocks(self, frame: Frame, keep: Flags | None) -> list[Any]:
        """The design as the core takes it. The kept rows may hold only known levels."""
        values = {v.key: self._coded(v, frame, keep) for v in self.formula.variables}
        blocks: list[Any] = []
        first = int(self.intercept)
        for term, plain in zip(self.formula.terms, self._plain, strict=True):
            if plain:
                blocks.append(values[term[0].key])
                first += 1
                continue
            widths = self._widths(term)
            # The first variable varies fastest.
            places = first + np.arange(math.prod(widths)).reshape(widths, order="F")
            first += places.size
            if places.size:
                blocks += self._term_blocks(
                    [values[v.key] for v in term], self._skips[term], places
                )
        return blocks

    def factors(self, frame: Frame) -> list[tuple[str, Factor]]:
        return [(v.label, self._factor(v, frame)) for v in self._coded_variables]

    def _factor(self, variable: Variable, frame: Frame) -> Factor:
        value = value_of(variable, frame, self.states)
        return value if isinstance(value, Factor) else factorize(value)

    def _coded(self, variable: Variable, frame: Frame, keep: Flags | None) -> Any:
        """Numbers, or codes with the place of each among the known levels."""
        coding = self.codings[variable.key]
        if coding.levels is not None:
            factor = self._factor(variable, frame)
            factor = factor.rounded() if coding.rounded else factor
            return factor.codes, factor.positions(variable.label, coding.levels, keep)
        value = value_of(variable, frame, self.states)
        return value.values if isinstance(value, Columns) else numbers_of(value, variable.text)

    @staticmethod
    def _term_blocks(values: list[Any], skips: list[int], places: Array) -> list[Any]:
        factors, numeric, axes, stride = [], [], [], 1
        for axis, (value, skip) in enumerate(zip(values, skips, strict=True)):
            if isinstance(value, tuple):
                codes, known = value
                shifts = np.hstack([np.where(known < skip, -1, (known - skip) * stride), -1])
                factors.append((codes, shifts.astype(np.int32)))
                stride *= places.shape[axis]
            else:
                numeric.append((value if value.ndim == 2 else value[:, None])[:, skip:])
                axes.append(axis)
        if not factors and len(numeric) == 1:
            return numeric
        blocks: list[Any] = []
        for backwards in itertools.product(*(range(each.shape[1]) for each in numeric[::-1])):
            chosen = dict(zip(axes, backwards[::-1], strict=True))
            parts = [matrix[:, j] for matrix, j in zip(numeric, chosen.values(), strict=True)]
            product = functools.reduce(_multiply, parts) if parts else None
            own = places[tuple(chosen.get(axis, slice(None)) for axis in range(places.ndim))]
            blocks.append((factors, product, own.ravel("F").tolist()) if factors else product)
        return blocks


def _widest(widths: Mapping[Term, int]) -> str:
    if not widths:
        return "Is the frame transposed? It needs one row a case."
    term = max(widths, key=widths.__getitem__)
    return (
        f"{':'.join(v.text for v in term)!r} alone has {widths[term]:,}. Leave it out if it "
        "identifies rows, or else pool its rare levels."
    )


def _multiply(a: Array, b: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.multiply(a, b, dtype=np.float64)


class MatrixEncoder:
    """Takes the frame's given matrix `X` as it is."""

    columns: tuple[str, ...] = ()
    formula = None

    def __init__(self, width: int, intercept: bool, most: int) -> None:
        refuse_if_wide(width + intercept, most, lambda: "Is X transposed? It needs one row a case.")
        self.width, self.intercept = width, intercept
        self.names = _matrix_names(width, intercept)

    @property
    def terms(self) -> dict[str, range]:
        return {name: range(j, j + 1) for j, name in enumerate(self.names) if j >= self.intercept}

    def blocks(self, frame: Frame, keep: Flags | None) -> list[Any]:
        matrix = frame.given["X"]
        if matrix.shape[1] != self.width:
            raise InputError(
                f"X has {matrix.shape[1]} columns, but the fit has {self.width}. Give one row for "
                "each case, with the same columns."
            )
        if isinstance(matrix, np.ndarray):
            return [matrix] if self.width else []
        indices = np.ascontiguousarray(matrix.indices, dtype=np.int32)
        values = np.ascontiguousarray(matrix.data, dtype=np.float64)
        return [(np.asarray(matrix.indptr, dtype=np.int64), indices, values, self.width)]


@functools.lru_cache(maxsize=16)
def _matrix_names(width: int, intercept: bool) -> tuple[str, ...]:
    return ("Intercept",) * intercept + tuple(f"x{j}" for j in range(width))
