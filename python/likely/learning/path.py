"""Penalised GLMs along a path of strengths, and the choice among them by cross-validation."""

import math
from collections.abc import Callable, Iterator
from numbers import Integral, Real
from os import PathLike
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from likely._types import Floats
from likely.data.arrays import as_numbers
from likely.errors import InputError, check_choice
from likely.learning.column_scales import column_scales
from likely.learning.path_validation import HeldOut, cross_validate
from likely.randomness import Seed, generator
from likely.regression.families import choose_family
from likely.regression.maximum import Maximum
from likely.regression.penalised import (
    PenalisedFit,
    check_l1_ratio,
    refuse_unpenalisable,
    solve_path,
)
from likely.regression.preparation import given_roles, prepare
from likely.regression.rows import MemoryRows, Rows
from likely.results.figures import plotted_by
from likely.results.report import Report, Result

if TYPE_CHECKING:
    import pandas as pd

    from likely.regression.base import InMemory

MOST_PENALTIES = 10_000
# How far a linear predictor may be from its exact value: on the path, and in a fold.
_TOLERANCE, _FOLD_TOLERANCE = 1e-6, 1e-4
_SHOWN = 12


class PenaltyPath(Result):
    """Penalised fits from the strongest penalty down. `path[k]` is a `PenalisedFit`.

    Attributes:
        coefs: A row for each penalty, and a column for each of `names`.
        deviances: Of each fit, on the rows that it was fitted to.
        test_loss: The mean deviance on held-out rows at each penalty, or None without `folds`.
        test_se: Its standard error, from the spread between folds.

    Examples:
        >>> X, y = [[-1], [-1], [1], [1]], [0, 2, 4, 6]
        >>> lk.glm_path(X, y, penalties=[2, 1, 0.5]).coefs[:, 1].round(3)
        array([0. , 1. , 1.5])
    """

    penalties: Floats
    l1_ratio: float
    standardize: bool
    coefs: Floats
    deviances: Floats
    test_loss: Floats | None
    test_se: Floats | None
    _fits: list[PenalisedFit]
    _chosen: int | None
    _split: str | None

    plot = plotted_by("penalty_path", "penalty_loss")

    def __init__(
        self, fits: list[PenalisedFit], scores: HeldOut | None, rule: str, standardize: bool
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
            standardize=bool(standardize),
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

    @overload
    def predict(
        self, data: str | PathLike[str] | Callable[[], Any], scale: str = ..., **options: Any
    ) -> Iterator[Floats]: ...

    @overload
    def predict(
        self, data: "InMemory | None" = ..., scale: str = ..., **options: Any
    ) -> Floats: ...

    def predict(self, data: Any = None, scale: str = "response", **options: Any) -> Any:
        """The predictions of `best`, with the arguments and the result of its `predict`.

        Examples:
            >>> X = np.arange(20.0)[:, None]
            >>> lk.glm_path(X, 2 * X[:, 0], folds=4, rng=0).predict([[5]]).round(1)
            array([10.])
        """
        return self.best.predict(data, scale, **options)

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
        if self.standardize:
            notes.append("The penalty is on standardised columns. Coefficients keep their units.")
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
    standardize: bool = False,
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
        standardize: Whether to penalise each coefficient times its column's weighted standard
            deviation, as glmnet does. Each training fold has its own deviations. The coefficients
            are reported in the original units.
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
        rng: A seed or a generator, for the folds.

    Returns:
        The fit at each penalty and, with `folds`, the test losses and the chosen fit.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(200, 10))
        >>> y = 2 * X[:, 3] + rng.normal(size=200)
        >>> path = lk.glm_path(X, y, folds=5, rule="one_se", rng=0)
        >>> [name for name, b in zip(path.names, path.best.coef) if b]
        ['Intercept', 'x3']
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
        refuse_unpenalisable(rows.model)
        if folds is not None and not isinstance(rows, MemoryRows):
            raise InputError("Cross-validation needs the data in memory. Pass a sample of them.")
        strengths, relative = _strengths(penalties, weakest, prepared.table.rows, rows)

        def scales(part: Rows) -> Floats | None:
            return column_scales(part) if standardize else None

        strengths, found = solve_path(
            rows, chosen, strengths, l1_ratio, relative, _TOLERANCE, scales(rows)
        )
        fits = [
            PenalisedFit._at(penalty, l1_ratio, own, maximum, rows, prepared.dropped)
            for penalty, (own, maximum) in zip(strengths.tolist(), found, strict=True)
        ]
        if folds is None:
            return PenaltyPath(fits, None, rule, standardize)
        assert isinstance(rows, MemoryRows)

        def solve(part: Rows) -> list[Maximum]:
            _, trained = solve_path(
                part, chosen, strengths, l1_ratio, False, _FOLD_TOLERANCE, scales(part)
            )
            return [maximum for _, maximum in trained]

        # One theta judges every fit, since deviances under different ones do not compare.
        judge, source = found[-1][0], generator(rng)
        scores = cross_validate(rows, fits[0].rows, solve, judge, folds, stratify, groups, source)
        return PenaltyPath(fits, scores, rule, standardize)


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
