"""How far one distribution is from another."""

import contextlib
import math
from typing import Any

import numpy as np

from likely.distributions.base import Distribution
from likely.distributions.expectation import UnresolvedError, expectation
from likely.distributions.families.empirical import Empirical
from likely.distributions.families.gamma import ChiSquared, Gamma
from likely.distributions.families.location import Normal, StudentT
from likely.distributions.families.positive import Exponential, Weibull
from likely.distributions.fitting.result import refuse_measures
from likely.distributions.parameters import Values
from likely.distributions.univariate import Univariate
from likely.errors import InputError


def kl_divergence(p: Distribution, q: Distribution) -> Values:
    """The Kullback-Leibler divergence E[log p(X) - log q(X)] for X drawn from `p`, in nats.

    It is infinite if `p` gives probability to a set that `q` does not.

    Args:
        p: The distribution that the data come from.
        q: The one that describes them.

    Returns:
        A number, or an array if the parameters are arrays.

    Examples:
        >>> float(lk.kl_divergence(lk.Normal(0, 1), lk.Normal(1, 1)).round(3))
        0.5
    """
    shape = _check_pair(p, q)
    if p.discrete != q.discrete:
        return np.full(shape, math.inf)[()]
    p, q = _in_one_family(p, q)
    with np.errstate(all="ignore"):
        closed = p._divergence(q) if type(p) is type(q) else math.nan
        result = np.array(np.broadcast_to(closed, shape))
        # A closed form is a difference, which says little once it nears its own rounding.
        blurred = not shape and isinstance(p, Univariate) and result < 1e-9
        for index in map(tuple, np.argwhere(np.isnan(result) | blurred)):
            try:
                result[index] = _by_integration(p._take(shape, index), q._take(shape, index))
            except UnresolvedError:
                if not blurred:
                    raise
    return np.maximum(result, 0.0)[()]


def cross_entropy(p: Distribution, q: Distribution) -> Values:
    """E[-log q(X)] for X drawn from `p`. From `Empirical`, the mean negative log-likelihood.

    Args:
        p: The distribution that the data come from.
        q: The one that describes them.

    Returns:
        The cross-entropy in nats.

    Examples:
        >>> float(lk.cross_entropy(lk.Empirical([1, 3]), lk.Exponential(1)))
        2.0
    """
    _check_pair(p, q)
    if isinstance(p, Empirical):
        return -np.mean(q.logpdf(p.x.reshape(-1, *[1] * len(q._batch))), axis=0)
    if p.discrete and not q.discrete:
        refuse_measures([type(p)], [type(q)])
    return p.entropy() + kl_divergence(p, q)


def deviance(p: Distribution, q: Distribution) -> Values:
    """Twice the divergence from `p` to `q`, two members of one family.

    With `p` centred on an observation and `q` on its fitted mean, it is a GLM's unit deviance.

    Args:
        p: A distribution.
        q: Another of the same family.

    Returns:
        A number, or an array if the parameters are arrays.

    Examples:
        >>> round(float(lk.deviance(lk.Poisson(7), lk.Poisson(5.5))), 3)
        0.376
    """
    _check_pair(p, q)
    if type(p) is not type(q):
        raise InputError(
            f"deviance needs two members of one family, but p is {type(p).__name__} and q is "
            f"{type(q).__name__}. Use kl_divergence across families."
        )
    return 2 * kl_divergence(p, q)


def _check_pair(p: Any, q: Any) -> tuple[int, ...]:
    for name, value in (("p", p), ("q", q)):
        if not isinstance(value, Distribution):
            raise InputError(
                f"{name} must be a distribution, but it is {type(value).__name__}. Use "
                "lk.Categorical for probabilities, lk.Empirical for data, or a fit's dist."
            )
    if getattr(p, "dim", None) != getattr(q, "dim", None):
        raise InputError(f"p and q must be of observations of one size, unlike {p!r} and {q!r}.")
    return q._against(p._batch, "p")  # type: ignore[no-any-return]


def _in_one_family(p: Any, q: Any) -> tuple[Any, Any]:
    """The same two distributions, as members of one family where they are."""

    def simplest(dist: Any) -> Any:
        if isinstance(dist, StudentT) and np.all(dist.df == math.inf):
            return Normal(dist.loc, dist.scale)
        return Gamma.from_chi_squared(dist.df, dist.scale) if isinstance(dist, ChiSquared) else dist

    def beside(dist: Any, other: Any) -> Any:
        widen = isinstance(dist, Exponential) and isinstance(other, Gamma | Weibull)
        return type(other)(1.0, dist.scale) if widen else dist

    p, q = simplest(p), simplest(q)
    return beside(p, q), beside(q, p)


def _by_integration(p: Any, q: Any) -> float:
    if p == q:
        return 0.0
    if not isinstance(p, Univariate):
        raise InputError(
            f"There is no formula for the divergence from {type(p).__name__} to "
            f"{type(q).__name__}. Average p.logpdf(x) - q.logpdf(x) over x = p.sample(size)."
        )
    (low, high), (floor, ceiling) = p.support(), q.support()
    if low < floor or high > ceiling or (p._has_mass_at(low) and not q._has_mass_at(low)):
        return math.inf

    def log_ratio(x: Values) -> Values:
        return p.logpdf(x) - q.logpdf(x)

    # Through the entropy, since the poles of a density are hard to integrate.
    value = expectation(p, log_ratio) if p.discrete else -expectation(p, q.logpdf) - p.entropy()
    if value < 1e-5 and type(p) is type(q) and (low, high) == (floor, ceiling):
        # The mean of q / p - 1 is 0, and adding it takes out the part that cancels.
        def excess(x: Values) -> Values:
            ratio = np.clip(log_ratio(x), -30, None)
            return np.nan_to_num(np.expm1(-ratio) + ratio, posinf=0)

        with contextlib.suppress(UnresolvedError):
            if abs((close := expectation(p, excess, 1e-7)) - value) < 1e-11:
                return close
    return float(value)
