"""A plain factor with very many levels: fitted as absorbed, and reported as the columns it is."""

from dataclasses import replace
from functools import partial

import numpy as np

from likely._native import core
from likely._types import Floats, Indices
from likely.data.design.groups import Grouping, Levels, group_codings
from likely.data.design.model import Model
from likely.data.encoding import FormulaEncoder
from likely.data.formula import MOST_COEFFICIENTS, GroupTerm
from likely.regression.absorbed.fit import AbsorbedFit
from likely.regression.absorbed.projection import OneFactor, project
from likely.regression.absorbed.wide_sandwich import sandwich
from likely.regression.cone import Cone, Part
from likely.regression.families import Family
from likely.regression.maximum import Maximum, Problem
from likely.regression.rows import MemoryRows, Rows, StreamedRows
from likely.regression.separation import maximise
from likely.regression.structured import Structured, uncentred

#: From about here on, a dense information costs more than all else in a fit.
MANY_LEVELS = 500


def maximise_wide(rows: Rows, family: Family) -> Maximum | None:
    """None if the model has no such factor, or has a feature that needs the dense information."""
    if len(rows.model.encoder.names) < MANY_LEVELS or family.is_multivariate:
        return None
    found = None if family.holding_theta().estimates_extras else _absorbing(rows.model)
    if found is None:
        return None
    model, places = found
    if isinstance(rows, MemoryRows):
        own: Rows = MemoryRows(model.batch(rows.batch.frame))
    else:
        assert isinstance(rows, StreamedRows)
        own = rows.under(model)
    own.watcher = rows.watcher
    inner = maximise(Problem(own, family))
    own.watcher, absorbed = None, inner.absorbed
    if inner.status not in ("converged", "separated") or absorbed is None:
        return None
    if inner.basis.refined or inner.cone or absorbed.members is not None:
        return None
    fit = AbsorbedFit(family.at(inner.parameters), model, inner, own, 0)
    maximum = _Columns(fit, rows, places).maximum()
    if maximum is None or (rows.model.encoder.intercept and isinstance(rows, StreamedRows)):
        return maximum
    # This takes the fingerprint of the rows, and is the null model if there is no intercept.
    native = fit._family.native
    null = rows.sums(core.glm.Request(native, maximum.basis, "basis", 0 * maximum.coef))
    valid = native.domain[0] < null.eta[0] and null.eta[1] < native.domain[1]
    deviance = null.deviance if valid else np.nan
    return maximum if rows.model.encoder.intercept else maximum._replace(null_deviance=deviance)


def _absorbing(model: Model) -> tuple[Model, Indices] | None:
    """The model with its widest term absorbed, and the column of each level, or -1 for none."""
    encoder = model.encoder
    if type(encoder) is not FormulaEncoder or model.groups or not encoder.terms:
        return None
    formula = encoder.formula
    term, span = max(
        zip(formula.terms, encoder.terms.values(), strict=False), key=lambda x: len(x[1])
    )
    coding, rest = encoder.codings[term[0].key], tuple(t for t in formula.terms if t != term)
    if len(term) > 1 or coding.levels is None or coding.rounded or any(term[0] in t for t in rest):
        return None
    reduced = len(span) < len(coding.levels)
    if len(span) < max(MANY_LEVELS, len(encoder.names) / 2) or not coding.is_indicators(reduced):
        return None
    groups = (GroupTerm.of(term, True, (), False),)
    formula = replace(formula, intercept=False, terms=rest, groups=groups)
    own = FormulaEncoder(formula, encoder.states, encoder.codings, MOST_COEFFICIENTS)
    others = encoder.names[encoder.intercept : span.start] + encoder.names[span.stop :]
    if own.names != others or reduced != encoder.intercept:
        return None
    places = coding.places(reduced)[:-1]
    codings = group_codings(own, [Grouping(term, [Levels(coding.levels)])])
    return replace(model, encoder=own, groups=codings), np.where(
        places < 0, -1, places + span.start
    )


