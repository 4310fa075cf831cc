"""Type 3 hypotheses: that a term's coefficients are 0 when every factor has sum contrasts.

Such a coefficient is a contrast of the term's own factors, averaged equally over the levels of all
other factors, with other numeric variables at 0. It can be written in any coding.
"""

import functools
import math

import numpy as np

from likely._types import Floats
from likely.data.design.parts import parts_of
from likely.data.encoding import Coding, FormulaEncoder
from likely.data.formula import Term
from likely.regression.members import TermFit, unit_rows


def type_3_rows(fit: TermFit, name: str) -> Floats:
    size = len(fit.coef)
    first = fit._model.encoder.terms[name].start
    part = next(each for each in parts_of(fit._model.encoder)[::-1] if each.first <= first)
    encoder, label = part.encoder, name.removeprefix(part.prefix)
    if not isinstance(encoder, FormulaEncoder):
        return unit_rows(fit._term_places(name), size)
    terms = dict(zip(encoder.terms, encoder.formula.terms, strict=True))
    rows = np.zeros((len(encoder.terms[label]), len(fit._model.encoder.names)))
    for other, columns in encoder.terms.items():
        if (block := _share(encoder, terms[label], terms[other])) is not None:
            rows[:, columns.start + part.shift : columns.stop + part.shift] = block
    return np.asarray(np.kron(np.eye(fit._family.predictors), rows))


def _share(encoder: FormulaEncoder, tested: Term, other: Term) -> Floats | None:
    """How the coefficients of `other` enter those of `tested` under sum contrasts, if they do."""
    own, theirs = (
        dict(zip(term, encoder._reduced.get(term, [False]), strict=True))
        for term in (tested, other)
    )
    codings = {variable: encoder.codings[variable.key] for variable in own | theirs}
    lone = own.keys() ^ theirs.keys()
    if any(codings[variable].levels is None or own.get(variable) for variable in lone):
        return None
    # An axis of rows and one of columns for each variable, of length 1 where a term lacks it.
    axes = {variable: 2 * k for k, variable in enumerate(codings)}
    parts = []
    for variable, coding in codings.items():
        values = np.ones((coding.width(), 1))
        if variable in theirs:
            values = _columns(coding, theirs[variable])
        if variable not in own:
            values = values.mean(axis=0, keepdims=True)
        elif own[variable]:
            values = values[1:] - values[0] * (coding.levels is not None)
        parts.append(values)
    rows = [axes[variable] for variable in (*tested, *(theirs.keys() - own.keys()))]
    columns = [axes[variable] + 1 for variable in (*other, *(own.keys() - theirs.keys()))]
    product = functools.reduce(np.multiply.outer, parts).transpose(rows + columns)
    # The first variable of a term varies fastest.
    shape = math.prod(product.shape[: len(rows)]), math.prod(product.shape[len(rows) :])
    return np.asarray(product.reshape(shape, order="F"))


def _columns(coding: Coding, reduced: bool) -> Floats:
    """The variable's columns in a term, at each level or for each of its own columns."""
    if not coding.is_indicators(reduced):
        return coding.matrix(reduced)
    return np.equal.outer(coding.places(reduced)[:-1], range(coding.width(reduced))).astype(float)
