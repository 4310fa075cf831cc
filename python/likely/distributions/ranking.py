"""Several families fitted to one sample and ranked by AIC."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from likely._types import Floats
from likely.data.streams import CHANGED
from likely.distributions.base import Distribution
from likely.distributions.families.beta import Beta
from likely.distributions.families.counts import Bernoulli, NegativeBinomial, Poisson
from likely.distributions.families.gamma import Gamma, InverseGamma
from likely.distributions.families.location import Cauchy, Logistic, Normal, StudentT
from likely.distributions.families.positive import Exponential, LogNormal, Weibull
from likely.distributions.fitting.observations import with_rows
from likely.distributions.fitting.passes import Batch, Rows
from likely.distributions.fitting.result import DistributionFit, check_same_measure
from likely.distributions.parameters import COUNT
from likely.distributions.univariate import Univariate
from likely.errors import ConvergenceError, InputError, check_choice
from likely.results.report import Report, Result

if TYPE_CHECKING:
    import pandas as pd

_KINDS: Mapping[str, tuple[type[Distribution], ...]] = {
    "continuous": (
        *(Normal, Logistic, StudentT, Cauchy),
        *(Exponential, Gamma, Weibull, LogNormal, InverseGamma, Beta),
    ),
    "counts": (Bernoulli, Poisson, NegativeBinomial),
}
_PRIME = 1021
#: In AIC. Chance seldom gives a wrong family such a lead.
_CLEAR_LEAD = 20


def fit_distributions(
    x: object,
    families: str | Iterable[type[Distribution]] | None = None,
    weights: object = None,
    censored: object = None,
    fixed: Mapping[type[Distribution], Mapping[str, Any]] | None = None,
    *,
    data: object = None,
    progress: bool | None = None,
) -> "Ranking":
    """Fit several families to `x` and rank them by AIC. The other arguments are those of `fit`.

    Args:
        families: A list of classes, all discrete or all continuous; or "continuous" or "counts" for
            every usual one of that kind. By default, "counts" if `x` holds nothing else, unless
            they are well spread and a continuous law, rounded, fits them far better.
        fixed: For any family, the `fixed` of its fit.
    """
    return with_rows(partial(_rank, families, fixed), x, weights, censored, data, 0, progress)


def _rank(families: Any, fixed: Any, rows: Rows) -> "Ranking":
    if families is not None or rows.total(_other_than_counts):
        return Ranking(*_fit_each("continuous" if families is None else families, fixed, rows), [])
    fits, skipped = _fit_each("counts", fixed, rows)
    if not fixed and _is_thin(rows):
        densities, left_out = _fit_each("continuous", None, rows)
        gaps = rows.total(partial(_rounding_gaps, [fit.dist for fit in densities]))
        # Where it changes little from one whole number to the next, a density is the mass of each.
        smooth = [f for f, gap in zip(densities, gaps, strict=True) if abs(gap) < 1 + 1e-3 * f.nobs]
        lead = min(f.aic for f in fits) - min((f.aic for f in smooth), default=np.inf)
        if lead > _CLEAR_LEAD:
            note = (
                f"x was taken as rounded measurements: the best law of counts is {lead:,.0f} "
                'behind in AIC. For those, give families="counts".'
            )
            return Ranking(densities, left_out, [note])
    return Ranking(
        fits, skipped, ['x was taken as counts. For measurements, give families="continuous".']
    )


def _fit_each(families: Any, fixed: Any, rows: Rows) -> tuple[list[Any], dict[str, str]]:
    """The fits, and why each other family has none."""
    if isinstance(families, str):
        check_choice("families", families, _KINDS)
        families = _KINDS[families]
    chosen = list(families) if isinstance(families, Iterable) else []
    if not chosen or not all(isinstance(f, type) and issubclass(f, Univariate) for f in chosen):
        raise InputError(f"families must list classes, as in [lk.Gamma, lk.Weibull]: {families!r}.")
    chosen = list(dict.fromkeys(chosen))
    check_same_measure(chosen)
    if not (fixed is None or (isinstance(fixed, Mapping) and set(fixed) <= set(chosen))):
        raise InputError(f"fixed must map a chosen family's class to its values, unlike {fixed!r}.")
    fits, failures = [], {}
    for family in chosen:
        try:
            fits.append(family._fit(rows, (fixed or {}).get(family)))
        except (InputError, ConvergenceError) as error:
            if CHANGED in str(error):
                raise
            failures[family.__name__] = error
    if not fits:
        raise next(iter(failures.values()))
    return fits, {name: str(error) for name, error in failures.items()}


def _other_than_counts(batch: Batch) -> int:
    x = batch.weighted().x
    return int(not (COUNT.holds(x[:64]).all() and COUNT.holds(x).all()))


def _is_thin(rows: Rows) -> bool:
    """Whether no whole number holds more than a seventh of the uncensored weight."""
    weights = rows.total(_weights_by_remainder)
    return bool(7 * weights.max() < weights.sum())


def _weights_by_remainder(batch: Batch) -> Floats:
    """Unlike the weights of the values themselves, these add across batches in little memory."""
    kept = batch.weighted()
    x, weights, _ = kept if kept.censored is None else kept.rows(~kept.censored)
    return np.bincount((x % _PRIME).astype(np.intp), weights, _PRIME).astype(float)


def _rounding_gaps(laws: list[Univariate], batch: Batch) -> Floats:
    """What each log-likelihood gains if the values are taken as rounded, by Simpson's rule."""
    kept = batch.weighted()
    cut = np.zeros(len(kept.x), dtype=bool) if kept.censored is None else kept.censored
    seen, limits, gaps = kept.rows(~cut), kept.rows(cut), []
    x, places = np.unique(seen.x.astype(float), return_inverse=True)
    weights = np.bincount(places, seen.weights)
    with np.errstate(all="ignore"):
        for law in laws:
            sides = np.exp(law.logpdf([x - 0.5, x + 0.5]) - law.logpdf(x)).sum(axis=0)
            beyond = law.logsf(limits.x + 0.5) - law.logsf(limits.x)
            gaps.append(weights @ np.log((4 + sides) / 6) + limits.sum(beyond))
    return np.array(gaps)


