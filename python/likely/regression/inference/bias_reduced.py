"""CR2: the cluster sandwich that is unbiased under a working model, and its degrees of freedom.

Bell and McCaffrey (2002) give the estimator and Satterthwaite's approximation for it, and
Pustejovsky and Tipton (2018) the weighted form and the test of several constraints.

Rows are standardised by their working variances v, and coefficients so that the bread is I. With
U the design and T the weighted design, the residuals then have covariance I + L R', where L and R
have few columns.
"""

import math
from typing import Any

import numpy as np

from likely._types import Floats
from likely.data import factors
from likely.data.design.model import Batch
from likely.errors import InputError
from likely.regression.inference.clusters import labels_of, require_several
from likely.regression.inference.scores import LEAST_FREEDOM, RowScores, units_of
from likely.regression.predictor import used_flags
from likely.regression.wald_fit import WaldFit

# Rows times coefficients. A few dense arrays of this size are held.
MOST_CELLS = 50_000_000
_RUN_CELLS = 2_000_000
# Above this many rows, a cluster's own square matrix costs more than its low rank does.
_MOST_DENSE = 100


class BiasReduced:
    """Attributes:
    meat: The sum over clusters of the outer products of their adjusted scores, in the basis.
    count: The number of clusters.
    """

    def __init__(self, fit: WaldFit, ways: list[Any]) -> None:
        from scipy.linalg import solve_triangular

        if len(ways) > 1:
            raise InputError("kind='cr2' takes one cluster column. With several, use 'hc1'.")
        if fit._family.width > 1:
            raise InputError(f"kind='cr2' does not cover {fit._family.label}. Use 'hc1'.")
        if fit._maximum.rows * fit._rank > MOST_CELLS:
            raise InputError(
                f"kind='cr2' holds the design in memory, up to {MOST_CELLS:,} rows times "
                "coefficients. Use 'hc1', which needs no such correction with many clusters."
            )
        bread = fit._maximum.inverse
        free = bread.diagonal() > 0
        root = np.linalg.cholesky(bread[np.ix_(free, free)])
        self._root = np.zeros((len(bread), len(root)))
        self._root[free] = root
        codes, self.count, columns = _gather(fit, ways[0], self._root)
        design, residuals, variances, roots, *groups = columns
        require_several(self.count)
        if groups:
            effects = _effect_columns(groups, roots, codes, np.ptp(variances) == 0)
            design = np.hstack([design, effects])
        self._starts = np.append(np.flatnonzero(np.diff(codes, prepend=-1)), len(codes))
        if fit._working_variance_is_constant and np.ptp(variances) > 0:
            # The weights are then not taken to be inverse variances.
            scale = np.sqrt(variances)[:, None]
            table = np.hstack([design * scale, design / scale, residuals[:, None] * scale])
            self._left, residuals, variances = self._shorten(table, np.ones(len(codes)))
            design, weighted = np.hsplit(self._left, 2)
            self._right = np.hstack([design @ (weighted.T @ weighted) - weighted, -design])
        else:
            table = np.column_stack([design, residuals])
            self._left, residuals, variances = self._shorten(table, variances)
            weighted, self._right = self._left, -self._left
        self._adjusted = self._adjust(weighted[:, : len(root)], variances)
        scores = np.zeros((len(self._starts) - 1, len(bread)))
        sums = self._cluster_sums(residuals, self._adjusted)
        scores[:, free] = solve_triangular(root, sums.T, trans="T", lower=True).T
        self.meat: Floats = scores.T @ scores

    def _shorten(self, table: Floats, variances: Floats) -> tuple[Floats, Floats, Floats]:
        """From L beside the residuals, those two and v. At a constant variance only a cluster's
        inner products matter, so the triangle of its QR factorisation stands in for its rows."""
        firsts, sizes, width = self._starts[:-1], np.diff(self._starts), table.shape[1]
        low, high = (each.reduceat(variances, firsts) for each in (np.minimum, np.maximum))
        long = (sizes > max(_MOST_DENSE, width)) & (high - low <= 1e-12 * low)
        kept = np.ones(len(table), bool)
        for first, end in zip(firsts[long], self._starts[1:][long], strict=True):
            table[first : first + width] = np.linalg.qr(table[first:end], "r")
            variances[first:end], kept[first + width : end] = variances[first], False
        self._starts = np.append(0, np.where(long, width, sizes).cumsum())
        return table[kept, :-1], table[kept, -1], variances[kept]

    def _cluster_sums(self, weights: Floats, rows: Floats) -> Floats:
        from scipy.sparse import csr_array

        shape = len(self._starts) - 1, len(weights)
        return np.asarray(csr_array((weights, np.arange(shape[1]), self._starts), shape) @ rows)

    def _adjust(self, weighted: Floats, variances: Floats) -> Floats:
        """v B^(-1/2) T within each cluster, where B = v (I + L R') v."""
        adjusted, sizes = np.empty_like(weighted), np.diff(self._starts)
        width = self._left.shape[1]
        for size in np.unique(sizes).tolist():
            rows = self._starts[:-1][sizes == size, None] + np.arange(size)
            small = size <= max(_MOST_DENSE, width + 1)
            run = _RUN_CELLS // (size * max(size, width)) + 1
            for at in np.split(rows, range(run, len(rows), run)) if small else rows:
                left, rest = self._left[at], (weighted[at], variances[at])
                adjusted[at] = (
                    _dense(left, self._right[at], *rest) if small else _low_rank(left, *rest)
                )
        return adjusted

    def df(self, gradients: Floats) -> float:
        """The denominator degrees of freedom of the F test of these gradients in the basis.

        With one gradient they are Satterthwaite's. With q, the test refers its statistic over q,
        times df / (df + q - 1), to F.
        """
        q = len(gradients)
        weights = (self._adjusted @ (gradients @ self._root).T).T
        left = np.stack([self._cluster_sums(each, self._left) for each in weights])
        right = np.stack([self._cluster_sums(each, self._right) for each in weights])
        # Under the working model, the covariance of the scores of gradient s in cluster g and t in
        # h is left[s, g] @ right[t, h], and for g = h also own[s, t, g].
        own = np.stack([self._cluster_sums(each, weights.T).T for each in weights])
        within = np.einsum("sgk,tgk->stg", left, right)
        try:
            scale = np.linalg.inv(np.linalg.cholesky((own + within).sum(axis=2)))
        except np.linalg.LinAlgError:
            return math.nan
        left, right = np.tensordot(scale, left, 1), np.tensordot(scale, right, 1)
        own, within = (
            np.einsum("as,bt,stg->abg", scale, scale, x, optimize=True) for x in (own, within)
        )
        # The total variance of the q by q estimate, which a Wishart distribution is matched to.
        total = sum(
            sign * (np.einsum("stg,tsg->", x, x) + np.square(np.trace(x)).sum())
            for sign, x in ((1, own + within), (-1, within))
        )
        flat = [np.hstack(list(each)) for each in (left, right)]
        total += _inner(*flat, *flat)
        total += sum(_inner(left[s], right[t], left[t], right[s]) for s, t in np.ndindex(q, q))
        df = q * (q + 1) / total - q + 1
        return float(df) if df > 0 else math.nan


