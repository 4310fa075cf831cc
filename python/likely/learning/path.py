"""Penalised GLMs along a path of strengths, and the choice among them by cross-validation."""

import math
from dataclasses import replace
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from likely._native import core
from likely._types import Floats, Indices
from likely.data.arrays import as_numbers
from likely.data.design.model import Batch
from likely.errors import InputError, check_choice
from likely.learning.assignment import binned
from likely.learning.folds import Folds, Population
from likely.learning.observations import Part, copies_of
from likely.randomness import Generator, Seed, generator
from likely.regression.families import Family, choose_family
from likely.regression.maximum import Maximum
from likely.regression.penalised import PenalisedFit, check_l1_ratio, solve_path
from likely.regression.preparation import given_roles, prepare
from likely.regression.rows import MemoryRows, Rows
from likely.results.figures import plotted_by
from likely.results.report import Report, Result

if TYPE_CHECKING:
    import pandas as pd

MOST_PENALTIES = 10_000
# How far a linear predictor may be from its exact value: on the path, and in a fold.
_TOLERANCE, _FOLD_TOLERANCE = 1e-6, 1e-4
_SHOWN, _BLOCKS = 12, 20


class PenaltyPath(Result):
    """Penalised fits from the strongest penalty down. `path[k]` is a `PenalisedFit`.

    Attributes:
        coefs: A row for each penalty, and a column for each of `names`.
        deviances: Of each fit, on the rows that it was fitted to.
        test_loss: The mean deviance on held-out rows at each penalty, or None without `folds`.
        test_se: Its standard error, from the spread between folds.
    """

    penalties: Floats
    l1_ratio: float
    coefs: Floats
    deviances: Floats
    test_loss: Floats | None
    test_se: Floats | None
    _fits: list[PenalisedFit]
    _chosen: int | None
    _split: str | None

    plot = plotted_by("penalty_path", "penalty_loss")

    def __init__(
        self, fits: list[PenalisedFit], scores: tuple[Floats, Floats, str] | None, rule: str
    ) -> None:
        loss, se, split = scores or (None, None, None)
        chosen = None
        if loss is not None and se is not None:
            lowest = int(loss.argmin())
            if loss[lowest] == math.inf:
                raise InputError(
                    "At every penalty some held-out row has a mean that the family does not allow. "
                    "Choose a link that allows any predictor, such as log, or stronger penalties."
                )
            margin = np.nan_to_num(se[lowest]) if rule == "one_se" else 0
            chosen = int(np.argmax(loss <= loss[lowest] + margin))
        self._set(
            penalties=np.array([fit.penalty for fit in fits]),
            l1_ratio=fits[0].l1_ratio,
            coefs=np.array([fit.coef for fit in fits]),
            deviances=np.array([fit.deviance for fit in fits]),
            test_loss=loss,
            test_se=se,
            _fits=fits,
            _chosen=chosen,
            _split=split,
        )

    def __len__(self) -> int:
        return len(self._fits)

    def __getitem__(self, position: int) -> PenalisedFit:
        return self._fits[position]

    @property
    def names(self) -> list[str]:
        """Of the coefficients."""
        return self[0].names

    @property
    def best(self) -> PenalisedFit:
        """The fit to all rows at the penalty that cross-validation chose."""
        if self._chosen is None:
            raise InputError("No penalty was chosen. Pass folds=10 to glm_path to cross-validate.")
        return self[self._chosen]

    def predict(self, *arguments: Any, **options: Any) -> Any:
        """The predictions of `best`."""
        return self.best.predict(*arguments, **options)

    def _columns(self) -> dict[str, Any]:
        columns = {
            "penalty": self.penalties,
            "nonzero": np.count_nonzero(self.coefs, axis=1),
            "deviance": self.deviances,
        }
        if self.test_loss is None:
            return columns
        return columns | {"test_loss": self.test_loss, "test_se": self.test_se}

    def table(self) -> "pd.DataFrame":
        """A row for each penalty."""
        import pandas as pd

        return pd.DataFrame(self._columns())

    def summary(self) -> Report:
        """The printable report, of a dozen penalties and the chosen one."""
        shown = set(np.linspace(0, len(self) - 1, _SHOWN).astype(int).tolist())
        facts: dict[str, object] = {"Penalties": len(self), "L1 ratio": self.l1_ratio}
        notes = []
        if self._chosen is not None:
            shown.add(self._chosen)
            facts |= {"Split": self._split, "Chosen": f"{self._chosen}, {self.best.penalty:.6g}"}
            if self._chosen == len(self) - 1:
                notes.append("The weakest penalty was chosen, so a weaker one may be better still.")
        rows = sorted(shown)
        columns = {name: values[rows] for name, values in self._columns().items()}
        return Report(f"Penalty path: {self[0]._family.describe()}", facts, rows, columns, notes)


