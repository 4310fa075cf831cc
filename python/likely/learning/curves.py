"""How a learner's losses change with the number of training rows."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from likely._types import Floats, Indices
from likely.data.arrays import as_numbers, first_cell
from likely.errors import InputError
from likely.learning.assignment import MOST_BINS, draw_copies
from likely.learning.folds import Population
from likely.learning.losses import LossLike
from likely.learning.observations import Part
from likely.learning.task import Learner
from likely.learning.trials import Trials
from likely.randomness import Generator, Seed
from likely.results.figures import plotted_by
from likely.results.report import Report, Result

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = ("train_loss", "train_se", "test_loss", "test_se")
_FEWEST_ROWS = 20
# The samples of a fold take a byte a row. With more folds they are drawn again at each size.
_MOST_KEPT = 32


class LearningCurve(Result):
    """The mean losses, with their standard errors, at each of `sizes` training rows.

    Examples:
        >>> data = {"x": np.arange(60.0), "y": np.cos(np.arange(60))}
        >>> list(lk.learning_curve("y ~ x", data, rng=0).table().columns)
        ['train_loss', 'train_se', 'test_loss', 'test_se']
    """

    sizes: Indices
    train_loss: Floats
    train_se: Floats
    test_loss: Floats
    test_se: Floats
    _facts: dict[str, object]
    _notes: list[str]
    _response: str

    plot = plotted_by("learning_curve")

    def __init__(self, trials: Trials, learner: Learner, sizes: Indices) -> None:
        # Each fold draws its own rows, and its larger samples hold its smaller ones.
        seed = int(trials.rng.integers(2**63))

        def draw() -> Iterator[Callable[[int], Part]]:
            rng, own = np.random.default_rng(seed), trials.population
            nested = _nested_rows if own.copies is None else _nested_copies
            return (nested(own, rng, sizes, split.train) for split in trials.folds)

        kept = list(draw()) if trials.folds.count <= _MOST_KEPT else None
        means, notes = [], []
        for step, size in enumerate(sizes.tolist()):
            losses = trials.run(learner, (sample(step) for sample in kept or draw()))
            se = trials.mean(losses.train, losses.trained).se
            means.append(
                [np.mean([fold[2] for fold in losses.by_fold]), se, *trials.mean(losses.test)]
            )
            notes += [f"At {size:,} rows: {note}" for note in losses.notes()]
        columns = dict(zip(_COLUMNS, np.array(means).T.copy(), strict=True))
        self._set(sizes=sizes, **columns, _facts=trials.facts(), _notes=notes)
        self._set(_response=trials.task.response_name)

    def table(self) -> "pd.DataFrame":
        """A row for each training size."""
        import pandas as pd

        return pd.DataFrame(self._columns(), index=pd.Index(self.sizes, name="size"))

    def summary(self) -> Report:
        return Report("Learning curve", self._facts, list(self.sizes), self._columns(), self._notes)

    def _columns(self) -> dict[str, Floats]:
        return {name: getattr(self, name) for name in _COLUMNS}


def _nested_rows(
    own: Population, rng: Generator, sizes: Indices, train: Part
) -> Callable[[int], Part]:
    """Random samples of each size, which take groups whole and strata in proportion."""
    rows, groups, strata = rng.permutation(train.rows), own.groups, own.strata
    if groups is not None:
        rows = rows[np.argsort(rng.permutation(int(groups.max()) + 1)[groups[rows]], kind="stable")]
    elif strata is not None:
        rows = rows[np.argsort(strata[rows], kind="stable")]
        counts = np.bincount(strata[rows])
        rank = np.arange(len(rows)) - (counts.cumsum() - counts).repeat(counts)
        if len(counts) > MOST_BINS:
            # So many strata cannot all open the sample without crowding out the common ones.
            rank = rank + rng.random(len(counts)).repeat(counts)
        rows = rows[np.argsort(rank / counts.repeat(counts), kind="stable")]
    steps = np.full(len(own.kept), len(sizes), np.min_scalar_type(len(sizes)))
    for step, (start, end) in enumerate(pairwise([0, *sizes])):
        steps[rows[start:end]] = step
    return lambda step: Part(np.flatnonzero(steps <= step))


def _nested_copies(
    own: Population, rng: Generator, sizes: Indices, train: Part
) -> Callable[[int], Part]:
    """The same for rows with frequencies."""
    rows, copies = train
    assert copies is not None
    if own.groups is not None:
        order = np.argsort(rng.permutation(int(own.groups.max()) + 1)[own.groups[rows]])
        before = (copies[order].cumsum() - copies[order])[np.argsort(order)]
        samples = [np.clip(size - before, 0, copies) for size in sizes]
    else:
        strata = None if own.strata is None else own.strata[rows]
        taken, samples = np.zeros_like(copies), []
        if strata is not None and len(present := np.unique(strata)) <= min(MOST_BINS, sizes[0]):
            for stratum in present:
                taken += draw_copies(copies * (strata == stratum), 1, None, rng)
        for size in sizes.tolist():
            more = int(np.clip(size, taken.sum(), train.size) - taken.sum())
            samples.append(taken := taken + draw_copies(copies - taken, more, strata, rng))
    return lambda step: Part(rows[samples[step] > 0], samples[step][samples[step] > 0])


def learning_curve(
    learner: Learner,
    X: Any,
    y: Any = None,
    loss: LossLike = None,
    *,
    sizes: Any = None,
    folds: Any = None,
    holdout: float | None = None,
    stratify: Any = False,
    groups: Any = None,
    rng: Seed = None,
    **options: Any,
) -> LearningCurve:
    """Validate a learner on ever larger samples of the training rows of each fold.

    The other arguments are those of `validate`.

    Args:
        sizes: Counts of rows, or shares of the most that a fold can train on. By default, six from
            a tenth of that up. With `frequencies`, a row counts as that many.

    Returns:
        The training and test losses at each size.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X, y = rng.normal(size=(300, 5)), rng.normal(size=300)
        >>> lk.learning_curve(lk.lm, X, y, sizes=[15, 60, 240], rng=0).test_loss.round(1)
        array([2. , 1.3, 1.1])
    """
    trials = Trials([learner], X, y, loss, folds, holdout, stratify, groups, rng, options)
    most = min(split.train.size for split in trials.folds)
    if sizes is None:
        wanted = np.geomspace(min(max(most / 10, _FEWEST_ROWS), most), most, 6).round()
    else:
        wanted = as_numbers(sizes, "sizes").ravel()
        if len(wanted) and wanted.min() > 0 and wanted.max() <= 1:
            wanted = np.ceil(wanted * most - 1e-9)
    bad = ~((wanted >= 1) & (wanted <= most) & (wanted == np.floor(wanted)))
    if bad.any() or not len(wanted):
        found = first_cell("sizes", wanted, bad) if len(wanted) else "it is empty"
        raise InputError(f"sizes must be shares, or counts from 1 to {most:,}, but {found}.")
    return LearningCurve(trials, learner, np.unique(wanted).astype(np.intp))
