"""The parts of a learner's squared error: squared bias, variance and noise."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from likely._types import Floats, Indices
from likely.arguments import as_count
from likely.data.arrays import as_numbers, as_vector, require_finite, to_numpy
from likely.data.design.model import OFFSETS, WEIGHTS
from likely.distributions.base import Distribution
from likely.distributions.families.location import Normal
from likely.errors import InputError
from likely.learning.fallbacks import Fallbacks
from likely.learning.losses import positions
from likely.learning.observations import Part
from likely.learning.scoring import classes_of
from likely.learning.subsets import count_rows, indexable, take, without
from likely.learning.task import Learner, Task
from likely.randomness import Generator, Seed, generator
from likely.regression.base import RegressionFit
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
    """By batch, point and class: the count, sum and sum of squares of the prediction errors."""

    def __init__(self, points: int, width: int = 1) -> None:
        batches = min(max(_MOST_SUMS // max(points * width, 1), 4), _BATCHES)
        self._sums = np.zeros((batches, 3, points, width))
        self._repeats = 0

    def add(self, errors: Floats, points: Indices | slice = slice(None)) -> None:
        if not np.abs(errors).max(initial=0) < _LARGEST:
            raise InputError("A prediction is off by more than 1e140. Rescale the response.")
        count, total, squares = self._sums[self._repeats % len(self._sums)]
        errors = errors.reshape(len(errors), count.shape[1])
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
        return (np.square(total / count) - variance / count).sum(axis=1), variance.sum(axis=1)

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

    Examples:
        >>> data = {"x": np.arange(40.0), "y": np.cos(np.arange(40))}
        >>> lk.bias_variance("y ~ x", data, repeats=20, rng=0).identifiable
        ('variance', 'total', 'bias_and_noise')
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
    cannot tell bias from noise, so those come as one sum unless `noise` is given. The error
    of a classifier is half the squared distance between class indicators, so the total for one
    that predicts labels is its misclassification rate.

    Args:
        learner: As for `validate`, with `y` and the `options`.
        X: The training features. With `truth`, a function `rng -> X` draws them anew each time.
        truth: A function from features to the true mean response.
        noise: The standard deviation of the response about its mean. With `truth` it may also be
            a distribution of errors, or a function from the means to a distribution of the
            responses, such as `lk.Poisson`.
        at: With `truth`, the features at which to predict. By default, `X` or one draw of it.
        repeats: How many training sets to fit.
        rng: A seed or a generator.

    Returns:
        The parts, averaged over the points, with their Monte Carlo errors.

    Examples:
        >>> x = np.linspace(-1, 1, 50)
        >>> parts = lk.bias_variance(lk.lm, x, truth=np.square, noise=0.5, rng=0)
        >>> print(f"{parts.squared_bias:.2f} {parts.variance:.2f} {parts.noise:.2f}")
        0.10 0.01 0.25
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
        shift, errors = self._distribution(X)
        if np.isnan(errors.mean()).any():
            raise InputError(f"noise has no mean, so there is no bias to measure: {errors!r}.")
        return shift + self._size * errors.mean(), self._size**2 * errors.var() + 0 * shift

    def draw(self, X: Any, rng: Generator) -> Floats:
        shift, errors = self._distribution(X)
        return np.asarray(shift + self._size * errors.sample(len(shift), rng))

    def _distribution(self, X: Any) -> tuple[Floats, Distribution]:
        means = _per_row(self._truth(X), count_rows(X, "X"), "truth(X)")
        if isinstance(self._noise, Distribution):
            return means, self._noise
        given = self._noise(means)
        if not isinstance(given, Distribution):
            raise InputError(f"noise(means) must give a distribution, but it gave {given!r:.60}.")
        return 0 * means, given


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

    own = at is None
    at = features() if at is None else indexable(at, "at")
    means, noise = process.moments(at)
    errors, fallbacks, points = _Errors(len(means)), Fallbacks(), np.arange(len(means))
    for _ in range(repeats):
        drawn, settings = _repeated(learner, features(), options)
        model = Task([learner], drawn, process.draw(drawn, rng), settings).fit(learner)
        errors.add(
            _per_row(fallbacks.predict(model, at, points), len(means), "The prediction") - means
        )
    weights = None
    if own and options.get("frequencies") is not None:
        task = Task([learner], at, means, options)
        weights = np.bincount(task.kept, task.copies, len(means)).astype(float)
    return BiasVariance(errors, noise, True, fallbacks.notes(), weights)


def _repeated(learner: Learner, X: Any, options: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The features and options with a row for each observation, since each draws its own noise."""
    settings = dict(options)
    if options.get("frequencies") is None:
        return X, settings
    task = Task([learner], X, np.zeros(count_rows(X, "X")), options)
    rows = task.kept[task.repeated(Part(np.arange(len(task)), task.copies), "with truth=")]
    for role in (*WEIGHTS, *OFFSETS):
        if not isinstance(settings.get(role), str | None):
            settings[role] = to_numpy(settings[role], role)[rows]
    if isinstance(name := settings.pop("frequencies"), str):
        X = without(X, [name])
    return take(X, rows), settings


