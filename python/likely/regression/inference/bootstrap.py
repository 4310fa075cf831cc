"""The nonparametric bootstrap of a regression. A resample is the same rows with new frequencies."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from likely._native import core
from likely._types import Floats, Indices
from likely.arguments import as_count
from likely.data.design.model import Batch
from likely.errors import ConvergenceError, DataWarning, InputError, warn
from likely.randomness import Generator, Seed, generator
from likely.regression.inference import clusters
from likely.regression.many.subsets import Subset
from likely.regression.matched.rows import MatchedRows
from likely.regression.maximum import Maximum, Problem, require_found
from likely.regression.partition import refuse_batches
from likely.regression.predictor import used_flags
from likely.regression.rows import MemoryRows, Rows
from likely.regression.separation import maximise
from likely.regression.wald_fit import WaldFit, column_sizes
from likely.results.bootstrap import Bootstrap

# The frequencies and covariances that are held at once, and the estimates that a result may hold.
_RUN_CELLS, _MOST_CELLS = 4_000_000, 100_000_000


def bootstrap(fit: WaldFit, resamples: Any, cluster: Any, rng: Seed) -> Bootstrap:
    resamples, source, rows = as_count(resamples, "resamples", 2), generator(rng), fit._data
    if resamples * len(fit.coef) > _MOST_CELLS:
        raise InputError(f"resamples times the coefficients may be {_MOST_CELLS:,}. Ask for fewer.")
    if fit._maximum.penalised is not None or fit._model.groups:
        raise InputError("bootstrap does not go with random or absorbed terms, smooths or priors.")
    if not isinstance(rows, MemoryRows):
        refuse_batches("bootstrap")
    rows.map(lambda batch: fit._predictor().describe(batch, "link"), None)
    draw, units = _sampler(rows, cluster, source)
    run = max(_RUN_CELLS // (rows.batch.count + len(fit.coef) ** 2), 2 * core.thread_limit())
    refits = _Refits(fit, rows)
    runs = (min(run, resamples - first) for first in range(0, resamples, run))
    replicates = np.concatenate([refits.of(draw, count) for count in runs])
    found = Bootstrap(fit.names, fit.coef, replicates, units)
    if found.note:
        warn(DataWarning(found.note))
    return found


def _sampler(rows: MemoryRows, cluster: Any, rng: Generator) -> tuple[Callable[[], Any], str]:
    """What draws the frequencies of the rows or matched sets, and words for what it resamples."""
    batch, used = rows.batch, used_flags(rows.batch)
    own = (
        np.where(used, batch.columns["frequencies"], 0) if "frequencies" in batch.columns else None
    )
    codes, word = np.arange(batch.count), "rows"
    if cluster is not None:
        ways = clusters.ways_of(cluster, rows)
        if len(ways) > 1:
            raise InputError("bootstrap takes one column as cluster=. For several, use robust().")
        codes, word = clusters.labels_of(batch, ways[0])[0].codes, "clusters"
    if isinstance(rows, MatchedRows):
        codes = np.arange(len(rows.informative)) if cluster is None else rows.cluster_of_set(codes)
        used, own, word = np.ones(len(codes), dtype=bool), None, word.replace("rows", "sets")
    if own is not None and cluster is None:
        total = float(own.sum(dtype=float))
        if (own != np.rint(own)).any() or total > 2**53:
            raise InputError("bootstrap needs whole frequencies=, since it draws the observations.")
        shares = own / total
        return lambda: rng.multinomial(int(total), shares), f"{int(total):,} observations"
    distinct, numbers = np.unique(codes[used], return_inverse=True)
    count = len(distinct)
    if count < 2:
        raise InputError(f"bootstrap needs at least two {word}, but there is one.")
    # Rows that are not used belong to one more unit, which is never drawn.
    units: Indices = np.full(len(codes), count)
    units[used] = numbers
    is_identity = np.array_equal(units, np.arange(count))

    def draw() -> Any:
        counts = np.bincount(rng.integers(count, size=count), minlength=count + 1)
        counts = counts[:-1] if is_identity else counts[units]
        return counts if own is None else counts * own

    return draw, f"{count:,} {word}"


class _Refits:
    def __init__(self, fit: WaldFit, rows: MemoryRows) -> None:
        self.fit, self.rows, self.firth = fit, rows, bool(fit._settings.get("firth"))
        family = fit._family
        # At its infinite limit theta gives no start.
        self.family = (
            replace(family, shape=1.0)
            if fit.status == "boundary" and family.estimates_theta
            else family
        )
        self.start = fit._maximum.coef if fit.status == "converged" else None

    def of(self, draw: Callable[[], Any], count: int) -> Floats:
        """The estimates in so many new resamples."""
        if isinstance(self.rows, MatchedRows):
            return np.array([self._alone(self.rows.repeated(draw())) for _ in range(count)])
        frequencies = np.empty((count, self.rows.batch.count))
        for row in frequencies:
            row[:] = draw()
        if self.family.parts:
            return np.array([self._alone(self._weighted(row)) for row in frequencies])
        solutions = core.glm.solve_resamples(
            self.rows.batch.rows,
            self.fit._maximum.basis,
            frequencies.T,
            self.family.native,
            estimate_extras=self.family.estimates_extras,
            firth=self.firth,
            start=self.start,
        )
        stacked = solutions.stacked()
        coef, lost = stacked["coef"], np.isnan(stacked["totals"][:, 0])
        aliased = np.isin(np.arange(coef.shape[1]), self.fit._maximum.dropped)
        for k in np.flatnonzero(lost | (np.isnan(coef) != aliased).any(axis=1)).tolist():
            if lost[k]:
                coef[k] = self._alone(self._weighted(frequencies[k]))
            else:
                coef[k, self._confounded(Maximum(**solutions.fields(k)))] = np.nan
        return coef

    def _weighted(self, frequencies: Floats) -> Rows:
        batch = self.rows.batch
        roles = batch.model.roles
        roles = replace(roles, places={**roles.places, "frequencies": None})
        frame = Subset(batch.frame, np.arange(batch.count))
        frame.given["frequencies"] = frequencies
        columns = batch.columns | {"frequencies": frequencies}
        model = replace(batch.model, roles=roles)
        return MemoryRows(Batch(model, frame, batch.blocks, columns, batch.keep))

    def _alone(self, rows: Rows) -> Floats:
        """By the way that settles separation."""
        fit = self.fit
        try:
            found = require_found(maximise(Problem(rows, self.family, self.firth)), self.family)
        except ConvergenceError:
            return np.full(len(fit.coef), np.nan)
        family = self.family.at(found.parameters)
        coef = np.array(type(fit)(family, fit._model, found, None, 0, **fit._settings).coef)
        coef[self._confounded(found)] = np.nan
        return coef

    def _confounded(self, found: Maximum) -> Indices:
        """The coefficients that mean something else in a resample, as do all those of a factor
        if it lacks the reference level."""
        new = ~np.isin(found.dropped, self.fit._maximum.dropped)
        if not new.any():
            return np.empty(0, dtype=np.intp)
        sizes = column_sizes(self.fit._maximum)[:, None]
        moves = np.abs(found.basis.uncentre(found.null_space[:, new])) * sizes
        return np.flatnonzero((moves > 1e-9 * moves.max(axis=0)).any(axis=1))
