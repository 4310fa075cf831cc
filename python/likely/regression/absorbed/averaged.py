"""A fit whose absorbed effects give way to an intercept: their mean over the levels."""

from dataclasses import replace
from typing import Any

import numpy as np

from likely._native import core
from likely.data.encoding import FormulaEncoder
from likely.data.formula import MOST_PENALISED
from likely.regression.absorbed.limits import NOISE
from likely.regression.fit import GLMFit
from likely.regression.rows import MemoryRows, StreamedRows


def with_intercept(fit: Any) -> GLMFit:
    """If the rows do not determine that mean, the intercept is aliased. Differences still hold."""
    maximum, own, old = fit._maximum, fit._absorbed, fit._model.encoder
    formula = replace(old.formula, intercept=True, groups=())
    encoder = FormulaEncoder(formula, old.states, old.codings, MOST_PENALISED)
    p = len(maximum.coef)
    mean = np.concatenate([np.full(each.count, 1 / each.count) for each in fit._model.groups])
    gradients = np.zeros((p + 1, p + len(mean)))
    gradients[0, p:], gradients[1:, :p] = mean, fit._in_basis(np.eye(p))
    has_errors = fit._rows is not None or "projection" in fit._settings
    diverges = own.members is not None and (np.abs(own.members[p:]) > NOISE).any()
    diverges |= own.ray is not None and own.ray.any()
    is_open = diverges or (not len(maximum.dropped) and abs(own.open[p:] @ mean) > NOISE)
    null_space, cov = np.pad(maximum.null_space, [(1, 0), (0, 0)]), np.zeros((p + 1, p + 1))
    dropped = [j + 1 for j in maximum.dropped]
    if is_open or not has_errors:
        null_space, dropped = np.column_stack([np.eye(p + 1, 1), null_space]), [0, *dropped]
    else:
        null_space[0] = -mean @ fit._errors.projection.regressions(maximum.null_space)
        cov = fit._among(gradients)[1]
    cov[1:, 1:] = maximum.basis.covariance(fit._covariance)
    cone = maximum.cone and replace(
        maximum.cone,
        directions=np.pad(maximum.cone.directions, [(1, 0), (0, 0)]),
        coefficients=np.pad(maximum.cone.coefficients, (1, 0)),
    )
    coef = np.concatenate([[mean @ own.effects], maximum.coef])
    plain = maximum._replace(
        coef=coef,
        estimates=coef,
        basis=core.glm.Basis([0.0] * (p + 1), (), None),
        inverse=cov / fit.dispersion,
        unscaled=cov / fit.dispersion,
        inverse_border=np.zeros((p + 2, 1)),
        dropped=dropped,
        null_space=null_space,
        magnitudes=np.concatenate([[1.0], maximum.magnitudes]),
        cone=cone,
        absorbed=None,
        penalised=None,
        separating=None,
    )
    model, rows = replace(fit._model, encoder=encoder, groups=()), fit._rows
    if isinstance(rows, MemoryRows):
        rows = MemoryRows(model.batch(rows.batch.frame))
    elif isinstance(rows, StreamedRows):
        rows = rows.under(model)
    found = GLMFit(fit._family, model, plain, rows, fit.n_dropped, df=fit._df)
    found._set(dispersion=fit.dispersion, df_resid=fit.df_resid)
    return found