def _inner(a: Floats, b: Floats, c: Floats, d: Floats) -> float:
    """The sum of the entries of (a b') * (c d'), by way of the smaller products."""
    wide = a.shape[1] > len(a)
    return float(np.vdot(a @ b.T, c @ d.T) if wide else np.vdot(a.T @ c, b.T @ d))


def _gather(fit: WaldFit, way: Any, root: Floats) -> tuple[Floats, int, list[Floats]]:
    """Sorted by cluster: the codes and their number; then U, the residuals, v, the roots of the
    working weights, and the codes of each absorbed factor."""
    source = RowScores.of(fit)

    def work(batch: Batch) -> list[tuple[Any, ...]]:
        labels, used = labels_of(batch, way)[0], used_flags(batch)
        information, eta = source.information(batch), source.describe(batch, "link")[:, 0]
        slope = source.predictor.family.native.inverse_link(eta, order=1)
        scale = np.sqrt(information * units_of(batch))
        columns = (
            source.design(batch, root) * scale[:, None],
            source.scores(batch)[:, 0] / scale,
            slope**2 / information,
            scale,
            *(group.codes for group in batch.groups),
        )
        return [(labels[used], batch.fingerprint or 0, *(each[used] for each in columns))]

    pieces = fit._data.reduce(work, extra=[way] if isinstance(way, str) else ())
    labels, fingerprints, *columns = zip(*pieces, strict=True)
    fit._data.verify(sum(fingerprints) % 2**64)
    codes, joined = factors.concatenate(labels).codes, [np.concatenate(x) for x in columns]
    # Separated rows, and rows of zeros, have no part in the fit.
    order = np.flatnonzero(np.isfinite(joined[1] * joined[2]))
    order = order[np.argsort(codes[order], kind="stable")]
    return codes[order], len(np.unique(codes)), [each[order] for each in joined]


