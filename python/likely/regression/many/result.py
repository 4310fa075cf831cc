"""The result of `glm(..., by=)`."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np

from likely import pickling
from likely._types import Array, Flags, Floats
from likely.data.design.model import Batch
from likely.data.factors import Factor, Level, plain_levels
from likely.data.frames import Frame
from likely.errors import (
    AliasWarning,
    ConvergenceError,
    DataWarning,
    InputError,
    SeparationWarning,
    brief,
    check_choice,
    listing,
    suggestion,
)
from likely.regression.base import RegressionFit
from likely.regression.many.prediction import ByGroup, group_numbers
from likely.regression.members import ratio_name
from likely.regression.summary import model_facts, shortened
from likely.results.fit import Fit
from likely.results.report import Report, show
from likely.results.wald import check_level, critical_value

if TYPE_CHECKING:
    import pandas as pd


def _figures_of(fit: RegressionFit) -> dict[str, Any]:
    return {
        "coef": fit.coef,
        "se": fit.se,
        "df": fit._df,
        "nobs": fit.nobs,
        "deviance": fit.deviance,
        "parameters": fit._parameters,
    }


class FitsByGroup(Fit):
    """One fit for each group: what `glm` and `lm` return with `by=`.

    `fits[label]` is the whole fit of a group. Iterating gives the labels, as for a dict.

    Attributes:
        coef: A row for each of `groups` and a column for each of `names`, as have `se` and
            `p_values`. It is NaN where a group cannot tell a coefficient from the others.
        status: For each group "converged", "boundary", "separated" or "failed".
        nobs: For each group, as are `deviance`, `loglik`, `aic` and `bic`.
        n_dropped: The rows that `missing="drop"` left out.

    Examples:
        >>> data = {"store": list("aaabbb"), "x": [0, 1, 2] * 2, "y": [1, 3, 8, 4, 4, 7]}
        >>> fits = lk.lm("y ~ x", data, by="store")
        >>> fits.groups, fits.coef[:, 1].round(2)
        (['a', 'b'], array([3.5, 1.5]))
        >>> round(fits["b"].r_squared, 2)
        0.75
    """

    _kind = "fits_by_group"
    status: Array  # type: ignore[assignment]
    nobs: Floats  # type: ignore[assignment]
    deviance: Floats
    n_dropped: int
    _labels: Sequence[Level]
    _stacked: Mapping[str, Floats]
    _settled: Flags
    _aliased: Flags
    _failures: Mapping[int, str]
    _make: Callable[[int, bool], RegressionFit]
    _template: RegressionFit
    #: None in fits that were loaded or unpickled.
    _frame: Frame | None

    def __init__(
        self,
        labels: Sequence[Level],
        figures: dict[str, Floats],
        settled: Flags,
        failures: Mapping[int, str],
        make: Callable[[int, bool], RegressionFit],
        n_dropped: int,
        frame: Frame | None,
    ) -> None:
        """`figures` are right for the groups that are `settled`, which have converged. Those of
        the others come from `make(number, with_rows)`."""
        count = len(labels)
        template = make(next(k for k in range(count) if k not in failures), False)
        own = {}
        for name, value in _figures_of(template).items():
            own[name] = np.array(figures.get(name, np.empty((count, *np.shape(value)))))
            own[name][~settled] = np.nan
        status, aliased = (
            np.where(settled, "converged", "failed"),
            np.isnan(own["coef"]).any(axis=1),
        )
        aliased &= settled
        for k in set(np.flatnonzero(~settled).tolist()) - failures.keys():
            fit = make(k, False)
            status[k], aliased[k] = fit.status, len(fit._maximum.dropped) > 0
            for name, value in _figures_of(fit).items():
                own[name][k] = value
        self._set(
            **{name: own[name] for name in ("coef", "se", "nobs", "deviance")},
            status=status,
            n_dropped=n_dropped,
            _names=template._names,
            _df=own["df"][:, None],
            _parameters=own["parameters"],
            _labels=labels,
            _stacked=figures | own,
            _settled=settled,
            _aliased=aliased,
            _failures=failures,
            _make=make,
            _template=template,
            _frame=frame,
        )

    @property
    def groups(self) -> list[Level]:
        """The labels, sorted, or in the order that a categorical column declares."""
        return list(self._labels)

    @property
    def failures(self) -> dict[Level, str]:
        """Why each failed group has no fit."""
        return {self._labels[k]: reason for k, reason in self._failures.items()}

    @property
    def params(self) -> dict[str, Floats]:  # type: ignore[override]
        """The estimates by name, with one for each group."""
        return dict(zip(self._names, self.coef.T, strict=True))

    @property
    def bic(self) -> Floats:  # type: ignore[override]
        """Schwarz's criterion of each group."""
        return np.asarray(np.log(self.nobs) * self._parameters - 2 * self.loglik)

    @functools.cached_property
    def loglik(self) -> Floats:  # type: ignore[override]
        """The log-likelihood of each group."""
        values = np.full(len(self), np.nan)
        for k, fit in self._each(self._template._family.is_compound):
            values[k] = fit.loglik
        values.setflags(write=False)
        return values

    @functools.cached_property
    def cov(self) -> Floats:  # type: ignore[override]
        """The covariance matrix of each group."""
        cov = np.full((*self.coef.shape, len(self._names)), np.nan)
        for k, fit in self._each(False):
            cov[k] = fit.cov
        cov.setflags(write=False)
        return cov

    @functools.cached_property
    def _numbers(self) -> dict[Level, int]:
        return {label: k for k, label in enumerate(self._labels)}

    def _number(self, label: Any) -> int:
        [label] = plain_levels([label])
        if label in self._numbers:
            return self._numbers[label]
        return int(Factor(np.zeros(1, np.int8), [label]).find(self._labels)[0])

    def _each(self, with_rows: bool) -> Iterator[tuple[int, RegressionFit]]:
        return ((k, self._make(k, with_rows)) for k in range(len(self)) if k not in self._failures)

    def __len__(self) -> int:
        return len(self._labels)

    def __iter__(self) -> Iterator[Level]:
        return iter(self._labels)

    def __contains__(self, label: object) -> bool:
        return self._number(label) >= 0

    def __getitem__(self, label: Any) -> Any:
        if (k := self._number(label)) < 0:
            raise _UnknownGroup(f"No group is named {brief(label)}. {suggestion(label, self)}")
        if k in self._failures:
            raise ConvergenceError(f"The group {brief(label)} has no fit. {self._failures[k]}")
        return self._make(k, True)

    def items(self) -> Iterator[tuple[Level, Any]]:
        """The label and the fit of each group that has one."""
        return ((self._labels[k], fit) for k, fit in self._each(True))

    def _statistics(self) -> Floats:
        # A perfect fit has no reference distribution, and no statistic either.
        return np.where(np.isnan(self._df), np.nan, super()._statistics())

    def _limits(self, level: float, method: str, places: list[int]) -> Floats:
        """Of shape (groups, coefficients, 2)."""
        check_choice("method", method, ("wald", "profile"))
        check_level(level)
        if method == "profile":
            limits = np.full((len(self), len(places), 2), np.nan)
            for k, fit in self._each(True):
                limits[k] = fit._limits(level, method, places)
            return limits
        margins = (critical_value(level, self._df) * self.se)[:, places, None]
        return np.asarray(self.coef[:, places, None] + margins * [-1, 1])

    def table(
        self, level: float = 0.95, *, ratios: bool = False, method: str = "wald"
    ) -> "pd.DataFrame":
        """The coefficients of all groups, with the arguments and columns of `GLMFit.table`.

        Returns:
            A DataFrame indexed by group and name.

        Examples:
            >>> data = {"store": list("aaabbb"), "x": [0, 1, 2] * 2, "y": [1, 3, 8, 4, 4, 7]}
            >>> table = lk.lm("y ~ x", data, by="store").table()
            >>> table.xs("x", level="name")["se"].round(2).tolist()
            [0.87, 0.87]
        """
        import pandas as pd

        limits = self.confint(level, method)
        columns = {"coef": self.coef, "se": self.se, "statistic": self._statistics()}
        columns |= {"p_value": self.p_values, "lower": limits[..., 0], "upper": limits[..., 1]}
        if ratios:
            names = ratio_name(self._template._family), "ratio_lower", "ratio_upper"
            with np.errstate(over="ignore"):
                for name, source in zip(names, ("coef", "lower", "upper"), strict=True):
                    columns[name] = np.exp(columns[source])
        index = pd.MultiIndex.from_product([self.groups, self.names], names=["group", "name"])
        return pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index)

    def _warnings(self) -> list[Warning]:
        def some(flags: Flags) -> str:
            labels = [self._labels[k] for k in np.flatnonzero(flags).tolist()]
            return f"{len(labels):,} of the {len(self):,} groups ({listing(labels, 5)})"

        notes: list[Warning] = []
        if self._aliased.any():
            notes.append(
                AliasWarning(
                    f"In {some(self._aliased)}, a coefficient is NaN because its level is absent "
                    "or its column depends on earlier ones. If a group lacks the reference level, "
                    "its last level becomes the reference."
                )
            )
        if (separated := self.status == "separated").any():
            notes.append(SeparationWarning(f"In {some(separated)}, some estimates are infinite."))
        if self._failures:
            failed = some(self.status == "failed")
            notes.append(DataWarning(f"There is no fit in {failed}. See `failures` for why."))
        return notes

    def summary(self, *, max_rows: int | None = 20) -> Report:
        """The report that printing shows: the coefficients and status of the first groups.

        Args:
            max_rows: The most groups to list, or None for all.
        """
        facts = model_facts(self._template)
        dropped = f" ({self.n_dropped:,} dropped for missing values)" * (self.n_dropped > 0)
        total = float(np.nansum(self.nobs))
        facts["Observations"] = show(int(total) if total.is_integer() else total) + dropped
        counts = Counter(self.status.tolist()).most_common()
        facts["Groups"] = f"{len(self):,} ({', '.join(f'{n:,} {word}' for word, n in counts)})"
        shown = self._names[:6]
        columns: dict[str, Any] = dict(zip(shown, self.coef.T, strict=False))
        sizes = [int(n) if n.is_integer() else n for n in np.nan_to_num(self.nobs).tolist()]
        columns |= {"(nobs)": sizes, "(status)": self.status}
        rows, columns = shortened(list(map(str, self._labels)), columns, {}, max_rows)
        notes = list(map(str, self._warnings()))
        if len(shown) < len(self._names):
            notes.append(f"table() lists all {len(self._names):,} coefficients.")
        title = f"Fits by group: {self._template._family.describe()}"
        return Report(title, facts, rows, columns, notes)

    def _over(
        self,
        data: Any,
        by: Any,
        options: dict[str, Any],
        work: Callable[[ByGroup, Batch, Any, bool], Any],
        like: Any,
    ) -> Any:
        template, unseen, blank = self._template, options["unseen"], np.empty((len(self), 0))
        check_choice("unseen", unseen, ("raise", "nan", "zero"))
        by = template._model.roles.places["by"] if by is None else by
        simple = self._settled & ~self._aliased & (not template._family.classes)
        centred, centre = (self._stacked.get(name, blank) for name in ("centred", "centre"))
        fits = ByGroup(template, self._or_none, simple, centred, centre)

        def run(batch: Batch, own: bool) -> Any:
            return work(fits, batch, group_numbers(batch, by, self._labels, own, unseen), own)

        if data is not None:
            extra = [by] if isinstance(by, str) else []
            return template._over(
                data, options["offset"], options["exposure"], run, like, extra, unseen
            )
        template._offsets(None, options["offset"], options["exposure"])
        if self._frame is None:
            raise InputError("Fits that were loaded or unpickled hold no rows. Pass data.")
        return run(template._model.batch(self._frame), True)

    def _or_none(self, k: int) -> RegressionFit | None:
        return None if k in self._failures else self._make(k, False)

    def predict(
        self,
        data: Any = None,
        scale: str = "response",
        *,
        by: Any = None,
        offset: Any = None,
        exposure: Any = None,
        unseen: str = "raise",
    ) -> Any:
        """The prediction of each row by the fit of its group.

        Args:
            data: Any that `GLMFit.predict` takes. By default, the rows that were fitted.
            scale: "response" or "link".
            by: The group of each row, if the data do not have the fit's column.
            offset: As in `GLMFit.predict`.
            exposure: As in `GLMFit.predict`.
            unseen: As in `GLMFit.predict`. Only "nan" allows a new group.

        Returns:
            An array in the order of the rows, with NaN in those of a failed group.

        Examples:
            >>> data = {"store": list("aaabbb"), "x": [0, 1, 2] * 2, "y": [1, 3, 8, 4, 4, 7]}
            >>> lk.lm("y ~ x", data, by="store").predict({"store": ["b", "a"], "x": 1}).round(2)
            array([5., 4.])
        """
        if scale == "terms":
            _one_at_a_time("scale='terms'")
        check_choice("scale", scale, ("response", "link"))
        like = np.empty(self._template._family.shape_of(scale))

        def work(fits: ByGroup, batch: Batch, numbers: Any, own: bool) -> Floats:
            values = fits.predict(batch, numbers, scale, own, like)
            return batch.only_used(values) if own else values

        options = {"offset": offset, "exposure": exposure, "unseen": unseen}
        return self._over(data, by, options, work, like)

    def predict_interval(self, *_: Any, **__: Any) -> NoReturn:
        """Raises `InputError`. Call it on the fit of one group."""
        _one_at_a_time("predict_interval")

    def plot(self, *_: Any, **__: Any) -> NoReturn:
        """Raises `InputError`. Call it on the fit of one group."""
        _one_at_a_time("plot")

    def estimate(self, *_: Any, **__: Any) -> NoReturn:
        """Raises `InputError`. Call it on the fit of one group."""
        _one_at_a_time("estimate")

    def _check_comparable(self, other: Fit) -> None:
        _one_at_a_time("compare")

    def _columns(self, level: float) -> NoReturn:
        _one_at_a_time("model_table")

    def _state(self) -> dict[str, Any]:
        states: list[dict[str, Any] | None] = [None] * len(self)
        # Tweedie's log-likelihood, which is saved, reads the rows.
        for k, fit in self._each(self._template._family.is_compound):
            states[k] = {name: each for name, each in fit._state().items() if name != "model"}
        return {
            "class": type(self._template).__name__,
            "model": self._template._state()["model"],
            "labels": list(self._labels),
            "figures": dict(self._stacked),
            "settled": self._settled.astype(float),
            "failures": [[k, reason] for k, reason in self._failures.items()],
            "n_dropped": self.n_dropped,
            "fits": states,
        }

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        version, state = state.get("_version", 1), pickling.upgraded(cls, state)
        kind = pickling.find(state["class"])
        if not issubclass(kind, RegressionFit) or len(state["fits"]) != len(state["labels"]):
            raise ValueError("its groups do not match its fits")

        def make(k: int, _: bool) -> RegressionFit:
            own = pickling.versioned(state["fits"][k] | {"model": state["model"]}, version)
            return kind._from_state(own)

        failures = {int(k): reason for k, reason in state["failures"]}
        settled = state["settled"] > 0
        return cls(
            state["labels"], state["figures"], settled, failures, make, state["n_dropped"], None
        )


def _one_at_a_time(what: str) -> NoReturn:
    raise InputError(f"{what} does not go with by=. Use it on the fit of one group, fits[label].")


class _UnknownGroup(InputError, KeyError):
    __str__ = InputError.__str__
