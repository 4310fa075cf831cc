"""The sampling distribution of an estimator, against the Cramér-Rao bound."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from likely._types import Floats
from likely.arguments import as_count, takes_axis
from likely.data.arrays import as_numbers
from likely.data.memory import require_memory
from likely.distributions.base import Distribution
from likely.distributions.families.categories import Categorical
from likely.distributions.fitting.result import DistributionFit
from likely.distributions.parameters import indexed
from likely.errors import InputError, listing, suggestion
from likely.randomness import Generator, Seed, generator
from likely.results.figures import plotted_by
from likely.results.fit import Fit, NamedValues
from likely.results.report import Report, Result

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = ("truth", "mean", "bias", "bias_se", "variance", "mse", "cramer_rao", "efficiency")
#: Values drawn at a time.
_BATCH = 1 << 16


class SamplingDistribution(Result):
    """An estimator over many samples. Members are numbers for one target, and arrays for several.

    Attributes:
        estimates: One for each sample.
        bias_se: The Monte Carlo error of `bias`.
        cramer_rao: The least variance that an unbiased estimator can have. NaN where the target is
            a plain number or the distribution has no Fisher information.
        efficiency: `cramer_rao / variance`. It can pass 1 for a biased estimator.

    Examples:
        >>> mean = lk.sampling_distribution(np.mean, lk.Poisson(3), 10, repeats=500, rng=0)
        >>> mean.estimates.shape, round(mean.cramer_rao, 2)
        ((500,), 0.3)
    """

    names: tuple[str, ...]
    estimates: Floats
    truth: float | Floats
    mean: float | Floats
    bias: float | Floats
    bias_se: float | Floats
    variance: float | Floats
    mse: float | Floats
    cramer_rao: float | Floats
    efficiency: float | Floats
    _facts: dict[str, object]

    plot = plotted_by("sampling_distribution")

    def __init__(
        self,
        names: list[str],
        estimates: Floats,
        truth: Floats,
        bound: Floats,
        facts: dict[str, object],
    ) -> None:
        with np.errstate(all="ignore"):
            mean, variance = estimates.mean(axis=0), estimates.var(axis=0, ddof=1)
            error, mse = (
                np.sqrt(variance / len(estimates)),
                np.square(estimates - truth).mean(axis=0),
            )
            columns = truth, mean, mean - truth, error, variance, mse, bound, bound / variance
        one = len(names) == 1
        self._set(
            names=tuple(names),
            estimates=estimates[:, 0] if one else estimates,
            **{n: float(c[0]) if one else c for n, c in zip(_COLUMNS, columns, strict=True)},
            _facts=facts,
        )

    def table(self) -> "pd.DataFrame":
        """A row for each of `names`."""
        import pandas as pd

        return pd.DataFrame(self._columns(), index=list(self.names))

    def summary(self) -> Report:
        notes = []
        if np.any(np.abs(self.bias) > 4 * self.bias_se):
            notes.append("The estimator is biased, and the bound holds only for unbiased ones.")
        if not np.isfinite(self.estimates).all():
            notes.append("Some estimates are infinite, so the estimator has no finite moments.")
        return Report("Sampling distribution", self._facts, self.names, self._columns(), notes)

    def _columns(self) -> dict[str, Floats]:
        return {name: np.atleast_1d(getattr(self, name)) for name in _COLUMNS}


def sampling_distribution(
    estimator: Callable[..., Any],
    distribution: Distribution,
    n: int,
    target: str | float | Callable[[Mapping[str, float]], float] | None = None,
    *,
    known: Collection[str] = (),
    repeats: int = 10_000,
    rng: Seed = None,
) -> SamplingDistribution:
    """Apply an estimator to many samples of `n` draws, for its bias, variance and efficiency.

    Args:
        estimator: A function of a sample that returns a number, an array or a fit, such as
            `np.median` or `lk.Gamma.fit`. One that takes `axis` gets many samples at once.
        distribution: What the samples are drawn from.
        n: The size of each sample.
        target: What it estimates: a parameter's name, a function `g({name: value})`, or just a
            number. A vector or matrix is named whole, as "loc", or by entry, as "loc[0]". By
            default, the parameters in order. Another family's have no truth.
        known: The parameters that the estimator is told, which lowers the bound.
        repeats: How many samples to draw.
        rng: A seed or a generator.

    Returns:
        The estimates, with their bias, variance, mean squared error and Cramér-Rao bound.

    Examples:
        >>> median = lk.sampling_distribution(np.median, lk.Normal(0, 1), 101, "loc", rng=0)
        >>> round(median.efficiency, 1)
        0.6
    """
    if not isinstance(distribution, Distribution):
        raise InputError(f"distribution must be one such as lk.Normal(0, 1), not {distribution!r}.")
    if not callable(estimator):
        raise InputError(f"estimator must be a function of a sample, but it is {estimator!r:.60}.")
    distribution._require_single("A sampling distribution")
    n, repeats = as_count(n, "n"), as_count(repeats, "repeats", least=2)
    values = _parameter_values(distribution)
    require_memory(16 * (n + repeats), "The samples and their estimates", "Lower n or repeats.")
    if not (isinstance(target, str | Real | None) or callable(target)):
        raise InputError(f"target must be a name, a number or a function, not {target!r:.60}.")
    known = [known] if isinstance(known, str) or not isinstance(known, Iterable) else list(known)
    allowed = [*values, *distribution.params]
    for name in [*known, *([target] if isinstance(target, str) else [])]:
        if not (isinstance(name, str) and name in allowed):
            raise InputError(
                f"{distribution!r} has no parameter {name!r}. {suggestion(name, allowed)}"
            )

    estimates, fit = _simulate(estimator, distribution, n, repeats, generator(rng), target)
    fitted = [] if fit is None else list(_estimates_of(fit, distribution))
    foreign = _is_foreign(fit, distribution)
    free = [name for name in distribution.free_parameters if not {name, _whole(name)} & {*known}]
    free = [name for name in free if name in fitted] if fitted and not foreign else free
    covariance = _inverse_information(distribution, free) / n
    if isinstance(target, str) and target not in values:
        names, truth, gradients = _entries(distribution, target, free)
    elif target is None or isinstance(target, str):
        names = [target] if target else fitted or free
        shared = {} if foreign and target is None else values
        truth = np.array([shared.get(name, math.nan) for name in names])
        gradients = np.array([[name == other for other in free] for name in names], dtype=float)
        gradients[np.isnan(truth)] = math.nan
    elif isinstance(target, Real):
        names, truth = ["target"], np.array([float(target)])
        gradients = np.full((1, max(len(free), 1)), np.nan)
    else:
        names, point = ["target"], NamedValues(values)
        truth, spreads = np.array([float(target(point))]), np.sqrt(covariance.diagonal())
        slopes = [point.slope(target, *pair) for pair in zip(free, spreads.tolist(), strict=True)]
        gradients = np.array([slopes])
    if estimates.shape[1] != len(names):
        raise InputError(
            f"estimator gives {estimates.shape[1]} value(s), but the targets are {listing(names)}. "
            "Say what it estimates with target=."
        )
    bound = np.full(len(names), np.nan)
    if free:
        bound = np.einsum("ti,ij,tj->t", gradients, covariance, gradients)
    facts = {"distribution": repr(distribution), "n": n, "repeats": repeats}
    return SamplingDistribution(names, estimates, truth, bound, facts)


def _parameter_values(distribution: Distribution) -> dict[str, float]:
    """The scalar parameters, and the free entries of the others under names such as `p[0]`."""
    params = distribution.params
    values = {name: float(value) for name, value in params.items() if np.ndim(value) == 0}
    for name in distribution.free_parameters:
        if name not in values:
            whole, _, place = name.partition("[")
            values[name] = float(params[whole][tuple(map(int, re.findall(r"\d+", place)))])
    return values


def _whole(name: str) -> str:
    """The parameter that holds an entry such as `loc[0]`."""
    return name.partition("[")[0]


def _entries(
    distribution: Distribution, parameter: str, free: list[str]
) -> tuple[list[str], Floats, Floats]:
    """Of a vector or matrix: the entries' names, values, and gradients in the free parameters."""
    value = np.asarray(distribution.params[parameter], dtype=float)
    places = {
        tuple(map(int, re.findall(r"\d+", name.partition("[")[2]))): name
        for name in distribution.free_parameters
        if _whole(name) == parameter
    }
    names, gradients = [], []
    for index in np.ndindex(value.shape):
        names.append(places.get(index, f"{parameter}[{','.join(map(str, index))}]"))
        if own := places.get(index) or places.get(index[::-1]):
            gradients.append([float(name == own) for name in free])
        else:
            # The last of some probabilities is 1 less the others.
            gradients.append([-float(_whole(name) == parameter) for name in free])
    return names, value.ravel(), np.array(gradients)