def _effect_columns(groups: list[Any], roots: Floats, clusters: Any, constant: bool) -> Floats:
    """Orthonormal columns for the absorbed effects, which have their share of the leverage.

    At a constant variance, a factor that is nested in the clusters changes nothing (Pustejovsky and
    Tipton's theorem 2). The largest factor is then only swept out of the others.
    """
    from scipy.sparse import csr_array

    def unit_columns(codes: Any) -> Any:
        codes = np.unique(codes, return_inverse=True)[1]
        lengths = np.sqrt(np.bincount(codes, roots**2))
        return csr_array((roots / lengths[codes], codes, np.arange(len(codes) + 1)))

    largest, *others = map(unit_columns, groups)
    rest = np.hstack([np.empty((len(roots), 0)), *(each.toarray() for each in others)])
    span, singular, _ = np.linalg.svd(rest - largest @ (largest.T @ rest), full_matrices=False)
    span = span[:, singular > 1e-9]
    cluster_of = np.empty(largest.shape[1])
    cluster_of[largest.indices] = clusters
    if constant and np.array_equal(cluster_of[largest.indices], clusters):
        return np.asarray(span)
    return np.hstack([largest.toarray(), span])


def _dense(left: Floats, right: Floats, weighted: Floats, variances: Floats) -> Floats:
    """For a stack of clusters of one size. A singular B has its pseudo-inverse taken."""
    values, vectors = np.linalg.eigh(np.eye(left.shape[1]) + left @ right.mT)
    free = values > LEAST_FREEDOM
    roots, relative = np.sqrt(np.where(free, values, 0)), variances / variances[:, :1]
    if (relative != 1).any():
        vectors, roots, _ = np.linalg.svd(relative[:, :, None] * vectors * roots[:, None, :])
        free = free[:, ::-1]
    gains = np.divide(1, roots, out=np.zeros_like(roots), where=free)
    return np.asarray(relative[:, :, None] * vectors * gains[:, None, :] @ (vectors.mT @ weighted))


def _low_rank(left: Floats, weighted: Floats, variances: Floats) -> Floats:
    """For one large cluster whose variances differ, in time that is linear in its rows."""
    # Here L = U = -R. The null space of B is filled, and taken out of what B^(-1/2) multiplies.
    v = variances[:, None] / variances.max()
    span, singular, _ = np.linalg.svd(left, full_matrices=False)
    free = 1 - singular**2 > LEAST_FREEDOM
    null = np.linalg.qr(span[:, ~free] / v)[0]
    target, update = weighted - null @ (null.T @ weighted), np.hstack([v * span * singular, null])
    signs = np.diag(np.repeat([-1.0, 1.0], [len(singular), null.shape[1]]))
    least = v.min() * math.sqrt(np.min(1 - singular[free] ** 2, initial=1))
    # B^(-1/2) is 2 / pi times the integral of (B + t^2)^-1, and Woodbury's identity gives each
    # inverse. The trapezoidal rule in log t, with the tails drawn in, is good to nine digits.
    total, step, lowest = np.zeros_like(target), 0.4, math.log(least)
    nodes = np.arange(lowest - 5.5, 5.9, step)
    above, below = np.exp(nodes) / 10, np.exp(lowest - nodes) / 10
    for t, stretch in zip(np.exp(nodes + above - below), 1 + above + below, strict=True):
        inverse = 1 / (v**2 + t**2)
        scaled = inverse * update
        inner = np.linalg.solve(signs + update.T @ scaled, scaled.T @ target)
        total += t * stretch * (inverse * target - scaled @ inner)
    return np.asarray(2 / math.pi * step * v * total)