def _resample(task: Task, rng: Generator) -> tuple[Part, Indices]:
    """A bootstrap sample of the observations, and the rows that it leaves out."""
    rows, copies = len(task), task.copies
    if copies is None:
        times = np.bincount(rng.integers(rows, size=rows), minlength=rows)
        return Part(np.arange(rows).repeat(times)), np.flatnonzero(times == 0)
    times = rng.multinomial(copies.sum(), copies / copies.sum())
    # The copies of a row are alike, so it is enough to follow the first of them.
    return Part.counted(times), np.flatnonzero(rng.binomial(times, 1 / copies) == 0)


def _errors_of(task: Task, model: Any, prediction: Any, rows: Indices) -> Floats:
    """The prediction less the response. For a classifier, both are rows of class probabilities."""
    classes, glm = classes_of(model), isinstance(model, RegressionFit)
    labelled = classes is not None or (task.is_categorical and not glm)
    predicted = to_numpy(prediction, "The prediction")
    # One number a row is a regression's mean, or the probability of the second of two classes.
    if not labelled or (
        predicted.ndim == 1 and (glm or (classes is None and predicted.dtype.kind == "f"))
    ):
        y = as_vector(task.numbers_for(model), "y")
        return _per_row(prediction, len(rows), "The prediction") - y[rows]
    codes, levels = task.labels
    errors, each = np.zeros((len(rows), len(levels))), np.arange(len(rows))
    if predicted.ndim == 2:
        known = levels if classes is None else np.array(list(classes), dtype=object)
        errors[:, positions(known, levels, 0, "The class")] = as_numbers(predicted, "p")
        require_finite(errors, "The prediction")
    else:
        errors[each, positions(predicted, levels, 0, "The prediction")] = 1
    errors[each, codes[rows]] -= 1
    return errors / math.sqrt(2)


def _bootstrap(
    learner: Learner, task: Task, noise: float, repeats: int, rng: Generator
) -> BiasVariance:
    rows, X = len(task), task.inputs(learner)
    everything = Part(np.arange(rows), task.copies)
    if everything.size < 2:
        raise InputError(f"The bootstrap needs two rows at least, but X has {rows}.")
    errors, fallbacks, width = None, Fallbacks(), 1
    for _ in range(repeats):
        train, test = _resample(task, rng)
        if not len(test):
            continue
        try:
            model = task.fit(learner, train)
            predict = partial(fallbacks.predict, model, rows=test)
            prediction = fallbacks.apply(predict, model, X, train, test)
        except Exception as error:
            raise task.blame(learner, error, "in a bootstrap sample") from error.__cause__
        found = _errors_of(task, model, prediction, test)
        width = found.size // len(test)
        errors = errors or _Errors(rows, width)
        errors.add(found, test)
    notes = [
        "Only the variance and the sum of squared bias and noise are identifiable from data. "
        "If the standard deviation of the noise is known, noise= splits the sum."
        if math.isnan(noise)
        else "The squared bias is what remains of the error after the variance and the given noise."
    ]
    if width > 1:
        notes.append(
            "The error is half the squared distance between class indicators: 1 for a wrong label."
        )
    return BiasVariance(
        errors or _Errors(rows),
        noise,
        False,
        notes + fallbacks.notes(),
        task.weights_of(everything),
    )
