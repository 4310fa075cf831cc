"""Choosing among learners by their loss on new rows."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from likely.data.labels import in_order
from likely.errors import ConvergenceError, InputError, check_choice, listing, suggestion
from likely.learning.losses import LossLike
from likely.learning.scoring import LossChanged
from likely.learning.task import Learner
from likely.learning.trials import Trials
from likely.learning.validation import Validation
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
    """

    best: Any
    model: Any
    _results: dict[Any, Validation]
    _columns: dict[str, list[Any]]
    _facts: dict[str, object]

    plot = plotted_by("validation_curve")

    def __init__(self, trials: Trials, learners: Mapping[Any, Learner], rule: str) -> None:
        found = _validate_all(trials, learners)
        results = dict(sorted(found.items(), key=lambda item: item[1].test_loss))
        best, lowest = next(iter(results.items()))
        if np.isinf(lowest.test_loss):
            raise InputError(
                f"Every learner has an infinite test loss. For {best!r}: {lowest._notes[-1]}"
            )
        if rule == "one_se":
            near = [
                n for n, r in results.items() if r.test_loss - lowest.test_loss <= lowest.test_se
            ]
            best = max(near or [best], key=lambda name: results[name].train_loss)
        members = ("train_loss", "test_loss", "test_se")
        columns = {member: [getattr(r, member) for r in results.values()] for member in members}
        excess = [trials.mean(result.losses - lowest.losses) for result in results.values()]
        columns["excess"], columns["excess_se"] = map(list, zip(*excess, strict=True))
        columns["verdict"] = [
            "best" if name == best else _side(result, results[best])
            for name, result in results.items()
        ]
        self._set(
            best=best,
            model=trials.task.fit(learners[best]),
            _results=results,
            _columns=columns,
            _facts=trials.facts(),
        )

    @property
    def ranking(self) -> list[Any]:
        """The names, from the lowest test loss up."""
        return list(self._results)

    @property
    def verdicts(self) -> dict[Any, str]:
        """By name: "underfit", "best" or "overfit"."""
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
        return Report("Model selection", facts, self.ranking, self._columns, notes)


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


def _side(other: Validation, best: Validation) -> str:
    """A learner that loses on new rows is too stiff if it also loses on the training rows."""
    return "underfit" if other.train_loss > best.train_loss else "overfit"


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
    """Rank learners by their loss on new rows, and mark each as underfit, best or overfit.

    The other arguments are those of `validate`.

    Args:
        learners: A dict by name, or a list. In a list a formula is its own name, and any other
            learner is named by its position.
        rule: "min" chooses the lowest test loss. "one_se" chooses, from the learners within a
            standard error of that, the one that follows its training rows least closely.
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
