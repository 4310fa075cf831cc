"""Models whose variances the data cannot determine, and the errors that say why."""

import numpy as np

from likely._types import Floats
from likely.data.design.groups import values_of
from likely.data.design.model import Batch
from likely.errors import InputError
from likely.regression.bad_values import diagnose
from likely.regression.families import Family
from likely.regression.maximum import Maximum
from likely.regression.rows import Rows


def _observations(batch: Batch) -> float:
    counts = batch.columns.get("frequencies", np.broadcast_to(np.int8(1), batch.count))
    return float(batch.only_used(counts).sum(dtype=float))


def check_replicates(rows: Rows, family: Family) -> None:
    """Without more observations than effects, a free dispersion and a variance are one thing."""
    if family.fixed_dispersion or not rows.model.random_groups:
        return
    largest = rows.model.random_groups[0]
    size, nobs = largest.count * len(largest.names), rows.reduce(_observations)
    if size >= nobs > 0:
        what = "a group" if len(largest.names) == 1 else "an effect"
        raise InputError(
            f"{largest.term.label} has {what} for each row ({size:,} for {nobs:,.0f}), so its "
            f"variance cannot be told from the residual one of family={family.name!r}. Leave it "
            "out, or use fewer effects or larger groups."
        )


def check_confounding(rows: Rows, maximum: Maximum, group_edf: Floats) -> None:
    """A restricted likelihood is flat in the variance of a term that the coefficients can mimic.

    Its effects then have no freedom at a variance above 0, which would still inflate the errors.
    """
    assert maximum.penalised is not None
    for group, cov, edf in zip(
        rows.model.random_groups, maximum.penalised.covariances, group_edf, strict=False
    ):
        if maximum.status == "converged" and cov.any() and edf < 1e-10 * group.count:
            raise InputError(
                f"The fixed terms already fit every group of {group.term.label}, so its variance "
                f"has no estimate. Make {group.term.name!r} fixed or random, but not both."
            )


def _triangle(matrix: Floats) -> Floats:
    return np.asarray(np.linalg.qr(matrix, "r"))


def _triangles(batch: Batch) -> list[Floats]:
    return [_triangle(batch.only_used(values_of(block))) for block in batch.groups]


def _joined(first: list[Floats], second: list[Floats]) -> list[Floats]:
    return [_triangle(np.vstack(pair)) for pair in zip(first, second, strict=True)]


def explain_failure(rows: Rows, family: Family) -> None:
    """Raises if the data show why the solver found no maximum."""
    rows.reduce(lambda batch: diagnose(batch, family))
    for group, root in zip(rows.model.random_groups, rows.reduce(_triangles, _joined), strict=True):
        alone = np.abs(root.diagonal()) > 1e-7 * np.linalg.norm(root, axis=0)[: len(root)]
        if not alone.all():
            raise InputError(
                f"In {group.term.label}, {group.names[int(np.argmin(alone))]!r} is constant or "
                "depends on the effects before it. Leave it out, or centre it if it varies little."
            )
    if family.is_linear:
        raise InputError(
            "The variances have no estimate: the model fits every response exactly or nearly so, "
            "as when it is constant within each group. Fit one row for each group instead."
        )
