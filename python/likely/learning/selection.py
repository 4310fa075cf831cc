"""Choosing among learners by their loss on new rows."""

import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from likely._types import Floats
from likely.data.labels import in_order
from likely.errors import ConvergenceError, InputError, check_choice, listing, suggestion
from likely.learning.losses import LossLike
from likely.learning.scoring import LossChanged
from likely.learning.task import Learner
from likely.learning.trials import Mean, Trials
from likely.learning.validation import Validation, is_far_below, rounding_loss
from likely.randomness import Seed
from likely.results.figures import plotted_by
from likely.results.report import Report, Result

if TYPE_CHECKING:
    import pandas as pd


class Selection(Result):
    """Learners ranked by their test loss on the same folds. `selection[name]` is a `Validation`.

    Attributes:
        best: The name of the chosen learner.
        model: That learner, fitted to all rows.

    Examples:
        >>> data = {"x": np.arange(30.0), "y": np.arange(30.0) + np.cos(np.arange(30))}
        >>> chosen = lk.select(["y ~ 1", "y ~ x"], data, rng=0)
        >>> chosen.ranking, chosen.model.names
        (['y ~ x', 'y ~ 1'], ['Intercept', 'x'])
    """

    best: Any
    model: Any
    _results: dict[Any, Validation]
    _columns: dict[str, list[Any]]
    _facts: dict[str, object]
    _notes: tuple[str, ...]

    plot = plotted_by("validation_curve")

    def __init__(self, trials: Trials, learners: Mapping[Any, Learner], rule: str) -> None:
        found = _validate_all(trials, learners)
        losses, notes = _comparable(trials, found)
        means = {name: trials.mean(own) for name, own in losses.items()}
        results = {name: found[name] for name in _ranked(trials, found, losses, means)}
        best = first = next(iter(results))
        if math.isinf(means[first].value):
            raise InputError(
                f"Every learner has an infinite test loss. For {best!r}: {found[best]._notes[-1]}"
            )
        if rule == "one_se":
            near = [n for n in results if means[n].value - means[first].value <= means[first].se]
            best = max(near or [best], key=lambda name: results[name].train_loss)

        def verdict(name: Any) -> str:
            own, loses = found[name], _loses(trials, losses[name], losses[first])
            flexible = own.train_loss <= found[best].train_loss
            if loses is None:
                return "overfit" if flexible and own.overfit else "unclear"
            return "tied" if not loses else "overfit" if flexible else "underfit"

        members = ("train_loss", "test_loss", "test_se")
        columns = {member: [getattr(r, member) for r in results.values()] for member in members}
        excess = [trials.mean(losses[name] - losses[first]) for name in results]
        columns["excess"], columns["excess_se"] = map(list, zip(*excess, strict=True))
        columns["verdict"] = ["best" if name == best else verdict(name) for name in results]
        self._set(
            best=best,
            model=trials.task.fit(learners[best]),
            _results=results,
            _columns=columns,
            _facts=trials.facts(),
            _notes=notes,
        )

    @property
    def ranking(self) -> list[Any]:
        """The names, from the lowest test loss up."""
        return list(self._results)

    @property
    def verdicts(self) -> dict[Any, str]:
        """By name: "best", "tied", "underfit", "overfit" or "unclear".

        A learner is tied if its paired difference from the lowest loss is within two standard
        errors. One that loses by more is underfit if it also loses on the training rows. A few
        wild predictions can make a much higher loss insignificant: the learner is then overfit if
        its own validation says so, and otherwise unclear.
        """
        return dict(zip(self._results, self._columns["verdict"], strict=True))

    def __getitem__(self, name: Any) -> Validation:
        if name not in self._results:
            raise InputError(f"No learner is named {name!r}. {suggestion(name, self._results)}")
        return self._results[name]

    def table(self) -> "pd.DataFrame":
        """A row a learner, in rank order. `excess` is its test loss less the lowest."""
        import pandas as pd

        return pd.DataFrame(self._columns, index=pd.Index(self.ranking, tupleize_cols=False))

    def summary(self) -> Report:
        owners: dict[str, list[Any]] = {}
        for name, result in self._results.items():
            for note in result._notes:
                owners.setdefault(note, []).append(name)
        notes = [
            note if len(names) == len(self._results) else f"For {listing(names)}: {note}"
            for note, names in owners.items()
        ]
        facts = {**self._facts, "best": self.best}
        return Report("Model selection", facts, self.ranking, self._columns, [*notes, *self._notes])


