"""One design for several linear predictors that each have columns of their own.

Its columns match the coefficients one to one. An intercept or a threshold is a column of ones.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from likely._types import Flags
from likely.data.blocks import Block, Coded, Sparse
from likely.data.encoding import Derivative, FormulaEncoder
from likely.data.formula import Formula, GroupTerm, Term
from likely.data.frames import Frame
from likely.data.matrices import MatrixEncoder
from likely.errors import InputError

Encoder: TypeAlias = FormulaEncoder | MatrixEncoder


class Part(NamedTuple):
    """The design of one formula within the whole.

    Attributes:
        prefix: Of the names of its columns and terms.
        constants: The names of the columns of ones that stand in place of its intercept.
        first: Where its columns start.
    """

    encoder: Encoder
    prefix: str = ""
    constants: Sequence[str] = ()
    first: int = 0

    @property
    def shift(self) -> int:
        """From the encoder's own place for a term's column to its place in the whole."""
        return self.first + len(self.constants) - self.encoder.intercept

    @property
    def text(self) -> str:
        """Its formula from the ~ on."""
        formula, terms = self.encoder.formula, self.encoder.terms
        right = formula.text.partition("~")[2] if formula else "." if terms else "1"
        return " ".join(["~", *right.split()])

    @property
    def end(self) -> int:
        return self.shift + len(self.encoder.names)


class Joined:
    """What both kinds of encoder do differently for a design of parts."""

    names: tuple[str, ...]
    parametric: int
    terms: dict[str, range]

    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts, self.intercept = parts, False
        self.names = tuple(
            part.prefix + name
            for part in parts
            for name in (*part.constants, *part.encoder.names[part.encoder.intercept :])
        )
        self.parametric = len(self.names) - sum(
            len(part.encoder.names) - part.encoder.parametric for part in parts
        )
        self.terms = {
            part.prefix + label: range(span.start + shift, span.stop + shift)
            for part, shift in [(part, part.shift) for part in parts]
            for label, span in part.encoder.terms.items()
        }

    def blocks(
        self, frame: Frame, keep: Flags | None, only: Collection[str] | None = None
    ) -> list[Block]:
        blocks: list[Block] = []
        first = 0
        for part in self.parts:
            encoder = part.encoder
            if only is not None:
                own = {k: v for k, v in encoder.terms.items() if part.prefix + k in only}
                blocks += _moved(encoder.blocks(frame, keep, own), first)
                first += sum(map(len, own.values()))
                continue
            if part.constants:
                blocks.append(np.broadcast_to(1.0, (frame.rows or 0, len(part.constants))))
            if len(encoder.names) > encoder.intercept:
                blocks += _moved(encoder.blocks(frame, keep), part.shift)
        if sum(isinstance(block, Sparse) for block in blocks) > 1:
            raise InputError(
                f"A sparse X cannot serve {self.parts[1].prefix[:-1]}= too. Make it dense, or "
                "give that part only an intercept, as '~ 1'."
            )
        return blocks

    def derivative_blocks(self, frame: Frame, column: str, keep: Flags | None = None) -> Derivative:
        each = [part.encoder.derivative_blocks(frame, column, keep) for part in self.parts]
        blocks: list[Block] = []
        columns: list[int] = []
        for part, own in zip(self.parts, each, strict=True):
            blocks += _moved(own.blocks, len(columns))
            columns += [j + part.shift for j in own.columns]
        return Derivative(blocks, columns, each[0].offset)


class JoinedFormulas(Joined, FormulaEncoder):
    """Its `formula` has the text of the first part, and the terms of all."""

    def __init__(self, parts: Sequence[Part]) -> None:
        Joined.__init__(self, parts)
        each = [part.encoder for part in parts if isinstance(part.encoder, FormulaEncoder)]
        self.formula = together([encoder.formula for encoder in each])
        self.states, self.columns = each[0].states, self.formula.predictors
        self.codings = {key: coding for own in each for key, coding in own.codings.items()}
        self.smooths = [smooth for encoder in each for smooth in encoder.smooths]
        self._coded_variables = [
            v for v in self.formula.variables if self.codings[v.key].levels is not None
        ]

    def without(self, terms: Collection[Term | GroupTerm]) -> FormulaEncoder:
        """A term that both parts have is left out of both."""
        return JoinedFormulas(
            [
                part._replace(encoder=part.encoder.without(terms))
                for part in self.parts
                if isinstance(part.encoder, FormulaEncoder)
            ]
        )


class JoinedMatrices(Joined, MatrixEncoder):
    """Each part has all of X, or none of it."""

    terms: dict[str, range] = {}  # noqa: RUF012


def _moved(blocks: list[Block], shift: int) -> list[Block]:
    return [
        each._replace(positions=[j + shift for j in each.positions])
        if isinstance(each, Coded)
        else each
        for each in blocks
    ]


def together(formulas: Sequence[Formula]) -> Formula:
    """The first formula, with the terms of the others after its own."""
    if len(formulas) == 1:
        return formulas[0]
    return replace(formulas[0], terms=tuple(term for each in formulas for term in each.terms))


def _joined(*parts: Part) -> Encoder:
    return JoinedFormulas(parts) if parts[0].encoder.formula else JoinedMatrices(parts)


def with_thresholds(encoder: Encoder, classes: Sequence[object]) -> Encoder:
    """A threshold between each class and the next, in place of the intercept."""
    names = [f"{classes[k]}|{classes[k + 1]}" for k in range(len(classes) - 1)]
    return _joined(Part(encoder, "", names))


def with_second(encoder: Encoder, second: Encoder, label: str) -> Encoder:
    """The columns of a second linear predictor after those of the first."""
    own, other = (["Intercept"] * each.intercept for each in (encoder, second))
    return _joined(Part(encoder, "", own), Part(second, f"{label}:", other, len(encoder.names)))


def parts_of(encoder: Encoder) -> Sequence[Part]:
    """A plain design is its own only part."""
    if isinstance(encoder, Joined):
        return encoder.parts
    return [Part(encoder, "", ["Intercept"] * encoder.intercept)]
