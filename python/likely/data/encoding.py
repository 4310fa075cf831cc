"""From a frame to the blocks of a design matrix. Factors stay codes."""

import copy
import functools
import itertools
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from likely._types import Array, Flags
from likely.data.bases import Columns, Splines
from likely.data.blocks import Banded, Block, Coded, CodedFactor
from likely.data.columns import Dates
from likely.data.contrasts import SCHEMES
from likely.data.evaluation import differentiate, evaluate
from likely.data.expressions import Variable
from likely.data.factors import Factor, Level, quoted
from likely.data.formula import MOST_PENALISED, Formula, GroupTerm, Term, is_smooth
from likely.data.frames import Frame, numbers_of
from likely.data.functions.base import Node
from likely.data.functions.levels import as_factor
from likely.data.smooths import Curve, Smooth
from likely.errors import InputError

_ROW_VALUES = (np.ndarray, Factor, Columns)


@dataclass(frozen=True)
class Coding:
    """The columns of one variable: one for each level, several labelled ones, or just one.

    A variable that `spans_constant` has one column fewer where it is `reduced`, which is where the
    rest of its term is in the model too.

    Attributes:
        rounded: The levels are integers that were learnt as their nearest floats.
        contrast: A key of `SCHEMES`, or None for differences from the first level.
        keeps_contrast: Where it is not reduced, a constant joins the contrasts, as in patsy.
            Otherwise there is one indicator a level, as in R.
        order: The positions of the levels in the order that the columns take them, if that is not
            their own: for the indicators of a treatment coding, or for the rows of a scheme.
        scores: The spacing of the levels for polynomial contrasts, if it is not even.
    """

    levels: Sequence[Level] | None = None
    labels: Sequence[str] | None = None
    spans_constant: bool = False
    rounded: bool = False
    contrast: str | None = None
    keeps_contrast: bool = False
    order: Sequence[int] | None = None
    scores: Sequence[float] | None = None

    def width(self, reduced: bool = False) -> int:
        return len(self.levels or self.labels or [""]) - reduced

    def is_indicators(self, reduced: bool) -> bool:
        return self.contrast is None or not (reduced or self.keeps_contrast)

    def suffixes(self, reduced: bool) -> list[str]:
        if self.levels is None:
            return [""] if self.labels is None else [f"[{x}]" for x in self.labels[reduced:]]
        ordered = [self.levels[k] for k in self.order] if self.order else self.levels
        if self.is_indicators(reduced):
            return [f"[{level}]" for level in (self.levels[1:] if reduced else ordered)]
        scheme = SCHEMES[self.contrast or ""]
        return [f"[{label}]" for label in [scheme.constant, *scheme.labels(ordered)][reduced:]]

    def places(self, reduced: bool) -> Array:
        """The indicator of each level, or -1 for none, and then a -1 for any other value."""
        own = (
            np.argsort(self.order)
            if self.order and not reduced
            else range(-reduced, self.width(reduced))
        )
        return np.array([*own, -1])

    def matrix(self, reduced: bool) -> Array:
        """The contrasts, with a row for each level."""
        scores = np.array(self.scores or range(self.width()), dtype=float)
        matrix = SCHEMES[self.contrast or ""].matrix(scores)
        matrix = matrix[np.argsort(self.order)] if self.order else matrix
        return matrix if reduced else np.insert(matrix, 0, 1, axis=1)


class Derivative(NamedTuple):
    """The derivative of a design with respect to one column of the data.

    Attributes:
        blocks: A narrow design with no intercept, of the terms that vary smoothly with the column.
        columns: The coefficient that each of its columns belongs to. All others have derivative 0.
        offset: The derivative of the sum of the formula's offsets, or None for 0.
    """

    blocks: list[Block]
    columns: list[int]
    offset: Array | None


class _Codes(NamedTuple):
    """A factor's rows, and for each of its own levels a place, or -1 for none."""

    codes: Array
    places: Array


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