class Ranking(Result):
    """Fits from the lowest AIC to the highest. Index it by position or by a family's name."""

    fits: tuple[DistributionFit, ...]
    _skipped: dict[str, str]
    _notes: list[str]

    def __init__(
        self, fits: list[DistributionFit], skipped: dict[str, str], notes: list[str]
    ) -> None:
        ranked = tuple(sorted(fits, key=lambda fit: fit.aic))
        self._set(fits=ranked, _skipped=skipped, _notes=notes)

    @property
    def best(self) -> DistributionFit:
        """The fit with the lowest AIC."""
        return self.fits[0]

    @property
    def skipped(self) -> dict[str, str]:
        """Each family that could not be fitted, with the reason."""
        return dict(self._skipped)

    def __len__(self) -> int:
        return len(self.fits)

    def __getitem__(self, key: int | str) -> DistributionFit:
        if isinstance(key, str):
            check_choice("family", key, self._names())
            key = self._names().index(key)
        return self.fits[key]

    def table(self) -> "pd.DataFrame":
        """One row a family. `weight` is Akaike's: in proportion to exp(-delta_aic / 2)."""
        import pandas as pd

        return pd.DataFrame(self._columns(), index=self._names())

    def summary(self) -> Report:
        reasons = [
            f"{name} is left out: {why.split('. ')[0].removesuffix('.')}."
            for name, why in self._skipped.items()
        ]
        facts = {"observations": self.best.nobs, "best": self.best.dist}
        notes = [*self._notes, *reasons]
        return Report("Distributions ranked by AIC", facts, self._names(), self._columns(), notes)

    def _names(self) -> list[str]:
        return [fit._family.__name__ for fit in self.fits]

    def _columns(self) -> dict[str, Any]:
        aic = np.array([fit.aic for fit in self.fits])
        odds = np.exp((aic[0] - aic) / 2)
        return {
            "parameters": [fit._parameters for fit in self.fits],
            "loglik": [fit.loglik for fit in self.fits],
            "aic": aic,
            "delta_aic": aic - aic[0],
            "weight": odds / odds.sum(),
            "bic": [fit.bic for fit in self.fits],
        }
