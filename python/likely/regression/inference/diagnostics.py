"""Residuals, leverage and influence of the rows that a fit used."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from likely._types import Floats
from likely.data.design.model import Batch
from likely.errors import InputError, check_choice
from likely.randomness import generator
from likely.regression.base import RegressionFit
from likely.regression.inference.quantile_residuals import quantile_residuals
from likely.regression.inference.scores import RowScores, units_of
from likely.regression.predictor import used_flags
from likely.regression.wald_fit import WaldFit

_KINDS = ("deviance", "pearson", "response", "working", "quantile", "studentized")


def residuals(fit: RegressionFit, kind: str, rng: Any, dispersion: float) -> Any:
    family, predictor, separating = fit._family, fit._predictor(), fit._maximum.separating
    check_choice("kind", kind, _KINDS)
    if kind in _KINDS[3:] and not (kind == "quantile" and family.parts):
        _require_one_predictor(fit, f"kind={kind!r}")
    if kind == "studentized":
        if not isinstance(fit, WaldFit):
            raise InputError("Studentized residuals need leverages, which a penalised fit lacks.")
        return _studentized(fit)
    seed = int(generator(rng).integers(2**63))

    def work(batch: Batch) -> Floats:
        if family.classes and kind != "quantile":
            by_class: Floats = batch.only_used(predictor.describe(batch, kind, separating))
            return by_class[:, 0] if kind == "deviance" else by_class
        if kind == "quantile":
            mean = batch.only_used(
                predictor.predict(batch, "link" if family.zeros else "response", True)
            )
            columns = {role: batch.only_used(values) for role, values in batch.columns.items()}
            # Each batch draws its own numbers, on whichever worker it runs.
            own = np.random.default_rng([seed, batch.fingerprint or 0])
            return quantile_residuals(family, columns, mean, dispersion, own)
        values = batch.only_used(predictor.describe(batch, kind, separating)[:, 0])
        # A separated row is fitted exactly.
        return (
            values
            if separating is None or kind == "working"
            else np.nan_to_num(values, copy=False, posinf=np.inf, neginf=-np.inf)
        )

    return fit._data.map(
        work, np.empty((0, family.classes) if family.classes and kind in _KINDS[1:3] else 0)
    )


def _require_one_predictor(fit: RegressionFit, what: str) -> None:
    if fit._family.is_multivariate:
        raise InputError(f"{what} is not defined for {fit._family.label}.")


def _over_rows(fit: WaldFit, work: Callable[[Batch], Floats], *shape: int) -> Any:
    def used(batch: Batch) -> Floats:
        with np.errstate(all="ignore"):
            return batch.only_used(work(batch))

    return fit._data.map(used, np.empty((0, *shape)))


def leverage(fit: WaldFit) -> Any:
    return _over_rows(fit, RowScores.of(fit).leverage)


def cooks_distance(fit: WaldFit) -> Any:
    source, divisor = RowScores.of(fit), fit._scale * fit._rank

    def work(batch: Batch) -> Floats:
        if not source.predictor.family.is_multivariate:
            hat, distances = source.leverage(batch), source.describe(batch, "pearson")[:, 0]
            hat[hat == 1] = np.nan
            distances /= 1 - hat
            distances *= distances
            distances *= hat
            return np.divide(distances, divisor, out=distances)
        # The squared length of the first-order move (Lesaffre and Albert 1989).
        steps = source.corrected(batch, 1) / units_of(batch)[:, None]
        rows, lengths = np.flatnonzero(used_flags(batch)), np.full(batch.count, np.nan)
        for run, covariance in source.predictor.class_covariances(batch, rows):
            own = steps[rows[run]]
            lengths[rows[run]] = np.einsum("na,nab,nb->n", own, covariance, own)
        return np.asarray(lengths / divisor)

    return _over_rows(fit, work)


class _Deletion:
    """What leaving out one unit of each row does, after one Newton step (Williams 1987)."""

    def __init__(self, fit: WaldFit) -> None:
        self.source = RowScores.of(fit)
        self.deviance = math.nan if fit._is_perfect else fit.deviance
        # The deviance of a family with a precision is no sum of squares, and there is no scale.
        self.scaled = fit._family.native.saturated
        self.df = fit.df_resid - 1 if fit.df_resid > 1 else math.nan

    def __call__(self, batch: Batch) -> tuple[Floats, Floats, Floats]:
        """The deviance residuals, 1 - leverage, and the root mean deviance of the other rows."""
        residuals, free = (
            self.source.describe(batch, "deviance")[:, 0],
            1 - self.source.leverage(batch),
        )
        free[free == 0] = np.nan
        if not self.scaled:
            return residuals, free, np.ones_like(free)
        rest = self.deviance - residuals**2 / free
        return (
            residuals,
            free,
            np.sqrt(np.where(rest > 1e-12 * self.deviance, rest, np.nan) / self.df),
        )


def _studentized(fit: WaldFit) -> Any:
    # As in R, the negative binomial family is scaled like those with a dispersion.
    deletion, scaled = _Deletion(fit), not fit._family.fixed_dispersion or fit.theta is not None

    def work(batch: Batch) -> Floats:
        residuals, free, sigma = deletion(batch)
        pearson = deletion.source.describe(batch, "pearson")[:, 0]
        values = np.copysign(np.sqrt(residuals**2 + (1 - free) / free * pearson**2), residuals)
        return np.asarray(values / sigma if scaled else values)

    return _over_rows(fit, work)


def dfbetas(fit: WaldFit) -> Any:
    if not fit._family.parts:
        _require_one_predictor(fit, "dfbetas")
    deletion, maximum = _Deletion(fit), fit._maximum
    with np.errstate(all="ignore"):
        scales = np.where(np.isfinite(fit.coef), maximum.unscaled.diagonal() ** -0.5, np.nan)
    moves = deletion.source.bread @ fit._in_basis(np.eye(len(scales))).T

    def work(batch: Batch) -> Floats:
        if fit._family.parts:
            source, count = replace(deletion.source, extra=None), batch.count
            scores = source.corrected(batch, 1) / units_of(batch)[:, None]
            return source.group_sums(batch, scores, np.arange(count), count) @ moves * scales
        residuals, free, sigma = deletion(batch)
        # A row of zeros moves nothing.
        weights = np.sqrt(np.nan_to_num(deletion.source.information(batch)))
        steps = weights * residuals / (free * sigma)
        return deletion.source.design(batch, moves) * steps[:, None] * scales

    return _over_rows(fit, work, len(scales))