def glm_path(
    formula: Any,
    data: Any = None,
    family: str = "gaussian",
    link: str | None = None,
    *,
    l1_ratio: float = 1.0,
    penalties: Any = 100,
    weakest: float | None = None,
    folds: Any = None,
    rule: str = "min",
    stratify: bool = False,
    groups: Any = None,
    rng: Seed = None,
    weights: Any = None,
    frequencies: Any = None,
    trials: Any = None,
    offset: Any = None,
    exposure: Any = None,
    intercept: bool = True,
    power: float | None = None,
    theta: float | None = None,
    missing: str = "raise",
    progress: bool | None = None,
) -> PenaltyPath:
    """Fit the elastic net at many penalties, each fit starting from the last.

    The other arguments are those of `glm`.

    Args:
        l1_ratio: The lasso's share of the penalty; the rest is ridge.
        penalties: The strengths, or their number. A number spaces them evenly in the log, down
            from the least that leaves only the intercept.
        weakest: The last of those as a share of the first: by default 1e-4, or 1e-2 if there are
            more coefficients than rows.
        folds: To cross-validate, as in `validate`: their number, each row's fold, a mask of test
            rows, or a scikit-learn splitter.
        rule: "min" chooses the lowest test loss, and "one_se" the strongest penalty within a
            standard error of it.
        stratify: Whether each fold gets its share of each range of the response.
        groups: Labels of rows that must stay in one fold, as a column's name or an array.
    """
    check_l1_ratio(l1_ratio)
    check_choice("rule", rule, ("min", "one_se"))
    if folds is None and (stratify or groups is not None):
        raise InputError("stratify= and groups= shape the folds, so they need folds= too.")
    given = given_roles(
        weights=weights, frequencies=frequencies, offset=offset, trials=trials, exposure=exposure
    )
    reserved = [name for name in (folds, groups) if isinstance(name, str)]
    chosen = choose_family(family, link, power, theta)
    with prepare(
        formula, data, chosen, given, intercept, missing, progress, True, reserved
    ) as prepared:
        rows, chosen = prepared.rows(), prepared.family
        rows.model.require_one_response()
        if folds is not None and not isinstance(rows, MemoryRows):
            raise InputError("Cross-validation needs the data in memory. Pass a sample of them.")
        strengths, relative = _strengths(penalties, weakest, prepared.table.rows, rows)
        strengths, found = solve_path(rows, chosen, strengths, l1_ratio, relative, _TOLERANCE)
        fits = [
            PenalisedFit._at(penalty, l1_ratio, own, maximum, rows, prepared.dropped)
            for penalty, (own, maximum) in zip(strengths.tolist(), found, strict=True)
        ]
        if folds is None:
            return PenaltyPath(fits, None, rule)
        assert isinstance(rows, MemoryRows)
        source = generator(rng)
        split = Folds(_population(rows.batch, fits[0].rows, stratify, groups), folds, None, source)
        # One theta judges every fit, since deviances under different ones do not compare.
        judge, totals, own = found[-1][0], [], split.population
        for number, (train, test, _) in enumerate(split):
            _require_variety(rows.batch, chosen, own.kept[train.rows], number)
            part = MemoryRows(_training_batch(rows.batch, own, train))
            part.watcher = rows.watcher
            _, trained = solve_path(part, chosen, strengths, l1_ratio, False, _FOLD_TOLERANCE)
            for block in [test] if split.count > 1 else _blocks(own, test, source):
                tested = _test_batch(rows.batch, own, block)
                deviances = _judge(tested, judge, [maximum for _, maximum in trained])
                totals.append([(deviance, tested.weight) for deviance in deviances])
        return PenaltyPath(fits, (*_mean_losses(np.array(totals)), split.description), rule)


def _strengths(penalties: Any, weakest: Any, count: int | None, rows: Rows) -> tuple[Floats, bool]:
    """The strengths in falling order, and whether they are shares of the first."""
    relative = isinstance(penalties, Integral)
    if not 0 < (penalties if relative else np.size(penalties)) <= MOST_PENALTIES:
        raise InputError(f"A path takes from 1 to {MOST_PENALTIES:,} penalties.")
    if relative:
        if weakest is None:
            weakest = 1e-4 if (count or 0) > len(rows.model.encoder.names) else 1e-2
        if not (isinstance(weakest, Real) and 0 < float(weakest) < 1):
            raise InputError(f"weakest must lie between 0 and 1, but it is {weakest!r}.")
        return np.geomspace(1, float(weakest), penalties), True
    given = as_numbers(penalties, "penalties").astype(float).ravel()
    if weakest is not None or not np.all((given > 0) & (given < math.inf)):
        raise InputError("A list of penalties must be positive and finite, and takes no weakest=.")
    return np.sort(given)[::-1].copy(), False


