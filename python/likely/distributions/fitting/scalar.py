"""Fits of the distributions that the core holds."""

import math
from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any, NoReturn

import numpy as np

from likely._native import core
from likely._types import Flags, Floats
from likely.distributions.fitting import goodness
from likely.distributions.fitting.passes import Batch, Family, Member, Rows
from likely.distributions.fitting.result import (
    Dist,
    DistributionFit,
    NoMaximumError,
    RootedFit,
    check_fixed,
    int_if_whole,
    no_observations,
    require_support,
    saved_array,
)
from likely.distributions.fitting.rounding import rounded
from likely.distributions.fitting.summary import SAVED_SIZE, Summary
from likely.errors import InputError
from likely.results.figures import plotted_by

_FOUND = ("converged", "boundary")


def _evaluate(family: str, parameters: Floats, batch: Batch) -> Floats:
    return core.likelihood.evaluate(family, parameters, batch)


def _is_summable(family: Any) -> bool:
    """Whether the summary of exact values is all that the likelihood needs."""
    return bool(family.is_exponential_family and family._known == family._given)


class _Passes:
    """What the core calls on rows that are not one batch in memory."""

    def __init__(self, family: Family, rows: Rows) -> None:
        self._family, self._rows, self._spread = family._family, rows, not _is_summable(family)

    def pilot(self) -> Batch:
        return self._rows.pilot(self._spread)

    def summarise(self, frame: Floats) -> Floats:
        return self._rows.total(partial(Summary.of, self._family, frame)).numbers

    def evaluate(self, parameters: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return self._rows.total(partial(_evaluate, self._family, parameters))


def _held(family: Family, fixed: Mapping[str, float]) -> tuple[float, ...]:
    return tuple(family._for_core({**dict.fromkeys(family._estimable, math.nan), **fixed}))


def _source_of(family: Family, rows: Rows) -> Batch | _Passes:
    return rows if isinstance(rows, Batch) else _Passes(family, rows)


def fit_scalar(family: Family, rows: Rows, fixed: Any) -> "ScalarFit[Any]":
    fixed = _checked_fixed(family, fixed)
    source, held = _source_of(family, rows), _held(family, fixed)
    found = core.likelihood.fit(family._family, source, held, None, None)
    if found["outcome"] not in _FOUND:
        _explain(found["outcome"], family, rows, fixed, Summary(found["summary"]))
    return ScalarFit(family, rows, fixed, found)


def fit_rounded(
    family: Family, rows: Rows, intervals: Rows, fixed: Any, signature: Floats
) -> "ScalarFit[Any]":
    """The fit to the `intervals` that round to `rows`, which compares with fits to `rows`."""
    fit = fit_scalar(family, intervals, fixed)
    fit._set(_rows=rows, _rounded=signature)
    return fit


def _checked_fixed(family: Family, fixed: object) -> dict[str, float]:
    given = check_fixed(fixed, family._domains)
    for name in family._given:
        if name not in given:
            raise InputError(
                f"{family.__name__}.fit cannot estimate {name}. Give it as fixed={{{name!r}: ...}}."
            )
    return {
        name: family._domains[name].number(f"fixed[{name!r}]", value)
        for name, value in given.items()
    }


def _explain(
    outcome: str, family: Family, rows: Rows, fixed: Mapping[str, float], summary: Summary
) -> NoReturn:
    name = family.__name__
    if outcome == "invalid":
        require_support(family._widest(fixed), rows)
    if outcome == "empty":
        no_observations()
    if outcome == "all_censored":
        raise NoMaximumError(
            "Every value of x is censored, so the likelihood has no maximum. Check that censored "
            "is True for lower limits, and False for values that were observed."
        )
    if outcome == "constant":
        raise NoMaximumError(
            f"All the values of x are equal, to {summary['highest']:.15g}, so the {name} "
            "likelihood has no maximum. Constant data say nothing of the spread: fix it with "
            "fixed=."
        )
    cause = (
        "It does not fall as the scale shrinks onto one value, as happens with few or tied values"
        if "loc" in family._domains and "scale" not in fixed and summary.all_exact
        else "It keeps rising towards the edge of the parameter space"
    )
    raise NoMaximumError(
        f"The {name} likelihood of x has no single maximum. {cause}. "
        "Hold a parameter with fixed=, or choose another distribution."
    )


class ScalarFit(DistributionFit[Dist], RootedFit):
    _kind = "distribution"
    #: What the first pass found, and the point about which it took its sums.
    _summary: Summary
    _frame: Floats
    #: If `_rows` are whole numbers that were fitted as rounded, their own signature.
    _rounded: Floats | None = None

    plot = plotted_by("distribution_fit", "density", "qq", "coefficients", "profile")

    def __init__(
        self, family: Family, rows: Rows, fixed: Mapping[str, float], found: Mapping[str, Any]
    ) -> None:
        summary = Summary(found["summary"])
        self._set(
            coef=found["coef"],
            se=found["se"],
            loglik=found["loglik"],
            status=found["outcome"],
            _root=found["root"],
            _frame=found["frame"],
            _summary=summary,
            _weight=float(summary["weight"]),
            _family=family,
            _fixed=fixed,
            _names=tuple([name for name in family._estimable if name not in fixed]),
            _rows=rows,
        )

    @cached_property
    def _checksum(self) -> int:
        return self._summary.checksum()

    def _more_state(self) -> dict[str, Any]:
        own = {"root": self._root, "frame": self._frame, "summary": self._summary.saved()}
        optional: dict[str, Any] = self._summary.optional()
        if self._rounded is not None:
            optional["rounded"] = self._rounded
        return {**super()._more_state(), **own, "checksum": self._checksum, **optional}

    def _restore(self, state: dict[str, Any], coef: Floats, se: Floats) -> None:
        self._restore_family(state)
        self._set(
            coef=coef,
            se=se,
            _root=saved_array(state, "root", len(coef), len(coef)),
            _frame=saved_array(state, "frame", 3),
            _summary=Summary.restored(saved_array(state, "summary", SAVED_SIZE), state),
            _names=tuple(name for name in self._family._estimable if name not in self._fixed),
            _checksum=int(state["checksum"]),
            _rounded=saved_array(state, "rounded", -1) if "rounded" in state else None,
        )
        self.at(self.params)

    def _build(self, values: Mapping[str, float]) -> Member:
        return self._family(**values)

    def _more_facts(self) -> dict[str, object]:
        counts = {
            name: int_if_whole(float(self._summary[f"{name}_weight"]))
            for name in ("censored", "truncated")
        }
        if self._rounded is not None:
            counts["censored"] = int_if_whole(float(self._rounded[1]))
        facts: dict[str, object] = {name: count for name, count in counts.items() if count}
        if self._rounded is not None:
            facts["rounded"] = "to whole numbers"
        return {**facts, **super()._more_facts()}

    @property
    def _is_mass(self) -> bool:
        return super()._is_mass or bool(self._summary["censored_weight"] == self._weight)

    def _space(self) -> tuple[Floats, Floats]:
        ends = [self._family._domains[name].limits for name in self._names]
        low, high = np.reshape(ends, (-1, 2)).T
        return low, high

    def _is_regular(self) -> Flags:
        orthogonal = self._family._orthogonal if self._summary.all_exact else ()
        return super()._is_regular() | np.isin(self._names, orthogonal)

    def _may_be_infinite(self, j: int) -> bool:
        return bool(self._family._domains[self._names[j]].high == math.inf)

    def _edge_step(self, j: int) -> float:
        return 0.1 if self._may_be_infinite(j) else super()._edge_step(j)

    @property
    def _needs_rows(self) -> bool:
        return not _is_summable(self._family) or not self._summary.all_exact

    @cached_property
    def _source(self) -> Batch | _Passes:
        return _source_of(
            self._family, self._fitted_rows if self._needs_rows else Batch(np.empty(0))
        )

    @property
    def _fitted_rows(self) -> Rows:
        """The rows as the likelihood sees them."""
        return self._rows if self._rounded is None else rounded(self._rows)

    def _chi_squared(self) -> goodness.GoodnessOfFit:
        is_rounded = self._rounded is not None
        return goodness.chi_squared(
            self.dist, self._fitted_rows, self._weight, len(self.coef), is_rounded
        )

    def _check_profilable(self) -> None:
        if not self._needs_rows:
            return
        if "_rows" not in vars(self):
            raise InputError(
                "A profile interval of this fit needs its data, which a pickled or saved fit does "
                "not keep. Fit again, or use the Wald interval."
            )
        again = _Passes(self._family, self._fitted_rows).summarise(self._frame)
        if not np.allclose(again, self._summary.numbers, 1e-6, 1e-9 * self.nobs, equal_nan=True):
            raise InputError("The data have changed since this fit was made. Fit them again.")

    def _held_loglik(self, j: int, value: float) -> float:
        name = self._names[j]
        if not self._family._domains[name].holds(value):
            return -math.inf
        held = _held(self._family, {**self._fixed, name: value})
        first = self._frame, self._summary.numbers
        return core.likelihood.fit(self._family._family, self._source, held, *first)["loglik"]

    def _signature(self) -> Floats:
        return self._summary.signature(self._checksum) if self._rounded is None else self._rounded

    def _as_special_case(self, other: DistributionFit[Any]) -> Mapping[str, float] | None:
        if other._family.__name__ not in self._family._special_cases:
            return super()._as_special_case(other)
        held, names = self._family._special_cases[other._family.__name__]
        ours = dict(zip(other._family._domains, names, strict=True))
        return {**held, **{ours[name]: value for name, value in other._fixed.items()}}
