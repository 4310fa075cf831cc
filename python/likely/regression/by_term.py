"""Arguments that give each term its own value: penalties and priors."""

import copy
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from likely._types import Flags, Floats
from likely.data.blocks import Block, Coded
from likely.data.design.naming import term_labels
from likely.data.encoding import FormulaEncoder, refuse_if_wide
from likely.data.formula import MOST_COEFFICIENTS
from likely.data.frames import Frame
from likely.data.matrices import MatrixEncoder
from likely.distributions.families.location import Normal
from likely.errors import AliasWarning, InputError, listing, suggestion, warn
from likely.regression.maximum import Problem
from likely.regression.preparation import Prepared
from likely.regression.separation import maximise


def _columns(encoder: FormulaEncoder | MatrixEncoder, argument: str, name: Any) -> list[int]:
    """Those of a term in any spelling, or of one coefficient."""
    found = [j for label in term_labels(encoder, name) for j in encoder.terms[label]]
    if name == "Intercept" and encoder.intercept and not found:
        raise InputError(f"{argument} cannot name the intercept, which is always free.")
    if found or name in encoder.names:
        return found or [encoder.names.index(name)]
    hint = suggestion(name, list(encoder.terms)) if encoder.terms else "It has none."
    raise InputError(f"{argument} names {name!r:.80}, which is no term of the model. {hint}")


def _spread(
    encoder: FormulaEncoder | MatrixEncoder,
    argument: str,
    given: Mapping[Any, Any],
    read: Callable[[Any, Any, int], Floats],
    width: int,
) -> Floats:
    """A column of `width` values for each column of the design; 0 for those not named."""
    values, named = np.zeros((width, len(encoder.names))), set[int]()
    for name, value in given.items():
        columns = _columns(encoder, argument, name)
        if not named.isdisjoint(columns):
            raise InputError(f"{argument} gives {name!r:.80} two values. Keep one.")
        named.update(columns)
        values[:, columns] = read(name, value, len(columns))
    return values


def _blocks_of(
    encoder: FormulaEncoder | MatrixEncoder, terms: list[str], frame: Frame, keep: Flags | None
) -> list[Block]:
    """Those of some terms, placed after any intercept."""
    first = int(encoder.intercept)
    return [
        b._replace(positions=[first + j for j in b.positions]) if isinstance(b, Coded) else b
        for b in encoder.blocks(frame, keep, terms)
    ]


def _undetermined(prepared: Prepared, values: Floats) -> list[int]:
    """The free columns that are aliased. No penalty settles those, or a separation among them."""
    encoder = prepared.model.encoder
    terms = {k: own for k, own in encoder.terms.items() if not values[own.start : own.stop].any()}
    places = [0] * encoder.intercept + [j for own in terms.values() for j in own]
    if not terms:
        return []
    refuse_if_wide(len(places), MOST_COEFFICIENTS, lambda: "That many have no penalty.")
    free: Any = copy.copy(encoder)
    free.blocks = partial(_blocks_of, encoder, list(terms))
    rows = replace(prepared, model=replace(prepared.model, encoder=free)).rows()
    found = maximise(Problem(rows, prepared.family))
    if found.cone is not None:
        infinite = np.flatnonzero(found.cone.coefficients != 0) % len(places)
        names = dict.fromkeys(encoder.names[places[j]] for j in infinite)
        raise InputError(
            f"Some rows can be fitted exactly without a penalty, so {listing(names)} would have no "
            "finite estimate. Give such terms a penalty too."
        )
    return sorted({places[j % len(places)] for j in found.dropped})


def strengths(prepared: Prepared, penalty: Mapping[Any, Any]) -> Floats:
    """The strength of the penalty on each column."""
    encoder = prepared.model.encoder

    def read(name: Any, value: Any, _: int) -> Floats:
        if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
            raise InputError(f"The penalty of {name!r} must be a number >= 0, not {value!r:.60}.")
        return np.array(float(value))

    values: Floats = _spread(encoder, "penalty=", penalty, read, 1)[0]
    if aliased := _undetermined(prepared, values):
        names = listing(encoder.names[j] for j in aliased)
        warn(AliasWarning(f"These free columns depend on earlier ones, so are held at 0: {names}."))
        # Any penalty does that, as the earlier columns stand in for them at no cost.
        values[aliased] = values.max() or 1.0
    return values


def _normal(name: Any, prior: Any, count: int) -> Floats:
    if not isinstance(prior, Normal):
        raise InputError(
            f"prior= takes lk.Normal(mean, sd), or a dict of those by term, but has {prior!r:.60}."
        )
    loc, scale = np.broadcast_arrays(np.asarray(prior.loc, float), np.asarray(prior.scale, float))
    if loc.shape not in ((), (1,), (count,)):
        raise InputError(
            f"The prior of {name} has shape {loc.shape}, but there are {count} coefficients."
        )
    with np.errstate(over="ignore", divide="ignore"):
        precision = 1 / np.square(scale)
    if not ((precision > 0) & (precision < math.inf)).all():
        raise InputError(f"The prior of {name} needs a standard deviation from 1e-150 to 1e150.")
    return np.array([loc, precision]).reshape(2, -1)


def normal_priors(encoder: FormulaEncoder | MatrixEncoder, prior: Any) -> Floats:
    """The mean of each column's prior, and below it the precision, which is 0 for a free one."""
    if isinstance(prior, Mapping):
        values = _spread(encoder, "prior=", prior, _normal, 2)
        if values[1, encoder.parametric :].any():
            raise InputError("prior= cannot name a smooth, whose penalty is its prior already.")
        return values
    values, first = np.zeros((2, len(encoder.names))), int(encoder.intercept)
    values[:, first : encoder.parametric] = _normal("the model", prior, encoder.parametric - first)
    return values