def _inverse_information(distribution: Distribution, free: list[str]) -> Floats:
    """Of one observation, when only the `free` parameters are unknown."""
    used = [distribution.free_parameters.index(name) for name in free]
    try:
        information = distribution.fisher_information()[np.ix_(used, used)]
        with np.errstate(all="ignore"):
            units = np.sqrt(np.outer(information.diagonal(), information.diagonal()))
            return np.asarray(np.linalg.inv(information / units) / units)
    except (InputError, np.linalg.LinAlgError):
        return np.full((len(free), len(free)), np.nan)


def _is_foreign(fit: Fit | None, distribution: Distribution) -> bool:
    """Whether it is of another family, whose parameters may share names but not meanings."""
    return isinstance(fit, DistributionFit) and not (
        isinstance(distribution, fit._family) or issubclass(fit._family, type(distribution))
    )


def _estimates_of(fit: Fit, distribution: Distribution) -> dict[str, float]:
    if isinstance(distribution, Categorical) and getattr(fit, "_family", None) is Categorical:
        # A fit knows nothing of last categories that its sample lacks.
        own: Any = fit
        shares = dict.fromkeys(indexed("p", len(distribution.p)), 0.0)
        shares.update(zip(list(shares), own.dist.p.tolist(), strict=False))
        return dict([pair for pair in shares.items() if pair[0] not in own.fixed][:-1])
    return dict(zip(fit.names, fit.coef.tolist(), strict=True))


