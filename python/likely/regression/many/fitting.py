"""Fits every group: all at once in the core, and one by one where that needs Python."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from likely._native import core
from likely._types import Flags, Floats, Indices
from likely.data.design.model import Batch
from likely.data.factors import Level, level_order
from likely.data.frames import Frame
from likely.errors import ConvergenceError, InputError, warn
from likely.regression.bad_values import diagnose
from likely.regression.base import RegressionFit
from likely.regression.families import Family
from likely.regression.fit import GLMFit
from likely.regression.many.result import FitsByGroup
from likely.regression.many.subsets import Subset, part_of
from likely.regression.maximum import Maximum
from likely.regression.partition import labels_of
from likely.regression.preparation import Prepared
from likely.regression.rows import MemoryRows

# Each group keeps its covariance matrix.
MOST_CELLS = 500_000_000


class _Groups:
    """The rows of each group, in the order of their labels."""

    def __init__(self, prepared: Prepared, batch: Batch) -> None:
        self.prepared, self.batch = prepared, batch
        factor = labels_of(batch.model.roles, batch.frame, "by", batch.keep)
        present = [factor.levels[k] for k in np.flatnonzero(factor.present()).tolist()]
        self.labels: list[Level] = list(dict.fromkeys(present))
        if not factor.ordered:
            self.labels.sort(key=level_order)
        places = factor.find(self.labels)
        same = np.array_equal(places, np.arange(len(places)))
        codes = factor.codes if same else factor.look_up(places, -1)
        self.partition = core.glm.Partition(codes, len(self.labels))

    def rows(self, k: int) -> Indices:
        return self.partition.order[slice(*self.partition.starts[k : k + 2])]

    def dropped(self, k: int) -> int:
        keep = self.batch.keep
        return 0 if keep is None else int(np.count_nonzero(~keep[self.rows(k)]))

    def alone(self, k: int) -> Prepared:
        table = Subset(self.batch.frame, self.rows(k))
        return replace(self.prepared, table=table, dropped=self.dropped(k), progress=None)


def fit_groups(
    prepared: Prepared,
    fit_one: Callable[[Prepared], RegressionFit],
    plain: type[GLMFit] | None,
    firth: bool,
    call: functools.partial[Any],
) -> FitsByGroup:
    """`plain` is the class of the result if one call of the solver makes it, as `fit_one` would."""
    model, family = prepared.model, prepared.family
    if model.groups or model.responses:
        other = "a random or absorbed term" if model.groups else "a response of several columns"
        raise InputError(f"by= does not go with {other}. Fit the groups in a loop.")
    assert isinstance(prepared.table, Frame)
    groups = _Groups(prepared, model.batch(prepared.table))
    count, size = len(groups.labels), groups.batch.rows.columns * family.predictors
    if count * size**2 > MOST_CELLS:
        raise InputError(
            f"by= has {count:,} groups of {size:,} coefficients, whose covariances would hold over "
            f"{MOST_CELLS:,} numbers. Fit fewer groups at a time, or pool rare levels."
        )
    made: dict[int, RegressionFit] = {}
    failures: dict[int, str] = {}
    figures, settled, found = None, np.zeros(count, dtype=bool), np.zeros(count, dtype=bool)
    if plain is not None and not (family.parts or family.estimates_power):
        solutions = core.glm.solve_parts(
            groups.batch.rows,
            groups.partition,
            family.native,
            estimate_extras=family.estimates_extras,
            firth=firth,
        )
        figures, settled = _figures(solutions.stacked(), family)
        found = ~np.isnan(figures["nobs"])

    def fit_at(k: int, with_rows: bool) -> RegressionFit:
        fit = made.get(k)
        if fit is None:
            assert plain is not None
            maximum, rows = Maximum(**solutions.fields(k)), None
            if with_rows:
                rows = MemoryRows(part_of(groups.batch, groups.rows(k)))
                rows.fingerprint = maximum.fingerprint
            own, settings = family.at(maximum.parameters), {"firth": True} if firth else {}
            fit = plain(own, model, maximum, rows, groups.dropped(k), **settings)
        if with_rows:
            fit._data.call = functools.partial(_again, call.func, groups.labels[k], **call.keywords)
        return fit

    # A bad value is an error of the call, whichever group it is in.
    check_values = functools.cache(lambda: diagnose(groups.batch, family))
    for k in np.flatnonzero(~found).tolist():
        try:
            made[k] = fit_one(groups.alone(k))
        except (ConvergenceError, InputError) as error:
            check_values()
            failures[k] = str(error)
            if len(failures) == count:
                raise type(error)(f"No group of by= has a fit. In the last: {error}") from None
    fits = FitsByGroup(
        groups.labels,
        figures or {},
        settled,
        failures,
        fit_at,
        prepared.dropped,
        prepared.table,
    )
    for warning in fits._warnings():
        warn(warning)
    return fits


def _again(fit: Callable[..., Any], label: Level, /, **arguments: Any) -> Any:
    """For `update`: the levels and bases of a new formula are learnt from all the rows too."""
    new = fit(**arguments)
    return new[label] if isinstance(new, FitsByGroup) else new


@np.errstate(all="ignore")
def _figures(stacked: dict[str, Floats], family: Family) -> tuple[dict[str, Floats], Flags]:
    """What the fits would report, and for which groups that is sure without making the fit."""
    converged, deviance, pearson, _, nobs, _ = stacked["totals"].T
    coef = stacked["coef"]
    rank = np.isfinite(coef).sum(axis=1)
    df, dispersion = np.full(len(coef), math.inf), np.ones(len(coef))
    if not family.fixed_dispersion:
        df = nobs * family.predictors - rank
        dispersion = np.where(df > 0, pearson / df, np.nan)
    se = np.sqrt(np.abs(stacked["variances"]) * dispersion[:, None])
    # Whether a fit is perfect, and so has no tests, takes a closer look at any that come near.
    ordinary = (dispersion > 1e-14) & ~(np.abs(coef) > 1e6 * se).any(axis=1)
    settled = (converged == 1) & ordinary
    return {
        "coef": coef,
        "se": se,
        "df": df,
        "nobs": nobs.copy(),
        "deviance": deviance.copy(),
        "parameters": rank + float(family.extra_parameters),
        "centred": stacked["centred"],
        "centre": stacked["centre"],
    }, settled
