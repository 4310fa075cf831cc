"""Covariances that do not trust the model's variance (White 1980; Liang and Zeger 1986)."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from likely._native import core
from likely._types import Floats
from likely.data.design.model import Batch
from likely.errors import DataWarning, InputError, check_choice, listing, warn
from likely.regression.inference import clusters
from likely.regression.inference.bias_reduced import BiasReduced
from likely.regression.inference.scores import RowScores, units_of
from likely.regression.members import unit_rows
from likely.regression.wald_fit import EPSILON, WaldFit

F = TypeVar("F", bound=WaldFit)

#: The power of 1 - leverage that divides each score (MacKinnon and White 1985).
_POWERS = {"hc2": 0.5, "hc3": 1.0}


def robust(fit: F, kind: str, cluster: Any) -> F:
    kind = kind.lower() if isinstance(kind, str) else kind
    check_choice("kind", kind, ("hc0", "hc1", "hc2", "hc3", "cr2"))
    if cluster is None and kind == "cr2":
        raise InputError("kind='cr2' needs cluster=. Without clusters, use 'hc2'.")
    if cluster is not None and kind in _POWERS:
        raise InputError(f"kind={kind!r} takes no cluster=. Use 'hc0', 'hc1' or 'cr2'.")
    if fit._has_joint_extra and kind not in ("hc0", "hc1"):
        raise InputError(f"kind={kind!r} does not cover the {fit.family} family. Use 'hc1'.")
    with np.errstate(all="ignore"):
        found, joint_df, scale = _settings(fit, kind, cluster)
    kept = {name: value for name, value in fit._settings.items() if name not in _SANDWICH}
    new = type(fit)(
        fit._family, fit._model, fit._maximum, fit._rows, fit.n_dropped, **kept, **found
    )
    # An update may be another kind of fit, which has its own sandwich or refuses one.
    new._set(_robust_again=lambda other: other.robust(kind, cluster=cluster))
    new._set(_satterthwaite=joint_df)
    new._set(_sandwich_of=lambda source: scale * _meat(fit, source, kind, cluster))
    if note := lost_errors_note(new):
        warn(DataWarning(note))
    return new


_SANDWICH = ("sandwich", "errors", "rounding", "df", "coef_df")


def lost_errors_note(fit: WaldFit) -> str:
    """Why some finite coefficients have no test, or else nothing."""
    lost = np.flatnonzero(np.isfinite(fit.coef) & np.isnan(fit.se * fit._df))
    if not len(lost):
        return ""
    cause = fit._error_note(fit._in_basis(unit_rows(lost.tolist(), len(fit.coef))))
    some = cause and len(lost) < np.isfinite(fit.coef).sum()
    return f"{cause} This affects {listing(fit._names[j] for j in lost)}." if some else cause


def _settings(fit: WaldFit, kind: str, cluster: Any) -> tuple[dict[str, Any], Any, float]:
    """What `WaldFit` keeps of a sandwich, what gives its degrees of freedom if they vary, and the
    factor on its meat."""
    bread, units, rank, joint_df = fit._maximum.inverse, fit.nobs, fit._rank, None
    found: dict[str, Any] = {"errors": kind.upper()}
    ways = [] if cluster is None else clusters.ways_of(cluster, fit._data)
    if quick := kind != "cr2" and fit._data.sandwich and fit._data.sandwich(kind, ways):
        product, rounding, counts = quick
    if cluster is None and not quick:
        meat = row_meat(fit, RowScores.of(fit), kind)
        unsigned = meat.diagonal()
    elif cluster is not None:
        units -= 1
        if quick:
            found["df"] = counts[0] - 1
        elif kind == "cr2":
            reduced = BiasReduced(fit, ways)
            meat, counts, joint_df = reduced.meat, [reduced.count], reduced.df
            unsigned, finite = meat.diagonal(), np.isfinite(fit.coef)
            found["coef_df"] = np.full(len(finite), np.nan)
            rows = fit._in_basis(np.eye(len(finite))[finite])
            found["coef_df"][finite] = [joint_df(row[None]) for row in rows]
            found["df"] = float(np.fmin.reduce(found["coef_df"], initial=reduced.count - 1))
        else:
            meat, unsigned, counts = clusters.multiway_meat(fit._data, RowScores.of(fit), ways)
            found["df"] = min(counts) - 1
            rank = fit._clustered_rank(ways) if kind == "hc1" else rank
        found["errors"] += f", in {' and '.join(f'{count:,}' for count in counts)} clusters"
    scale = 1.0
    if kind == "hc1":
        scale = units / (fit.nobs - rank) if fit.nobs > rank else np.nan
    if not quick:
        product, rounding = bread @ meat @ bread, 256 * EPSILON * (bread**2 @ unsigned)
        product = (product + product.T) / 2
    found |= {"sandwich": scale * product, "rounding": scale * rounding}
    return found, joint_df, scale


def _meat(fit: WaldFit, source: RowScores, kind: str, cluster: Any) -> Floats:
    if cluster is None:
        return row_meat(fit, source, kind)
    if kind == "cr2":
        raise InputError(
            "With absorbed effects, kind='cr2' covers the coefficients alone. Use 'hc1'."
        )
    return clusters.multiway_meat(fit._data, source, clusters.ways_of(cluster, fit._data))[0]


def _require_defined(kind: str, defined: Any) -> None:
    if not defined:
        raise InputError(
            f"A row has leverage 1, so {kind.upper()} is undefined. Use 'hc1', or pool its level."
        )


def score_factors(source: RowScores, batch: Batch, kind: str) -> Floats:
    """What multiplies the score of each row, in a family of one predictor."""
    if kind not in _POWERS:
        return np.ones(batch.count)
    # A row that has no part in the fit has a leverage of NaN.
    free = np.fmin(1 - source.leverage(batch), 1)
    _require_defined(kind, free.all())
    return np.asarray(free ** -_POWERS[kind])


def row_meat(fit: WaldFit, source: RowScores, kind: str) -> Floats:
    maximum = fit._maximum
    if kind not in _POWERS and not (fit._has_joint_extra or fit._model.groups):
        coef = maximum.basis.from_centred(maximum.coef)
        request = core.glm.Request(
            fit._family.native, maximum.basis, "basis", coef, "hc0", maximum.separating
        )
        return fit._data.sums(request).information
    source, power = replace(source, by_unit=True), _POWERS.get(kind, 0)

    def work(batch: Batch) -> tuple[Floats, int]:
        if not source.predictor.family.is_multivariate and source.extra is None:
            return source.squares(batch, score_factors(source, batch, kind)), batch.fingerprint or 0
        scores = source.corrected(batch, power) / np.sqrt(units_of(batch))[:, None]
        _require_defined(kind, not np.isnan(scores).any())
        meat = clusters.squared_sums(source, batch, scores, np.arange(batch.count), batch.count)
        return meat, batch.fingerprint or 0

    meat, fingerprint = fit._data.reduce(work, lambda a, b: (a[0] + b[0], a[1] + b[1]))
    fit._data.verify(fingerprint % 2**64)
    return meat