def _population(batch: Batch, used: Indices, stratify: bool, groups: Any) -> Population:
    def column(values: Any, name: str) -> Any:
        frame = batch.frame
        return (frame.column(values) if isinstance(values, str) else frame.beside(name, values))[
            used
        ]

    own = Population(used, batch.count, column, y=batch.columns["y"][used])
    if "frequencies" in batch.columns:
        own.copies, _ = copies_of(batch.columns["frequencies"][used].astype(float))
    if stratify:
        own.strata = binned(own.y, own.copies)
    if groups is not None:
        own.groups = own.labels(groups, "groups").codes
    return own


def _frequencies(batch: Batch, own: Population, part: Part) -> Floats:
    """Of the rows of `part`, which has only some of their copies."""
    assert part.copies is not None
    each = batch.columns["frequencies"][own.kept[part.rows]] / own.counts[part.rows]
    return np.asarray(each * part.copies)


def _training_batch(batch: Batch, own: Population, train: Part) -> Batch:
    """The whole design without a copy, of which only these observations count."""
    keep, columns = np.zeros(batch.count, dtype=bool), dict(batch.columns)
    keep[own.kept[train.rows]] = True
    if train.copies is not None:
        columns["frequencies"] = np.zeros(batch.count)
        columns["frequencies"][keep] = _frequencies(batch, own, train)
    return Batch(batch.model, batch.frame, batch.blocks, columns, keep)


def _test_batch(batch: Batch, own: Population, test: Part) -> Batch:
    part = batch.model.batch(batch.frame.take(own.kept[test.rows]))
    if test.copies is None:
        return part
    columns = part.columns | {"frequencies": _frequencies(batch, own, test)}
    return Batch(part.model, part.frame, part.blocks, columns, part.keep)


def _blocks(own: Population, test: Part, rng: Generator) -> list[Part]:
    """A single test set in random blocks, whose spread gives the standard error."""
    groups = own.groups
    groups = None if groups is None else np.unique(groups[test.rows], return_inverse=True)[1]
    units = test.size if groups is None else int(groups.max()) + 1
    if units < 2:
        return [test]
    tested = replace(own, kept=test.rows, copies=test.copies, groups=groups)
    blocks = Folds(tested, min(units, _BLOCKS), None, rng)
    return [Part(test.rows[block.rows], block.copies) for _, block, _ in blocks]


def _require_variety(batch: Batch, family: Family, train: Indices, fold: int) -> None:
    """No penalty keeps the intercept finite for an outcome that the training rows lack."""
    classes, y, absent = batch.model.classes, batch.columns["y"][train], []
    if classes:
        counts = np.bincount(y, minlength=len(classes))
        absent = [f"of the class {classes[k]!r}" for k in np.flatnonzero(counts == 0).tolist()]
    elif family.native.towards_zero and not y.any():
        absent = ["with a response above 0"]
    elif family.native.towards_one and "trials" not in batch.columns and (y == 1).all():
        absent = ["with a response below 1"]
    if absent and batch.model.encoder.intercept:
        raise InputError(
            f"Every row {absent[0]} is in fold {fold}, which leaves none to train on. Pass "
            "stratify=True, or merge rare classes."
        )


def _judge(batch: Batch, family: Family, fits: list[Maximum]) -> list[float]:
    """The deviance of rows under each fit. It is infinite if a mean is outside its range."""
    native, basis, last = family.native, fits[-1].basis, fits[-1].coef
    if family.is_linear and len(last) < 10 * len(fits):
        # The deviance is a quadratic, which one pass gives.
        sums = core.glm.evaluate(
            batch.rows, core.glm.Request(native, basis, "basis", last, "expected")
        )
        steps = np.array([fit.coef for fit in fits]) - last
        rises = np.sum((steps @ sums.information - 2 * sums.score) * steps, axis=1)
        return list(np.maximum(sums.deviance + rises, 0))
    low, high = native.domain
    passes = (
        core.glm.evaluate(batch.rows, core.glm.Request(native, basis, "basis", fit.coef))
        for fit in fits
    )
    return [
        s.deviance if low < s.eta[0] and s.eta[1] < high and s.deviance < math.inf else math.inf
        for s in passes
    ]


def _mean_losses(totals: Floats) -> tuple[Floats, Floats]:
    """From the deviance and weight of each fold at each penalty."""
    deviances, weights = totals[..., 0], totals[..., 1]
    loss = deviances.sum(axis=0) / weights.sum(axis=0)
    with np.errstate(invalid="ignore"):
        spread = np.average(np.square(deviances / weights - loss), axis=0, weights=weights)
        return loss, np.sqrt(spread / (len(totals) - 1))