class _Columns:
    """From effects to coefficients. One level's effect becomes the intercept, if there is one."""

    def __init__(self, fit: AbsorbedFit, rows: Rows, places: Indices) -> None:
        self.fit, self.rows, self.places = fit, rows, places
        self.size, self.intercept = len(rows.model.encoder.names), rows.model.encoder.intercept
        self.others = np.setdiff1d(np.arange(self.intercept, self.size), places)
        ray = fit._absorbed.ray
        self.signs = np.zeros(len(places)) if ray is None else np.sign(ray)
        self.centre = np.array(rows.source.centre)

    def convert(self, coef: Floats, effects: Floats, base: int) -> Floats:
        """Columns of centred coefficients with the same predictors."""
        found = np.zeros((self.size, coef.shape[1]))
        found[self.others] = coef
        found[self.places[self.places >= 0]] = effects[self.places >= 0]
        if self.intercept:
            found[self.places[self.places >= 0]] -= effects[base]
            found[0] = effects[base] + self.centre[self.others] @ coef
        return found

    def maximum(self) -> Maximum | None:
        inner, places, sums = self.fit._maximum, self.places, self.fit._errors.projection
        assert isinstance(sums, OneFactor)
        fitted, reference, q = self.signs == 0, int(places.argmin()), len(self.others)
        if not (fitted.any() and np.array_equal(fitted, sums.totals > 0)):
            return None
        base = reference if fitted[reference] else int(np.flatnonzero(fitted)[-1])
        unit, shared = np.eye(q), np.eye(len(places), 1, -base) * self.intercept
        coef = self.convert(inner.coef[:, None], self.fit._absorbed.effects[:, None], base)
        slopes = self.convert(unit, -sums.regressions(unit), base)
        loadings = np.hstack([slopes, self.convert(np.zeros((q, 1)), shared, base)])
        held = places[~fitted & (places >= 0)]
        coef[held], loadings[held] = 0, 0

        def spread(variances: Floats) -> Structured:
            own = np.zeros(self.size)
            own[places[places >= 0]] = (variances * (shared[:, 0] == 0))[places >= 0]
            return Structured(own, loadings, _beside(inner.unscaled, variances[[base]][None]))

        def differences(effects: Floats) -> Floats:
            found = self.convert(np.zeros((q, effects.shape[1])), effects, base)
            found[held] = 0
            return found

        inverse = plain = spread(sums.variances(np.arange(len(places))[None]))

        magnitudes = np.ones(self.size)
        magnitudes[self.others] = (inner.magnitudes - np.abs(self.centre[self.others])).clip(0)
        dropped, null_space = self.others[list(inner.dropped)].tolist(), np.empty((self.size, 0))
        rays = self._rays(reference)
        if dropped:
            whole = project(
                self.fit._data, self.fit._family, inner._replace(separating=None), False
            )
            null_space = self.convert(
                inner.null_space, -whole.regressions(inner.null_space), reference
            )
            last, null_space = _by_last_column(null_space, magnitudes)
            if sorted(last) != sorted(dropped):
                moved = rays[last].any(axis=0)
                held_moves = rays[last][:, moved]
                rest = rays[:, moved] - null_space @ held_moves
                rounding = 1e-9 * np.abs(null_space) @ np.abs(held_moves)
                rays[:, moved] = np.where(np.abs(rest) > rounding, rest, 0)
                coef, inverse = coef - null_space @ coef[last], _holding(inverse, null_space, last)
                coef[last] = 0
            dropped = last
        basis = core.glm.Basis(self.centre.tolist(), (), None)
        by_row = (spread, differences) if inverse is plain else None
        self.rows.sandwich = partial(sandwich, self.fit, inverse.loadings[:, :q], by_row)
        cone = None if fitted.all() else _orthant(rays, basis)
        border = np.zeros(
            (self.size + len(inner.inverse_border) - q, inner.inverse_border.shape[1])
        )
        border[self.size :] = inner.inverse_border[q:]
        return inner._replace(
            coef=coef[:, 0],
            estimates=basis.uncentre(coef[:, 0]),
            basis=basis,
            inverse=inverse,  # type: ignore[arg-type]
            unscaled=uncentred(inverse, basis),
            inverse_border=border,
            dropped=dropped,
            null_space=null_space,
            magnitudes=magnitudes,
            absorbed=None,
            separating=None if cone is None else (cone.directions @ cone.inside)[:, None],
            cone=cone,
        )

    def _rays(self, reference: int) -> Floats:
        """For each constant level, the direction in which it alone goes to its limit."""
        levels, signs, places = np.flatnonzero(self.signs), self.signs, self.places
        directions = np.zeros((self.size, len(levels)))
        coded = places[levels] >= 0
        directions[places[levels[coded]], coded] = signs[levels[coded]]
        if self.intercept and (sign := signs[reference]):
            directions[0, ~coded], directions[places[places >= 0], np.argmin(coded)] = sign, -sign
        return directions


def _orthant(rays: Floats, basis: "core.glm.Basis") -> Cone:
    """The cone of directions that are each free to go their own way."""
    count, moves = rays.shape[1], basis.uncentre(rays)
    # Only the intercept is a sum, whose terms may cancel.
    moves[0, np.abs(moves[0]) < 1e-9 * (np.abs(basis.parts()[0]) @ np.abs(rays))] = 0
    rises, sinks = (moves > 0).any(axis=1), (moves < 0).any(axis=1)
    limits = np.select([rises & sinks, rises, sinks], [np.nan, np.inf, -np.inf])
    parts = [Part([k], np.ones((1, 1))) for k in range(count)]
    return Cone(rays, np.full(count, 1e-11), np.ones(count), parts, limits)


def _beside(first: Floats, second: Floats) -> Floats:
    """A block-diagonal matrix."""
    both = np.pad(first, (0, len(second)))
    both[len(first) :, len(first) :] = second
    return both


def _by_last_column(null_space: Floats, magnitudes: Floats) -> tuple[list[int], Floats]:
    """The columns that depend on earlier ones, each with a combination that is 1 there."""
    sizes = np.where(magnitudes > 0, magnitudes, 1)[:, None]
    scaled = null_space * sizes
    scaled /= np.abs(scaled).max(axis=0)
    last: dict[int, int] = {}
    for _ in range(scaled.shape[1]):
        scaled[np.abs(scaled) < 1e-9] = 0
        free = [k for k in range(scaled.shape[1]) if k not in last.values()]
        j = int(np.flatnonzero(scaled[:, free].any(axis=1))[-1])
        last[j] = k = free[int(np.abs(scaled[j, free]).argmax())]
        shares = scaled[j] / scaled[j, k] * (np.arange(scaled.shape[1]) != k)
        scaled -= np.outer(scaled[:, k], shares)
    scaled[np.abs(scaled) < 1e-9] = 0
    columns = sorted(last)
    found = scaled[:, [last[j] for j in columns]] / sizes
    return columns, found / found[columns, range(len(columns))]


def _holding(inverse: Structured, null_space: Floats, held: list[int]) -> Structured:
    """The covariance once the null directions have brought these coefficients to 0."""
    loadings = np.hstack([inverse.loadings - null_space @ inverse.loadings[held], null_space])
    own = inverse.own.copy()
    loadings[held], own[held] = 0, 0
    return Structured(own, loadings, _beside(inverse.inner, np.diag(inverse.own[held])))
