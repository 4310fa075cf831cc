"""What a fit tells about its smooths."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from likely._types import Floats
from likely.data.arrays import as_vector
from likely.data.blocks import Banded
from likely.data.design.model import Batch
from likely.data.design.naming import term_labels
from likely.data.encoding import FormulaEncoder
from likely.data.smooths import Curve, Smooth
from likely.errors import InputError, listing
from likely.regression.inference import smooth_tests
from likely.regression.wald_fit import WaldFit
from likely.results.report import Report, show_p
from likely.results.wald import check_level, critical_value

if TYPE_CHECKING:
    import pandas as pd

# The points along each side of the grid of a smooth of one, two or three arguments.
_GRID = (200, 40, 15)
# A basis looks too small if the penalty takes less than this share of its penalised columns, or
# if the residuals along it show a pattern that chance would give less often than this.
_LEAST_SHRINKAGE, _MISFIT_LEVEL = 0.1, 1e-3


class SmoothsFit(WaldFit):
    """Tests and intervals for smooths. `_settings` may hold `misfit`, which needs the rows."""

    _column_edf: Floats

    def smooths(self) -> "pd.DataFrame":
        """How flexible each smooth turned out, and a test that it is zero.

        Returns:
            A DataFrame with a row for each smooth and `by` level, in the order of the formula.
            `edf` is its effective degrees of freedom: 1 for a straight line, and at most `most`.
            `p_value` is Wood's (2013), as in mgcv.

        Examples:
            >>> x = np.linspace(0, 1, 60)
            >>> data = {"x": x, "y": np.sin(6 * x) + np.cos(999 * x**2) / 2}
            >>> lk.lm("y ~ s(x)", data).smooths().round(1)
                  edf  most  p_value
            s(x)  5.7     9      0.0
        """
        import pandas as pd

        return pd.DataFrame(self._smooth_table, index=[each.label for each in self._smooths])

    def smooth_interval(
        self, smooth: str | None = None, at: Any = None, level: float = 0.95
    ) -> "pd.DataFrame":
        """One smooth on the scale of the link, with pointwise Bayesian limits.

        Args:
            smooth: A row label of `smooths()`, or the term as written. By default, the only one.
            at: Values of its argument, or a dict or frame with those of each argument. By default,
                an even grid over the range of the knots.
            level: The confidence level.

        Returns:
            A DataFrame of the arguments, and `fit`, `se`, `lower` and `upper`.

        Examples:
            >>> x = np.linspace(0, 1, 60)
            >>> data = {"x": x, "y": np.sin(6 * x) + np.cos(999 * x**2) / 2}
            >>> lk.lm("y ~ s(x)", data).smooth_interval(at=[0.25, 0.75]).round(2)
                  x   fit    se  lower  upper
            0  0.25  0.90  0.09   0.71   1.09
            1  0.75 -1.11  0.09  -1.30  -0.92
        """
        own, *others = self._smooths_named(smooth)
        if others:
            raise InputError(f"Name one smooth: {listing([x.label for x in (own, *others)])}.")
        return self._smooth_interval(own, at, level)

    def _smooth_interval(self, own: Smooth, at: Any, level: float) -> "pd.DataFrame":
        import pandas as pd

        check_level(level)
        curve, maximum, span = self._curve(own), self._maximum, np.array(own.columns)
        points = _points(curve, at)
        columns = curve.at(*points)
        value = columns @ np.where(self._is_infinite(own), np.nan, maximum.estimates[span])
        covariance = maximum.unscaled[np.ix_(span, span)] * self.dispersion
        se = np.sqrt(np.einsum("ij,ij->i", columns @ covariance, columns).clip(0))
        se = np.where(np.isnan(value) | self._on_boundary, np.nan, se)
        margin = critical_value(level, self._df) * se
        return pd.DataFrame(
            np.column_stack([*points, value, se, value - margin, value + margin]),
            columns=[*curve.names, "fit", "se", "lower", "upper"],
        )

    @property
    def _smooths(self) -> list[Smooth]:
        return list(self._model.encoder.smooths)

    def _curve(self, smooth: Smooth) -> Curve:
        assert isinstance(self._model.encoder, FormulaEncoder)
        return self._model.encoder.curve_of(smooth)

    def _smooths_named(self, name: str | None) -> list[Smooth]:
        """Those of a label or a term, or all."""
        if not self._smooths:
            raise InputError("The model has no smooth. Write one as s(x) in the formula.")
        found = [each for each in self._smooths if name in (None, each.label)]
        terms = [] if found else term_labels(self._model.encoder, name)
        if not (found := found or [each for each in self._smooths if each.term in terms]):
            known = listing([each.label for each in self._smooths])
            raise InputError(f"The model has no smooth {name!r:.80}. It has {known}.")
        return found

    def _is_infinite(self, smooth: Smooth) -> bool:
        cone = self._maximum.cone
        return cone is not None and bool(cone.coefficients[smooth.columns].any())

    @cached_property
    def _smooth_table(self) -> dict[str, Any]:
        return {
            "edf": np.array([self._column_edf[each.columns].sum() for each in self._smooths]),
            "most": np.array([len(each.columns) for each in self._smooths], dtype=int),
            "p_value": np.array(list(self._p_values()) if self._smooths else []),
        }

    def _p_values(self) -> Iterator[float]:
        maximum, df = self._maximum, self._df
        assert maximum.penalised is not None
        ridge, unscaled = maximum.penalised.ridge, maximum.unscaled
        information = smooth_tests.information_of(maximum.inverse, ridge)
        df = max(round(df), 1) if math.isfinite(df) else df
        for smooth in self._smooths:
            own = np.array(smooth.columns)[unscaled.diagonal()[smooth.columns] > 0]
            if math.isnan(df + self.dispersion) or self._is_infinite(smooth) or not len(own):
                yield math.nan
                continue
            coef = maximum.estimates[own] / math.sqrt(self.dispersion)
            covariance = unscaled[np.ix_(own, own)]
            shrunk = (unscaled[own] * ridge) @ unscaled[:, own]
            if ridge[own].all():
                yield smooth_tests.variance_p_value(coef, covariance, covariance - shrunk, df)
                continue
            places = np.equal.outer(np.arange(len(ridge)), own).astype(float)
            columns = maximum.basis.from_centred(places)
            # The trace of 2F - FF, where F maps unpenalised estimates to these.
            rank = len(own) - ridge[own] @ shrunk.diagonal()
            gram = columns.T @ information @ columns
            yield smooth_tests.wald_p_value(coef, covariance, gram, rank, df)

    @cached_property
    def _misfit(self) -> Floats:
        """For each smooth, the p-value of a pattern in the residuals; NaN if the rows have gone."""
        if "misfit" in self._settings:
            return np.asarray(self._settings["misfit"])
        predictor, smooths, separating = self._predictor(), self._smooths, self._maximum.separating
        curves = [self._curve(each) for each in smooths]

        def sums(batch: Batch) -> list[Floats]:
            score, weight = (
                np.nan_to_num(predictor.describe(batch, quantity, separating, own=False)).ravel()
                for quantity in ("score", "information")
            )
            counts = np.nan_to_num(batch.columns.get("frequencies", 1.0))
            parts = [score, score**2 / np.where(counts > 0, counts, 1), weight * counts]
            # The smooths are the last blocks, and one block has all the levels of a term.
            terms = list(dict.fromkeys(each.term for each in smooths))
            blocks = dict(zip(terms, batch.blocks[-len(terms) :], strict=True))
            return [
                _by_cell(blocks[each.term], each.level, curve, parts)
                for each, curve in zip(smooths, curves, strict=True)
            ]

        # A Poisson or binomial model may be overdispersed, which is no fault of a basis.
        dispersion = self._pearson / self.df_resid if self.df_resid > 0 else math.nan
        with suppress(InputError, OSError):
            if not self._is_perfect:
                found = self._data.reduce(sums, lambda a, b: list(map(np.add, a, b)))
                return np.array([smooth_tests.misfit_p_value(x, dispersion) for x in found])
        return np.full(len(smooths), np.nan)

    def _with_smooths(self, report: Report) -> Report:
        table = self._smooth_table
        columns = {
            "edf": [f"{max(edf, 0):.2f}" for edf in table["edf"]],
            "most": table["most"],
            "p_value": list(map(show_p, table["p_value"])),
        }
        own = Report("Smooths", {}, [each.label for each in self._smooths], columns)
        notes = [*report.notes, *filter(None, [self._exact_note]), *self._smooth_notes()]
        return replace(report, sections=[own, *report.sections], notes=notes)

    @property
    def _exact_note(self) -> str:
        """Binary responses with a likelihood above a half are each on the right side of a half."""
        is_open = self._smooths and self.family == "binomial" and self.status == "converged"
        if not (is_open and self._loglik_at(self.deviance) > -math.log(2)):
            return ""
        return (
            "Separation: the smooths tell every success from every failure, so only their penalty "
            "keeps them finite. Their errors and p-values mean nothing. Judge them by lk.validate."
        )

    def _smooth_notes(self) -> Iterator[str]:
        """Names the smooths that came out as straight lines, and the bases that look too small."""
        straight, flat, small = [], [], []
        for smooth, misfit in zip(self._smooths, self._misfit, strict=True):
            edf, rough = self._column_edf[smooth.columns], smooth.penalties.any(axis=1)
            if misfit < _MISFIT_LEVEL or edf[rough].mean() > 1 - _LEAST_SHRINKAGE:
                small.append(smooth.label)
            if edf.sum() < 0.01:
                flat.append(smooth.label)
            elif np.abs(edf[rough]).sum() < 0.01:
                straight.append(smooth.label + " along each axis" * (smooth.penalties.shape[1] > 1))
        for names, words in ((straight, "a straight line"), (flat, "flat")):
            if names:
                yield f"Estimated as {words}: {', '.join(names)}."
        if small:
            yield (
                f"The basis looks too small for {', '.join(small)}. Raise k, and see whether the "
                "fit changes."
            )

    def _state(self) -> dict[str, Any]:
        state = super()._state()
        if self._smooths:
            state["settings"] = state["settings"] | {"misfit": self._misfit}
        return state


def _points(curve: Curve, at: Any) -> list[Floats]:
    if at is None:
        sides = [np.linspace(own[0], own[-1], _GRID[len(curve.names) - 1]) for own in curve.knots]
        return [grid.ravel() for grid in np.meshgrid(*sides, indexing="ij")]
    if len(curve.names) == 1 and not (isinstance(at, Mapping) or hasattr(at, "columns")):
        at = {curve.names[0]: at}
    if not all(name in getattr(at, "columns", at) for name in curve.names):
        raise InputError(f"at= must be a dict or a frame with {listing(curve.names)}.")
    points = [as_vector(np.atleast_1d(at[name]), name).astype(float) for name in curve.names]
    if len({len(each) for each in points} - {1}) > 1:
        raise InputError(f"at= must give {listing(curve.names)} the same number of values, or one.")
    return [np.array(each) for each in np.broadcast_arrays(*points)]


def _by_cell(block: Banded, level: int | None, curve: Curve, parts: list[Floats]) -> Floats:
    """Sums of the scores, their squares and the weights, in cells finer than the knots."""
    cells, count = np.zeros(len(parts[0]), np.intp), 1
    for margin, knots in zip(block.margins, curve.knots, strict=True):
        cuts = (6, 3, 2)[len(block.margins) - 1]
        edges = np.interp(
            np.arange(1, cuts * (len(knots) - 1)), cuts * np.arange(len(knots)), knots
        )
        cells += count * np.searchsorted(edges, margin.x)
        count *= len(edges) + 1
    factor: Any = 1.0 if block.multiplier is None else np.nan_to_num(block.multiplier.astype(float))
    if block.by is not None:
        factor = block.by.shifts[block.by.codes] == level
    powers = zip(parts, (1, 2, 2), strict=True)
    return np.array([np.bincount(cells, part * factor**k, count) for part, k in powers])
