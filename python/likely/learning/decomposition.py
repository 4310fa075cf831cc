"""The parts of a learner's squared error: squared bias, variance and noise."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from likely._types import Floats, Indices
from likely.arguments import as_count
from likely.data.arrays import as_vector, require_finite
from likely.distributions.base import Distribution
from likely.distributions.families.location import Normal
from likely.errors import InputError
from likely.learning.fallbacks import StandIns
from likely.learning.subsets import count_rows, indexable
from likely.learning.task import Learner, Task
from likely.randomness import Generator, Seed, generator
from likely.results.figures import plotted_by
from likely.results.report import Report, Result

if TYPE_CHECKING:
    import pandas as pd

_PARTS = ("squared_bias", "variance", "noise", "total")
#: The repeats fall into so many batches, for the jackknife, or fewer where memory is at stake.
_BATCHES, _MOST_SUMS = 20, 10_000_000
#: Errors up to this size can be squared and summed.
_LARGEST = 1e140


class _Errors:
    """By batch and point: the count, sum and sum of squares of the prediction errors."""

    def __init__(self, points: int) -> None:
        self._sums = np.zeros((min(max(_MOST_SUMS // max(points, 1), 4), _BATCHES), 3, points))
        self._repeats = 0

    def add(self, errors: Floats, points: Indices | slice = slice(None)) -> None:
        if not np.abs(errors).max(initial=0) < _LARGEST:
            raise InputError("A prediction is off by more than 1e140. Rescale the response.")
        count, total, squares = self._sums[self._repeats % len(self._sums)]
        count[points] += 1
        total[points] += errors
        squares[points] += errors * errors
        self._repeats += 1

    def parts(self, left_out: int | None = None) -> tuple[Floats, Floats]:
        """At each point, unbiased estimates of the squared mean and the variance."""
        count, total, squares = (
            self._total if left_out is None else self._total - self._sums[left_out]
        )
        count = np.where(count > 1, count, np.nan)
        variance = np.maximum(squares - total * total / count, 0) / (count - 1)
        return np.square(total / count) - variance / count, variance

    def close(self) -> list[int]:
        """Ends the adding, and gives the batches that were used."""
        self._total = self._sums.sum(axis=0)
        return list(range(min(self._repeats, len(self._sums))))


class BiasVariance(Result):
    """The expected squared error of a prediction, in parts that are averaged over the points.

    Attributes:
        squared_bias: Corrected for the finite number of repeats, so that a true 0 can come out
            slightly below it. NaN if it cannot be told from the noise.
        total: The expected squared error against a new response.
        identifiable: The names of the parts that are known.
    """

    squared_bias: float
    variance: float
    noise: float
    total: float
    bias_and_noise: float
    identifiable: tuple[str, ...]
    _se: dict[str, float]
    _points: dict[str, Floats]
    _title: str
    _facts: dict[str, object]
    _notes: list[str]

    plot = plotted_by("bias_variance")

    def __init__(
        self,
        errors: _Errors,
        noise: Floats | float,
        against_truth: bool,
        notes: list[str],
        weights: Floats | None = None,
    ) -> None:
        def at_points(left_out: int | None = None) -> dict[str, Floats]:
            squared_mean, variance = errors.parts(left_out)
            noises = noise + 0 * variance
            both = squared_mean + noises if against_truth else squared_mean
            bias = squared_mean if against_truth else squared_mean - noises
            parts = dict(zip(_PARTS, (bias, variance, noises, both + variance), strict=True))
            return parts | {"bias_and_noise": both}

        def averages(points: dict[str, Floats]) -> list[float]:
            seen = ~np.isnan(points["variance"])
            if not seen.any():
                return [math.nan] * len(points)
            own = None if weights is None else weights[seen]
            return [float(np.average(part[seen], weights=own)) for part in points.values()]

        batches = errors.close()
        points = at_points()
        with np.errstate(invalid="ignore", over="ignore"):
            jackknife = np.array([averages(at_points(batch)) for batch in batches])
            se = np.sqrt((len(batches) - 1) * jackknife.var(axis=0))
        means = dict(zip(points, averages(points), strict=True))
        self._set(
            **means,
            identifiable=tuple(name for name in means if not math.isnan(means[name])),
            _se=dict(zip(points, se.tolist(), strict=True)) | {"noise": 0 * means["noise"]},
            _points=points,
            _title=f"Bias and variance {'by simulation' if against_truth else 'by bootstrap'}",
            _facts={"repeats": errors._repeats, "points": len(points["total"])},
            _notes=notes,
        )

    @property
    def mc_error(self) -> dict[str, float]:
        """The standard error of each part that comes from the finite number of repeats."""
        return dict(self._se)

    def table(self) -> "pd.DataFrame":
        """The parts at each point."""
        import pandas as pd

        return pd.DataFrame(self._points)

    def summary(self) -> Report:
        names = _PARTS if "noise" in self.identifiable else ("bias_and_noise", "variance", "total")
        columns = {
            "estimate": [getattr(self, name) for name in names],
            "mc_error": [self._se[name] for name in names],
        }
        return Report(self._title, self._facts, names, columns, self._notes)


def bias_variance(
    learner: Learner,
    X: Any,
    y: Any = None,
    *,
    truth: Callable[[Any], Any] | None = None,
    noise: Any = None,
    at: Any = None,
    repeats: int = 200,
    rng: Seed = None,
    **options: Any,
) -> BiasVariance:
    """Split a learner's expected squared error into squared bias, variance and noise.

    With `truth`, each repeat draws new responses from that process, and every part is known.
    Without it, each repeat fits a bootstrap sample and predicts the rows left out. Data alone
    cannot tell bias from noise, so those come as one sum unless `noise` is given.

    Args:
        learner: As for `validate`, with `y` and the `options`.
        X: The training features. With `truth`, a function `rng -> X` draws them anew each time.
        truth: A function from features to the true mean response.
        noise: The standard deviation of the response about its mean. With `truth` it may also be
            a distribution of errors, or a function from the means to a distribution of the
            responses, such as `lk.Poisson`.
        at: With `truth`, the features at which to predict. By default, `X` or one draw of it.
    """
    source, repeats = generator(rng), as_count(repeats, "repeats", least=2)
    if truth is not None:
        if y is not None:
            raise InputError("Pass y for the bootstrap or truth for a known process, not both.")
        return _simulate(learner, X, _Process(truth, noise), at, repeats, source, options)
    if at is not None or callable(X):
        raise InputError(
            "at= and a function for X need truth=. The bootstrap predicts its own rows."
        )
    variance = math.nan if noise is None else _deviation(noise) ** 2
    return _bootstrap(learner, Task([learner], X, y, options), variance, repeats, source)


def _deviation(noise: Any) -> float:
    if not (isinstance(noise, Real) and 0 <= float(noise) < _LARGEST):
        raise InputError(
            f"noise must be a standard deviation from 0 to 1e140, but it is {noise!r}."
        )
    return float(noise)


def _per_row(values: Any, rows: int, name: str) -> Floats:
    vector = as_vector(np.full(rows, values) if np.ndim(values) == 0 else values, name)
    if len(vector) != rows:
        raise InputError(f"{name} needs a value for each of {rows} rows, but has {len(vector)}.")
    require_finite(vector, name, "It must be a number on every row.")
    return vector


class _Process:
    """How responses arise from features."""

    def __init__(self, truth: Callable[[Any], Any], noise: Any) -> None:
        if not callable(truth):
            raise InputError("truth must be a function from the features to the mean response.")
        self._truth, self._noise, self._size = truth, noise, 1.0
        if not (callable(noise) or isinstance(noise, Distribution)):
            self._noise, self._size = Normal(0, 1), _deviation(noise)

    def moments(self, X: Any) -> tuple[Floats, Floats]:
        """The mean and the variance of the response."""
        shift, law = self._law(X)
        if np.isnan(law.mean()).any():
            raise InputError(f"noise has no mean, so there is no bias to measure: {law!r}.")
        return shift + self._size * law.mean(), self._size**2 * law.var() + 0 * shift

    def draw(self, X: Any, rng: Generator) -> Floats:
        shift, law = self._law(X)
        return np.asarray(shift + self._size * law.sample(len(shift), rng))

    def _law(self, X: Any) -> tuple[Floats, Distribution]:
        means = _per_row(self._truth(X), count_rows(X, "X"), "truth(X)")
        if isinstance(self._noise, Distribution):
            return means, self._noise
        law = self._noise(means)
        if not isinstance(law, Distribution):
            raise InputError(f"noise(means) must give a distribution, but it gave {law!r:.60}.")
        return 0 * means, law


def _simulate(
    learner: Learner,
    X: Any,
    process: _Process,
    at: Any,
    repeats: int,
    rng: Generator,
    options: Mapping[str, Any],
) -> BiasVariance:
    def features() -> Any:
        return indexable(X(rng) if callable(X) else X, "X")

    at = features() if at is None else indexable(at, "at")
    means, noise = process.moments(at)
    errors, stand_ins, points = _Errors(len(means)), StandIns(), np.arange(len(means))
    for _ in range(repeats):
        drawn = features()
        model = Task([learner], drawn, process.draw(drawn, rng), options).fit(learner)
        errors.add(
            _per_row(stand_ins.predict(model, at, points), len(means), "The prediction") - means
        )
    return BiasVariance(errors, noise, True, stand_ins.notes())


def _bootstrap(
    learner: Learner, task: Task, noise: float, repeats: int, rng: Generator
) -> BiasVariance:
    rows, X = len(task), task.inputs(learner)
    if rows < 2:
        raise InputError(f"The bootstrap needs two rows at least, but X has {rows}.")
    errors, stand_ins = _Errors(rows), StandIns()
    for _ in range(repeats):
        times = np.bincount(rng.integers(rows, size=rows), minlength=rows)
        train, test = np.arange(rows).repeat(times), np.flatnonzero(times == 0)
        if not len(test):
            continue
        try:
            model = task.fit(learner, train)
            predict = partial(stand_ins.predict, model, rows=test)
            prediction = stand_ins.apply(predict, model, X, train, test)
        except Exception as error:
            raise task.blame(learner, error, "in a bootstrap sample") from error.__cause__
        y = as_vector(task.numbers_for(model), "y")
        errors.add(_per_row(prediction, len(test), "The prediction") - y[test], test)
    note = (
        "Only the variance and the sum of squared bias and noise are identifiable from data. "
        "If the standard deviation of the noise is known, noise= splits the sum."
        if math.isnan(noise)
        else "The squared bias is what remains of the error after the variance and the given noise."
    )
    return BiasVariance(errors, noise, False, [note, *stand_ins.notes()], task.weights)