def _validate_all(trials: Trials, learners: Mapping[Any, Learner]) -> dict[Any, Validation]:
    found = {}
    for name, learner in learners.items():
        try:
            found[name] = Validation(trials, trials.run(learner))
        except LossChanged:
            return _validate_all(trials, learners)
        except (InputError, ConvergenceError) as error:
            error.args = (f"Learner {name!r}: {error}",)
            raise
        except Exception as error:
            error.add_note(f"The learner was {name!r}.")
            raise
    return found


def _comparable(
    trials: Trials, found: Mapping[Any, Validation]
) -> tuple[dict[Any, Floats], tuple[str, ...]]:
    """The test losses by which learners are compared, and a note if some had to be capped.

    One outcome of probability 0 makes a mean log loss or deviance infinite, however good the other
    predictions are. It is charged as one of probability 1 / n, the least that n observations can
    support, or as the worst row of the best finite learner if that is more.
    """
    losses = {name: result.losses for name, result in found.items()}
    finite = [result for result in found.values() if math.isfinite(result.test_loss)]
    factor = {"log": 1, "deviance": 2}.get(trials.scorer.loss.name)
    if factor is None or len(finite) == len(found):
        return losses, ()
    rivals = [min(finite, key=lambda result: result.test_loss)] if finite else found.values()
    worst = min(result.losses[np.isfinite(result.losses)].max(initial=0) for result in rivals)
    cap = max(factor * math.log(trials.population.all.size), worst)
    for name, result in found.items():
        if math.isinf(result.test_loss):
            losses[name] = np.minimum(result.losses, cap)
    return losses, (
        f"To rank a learner with infinite losses, its loss on each row was capped at {cap:.3g}.",
    )


def _ranked(
    trials: Trials,
    found: Mapping[Any, Validation],
    losses: Mapping[Any, Floats],
    means: Mapping[Any, Mean],
) -> list[Any]:
    """By mean loss, but a capped learner passes the best finite one only by a clear margin."""
    order = sorted(found, key=lambda name: means[name].value)
    for place, name in enumerate(order):
        if math.isfinite(found[name].test_loss):
            clear = [n for n in order[:place] if trials.mean(losses[name] - losses[n]).is_positive]
            return list(dict.fromkeys([*clear, name, *order]))
    return order


def _loses(trials: Trials, own: Floats, lowest: Floats) -> bool | None:
    """Whether the paired difference of the test losses is more than chance or rounding.

    None if it is too large for a tie, but rests on too few rows to be significant.
    """
    high, low = trials.mean(own).value, trials.mean(lowest).value
    if high <= max(low, rounding_loss(trials)) or math.isclose(high, low, rel_tol=1e-9):
        return False

    if math.isinf(high) or trials.mean(own - lowest).is_positive:
        return True
    if not is_far_below(low, high):
        return False
    cap = trials.cap_of(own)
    return trials.mean(np.minimum(own, cap) - np.minimum(lowest, cap)).is_positive or None


def select(
    learners: Mapping[Any, Learner] | Iterable[Learner],
    X: Any,
    y: Any = None,
    loss: LossLike = None,
    *,
    rule: str = "min",
    folds: Any = None,
    holdout: float | None = None,
    stratify: Any = False,
    groups: Any = None,
    rng: Seed = None,
    **options: Any,
) -> Selection:
    """Rank learners by their loss on new rows, and mark each as best, tied, underfit or overfit.

    The other arguments are those of `validate`.

    Args:
        learners: A dict by name, or a list. In a list a formula is its own name, and any other
            learner is named by its position.
        rule: "min" chooses the lowest test loss. "one_se" chooses, from the learners within a
            standard error of that, the simplest: the one with the highest training loss.

    Returns:
        The ranking, each learner's validation, and the best learner fitted to all rows.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> data = {"x": rng.uniform(-2, 2, 100)}
        >>> data["y"] = data["x"] ** 2 + rng.normal(0, 0.5, 100)
        >>> lk.select({d: f"y ~ poly(x, {d})" for d in (1, 2, 3)}, data, rng=0).verdicts
        {2: 'best', 3: 'tied', 1: 'underfit'}
    """
    check_choice("rule", rule, ("min", "one_se"))
    if isinstance(learners, str) or not isinstance(learners, Iterable):
        raise InputError("learners must be a list or a dict of learners. For one, use validate.")
    if not isinstance(learners, Mapping):
        learners = {
            one if isinstance(one, str) else i: one for i, one in enumerate(in_order(learners))
        }
    if not learners:
        raise InputError("learners is empty. Pass at least one.")
    listed = list(learners.values())
    trials = Trials(listed, X, y, loss, folds, holdout, stratify, groups, rng, options)
    return Selection(trials, learners, rule)