def constraint_key(smooth: Variable) -> str:
    """Where the states hold what `smooths.constrain` gave."""
    return f"constrained {smooth.key}"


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
        parametric: The number of columns before those of the smooths.
    """

    _turns: Mapping[range, Array] = {}

    def __init__(
        self, formula: Formula, states: Mapping[str, Any], codings: Mapping[str, Coding], most: int
    ) -> None:
        self.formula, self.states, self.codings = formula, states, codings
        self.intercept = formula.intercept
        self.columns = formula.predictors
        self._coded_variables = [v for v in formula.variables if codings[v.key].levels is not None]
        # Frames may have thousands of columns, which need none of the work of the other terms.
        self._plain = [len(term) == 1 and codings[term[0].key] == PLAIN for term in formula.terms]
        self._reduced = self._choose_contrasts()
        widths = {term: math.prod(self._widths(term)) for term in self._reduced}
        count = sum(widths.values()) + sum(self._plain) + self.intercept
        refuse_if_wide(count, most, lambda: _widest(widths))

        labels = [variable.label for variable in formula.variables]
        distinct = len(set(labels)) == len(labels)
        self._spans: list[tuple[str, range]] = []
        self.smooths: list[Smooth] = []
        names = ["Intercept"] if self.intercept else []
        for term, plain in zip(formula.terms, self._plain, strict=True):
            own = [v.label if distinct else v.text for v in term]
            if plain:
                self._spans.append((own[0], range(len(names), len(names) + 1)))
                names += own
                continue
            parts = [
                [label + suffix for suffix in codings[v.key].suffixes(reduced)]
                for v, label, reduced in zip(term, own, self._reduced[term], strict=True)
            ]
            first = len(names)
            names += [":".join(each[::-1]) for each in itertools.product(*parts[::-1])]
            label = own[0] if is_smooth(term) else ":".join(own)
            self._spans.append((label, range(first, len(names))))
            if is_smooth(term):
                self.smooths += self._smooths_of(term, *self._spans[-1])
        self.names, self.terms = tuple(names), dict(self._spans)
        self.parametric = self.smooths[0].columns.start if self.smooths else len(names)

    def _smooths_of(self, term: Term, label: str, columns: range) -> list[Smooth]:
        own, *by = term
        penalties = self.states[constraint_key(own)]["penalties"]
        name = f"{own.tree.head}({', '.join(each.text for each in own.tree.arguments)})"
        if not by:
            return [Smooth(name, label, None, columns, penalties)]
        coding, width = self.codings[by[0].key], len(penalties)
        suffixes = [f"[{level}]" for level in coding.levels] if coding.levels else [""]
        return [
            Smooth(
                f"{name}:{by[0].label}{suffix}",
                label,
                k if coding.levels else None,
                columns[k * width : (k + 1) * width],
                penalties,
            )
            for k, suffix in enumerate(suffixes)
        ]

    def curve_of(self, smooth: Smooth) -> Curve:
        """A smooth as a function of its own arguments."""
        own = self.formula.terms[list(self.terms).index(smooth.term)][0]
        return Curve(
            [x.text for x in own.tree.arguments],
            self.states[own.tree.key],
            self.states[constraint_key(own)]["columns"],
        )

    def turning(self, turns: Mapping[range, Array]) -> "FormulaEncoder":
        """An encoder in which the columns of some smooths are multiplied by square matrices."""
        own = copy.copy(self)
        own._turns = turns
        return own

    def smoothing(self) -> Array:
        """The penalty on each column, with a column for each smoothing parameter."""
        counts = [each.penalties.shape[1] for each in self.smooths]
        matrix = np.zeros((len(self.names), sum(counts)))
        for each, count, end in zip(
            self.smooths, counts, itertools.accumulate(counts), strict=True
        ):
            matrix[each.columns.start : each.columns.stop, end - count : end] = each.penalties
        return matrix

    def without(self, terms: Collection[Term | GroupTerm]) -> "FormulaEncoder":
        """An encoder that gives these terms columns of zeros, and reads nothing for them."""
        own = copy.copy(self)
        own.formula = replace(self.formula, excluded=frozenset(terms))
        own.columns = own.formula.predictors
        own._coded_variables = [v for v in self._coded_variables if v in own.formula.variables]
        own.__dict__.pop("learnt_levels", None)
        return own

    def _choose_contrasts(self) -> dict[Term, list[bool]]:
        """A factor is reduced where the rest of its term is already in the model."""
        choices: dict[Term, list[bool]] = {}
        holders: dict[str, set[int]] = {}
        has_constant = self.intercept or bool(self.formula.absorbed)
        for number, group in enumerate(self.formula.absorbed):
            absorbed = {variable.core.key for variable in group.factors}
            for variable in self._coded_variables:
                if variable.core.key in absorbed:
                    holders.setdefault(variable.key, set()).add(-1 - number)
        for number, term in enumerate(self.formula.terms):
            if self._plain[number]:
                holders.setdefault(term[0].key, set()).add(number)
                continue
            if is_smooth(term):
                choices[term] = [False] * len(term)
                continue
            choices[term] = []
            for variable in term:
                reduced = self.codings[variable.key].spans_constant
                if reduced:
                    rest = [holders.get(other.key, set()) for other in term if other != variable]
                    reduced = has_constant and (not rest or bool(set.intersection(*rest)))
                    has_constant = True
                choices[term].append(reduced)
            for variable in term:
                holders.setdefault(variable.key, set()).add(number)
        return choices

    def _widths(self, term: Term) -> list[int]:
        pairs = zip(term, self._reduced[term], strict=True)
        return [self.codings[variable.key].width(reduced) for variable, reduced in pairs]

    def blocks(
        self, frame: Frame, keep: Flags | None, only: Collection[str] | None = None
    ) -> list[Block]:
        """The design as the core takes it. The kept rows may hold only known levels.

        With `only`, it is the design of the terms with those labels, and has no intercept. A row
        that is not kept has 0 in the columns of a factor whose level is missing or unknown.
        """
        values: dict[str, Any] = {}
        blocks: list[Block] = []
        first = int(self.intercept and only is None)
        for (label, own), term, plain in zip(
            self._spans, self.formula.terms, self._plain, strict=True
        ):
            if only is not None and label not in only:
                continue
            if self.formula.excluded and term in self.formula.excluded:
                blocks += [np.zeros(frame.rows or 0, dtype=np.int8)] * len(own)
            elif plain:
                blocks.append(self._value(frame, keep, term[0]))
            elif own:
                values |= {v.key: self._value(frame, keep, v) for v in term if v.key not in values}
                blocks += self._term_blocks(term, [[values[v.key] for v in term]], first)
                if turns := [axes for span, axes in self._turns.items() if span.start in own]:
                    last = blocks.pop()
                    assert isinstance(last, Banded)
                    blocks += [last.of_level(k, axes) for k, axes in enumerate(turns)]
            first += len(own)
        return blocks

    def derivative_blocks(self, frame: Frame, column: str, keep: Flags | None = None) -> Derivative:
        """The exact derivative of the design and the offsets with respect to a numeric column.

        Steps, such as `cut(x, 3)` and `x > 3`, have derivative 0. A kink has the mean of its sides.
        """
        value = functools.cache(functools.partial(self._value, frame, keep))
        slope = functools.cache(lambda v: differentiate(v.tree, frame, self.states, column))
        blocks: list[Block] = []
        columns: list[int] = []
        for (_, own), term, plain in zip(self._spans, self.formula.terms, self._plain, strict=True):
            smooth = [v for v in term if self.codings[v.key].levels is None]
            if term in self.formula.excluded or not any(column in v.columns for v in smooth):
                continue
            if is_smooth(term) or (len(term) == 1 and isinstance(value(term[0]), Splines)):
                found = self._banded_slopes(term, [value(v) for v in term], frame, column)
                if found[1:]:
                    blocks.append(np.sum([each.written_out() for each in found], axis=0))
                blocks += found if len(found) == 1 else []
                columns += own if found else []
            elif own and (moving := [v for v in smooth if slope(v) is not None]):
                # The product rule.
                products: list[list[Any]] = [
                    [slope(v) if v == one else value(v) for v in term] for one in moving
                ]
                blocks += products[0] if plain else self._term_blocks(term, products, len(columns))
                columns += own
        offsets = [each for each in map(slope, self.formula.offsets) if each is not None]
        return Derivative(blocks, columns, functools.reduce(np.add, offsets) if offsets else None)

    def factors(self, frame: Frame) -> list[tuple[str, Factor]]:
        return [(v.label, self._factor(v, frame)) for v in self._coded_variables]

    def unseen(self, frame: Frame) -> Flags:
        """The rows that hold a level which the fit has not seen."""
        rows = np.zeros(frame.rows or 0, dtype=bool)
        for variable in self._coded_variables:
            coding, factor = self.codings[variable.key], self._factor(variable, frame)
            found = (factor.rounded() if coding.rounded else factor).find(coding.levels or ())
            if (found < 0).any():
                rows |= factor.look_up(found < 0, False)
        for node, known in self.learnt_levels:
            factor = as_factor(evaluate(node, frame, self.states))
            rows |= factor.look_up(factor.find(known) < 0, False)
        return rows

    def refuse_unseen(self, frame: Frame) -> None:
        """Raises if a function that learnt levels, such as `as.numeric`, meets a new one."""
        for node, known in self.learnt_levels:
            as_factor(evaluate(node, frame, self.states)).positions(node.text, known, None)

    @functools.cached_property
    def learnt_levels(self) -> list[tuple[Node, Sequence[Level]]]:
        """The arguments whose levels a function learnt, with those levels."""
        return [
            (argument, known)
            for variable in (*self.formula.variables, *self.formula.offsets)
            if variable.tree.learnt
            for call in variable.tree.walk()
            for argument, known in zip(
                call.arguments, self.states.get(call.key, {}).get("levels", ()), strict=False
            )
            if known is not None
        ]

    def _factor(self, variable: Variable, frame: Frame) -> Factor:
        return as_factor(value_of(variable, frame, self.states))

    def _value(self, frame: Frame, keep: Flags | None, variable: Variable) -> Any:
        """Numbers, or codes with the place of each among the known levels."""
        coding = self.codings[variable.key]
        if coding.levels is not None:
            factor = self._factor(variable, frame)
            factor = factor.rounded() if coding.rounded else factor
            return _Codes(factor.codes, factor.positions(variable.label, coding.levels, keep))
        value = value_of(variable, frame, self.states)
        if isinstance(value, Splines):
            return value
        return value.values if isinstance(value, Columns) else numbers_of(value, variable.text)

    def _banded(self, term: Term, values: list[Any]) -> Banded:
        """The block of splines that stand alone, or of a smooth."""
        block: Banded = values[0].block
        if not is_smooth(term):
            return block._replace(transform=block.transform[:, int(self._reduced[term][0]) :])
        columns = self.states[constraint_key(term[0])]["columns"]
        block = block._replace(transform=block.transform @ columns)
        if len(term) == 1:
            return block
        if not isinstance(by := values[1], _Codes):
            return block.times(by)
        factor = CodedFactor(by.codes, np.append(by.places, -1).astype(np.int32))
        return block._replace(by=factor, levels=self.codings[term[1].key].width())

    def _banded_slopes(
        self, term: Term, values: list[Any], frame: Frame, name: str
    ) -> list[Banded]:
        """One block for each margin or multiplier that moves with a column."""
        blocks: list[Banded] = []
        margins = [node for node in term[0].tree.arguments if node.per_row]
        for j, node in enumerate(margins):
            if (slope := differentiate(node, frame, self.states, name)) is not None:
                blocks.append(self._banded(term, [values[0].slope(j), *values[1:]]).times(slope))
        for by in (v for v in term[1:] if self.codings[v.key].levels is None):
            if (slope := differentiate(by.tree, frame, self.states, name)) is not None:
                blocks.append(self._banded(term, [values[0], slope]))
        return blocks

    def _columns(self, variable: Variable, reduced: bool, value: Any) -> Any:
        """A variable's part in a term: a matrix, or codes with the indicator of each."""
        coding = self.codings[variable.key]
        value = value.values if isinstance(value, Splines) else value
        if not isinstance(value, _Codes):
            return (value if value.ndim == 2 else value[:, None])[:, int(reduced) :]
        # The last entry of each table serves what is missing or unknown.
        known = np.concatenate([value.places, [-1]])
        if coding.is_indicators(reduced):
            return _Codes(value.codes, coding.places(reduced)[known])
        table = np.pad(coding.matrix(reduced), [(0, 1), (0, 0)])[known]
        return table.T.take(value.codes, axis=1).T

    def _term_blocks(self, term: Term, products: list[list[Any]], first: int) -> list[Block]:
        """A sum of products of the term's variables, which differ only in the numeric ones."""
        if is_smooth(term) or (len(term) == 1 and isinstance(products[0][0], Splines)):
            return [self._banded(term, products[0])]
        widths = self._widths(term)
        # The first variable varies fastest.
        places = first + np.arange(math.prod(widths)).reshape(widths, order="F")
        parts = [list(map(self._columns, term, self._reduced[term], each)) for each in products]
        factors, axes, stride = [], [], 1
        for axis, part in enumerate(parts[0]):
            if isinstance(part, _Codes):
                shifts = np.where(part.places < 0, -1, part.places * stride)
                factors.append(CodedFactor(part.codes, shifts.astype(np.int32)))
                stride *= widths[axis]
            else:
                axes.append(axis)
        if len(term) == len(axes) == 1:
            return parts[0]
        blocks: list[Block] = []
        for backwards in itertools.product(*(range(widths[axis]) for axis in axes[::-1])):
            chosen = dict(zip(axes, backwards[::-1], strict=True))
            product = _sum_of_products([[p[a][:, j] for a, j in chosen.items()] for p in parts])
            own = places[tuple(chosen.get(axis, slice(None)) for axis in range(places.ndim))]
            blocks.append(Coded(factors, product, own.ravel("F").tolist()) if factors else product)
        return blocks


def _widest(widths: Mapping[Term, int]) -> str:
    if not widths:
        return "Is the frame transposed? It needs one row a case."
    term = max(widths, key=widths.__getitem__)
    return (
        f"{':'.join(v.text for v in term)!r} alone has {widths[term]:,}. Leave it out if it "
        "identifies rows, or else pool its rare levels."
    )


def _sum_of_products(products: list[list[Array]]) -> Any:
    """None, which a coded block takes as 1, if there is nothing to multiply."""
    if not products[0]:
        return None
    multiply = functools.partial(np.multiply, dtype=np.float64)
    with np.errstate(all="ignore"):
        return functools.reduce(np.add, [functools.reduce(multiply, each) for each in products])
