"""What every distribution offers."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ClassVar, NoReturn, Self

import numpy as np

from likely._types import Array, Floats
from likely.data.alignment import require_aligned
from likely.data.arrays import as_numbers, check_weights, first_cell, require_finite
from likely.data.containers import name_of
from likely.distributions.fitting.observations import with_rows
from likely.distributions.fitting.passes import Batch, Rows, as_batch, require_ordered_limits
from likely.distributions.fitting.result import DistributionFit
from likely.distributions.parameters import Derivatives, Domain, Size, Values
from likely.distributions.shapes import expanded
from likely.errors import InputError
from likely.randomness import Generator, Seed, generator
from likely.results.report import Report, Result

#: The attribute of a parameter whose own name is that of a method.
_STORED_AS = {"mean": "_mu"}


class Distribution(Result):
    """A probability distribution. Parameters may be arrays, which broadcast as in NumPy.

    Each parameter is also an attribute, except one named `mean`.

    Attributes:
        discrete: Whether `pdf` is a mass.
        is_exponential_family: Whether `natural_parameters` and its kin exist.

    Examples:
        >>> dist = lk.Gamma(shape=2, scale=3)
        >>> dist.params, float(dist.mean())
        ({'shape': 2.0, 'scale': 3.0}, 6.0)
    """

    discrete: ClassVar[bool] = False
    is_exponential_family: ClassVar[bool] = False
    #: The parameters, in the order of the constructor.
    _domains: ClassVar[Mapping[str, Domain]]
    #: The axes of one observation.
    _event_ndim: ClassVar[int] = 0
    #: The support in words, and what to do about data outside it.
    _support_words: ClassVar[str] = "finite numbers"
    _remedy: ClassVar[str] = "Remove or recode that row, or choose another distribution."
    #: Whether its fit takes text.
    _takes_labels: ClassVar[bool] = False
    #: The kind of fit that it gives, as saved files name it.
    _fit_kind: ClassVar[str] = ""
    #: The shape that the parameters broadcast to.
    _batch: tuple[int, ...] = ()

    def __init__(self, *values: object) -> None:
        checked = {
            name: domain.check(name, value)
            for (name, domain), value in zip(self._domains.items(), values, strict=True)
        }
        members = {_STORED_AS.get(name, name): value for name, value in checked.items()}
        self._store({name: value.shape for name, value in checked.items()}, **members)

    def _store(self, shapes: Mapping[str, tuple[int, ...]], **members: object) -> None:
        distinct = set(shapes.values()) - {()} or {()}
        try:
            batch = distinct.pop() if len(distinct) == 1 else np.broadcast_shapes(*distinct)
        except ValueError as error:
            raise InputError(f"The parameters do not broadcast together: {shapes}.") from error
        self._set(_batch=batch, **members)

    @property
    def params(self) -> dict[str, Any]:
        """The parameters by name, as the constructor takes them."""
        values = {name: self._parameter(name) for name in self._domains}
        return {name: value if value.ndim else value.item() for name, value in values.items()}

    @property
    def free_parameters(self) -> list[str]:
        """The names along the axes of the score and the information."""
        return list(self._domains)

    def logpdf(self, x: object) -> Values:
        """The log of the density, or of the mass if discrete: -inf outside the support.

        Args:
            x: Values, which broadcast with the parameters.

        Returns:
            One value for each observation. NaN in gives NaN out.

        Examples:
            >>> lk.Exponential(1).logpdf([2, -1])
            array([ -2., -inf])
        """
        raise NotImplementedError

    def pdf(self, x: object) -> Values:
        """The density, or the mass if discrete.

        Args:
            x: Values, which broadcast with the parameters.

        Returns:
            One value for each observation.

        Examples:
            >>> lk.Binomial(2, 0.5).pdf([0, 1, 2])
            array([0.25, 0.5 , 0.25])
        """
        with np.errstate(over="ignore"):
            return np.exp(self.logpdf(x))

    def sample(self, size: Size = None, rng: Seed = None) -> Values:
        """Random draws. As in NumPy, `size` is the whole shape that the parameters broadcast to.

        Args:
            size: A count or a shape. By default, one draw for each set of parameters.
            rng: A seed or a generator.

        Returns:
            The draws. A vector lies along a last axis.

        Examples:
            >>> lk.Poisson([1, 100]).sample((3, 2), rng=0).shape
            (3, 2)
        """
        try:
            shape = np.broadcast_shapes(self._batch if size is None else size)
            fits = not self._batch or np.broadcast_shapes(shape, self._batch) == shape
        except (TypeError, ValueError):
            fits = False
        if not fits:
            ending = f" that ends in {self._batch}" if self._batch else ""
            raise InputError(f"size must be a count or a shape{ending}, but it is {size!r}.")
        try:
            with np.errstate(all="ignore"):
                return np.asarray(self._sample(generator(rng), shape))[()]
        except InputError:
            raise
        except (ValueError, OverflowError) as error:
            raise InputError(f"{self!r} cannot be sampled with size={size}: {error}.") from error

    def mean(self) -> Values:
        """The mean: infinite if it diverges, and NaN if it is undefined.

        Examples:
            >>> lk.Pareto([0.5, 2], 10).mean()
            array([inf, 20.])
        """
        return self._property(self._mean)

    def var(self) -> Values:
        """The variance: infinite if it diverges, and NaN if the mean is undefined.

        Examples:
            >>> lk.StudentT([1, 2, 4]).var()
            array([nan, inf,  2.])
        """
        return self._property(self._var)

    def std(self) -> Values:
        """The standard deviation."""
        return np.sqrt(self.var())

    def mode(self) -> Values:
        """A most probable value, or NaN where a density has no single peak."""
        return self._property(self._mode)

    def entropy(self) -> Values:
        """The entropy in nats."""
        return self._property(self._entropy, ndim=0)

    def loglik(self, x: object, weights: object = None) -> Values:
        """The log-likelihood: `logpdf` summed over the observations in `x`.

        Args:
            x: The observations.
            weights: How many times each was seen.

        Returns:
            One total for each set of parameters.

        Examples:
            >>> lk.Poisson([[1], [2]]).loglik([1, 2, 3]).round(3)
            array([-5.485, -4.326])
        """
        values = self._as_values(x)
        terms = np.asarray(self.logpdf(values))
        axes = tuple(range(self._event_ndim - values.ndim, 0))
        if weights is not None:
            counts = check_weights(as_numbers(weights, "weights"), "weights")
            if counts.shape != values.shape[: len(axes)]:
                raise InputError(
                    f"weights must have one value an observation, but its shape is {counts.shape} "
                    f"and that of x is {values.shape}."
                )
            require_aligned(x=x, weights=weights)
            with np.errstate(over="ignore"):
                terms = np.where(counts > 0, terms, 0.0) * counts
        with np.errstate(all="ignore"):
            total = terms.sum(axis=axes)
        if not np.count_nonzero(np.isnan(total)):
            return total
        if np.isnan(terms).any():
            require_finite(values, "x")
        # An impossible observation outweighs a pole of the density.
        return np.where(np.isnan(total), -np.inf, total)[()]

    def score(self, x: object, weights: object = None) -> Floats:
        """The gradient of `loglik` in the `free_parameters`.

        Args:
            x: The observations.
            weights: How many times each was seen.

        Returns:
            One derivative for each free parameter.

        Examples:
            >>> lk.Poisson(1).score([1, 2, 3])
            array([3.])
        """
        return self._checked_derivatives(x, weights)[0]

    def observed_information(self, x: object, weights: object = None) -> Floats:
        """Minus the Hessian of `loglik` in the `free_parameters`.

        Args:
            x: The observations.
            weights: How many times each was seen.

        Returns:
            A symmetric matrix.

        Examples:
            >>> lk.Poisson(2).observed_information([1, 2, 3])
            array([[1.5]])
        """
        return self._checked_derivatives(x, weights)[1]()

    def fisher_information(self) -> Floats:
        """The expected information of one observation, in the `free_parameters`.

        Returns:
            A symmetric matrix. It is NaN where it does not exist.

        Examples:
            >>> lk.Normal(0, 2).fisher_information()
            array([[0.25, 0.  ],
                   [0.  , 0.5 ]])
        """
        information: Floats = self._property(self._information, ndim=2)
        return information

    @classmethod
    def fit(
        cls,
        x: object,
        weights: object = None,
        censored: object = None,
        fixed: Mapping[str, Any] | None = None,
        *,
        truncated: object = None,
        upper: object = None,
        data: object = None,
        progress: bool | None = None,
    ) -> DistributionFit[Self]:
        """Fit by maximum likelihood, with standard errors from the observed information.

        Args:
            x: The observations, or the name of their column in `data` (for a distribution of
                vectors, a list of names). A table of nothing else, in any form that `data` takes,
                will also do.
            weights: How many times each was seen; they need not be whole. An array or a name.
            censored: True where the observation is known only to exceed `x`. An array or a name.
            fixed: The values of parameters that are not to be estimated.
            truncated: The value that a row had to exceed to be observed at all, such as a
                deductible or an age at entry. One number, an array or a name.
            upper: With it, a value lies above `x` and at most at `upper`, and is exact where the
                two are equal. Either may be infinite. An array or a name.
            data: A frame, a path to Parquet, a pyarrow dataset, a polars LazyFrame, a Dask frame,
                or a function that yields batches.
            progress: Whether to show a bar over data read in batches. By default it appears after
                two seconds, on a terminal or in a notebook.

        Returns:
            A `DistributionFit`, whose `dist` is the fitted distribution.

        Examples:
            >>> fit = lk.Exponential.fit([3, 5, 10], censored=[False, False, True], truncated=2)
            >>> fit.dist
            Exponential(scale=6)
        """
        fit = with_rows(
            partial(cls._fit, fixed=fixed),
            x,
            data,
            progress,
            ndim=cls._event_ndim,
            labels=cls._takes_labels,
            weights=weights,
            censored=censored,
            upper=upper,
            truncated=truncated,
        )
        fit._set(_column=name_of(x))
        return fit

    def to_scipy(self) -> Any:
        """The same distribution as a frozen one of `scipy.stats`.

        Examples:
            >>> float(lk.Gamma(2, 3).to_scipy().mean())
            6.0
        """
        from scipy import stats

        return self._to_scipy(stats)

    def natural_parameters(self) -> Floats:
        """`eta` in `logpdf = eta @ sufficient_statistics - log_normalizer + log_carrier`."""
        self._no_exponential_form()

    @classmethod
    def from_natural(cls, eta: object, **known: object) -> Self:
        """The member with these natural parameters, and those in `known` that the form holds."""
        cls._no_exponential_form()

    def sufficient_statistics(self, x: object) -> Floats:
        """The statistics of each observation, along a last axis."""
        self._no_exponential_form()

    def expected_statistics(self) -> Floats:
        """The mean of the sufficient statistics: the gradient of the log-normaliser."""
        self._no_exponential_form()

    def log_normalizer(self) -> Values:
        """The log of the constant that makes the density integrate to 1."""
        self._no_exponential_form()

    def log_carrier(self, x: object) -> Values:
        """The part of `logpdf` that is free of the natural parameters."""
        self._no_exponential_form()

    def summary(self) -> Report:
        return Report(repr(self))

    def __repr__(self) -> str:
        def shown(value: Values) -> str:
            number: Any = {"float_kind": "{:.6g}".format}
            text = np.array2string(
                np.asarray(value), separator=", ", threshold=12, formatter=number
            )
            return " ".join(text.split())

        listed = ", ".join(f"{name}={shown(value)}" for name, value in self.params.items())
        return f"{type(self).__name__}({listed})"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(
            np.array_equal(self._parameter(name), other._parameter(name)) for name in self._domains
        )

    def __hash__(self) -> int:
        return hash(
            (type(self), *((self._parameter(name) + 0.0).tobytes() for name in self._domains))
        )

    def _parameter(self, name: str) -> Values:
        return getattr(self, _STORED_AS.get(name, name))

    def _property(self, formula: Callable[[], Values], ndim: int | None = None) -> Values:
        """`formula()` for each member, whose last `ndim` axes are its own."""
        with np.errstate(all="ignore"):
            value = np.asarray(formula(), dtype=float)
        if not (self._batch or value.ndim):
            return value[()]
        own = value.shape[value.ndim - (self._event_ndim if ndim is None else ndim) :]
        return expanded(value, self._batch + own).copy()[()]

    def _take(self, shape: tuple[int, ...], index: Any) -> Self:
        """The members at `index`, once the parameters are broadcast to `shape`."""
        if not self._batch:
            return self
        values = (self._parameter(name) for name in self._domains)
        return type(self)(
            *(
                np.broadcast_to(value, shape + value.shape[value.ndim - own :])[index]
                for value, own in zip(values, self._own_axes(), strict=True)
            )
        )

    def _own_axes(self) -> tuple[int, ...]:
        """How many axes each parameter of one member has."""
        return (0,) * len(self._domains)

    def _each(self, formula: Callable[[Self], Values]) -> Values:
        """`formula` of one member at a time."""
        results = np.array([formula(self._take(self._batch, i)) for i in np.ndindex(self._batch)])
        return results.reshape(self._batch + results.shape[1:])

    def _against(self, shape: tuple[int, ...], name: str = "x") -> tuple[int, ...]:
        if shape == self._batch or not (shape and self._batch):
            return shape or self._batch
        try:
            return np.broadcast_shapes(shape, self._batch)
        except ValueError as error:
            raise InputError(
                f"{name} has shape {shape}, which does not broadcast with the parameters' "
                f"{self._batch}."
            ) from error

    def _require_single(self, purpose: str) -> None:
        if self._batch:
            raise InputError(
                f"{purpose} needs one distribution, but the parameters have shape {self._batch}. "
                "Take them one at a time."
            )

    def _checked_derivatives(self, x: object, weights: object) -> Derivatives:
        self._require_single("A derivative of the log-likelihood")
        values = self._as_values(x)
        if values.ndim == self._event_ndim:
            values = values[None]
        require_aligned(x=x, weights=weights)
        with np.errstate(all="ignore"):
            score, information = self._derivatives(as_batch(values, weights, ndim=self._event_ndim))
        if np.isnan(score).any():
            raise InputError(
                f"{self!r} is on the edge of its parameter space, where there is no score."
            )
        return score, np.errstate(all="ignore")(information)

    def _as_values(self, x: object) -> Array:
        return as_numbers(x, "x")

    def _in_support(self, x: Array) -> Values:
        """Whether each observation is possible under some member like this one."""
        raise NotImplementedError

    def _require_support(self, batch: Batch) -> None:
        """Raise at the first row that has weight and cannot be used."""
        x, weights = batch.x, batch.weights
        used = np.ones(len(x), bool) if weights is None else check_weights(weights, "weights") > 0
        if batch.upper is not None or batch.truncated is not None:
            require_ordered_limits(batch, used)
        lower, upper = batch.limits()
        with np.errstate(all="ignore"):
            bad = ~self._in_support(x)
            if not self._event_ndim and (wide := lower < upper).any():
                bounded = self._can_lie_between(lower, upper)
                possible: Values = np.where(
                    upper < np.inf, bounded, self._can_censor(lower) | (lower == -np.inf)
                )
                bad = np.where(wide, ~possible, bad)
        if (bad := (bad.T & used).T).any():
            row = np.unravel_index(np.argmax(bad), bad.shape)[0]
            where = ""
            if self._event_ndim or not lower[row] < upper[row]:
                require_finite(np.where(bad, x, 0.0), "x")
            elif upper[row] < np.inf:
                where = f" and {first_cell('upper', upper, bad)}, with no such value between them"
            else:
                where = ", censored where it is not such a value or no greater one is possible"
            raise InputError(
                f"{type(self).__name__} needs {self._support_words}, but {first_cell('x', x, bad)}"
                f"{where}. {self._remedy}"
            )
        if batch.truncated is not None:
            bad = used & (upper == batch.truncated) & self._has_mass_at(upper)
            if bad.any():
                raise InputError(
                    f"A value can only be observed above truncated, but {first_cell('x', x, bad)} "
                    "and so is its limit. For counts that start at 1, give truncated=0."
                )

    def _has_mass_at(self, x: Array) -> Values:
        return self.discrete

    def _can_lie_between(self, lower: Array, upper: Array) -> Values:
        raise NotImplementedError

    def _can_censor(self, x: Array) -> Values:
        return self._in_support(x)

    @classmethod
    def _no_exponential_form(cls) -> NoReturn:
        raise InputError(
            f"{cls.__name__} is not an exponential family, so it has no natural parameters or "
            "sufficient statistics. Use logpdf, score and fit, which do not need them."
        )

    @classmethod
    def _lacks(cls, what: str) -> NoReturn:
        raise InputError(f"{cls.__name__} has no {what}.")

    @classmethod
    def _fit(cls, rows: Rows, fixed: Mapping[str, Any] | None) -> DistributionFit[Self]:
        cls._lacks("fit of its own; use lk.mle on its loglik")

    def _derivatives(self, batch: Batch) -> Derivatives:
        self._lacks("score or information")

    def _information(self) -> Values:
        self._lacks("score or information")

    def _to_scipy(self, stats: Any) -> Any:
        self._lacks("counterpart in SciPy")

    def _mode(self) -> Values:
        self._lacks("formula for its mode")

    def _entropy(self) -> Values:
        self._lacks("formula for its entropy")

    def _divergence(self, other: Self) -> Values:
        """The Kullback-Leibler divergence to `other` in closed form, or NaN where there is none."""
        return np.nan

    def _mean(self) -> Values:
        raise NotImplementedError

    def _var(self) -> Values:
        raise NotImplementedError

    def _sample(self, rng: Generator, shape: tuple[int, ...]) -> Values:
        raise NotImplementedError
