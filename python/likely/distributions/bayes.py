"""Bayesian models whose posterior stays in the family of the prior."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeAlias, TypeVar

import numpy as np

from likely._types import Floats
from likely.data.alignment import require_aligned
from likely.data.arrays import as_numbers, as_vector
from likely.distributions.base import Distribution
from likely.distributions.families.beta import Beta
from likely.distributions.families.categories import Categorical, Multinomial
from likely.distributions.families.counts import Bernoulli, Binomial, NegativeBinomial, Poisson
from likely.distributions.families.dirichlet import Dirichlet
from likely.distributions.families.extremes import Lomax
from likely.distributions.families.gamma import Gamma, InverseGamma
from likely.distributions.families.location import Normal, StudentT
from likely.distributions.families.positive import Exponential
from likely.distributions.families.predictive import (
    BetaBinomial,
    DirichletMultinomial,
    NormalInverseGamma,
)
from likely.distributions.fitting.passes import Batch, as_batch
from likely.distributions.fitting.result import check_fixed, int_if_whole
from likely.distributions.fitting.summary import Summary
from likely.distributions.parameters import COUNT, POSITIVE, REAL, Values, indexed
from likely.distributions.univariate import Univariate
from likely.distributions.vector import Vector
from likely.errors import InputError, listing
from likely.results.figures import plotted_by
from likely.results.report import Report, Result
from likely.results.wald import check_level

Prior = TypeVar("Prior", bound=Distribution)
_Update: TypeAlias = tuple[Distribution, float | None]


@dataclass(frozen=True)
class _Pair:
    """A likelihood and its conjugate prior. `known` is the value of the one known parameter."""

    unknown: str
    #: The likelihood at a value of the unknown, given `known`.
    member: Callable[[Values, Values], Distribution]
    #: From the prior, the rows and `known`; with the log evidence, if that comes at no cost.
    posterior: Callable[[Any, Batch, Values], _Update]
    #: From the posterior and `known`.
    predictive: Callable[[Any, Values], Univariate | Vector]
    known: str | None = None
    default: float | None = None


def _adding(
    coefficients: Callable[[Floats, Values], tuple[Values, ...]],
) -> Callable[..., _Update]:
    """Bayes' rule in natural form.

    A row's log-likelihood is `coefficients(x, known)` times the prior's sufficient statistics, so
    the posterior's natural parameters are the prior's plus their sum.
    """

    def posterior(prior: Distribution, batch: Batch, known: Values) -> _Update:
        sums = [
            batch.sum(each) if np.ndim(each) else each * batch.weight
            for each in coefficients(batch.x, known)
        ]
        return prior.from_natural(prior.natural_parameters() + np.hstack(sums)), None

    return posterior


def _adding_codes(prior: Dirichlet, batch: Batch, known: None) -> _Update:
    counts = Categorical(prior.mean())._counts(batch)
    return prior.from_natural(prior.natural_parameters() + counts), None


def _pooling(prior: NormalInverseGamma, batch: Batch, known: None) -> _Update:
    """The prior pooled with the rows, about their means so that no sum of squares cancels."""
    from scipy.special import betaln

    centre = float(batch.x[0])
    for _ in range(2):
        sums = Summary.about("normal", centre, batch)
        weight, total, squares = (float(sums[name]) for name in ("weight", "drift", "centred"))
        origin, drift = centre, total / weight
        if total * drift <= 0.99 * squares:
            break
        centre += drift
    count, shift, half = prior.count + weight, origin - prior.loc + drift, weight / 2
    added = (max(squares - total * drift, 0) + shift**2 * prior.count * weight / count) / 2
    loc = origin + drift - shift * prior.count / count
    pooled = NormalInverseGamma(loc, count, prior.shape + half, prior.scale + added)
    # The ratios of the two normalising constants, in forms that a strong prior does not cancel.
    gammas = math.lgamma(half) - betaln(prior.shape, half)
    powers = prior.shape * np.logaddexp(0, np.log(added) - math.log(prior.scale))
    powers += half * (math.log(pooled.scale) + math.log(math.tau))
    return pooled, gammas - powers + (math.log(prior.count) - math.log(count)) / 2


_successes = _adding(lambda x, n: (x, (1.0 if n is None else n) - x))

_PAIRS: Mapping[tuple[type, type], _Pair] = {
    (Bernoulli, Beta): _Pair(
        "p", lambda p, _: Bernoulli(p), _successes, lambda d, _: Bernoulli(d.mean())
    ),
    (Binomial, Beta): _Pair(
        "p", lambda p, n: Binomial(n, p), _successes, lambda d, n: BetaBinomial(n, d.a, d.b), "n"
    ),
    (Categorical, Dirichlet): _Pair(
        "p", lambda p, _: Categorical(p), _adding_codes, lambda d, _: Categorical(d.mean())
    ),
    (Multinomial, Dirichlet): _Pair(
        "p",
        lambda p, n: Multinomial(n, p),
        _adding(lambda x, _: (x,)),
        lambda d, n: DirichletMultinomial(n, d.alpha),
        "n",
    ),
    (Poisson, Gamma): _Pair(
        "rate",
        lambda rate, exposure: Poisson(rate * exposure),
        _adding(lambda x, exposure: (x, -exposure)),
        lambda d, exposure: NegativeBinomial(d.mean() * exposure, d.shape),
        "exposure",
        1.0,
    ),
    (Exponential, Gamma): _Pair(
        "rate",
        lambda rate, _: Exponential(1 / rate),
        _adding(lambda x, _: (1.0, -x)),
        lambda d, _: Lomax(d.shape, d.rate),
    ),
    (Normal, Normal): _Pair(
        "mean",
        Normal,
        _adding(lambda x, scale: (x / scale**2, -0.5 / scale**2)),
        lambda d, scale: Normal(d.loc, np.hypot(d.scale, scale)),
        "scale",
    ),
    (Normal, InverseGamma): _Pair(
        "variance",
        lambda variance, loc: Normal(loc, np.sqrt(variance)),
        _adding(lambda x, loc: (-0.5, -0.5 * (x - loc) ** 2)),
        lambda d, loc: StudentT(2 * d.shape, loc, np.sqrt(d.scale / d.shape)),
        "loc",
    ),
    (Normal, NormalInverseGamma): _Pair(
        "mean variance",
        lambda both, _: Normal(both[0], np.sqrt(both[1])),
        _pooling,
        lambda d, _: StudentT(2 * d.shape, d.loc, np.sqrt(d.scale * (1 + 1 / d.count) / d.shape)),
    ),
}
_KNOWN = {"n": COUNT, "exposure": POSITIVE, "scale": POSITIVE, "loc": REAL}


def conjugate(
    likelihood: type[Distribution],
    prior: Prior,
    fixed: Mapping[str, float] | None = None,
    **known: float,
) -> "ConjugateModel[Prior]":
    """A Bayesian model that has seen no data yet.

    Args:
        likelihood: The family of the observations, such as `lk.Poisson`.
        prior: A distribution of its unknown parameter, such as `lk.Gamma(2, 1)`.
        fixed: The known parameter, which may also be given as a keyword: `n` for the binomial and
            multinomial, and `scale` or `loc` for a normal with one unknown.

    Returns:
        A `ConjugateModel`. Its `update` takes the data.

    Examples:
        >>> lk.conjugate(lk.Bernoulli, lk.Beta(1, 1)).update([1, 1, 0, 1]).posterior
        Beta(a=4, b=2)
    """
    if not isinstance(likelihood, type) or (likelihood, type(prior)) not in _PAIRS:
        offered = ", ".join(f"{a.__name__} with {b.__name__}" for a, b in _PAIRS)
        name = getattr(likelihood, "__name__", repr(likelihood))
        raise InputError(
            f"{name} with the prior {prior!r} is no conjugate pair. Give a class as the likelihood "
            f"and a distribution as the prior: {offered}."
        )
    prior._require_single("A prior")
    return ConjugateModel(likelihood, prior, {**check_fixed(fixed, _KNOWN), **known})


class ConjugateModel(Result, Generic[Prior]):
    """A prior updated by the observations seen so far.

    Attributes:
        posterior: The distribution of the unknown parameter.
        log_evidence: The log of the probability, or density, of all the observations.

    Examples:
        >>> model = lk.conjugate(lk.Poisson, lk.Gamma(2, 1)).update([3, 0, 4, 2])
        >>> model.posterior, round(model.log_evidence, 2)
        (Gamma(shape=11, scale=0.2), -8.26)
    """

    likelihood: type[Distribution]
    prior: Prior
    posterior: Prior
    log_evidence: float
    nobs: float
    _known: Values

    plot = plotted_by("prior_posterior")

    def __init__(self, likelihood: type, prior: Prior, known: Mapping[str, float]) -> None:
        self._set(likelihood=likelihood, prior=prior, posterior=prior, log_evidence=0.0, nobs=0)
        self._set(_known=self._pair.default)
        self._set(_known=self._value_of(known, required=False))
        if np.ndim(self._known):
            raise InputError(
                f"Give update an array of {self._pair.known}, and conjugate one number."
            )

    @property
    def names(self) -> list[str]:
        """The unknown parameters."""
        if isinstance(self.prior, Dirichlet):
            return list(indexed(self._pair.unknown, self.prior.dim))
        return self._pair.unknown.split()

    def update(self, x: object, weights: object = None, **known: object) -> Self:
        """The model after it has also seen `x`. This one does not change.

        Args:
            x: One observation, or an array of them.
            weights: How many times each observation was seen.
            **known: The known parameter for these rows, one number or one a row: `n`, `scale`,
                `loc`, or the `exposure` of Poisson counts.

        Returns:
            A new model.

        Examples:
            >>> model = lk.conjugate(lk.Binomial, lk.Beta(1, 1))
            >>> model.update([7, 12], n=[20, 25]).posterior
            Beta(a=20, b=27)
        """
        values, ndim = as_numbers(x, "x"), self.likelihood._event_ndim
        if values.shape == (0,):
            return self
        batch = as_batch(values[None] if values.ndim == ndim else values, weights, ndim=ndim)
        value = self._value_of(known, required=self.likelihood is not Multinomial)
        if value is None and self._pair.known:
            value = np.round(np.nan_to_num(np.abs(batch.x.sum(axis=-1)), posinf=0))
        if by_row := isinstance(value, np.ndarray):
            value = as_vector(value, str(self._pair.known))
            if len(value) != len(batch.x):
                raise InputError(
                    f"x has {len(batch.x)} rows, but {self._pair.known} has {len(value)}."
                )
        if known or weights is not None:
            require_aligned(x=x, weights=weights, **known)
        with np.errstate(all="ignore"):
            self._pair.member(_central(self.posterior), value)._require_support(batch)
            if by_row and batch.weights is not None:
                value = value[batch.weights > 0]
            batch = batch.weighted()
            if not len(batch.x):
                return self
            posterior, gained = self._pair.posterior(self.posterior, batch, value)
            if gained is None:
                # Bayes' rule holds at any one value of the parameter, and no term cancels at this.
                at = _central(posterior)
                loglik = self._pair.member(at, value).loglik(batch.x, batch.weights)
                gained = loglik + self.posterior.logpdf(at) - posterior.logpdf(at)
        model = object.__new__(type(self))
        vars(model).update(vars(self))
        nobs = int_if_whole(float(self.nobs + batch.weight))
        model._set(posterior=posterior, log_evidence=self.log_evidence + float(gained), nobs=nobs)
        return model

    def predictive(self, **known: object) -> Univariate | Vector:
        """The distribution of the next observation, which may have its own `n` or `exposure`.

        Args:
            **known: The known parameter for that observation.

        Returns:
            A distribution that allows for the uncertainty of the parameter.

        Examples:
            >>> lk.conjugate(lk.Binomial, lk.Beta(8, 14)).predictive(n=10)
            BetaBinomial(n=10, a=8, b=14)
        """
        return self._pair.predictive(self.posterior, self._value_of(known))

    def credible_interval(self, level: float = 0.95) -> Floats:
        """Equal-tailed limits: a pair, or a row for each of `names` if there are several.

        Args:
            level: The posterior probability between the limits.

        Returns:
            The lower and the upper limit.

        Examples:
            >>> lk.conjugate(lk.Bernoulli, lk.Beta(2, 1)).credible_interval(0.5).round(3)
            array([0.5  , 0.866])
        """
        check_level(level)
        tail = (1 - level) / 2
        limits = np.array([(dist.ppf(tail), dist.isf(tail)) for dist in self._marginals()])
        return limits if len(limits) > 1 else limits[0]

    def summary(self) -> Report:
        lower, upper = self.credible_interval().reshape(-1, 2).T
        mean, sd = np.atleast_1d(self.posterior.mean(), self.posterior.std())
        facts = {
            "prior": self.prior,
            "posterior": self.posterior,
            "observations": self.nobs,
            "log evidence": self.log_evidence,
        }
        return Report(
            f"Conjugate {self.likelihood.__name__} model",
            facts,
            self.names,
            {"mean": mean, "sd": sd, "lower": lower, "upper": upper},
            ["Limits are 95% equal-tailed credible intervals."],
        )

    @property
    def _pair(self) -> _Pair:
        return _PAIRS[self.likelihood, type(self.prior)]

    @property
    def _title(self) -> str:
        unknown = listing(self._pair.unknown.split())
        return f"{self.likelihood.__name__} with a prior on its {unknown}"

    def _marginals(self) -> list[Any]:
        dist = self.posterior
        return [dist.marginal(j) for j in range(dist.dim)] if isinstance(dist, Vector) else [dist]

    def _value_of(self, known: Mapping[str, object], required: bool = True) -> Values:
        name = self._pair.known
        if extra := set(known) - {name}:
            takes = f"only {name!r}" if name else "no known parameter"
            raise InputError(f"{self._title} takes {takes}, but was given {listing(extra)}.")
        if name and name in known:
            return _KNOWN[name].check(name, known[name])
        if name and required and self._known is None:
            raise InputError(f"{self._title} needs to know {name}. Give it as {name}=...")
        return self._known


def _central(dist: Any) -> Values:
    """A point well inside the support, which the mean may not be."""
    if isinstance(dist, NormalInverseGamma | InverseGamma):
        return dist._mode()
    return min(dist.mean(), math.nextafter(1, 0)) if isinstance(dist, Beta) else dist.mean()
