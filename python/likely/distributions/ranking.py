"""Several families fitted to one sample and ranked by AIC."""

import math
from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from likely.data.streams import CHANGED
from likely.distributions.base import Distribution
from likely.distributions.compiled import Compiled
from likely.distributions.families.beta import Beta
from likely.distributions.families.counts import Bernoulli, NegativeBinomial, Poisson
from likely.distributions.families.gamma import Gamma, InverseGamma
from likely.distributions.families.location import Cauchy, Logistic, Normal, StudentT
from likely.distributions.families.positive import Exponential, LogNormal, Weibull
from likely.distributions.fitting.goodness import GoodnessOfFit
from likely.distributions.fitting.observations import with_rows
from likely.distributions.fitting.passes import Batch, Rows
from likely.distributions.fitting.result import DistributionFit, refuse_measures
from likely.distributions.fitting.rounding import rounded
from likely.distributions.fitting.scalar import ScalarFit, fit_rounded
from likely.distributions.fitting.summary import Summary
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
#: The p-value below which a ranking says that its best fit is bad.
_REJECTED = 0.01


def fit_distributions(
    x: object,
    families: str | Iterable[type[Distribution]] | None = None,
    weights: object = None,
    censored: object = None,
    fixed: Mapping[type[Distribution], Mapping[str, Any]] | None = None,
    *,
    truncated: object = None,
    upper: object = None,
    data: object = None,
    progress: bool | None = None,
) -> "Ranking":
    """Fit several families to `x` and rank them by AIC.

    Where families of counts stand beside continuous ones, the continuous ones are fitted to the
    intervals that round to each whole number. All the likelihoods are then probabilities.

    Args:
        x: The observations. This and the arguments not listed here are those of `fit`.
        families: A list of classes, or "continuous" or "counts" for the usual ones of that kind.
            The default is the continuous ones, and both kinds if `x` holds only counts.
        fixed: For any family, the `fixed` of its fit.

    Returns:
        A `Ranking`. Its summary says so if a chi-squared test rejects even the best fit.

    Examples:
        >>> x = lk.Gamma(2, 3).sample(500, rng=0)
        >>> ranking = lk.fit_distributions(x, [lk.Normal, lk.Gamma, lk.LogNormal])
        >>> list(ranking.table().index)
        ['Gamma', 'LogNormal', 'Normal']
    """
    roles = {"weights": weights, "censored": censored, "upper": upper, "truncated": truncated}
    return with_rows(
        partial(_rank, families, fixed), x, data, progress, ndim=0, labels=False, **roles
    )


def _rank(families: Any, fixed: Any, rows: Rows) -> "Ranking":
    if families is None:
        counts = () if rows.total(_other_than_counts) else _KINDS["counts"]
        families = (*counts, *_KINDS["continuous"])
    chosen = _checked_families(families)
    if not (fixed is None or (isinstance(fixed, Mapping) and set(fixed) <= set(chosen))):
        raise InputError(f"fixed must map a chosen family's class to its values, unlike {fixed!r}.")
    masses, densities = ([f for f in chosen if f.discrete == kind] for kind in (True, False))
    notes = []
    if mixed := bool(masses and densities):
        if rows.total(_other_than_counts):
            refuse_measures(masses, densities)
        intervals, summary = rounded(rows), rows.total(partial(Summary.about, "poisson", 1.0))
        notes.append(
            "x holds whole numbers, so continuous families were fitted as rounded to them. For one "
            'kind alone, give families="counts" or "continuous".'
        )
    fits: list[DistributionFit[Univariate]] = []
    failures = {}
    for family in chosen:
        held = (fixed or {}).get(family)
        try:
            if mixed and not family.discrete and issubclass(family, Compiled):
                signature = summary.signature(summary.checksum())
                fits.append(fit_rounded(family, rows, intervals, held, signature))
            else:
                fits.append(family._fit(rows, held))
        except (InputError, ConvergenceError) as error:
            if CHANGED in str(error):
                raise
            failures[family.__name__] = error
    if not fits:
        raise next(iter(failures.values()))
    skipped = {name: str(error) for name, error in failures.items()}
    if atoms := [fit for fit in fits if isinstance(fit, ScalarFit) and fit._mixes_measures]:
        why = f"its density at 0 cannot be compared with {atoms[0]._family.__name__}'s mass there."
        skipped |= {fit._family.__name__: why for fit in fits if fit not in atoms}
        fits = list(atoms)
    return Ranking(fits, skipped, notes)


