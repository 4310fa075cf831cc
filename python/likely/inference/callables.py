"""Tails of a statistic that is a Python function."""

from collections.abc import Callable
from typing import Any

import numpy as np

from likely._native import core
from likely._types import Array, Floats, Indices
from likely.arguments import takes_axis
from likely.errors import InputError
from likely.inference.arrangements import Arrangements
from likely.inference.rounding import EPSILON, Scaled, norm

#: Values in a batch of arrangements, which should stay in the cache.
_BATCH = 1 << 16
#: Arrangements that set the scale on which ties are judged.
_PILOT = 200


class UserStatistic:
    """`function` of the samples that `samples_of(places)` gives for rows of places.

    A function of vectors that takes `axis` gets a batch at a time.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        samples_of: Callable[[Indices], list[Array]],
        units: Arrangements,
        data: Scaled,
    ) -> None:
        self._function, self._samples_of, self._units = function, samples_of, units
        self._rows = max(_BATCH // data.values.size, 1)
        self._batched = data.values.size == len(units.order) and takes_axis(function)
        self.observed = float(self._evaluate(np.arange(len(units.order))[None], "the data")[0])
        # Rounding grows with the distance of the data from 0, in units of their spread.
        spread = float(data.values.std())
        self._blur = 8 * data.noise * norm(data.values) / spread if spread else 0.0

    def tally(self, draws: int, seed: int, kept: Floats) -> tuple[int, int]:
        """How many arrangements give at most the observed value, and how many at least.

        `kept` receives the values of the first few.
        """
        places = np.empty((self._rows, len(self._units.order)), dtype=np.intp)
        waiting: list[Floats] = []
        error: float | None = None
        at_most = at_least = done = 0

        def count() -> None:
            nonlocal error, at_most, at_least, done
            values = np.concatenate(waiting)
            waiting.clear()
            kept[done : done + len(values)] = values[: max(len(kept) - done, 0)]
            done += len(values)
            error = self._tie_width(values[:_PILOT]) if error is None else error
            at_most += int(np.count_nonzero(values <= self.observed + error))
            at_least += int(np.count_nonzero(values >= self.observed - error))

        def flush(filled: int) -> None:
            waiting.append(self._evaluate(places[:filled], "a rearrangement of the data"))
            if len(waiting) * self._rows >= _PILOT:
                count()

        core.resampling.list_arrangements(self._units.runs, places, flush, draws, seed)
        if waiting:
            count()
        return at_most, at_least

    def _tie_width(self, pilot: Floats) -> float:
        if not np.isfinite(self.observed):
            return 0.0
        deviations = np.sort(np.abs(pilot[np.isfinite(pilot)] - self.observed))
        spread = float(deviations[len(deviations) * 9 // 10]) if len(deviations) else 0.0
        return spread * min(max(self._blur, 1e-11), 1e-3) + 16 * EPSILON * abs(self.observed)

    def _evaluate(self, places: Indices, source: str) -> Floats:
        samples = self._samples_of(places)
        if self._batched:
            answers = _statistic_of(self._function(*samples, axis=-1))
        else:
            answers = [_statistic_of(self._function(*row)) for row in zip(*samples, strict=True)]
        try:
            values = np.asarray(answers, dtype=np.float64).reshape(len(places))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"statistic must return one number, but on {source} it gave {answers!r:.80}."
            ) from error
        if np.isnan(values).any():
            raise InputError(
                f"statistic gave NaN on {source}. Make it return a number for any arrangement."
            )
        return values


def _statistic_of(answer: Any) -> Any:
    """The number itself, or the statistic of a test result such as SciPy's."""
    return getattr(answer, "statistic", answer)
