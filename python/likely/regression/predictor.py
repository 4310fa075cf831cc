"""Predictions of a fitted linear predictor, with their limits where coefficients are infinite."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from likely._native import core
from likely._types import Flags, Floats, Indices
from likely.data.arrays import is_number, row_number
from likely.data.design.model import OFFSETS, Batch, Model, Roles
from likely.data.frames import Frame, is_frame
from likely.data.sources import is_streamed, open_table
from likely.errors import AliasWarning, DataWarning, InputError, SeparationWarning, warn
from likely.regression.bad_values import check_prediction
from likely.regression.cone import Cone
from likely.regression.families import Family
from likely.regression.separation import along

if TYPE_CHECKING:
    import pandas as pd

_RUN_CELLS = 1_000_000


@dataclass
class Predictor:
    """All that prediction needs of a fit. It travels to workers, so the basis comes in parts.

    Attributes:
        aliases: Directions that moved no row of the fit, scaled so that a move of 1 is real.
        covariance: In the basis; None where only point predictions are wanted.
    """

    family: Family
    basis: tuple[list[float], list[int], Floats]
    coef: Floats
    cone: Cone | None = None
    aliases: Floats | None = None
    covariance: Floats | None = None

    def describe(
        self, batch: Batch, quantity: str, separating: Floats | None = None, own: bool = True
    ) -> Floats:
        """One of the core's quantities for each row. The fit's `own` rows are fingerprinted."""
        basis = core.glm.Basis(*self.basis)
        predictor = "compensated" if basis.refined else "basis"
        inverse = self.covariance if quantity in ("variance", "leverage", "influence") else None
        request = core.glm.Request(
            self.family.native,
            basis,
            predictor,
            self.coef,
            separating=separating,
            inverse=inverse,
            measure=own,
        )
        return batch.describe(request, quantity)

    def predict(self, batch: Batch, scale: str, own: bool, check: bool = True) -> Floats:
        """One value a row, or for the multinomial family one a class."""
        values = self.describe(batch, "link" if scale == "link" else "mean", own=own)
        if check and not own:
            self._check(batch, values)
        if self.cone is not None:
            values = np.where(np.isnan(values), np.nan, self._in_the_limit(batch, values, scale))
        if own and scale == "response" and self.family.distribution == "binomial":
            np.minimum(values, 1, out=values)
        return values if self.family.classes else values[:, 0]

    def _check(self, batch: Batch, values: Floats) -> None:
        if np.isnan(values.min(initial=0)):
            check_prediction(batch, np.isnan(values[:, 0]))
        if self.aliases is not None:
            moved = np.zeros(batch.count, dtype=bool)
            for part, moves in self._moves(batch, values, self.aliases, 1.0):
                moved[part] = (np.abs(moves) > 1).any(axis=(1, 2))
            if moved.any():
                warn(
                    AliasWarning(
                        f"A dependence that the fitted columns had is broken in {_rows(moved)}. "
                        "Predictions there take the aliased coefficients as 0."
                    )
                )

    def _moves(
        self, batch: Batch, values: Floats, directions: Floats, floors: Floats | float
    ) -> Iterator[tuple[Indices, Floats]]:
        """Runs of the rows that some direction moves by more than its floor, with their moves."""
        centre, count = self.basis[0], directions.shape[1]
        # One arbitrary blend of the directions finds the rows that any of them moves.
        blend = directions @ (np.sqrt(np.arange(count) + np.pi) / floors)
        moved = (np.abs(along(batch, centre, blend[:, None])) > 0.1).any(axis=(1, 2))
        moving = np.flatnonzero(moved & ~np.isnan(values[:, 0]))
        run = _RUN_CELLS // (directions.size // len(centre)) + 1
        for first in range(0, len(moving), run):
            part = moving[first : first + run]
            yield part, along(batch.take(part), centre, directions)

    def _limits(self, batch: Batch, values: Floats, pairs: list[tuple[int, int]]) -> Floats:
        """Where each row's predictor for one class less another's goes, a column for each pair."""
        assert self.cone is not None
        cone, limits = self.cone, np.zeros((batch.count, len(pairs)))
        for part, moves in self._moves(batch, values, cone.directions, cone.floors):
            for k, (a, b) in enumerate(pairs):
                limits[part, k] = cone.limits(moves[:, a] - moves[:, b])
        if not cone.is_whole and np.isnan(limits).any():
            warn(
                SeparationWarning(
                    "Some predictions are NaN, because their limits depend on the separated rows, "
                    "which a loaded or unpickled fit does not hold. Fit with firth=True instead."
                )
            )
        return limits

    def _in_the_limit(self, batch: Batch, values: Floats, scale: str) -> Floats:
        count = self.family.predictors + 1
        if scale == "link":
            return values + self._limits(batch, values, [(k, 0) for k in range(1, count)])
        if not self.family.classes:
            limits = self._limits(batch, values, [(1, 0)])
            native = self.family.native
            far = np.where(
                np.sign(limits) == native.towards_zero, 0, 1 if native.towards_one else np.inf
            )
            return np.where(limits == 0, values, np.where(np.isnan(limits), np.nan, far))
        above, below = np.triu_indices(count, 1)
        leads = np.zeros((batch.count, count, count))
        leads[:, above, below] = self._limits(batch, values, list(zip(above, below, strict=True)))
        leads[:, below, above] = -leads[:, above, below]
        # A class that another leaves infinitely far behind is out. The rest share what remains.
        beaten = (leads == -np.inf).any(axis=2)
        unsure = (np.isnan(leads) & ~beaten[:, :, None] & ~beaten[:, None, :]).any(axis=(1, 2))
        eta = np.pad(self.describe(batch, "link", own=False), [(0, 0), (1, 0)])
        eta[beaten] = -np.inf
        odds = np.exp(eta - eta.max(axis=1, keepdims=True))
        odds /= odds.sum(axis=1, keepdims=True)
        return np.where(unsure[:, None] & ~beaten, np.nan, odds)

    def interval(
        self, batch: Batch, scale: str, critical: float, noise: Any, own: bool
    ) -> dict[str, Floats]:
        """Limits on the link scale, carried over. `noise` is the variance of a new response."""
        eta = self.predict(batch, "link", own)
        if self.family.classes:
            return self._class_intervals(batch, eta, scale, critical)
        variance = self.describe(batch, "variance", own=own)
        if scale == "link":
            se = np.where(np.isfinite(eta), np.sqrt(np.maximum(variance[:, 0], 0)), np.nan)
            return _symmetric(eta, se, critical)
        fit, se, lower, upper = core.glm.mean_intervals(self.family.native, eta, variance, critical)
        if self.cone is not None:
            fit = self.predict(batch, "response", False, check=False)
        if noise is not None:
            return _symmetric(fit, np.sqrt(se**2 + noise), critical)
        if np.isnan(lower.min(initial=0)):
            outside = np.isnan(lower) & np.isfinite(eta) & ~np.isnan(variance[:, 0] * critical)
            if outside.any():
                warn(
                    DataWarning(
                        f"The model ({self.family.describe()}) has no valid mean in "
                        f"{_rows(outside)}, so the limits there are NaN. Predict nearer the data, "
                        "or use another link."
                    )
                )
        return {"fit": fit, "se": se, "lower": lower, "upper": upper}

    def class_covariances(self, batch: Batch, rows: Indices) -> Iterator[tuple[slice, Floats]]:
        """The covariance of the predictors of each of `rows`, a run of them at a time."""
        k = self.family.predictors
        length = _RUN_CELLS // (k * k) + 1
        for first in range(0, len(rows), length):
            run = slice(first, first + length)
            part = batch.take(run if len(rows) == batch.count else rows[run])
            yield run, self.describe(part, "variance", own=False).reshape(-1, k, k)

    def _class_intervals(
        self, batch: Batch, eta: Floats, scale: str, critical: float
    ) -> dict[str, Floats]:
        from scipy.special import expit, logit

        fit = eta if scale == "link" else self.predict(batch, "response", False, check=False)
        rows, variance = np.flatnonzero(~np.isnan(fit).all(axis=1)), np.full(fit.shape, np.nan)
        for run, covariance in self.class_covariances(batch, rows):
            if scale == "link":
                variance[rows[run]] = np.einsum("nkk->nk", covariance)
                continue
            # The slopes of the log of each probability.
            slopes = np.eye(fit.shape[1])[:, 1:] - fit[rows[run], None, 1:]
            variance[rows[run]] = np.einsum("nca,nca->nc", slopes @ covariance, slopes)
        relative = np.sqrt(np.maximum(variance, 0))
        if scale == "link":
            return _symmetric(eta, np.where(np.isfinite(eta), relative, np.nan), critical)
        relative[(fit == 0) | (fit == 1)] = np.nan
        margin = critical * relative / (1 - fit)
        return {
            "fit": fit,
            "se": fit * relative,
            "lower": expit(logit(fit) - margin),
            "upper": expit(logit(fit) + margin),
        }


def _rows(flags: Flags) -> str:
    others = np.count_nonzero(flags) - 1
    return f"row {row_number(int(np.argmax(flags)))}" + (f" and {others:,} more" if others else "")


def _symmetric(fit: Floats, se: Floats, critical: float) -> dict[str, Floats]:
    return {"fit": fit, "se": se, "lower": fit - critical * se, "upper": fit + critical * se}


def interval_table(columns: Mapping[str, Floats], index: Any, classes: Any) -> "pd.DataFrame":
    """One row a case, or for the multinomial family one for each case and class."""
    import pandas as pd

    fit = columns["fit"]
    if fit.ndim == 2:
        rows = range(len(fit)) if index is None else index
        index = pd.MultiIndex.from_product([rows, classes[-fit.shape[1] :]], names=["row", "class"])
    return pd.DataFrame(
        {name: values.ravel() for name, values in columns.items()}, index=index, copy=False
    )


def over_new_rows(
    model: Model,
    data: Any,
    offsets: Mapping[str, Any],
    work: Callable[[Batch], Any],
    like: Any,
    extra: Collection[str] = (),
) -> Any:
    """`work` on new data: one result, or one for each batch of a stream, with `extra` columns."""
    formula, columns = model.encoder.formula, model.encoder.columns
    if offsets["offset"] is not None or offsets["exposure"] is not None:
        passed = {role for role in OFFSETS if offsets[role] is not None}
        fitted, written = model.roles.places.keys() & OFFSETS, bool(formula and formula.offsets)
        _refuse_doubling(passed, fitted, written)
        if formula and written and "offset" in passed - fitted:
            model = replace(model, formula_offsets=False)
            columns = tuple(dict.fromkeys(name for v in formula.variables for name in v.columns))
    places: dict[str, str | None] = {}
    given: dict[str, Any] = {}
    constants: dict[str, Any] = {}
    for role in OFFSETS:
        value = offsets[role] if offsets[role] is not None else model.roles.places.get(role)
        if isinstance(value, str):
            places[role] = value
        elif value is not None:
            places[role] = None
            (constants if is_number(value) else given)[role] = value
        elif role in model.roles.places:
            raise InputError(f"The fit had {role}= as an array, so prediction needs it too.")
    data, given = _as_table(model, data, given)
    own = replace(model, roles=Roles(places, [*columns, *filter(None, places.values())], False))
    table = open_table(data, given)

    def run(frame: Frame) -> Any:
        frame.read(own.roles.columns)
        if frame.rows is None:
            frame.column(next(iter(frame.names), "of any name"))
        for role, value in constants.items():
            frame.give(role, np.full(frame.rows or 0, value))
        return work(own.for_prediction(frame))

    return (
        run(table)
        if isinstance(table, Frame)
        else table.map([*own.roles.columns, *extra] or table.names[:1], run, like)
    )


def _refuse_doubling(passed: set[str], fitted: set[str], written: bool) -> None:
    """An exposure may well be meant to replace an offset, and an offset an exposure."""
    known = fitted | ({"offset"} if written else set())
    if known and not known & passed:
        [own], [other] = known, passed
        raise InputError(
            f"The fit has an {own} but no {other}, so {other}= would come on top of that {own}. "
            f"Pass {own}= to replace it, where an offset is the log of an exposure; or pass both."
        )


def _as_table(model: Model, data: Any, given: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    formula = model.encoder.formula
    if formula is None:
        if isinstance(data, str | os.PathLike) or callable(data):
            raise InputError("The fit was made from a matrix, so prediction needs a matrix too.")
        return None, {"X": data, **given}
    if isinstance(data, Mapping) and any(map(np.isscalar, data.values())):
        # As in pandas, a single value stands for every row.
        rows = next((len(v) for v in data.values() if np.ndim(v)), 1)
        return {k: np.full(rows, v) if np.isscalar(v) else v for k, v in data.items()}, given
    if is_streamed(data) or is_frame(data) or getattr(getattr(data, "dtype", None), "names", None):
        return data, given
    if formula.response is None and np.ndim(data) == 2 and np.shape(data)[1] == len(formula.terms):
        return dict(zip(formula.predictors, np.asarray(data).T, strict=True)), given
    raise InputError(f"Prediction needs a frame with the columns {list(formula.predictors)}.")


def used_flags(batch: Batch) -> Flags:
    used = batch.model.roles.used(batch.frame)
    return np.ones(batch.count, dtype=bool) if used is None else used
