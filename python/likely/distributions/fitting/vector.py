"""What fits of distributions with vectors of parameters share."""

import math
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from likely._types import Flags, Floats
from likely.distributions.fitting.passes import Batch, Rows
from likely.distributions.fitting.result import Dist, DistributionFit, NoMaximumError, check_fixed
from likely.distributions.parameters import Domain
from likely.errors import InputError

#: The most parameters whose covariance matrix is formed. It takes 3.2 GB.
MOST_PARAMETERS = 20_000


class VectorFit(DistributionFit[Dist]):
    """A fit from sufficient statistics. Only `robust` reads the rows again."""

    #: The value of every parameter, and which were estimated.
    _values: Floats
    _free: Flags

    def _all_names(self) -> tuple[str, ...]:
        raise NotImplementedError

    def _member(self, values: Floats) -> Any:
        raise NotImplementedError

    def _maximum(self, held: Floats) -> tuple[Floats, float]:
        """The best values and their log-likelihood. `held` is NaN where a parameter is free."""
        raise NotImplementedError

    def _covariance(self) -> Floats:
        raise NotImplementedError

    @cached_property
    def _names(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(name for name, free in zip(self._all_names(), self._free, strict=True) if free)

    @cached_property
    def cov(self) -> Floats:  # type: ignore[override]
        check_size(len(self.coef))
        matrix = self._covariance()
        matrix.setflags(write=False)
        return matrix

    def _held(self) -> Floats:
        return np.array([self._fixed.get(name, math.nan) for name in self._all_names()])

    def _restore_values(self, coef: Floats, se: Floats) -> None:
        values = self._held()
        values[np.isnan(values)] = coef
        self._member(values)
        self._set(coef=coef, se=se, _values=values)

    def _build(self, values: Mapping[str, float]) -> Any:
        return self._member(np.array([values.get(name, math.nan) for name in self._all_names()]))

    def _best_given(
        self, held: Mapping[int, float], near: Floats | None = None
    ) -> tuple[float, Floats]:
        values = self._held()
        values[np.flatnonzero(self._free)[list(held)]] = list(held.values())
        try:
            values, loglik = self._maximum(values)
        except InputError:
            loglik = -math.inf
        return loglik, values[self._free]

    def _row_scores(self, batch: Batch) -> Floats:
        """Of each row, in the parameters that were estimated."""
        raise NotImplementedError

    def _influence(self) -> tuple[Callable[[Batch], Floats], Rows]:
        scaled = np.nan_to_num(self.cov / self.se)
        return partial(_influence, self, scaled), self._kept_rows("robust")


def _influence(fit: VectorFit[Any], scaled: Floats, batch: Batch) -> Floats:
    return fit._row_scores(batch) @ scaled


def check_size(count: int) -> None:
    if count > MOST_PARAMETERS:
        raise InputError(
            f"A matrix over {count:,} parameters is past the limit of {MOST_PARAMETERS:,}. "
            "The estimates and standard errors of a fit with no single entry fixed do not need it."
        )


def refuse_censoring(batch: Batch, family: type) -> None:
    if batch.censored is not None and batch.censored.any():
        raise InputError(f"{family.__name__} has no order to censor by. Leave censored out.")
    for name, column in (("upper", batch.upper), ("truncated", batch.truncated)):
        if column is not None:
            raise InputError(f"{family.__name__} has no order to cut by. Leave {name} out.")


def fixed_entries(
    fixed: object, names: tuple[str, ...], domains: Mapping[str, Domain], dim: int
) -> dict[str, float]:
    """Fixed values by entry, such as "loc[0]". A parameter's own name fixes all its entries."""
    entries = {}
    for key, value in check_fixed(fixed, [*domains, *names]).items():
        domain = domains[key.partition("[")[0]]
        if key not in domains:
            entries[key] = domain.number(f"fixed[{key!r}]", value)
            continue
        array = domain.check(f"fixed[{key!r}]", value)
        own = [name for name in names if name.startswith(f"{key}[")]
        if array.shape != (dim,) * (own[0].count(",") + 1):
            raise InputError(f"fixed[{key!r}] has shape {array.shape}, but x has {dim} columns.")
        flat = array if array.ndim == 1 else array[np.tril_indices(dim)]
        entries.update(zip(own, flat.tolist(), strict=True))
    return entries


def ascend(
    loglik: Callable[[Floats], float],
    newton: Callable[[Floats], tuple[Floats, float]],
    start: Floats,
    weight: float,
) -> tuple[Floats, float]:
    """Newton's method. `newton(values)` gives the step, and its product with the score."""
    values, current, last_gain = start, loglik(start), math.inf
    for _ in range(500):
        step, gain = newton(values)
        if gain <= 1e-24 * weight or 0.9 * last_gain <= gain <= 1e-9 * weight:
            return values, current
        last_gain = gain
        floor = current - 1e-13 * (abs(current) + weight) if gain > 1e-9 * weight else -math.inf
        for _ in range(60):
            if (reached := loglik(values + step)) > floor:
                break
            step = step / 2
        else:
            break
        values, current = values + step, reached
    raise NoMaximumError("The likelihood has no maximum under these fixed values. Free some.")