def _simulate(
    estimator: Callable[..., Any],
    distribution: Distribution,
    n: int,
    repeats: int,
    rng: Generator,
    target: Any,
) -> tuple[Floats, Fit | None]:
    """A row of estimates for each sample, and the last fit if the estimator gives fits."""
    fit, truth = None, _parameter_values(distribution)

    def estimate(sample: Floats) -> Any:
        nonlocal fit
        answer = estimator(sample)
        if not isinstance(answer, Fit):
            return answer
        fit, found = answer, _estimates_of(answer, distribution)
        if target is None or isinstance(target, Real):
            return list(found.values())
        found |= getattr(fit, "fixed", {})
        if isinstance(target, str):
            if target not in truth and isinstance(fit, DistributionFit):
                whole = np.ravel(NamedValues(fit.dist.params)[target])
                # A fit knows nothing of last categories that its sample lacks.
                return np.pad(whole, (0, max(np.size(distribution.params[target]) - len(whole), 0)))
            return NamedValues(found)[target]
        # Another family's fit must supply every value itself.
        known = {} if _is_foreign(fit, distribution) else truth
        return target(NamedValues(known | found))

    batched, step, parts = takes_axis(estimator), max(_BATCH // n, 1), []
    for done in range(0, repeats, step):
        samples = distribution.sample((min(step, repeats - done), n), rng)
        answers = estimator(samples, axis=1) if batched else [estimate(one) for one in samples]
        part = as_numbers(answers, "The result of estimator")
        if part.shape[:1] != samples.shape[:1]:
            raise InputError(
                "With axis=1, estimator must give an estimate for each row of samples."
            )
        if (undefined := np.isnan(part).reshape(len(part), -1).any(axis=1)).any():
            raise InputError(
                f"estimator gave NaN on the sample {samples[undefined.argmax()]!s:.80}. Make it "
                "return a number for any sample."
            )
        parts.append(part.reshape(len(part), -1))
    return np.concatenate(parts), fit