def _checked_families(families: Any) -> list[Any]:
    if isinstance(families, str):
        check_choice("families", families, _KINDS)
        families = _KINDS[families]
    chosen = list(families) if isinstance(families, Iterable) else []
    if not chosen or not all(isinstance(f, type) and issubclass(f, Univariate) for f in chosen):
        raise InputError(f"families must list classes, as in [lk.Gamma, lk.Weibull]: {families!r}.")
    return list(dict.fromkeys(chosen))


def _other_than_counts(batch: Batch) -> int:
    """An interval of counts may start at -1, or have no end."""
    lower, upper = batch.weighted().limits()
    whole = COUNT.holds(lower + (lower < upper)) & (COUNT.holds(upper) | (upper == math.inf))
    return int(not whole.all())


class Ranking(Result):
    """Fits from the lowest AIC to the highest. Index it by position or by a family's name.

    Attributes:
        fits: The fits, the best first.
        goodness_of_fit: The chi-squared test of the best fit, or None if it has none.

    Examples:
        >>> ranking = lk.fit_distributions(lk.Weibull(3, 2).sample(400, rng=0))
        >>> ranking["Weibull"].coef.round(1)
        array([3. , 2.1])
    """

    fits: tuple[DistributionFit[Univariate], ...]
    goodness_of_fit: GoodnessOfFit | None = None
    _skipped: dict[str, str]
    _notes: list[str]

    def __init__(
        self, fits: list[DistributionFit[Univariate]], skipped: dict[str, str], notes: list[str]
    ) -> None:
        ranked = tuple(sorted(fits, key=lambda fit: fit.aic))
        test = ranked[0]._chi_squared() if isinstance(ranked[0], ScalarFit) else None
        self._set(fits=ranked, goodness_of_fit=test, _skipped=skipped, _notes=notes)

    @property
    def best(self) -> DistributionFit[Univariate]:
        """The fit with the lowest AIC."""
        return self.fits[0]

    @property
    def skipped(self) -> dict[str, str]:
        """Each family that could not be fitted, with the reason."""
        return dict(self._skipped)

    def __len__(self) -> int:
        return len(self.fits)

    def __getitem__(self, key: int | str) -> DistributionFit[Univariate]:
        if isinstance(key, str):
            check_choice("family", key, self._names())
            key = self._names().index(key)
        return self.fits[key]

    def table(self) -> "pd.DataFrame":
        """One row a family. `weight` is Akaike's: in proportion to exp(-delta_aic / 2).

        Returns:
            A DataFrame from the best fit to the worst.

        Examples:
            >>> lk.fit_distributions([0, 1, 1, 2, 9], "counts").table()[["aic", "weight"]].round(2)
                                aic  weight
            NegativeBinomial  25.27    0.92
            Poisson           30.15    0.08
        """
        import pandas as pd

        return pd.DataFrame(self._columns(), index=self._names())

    def summary(self) -> Report:
        reasons = [
            f"{name} is left out: {why.split('. ')[0].removesuffix('.')}."
            for name, why in self._skipped.items()
        ]
        facts = {"observations": self.best.nobs, "best": self.best.dist}
        notes, test = [*self._notes, *reasons], self.goodness_of_fit
        if test is not None and test.p_value < _REJECTED:
            notes.insert(
                0,
                f"Even the best fits badly (p = {test.p_value:.2g} in a chi-squared test). Look "
                "at best.plot() to see where the fit is poor, and whether that matters.",
            )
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
