"""Fits of the distributions that the core holds."""

import math
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any, NoReturn

import numpy as np

from likely._native import core
from likely._types import Flags, Floats
from likely.arguments import as_count
from likely.distributions.fitting import goodness
from likely.distributions.fitting.likelihood import RootedFit, saved_array
from likely.distributions.fitting.passes import Batch, Family, Member, Rows
from likely.distributions.fitting.result import (
    Dist,
    DistributionFit,
    NoMaximumError,
    check_fixed,
    int_if_whole,
    no_observations,
    refuse_measures,
    require_support,
)
from likely.distributions.fitting.rounding import intervals_of, rounded
from likely.distributions.fitting.summary import SAVED_SIZE, Summary
from likely.errors import InputError, check_choice
from likely.randomness import Seed, generator
from likely.results.figures import plotted_by
from likely.results.fit import Fit

_FOUND = ("converged", "boundary")
#: Past this many observations the bootstrap takes seconds, and is not the default test.
_MOST_BY_DEFAULT = 20_000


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
    found = core.likelihood.fit(family._family, source, held, None, None, None)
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
    cause = family._without_maximum or (
        "It does not fall as the scale shrinks onto one value, as happens with few or tied values"
        if "loc" in family._domains and "scale" not in fixed and summary.all_exact
        else "It keeps rising towards the edge of the parameter space"
    )
    raise NoMaximumError(
        f"The {name} likelihood of x has no single maximum. {cause}. "
        "Hold a parameter with fixed=, or choose another distribution."
    )


def _truncation_range(batch: Batch) -> list[float]:
    limits = batch.weighted().truncated
    return [float(limits.min()), float(limits.max())] if limits is not None and len(limits) else []


def _influence(
    family: str,
    values: tuple[float, ...],
    places: list[int],
    is_rounded: bool,
    root: Floats,
    se: Floats,
    batch: Batch,
) -> Floats:
    scores = core.likelihood.row_scores(
        family, values, intervals_of(batch) if is_rounded else batch
    )
    root, scores = np.nan_to_num(root), np.where(np.isnan(se), 0.0, scores[:, places])
    return np.asarray(scores @ root @ (root.T / np.where(se > 0, se, 1.0)))


class ScalarFit(DistributionFit[Dist], RootedFit):
    _kind = "distribution"
    #: What the first pass found, and the point about which it took its sums.
    _summary: Summary
    _frame: Floats
    #: If `_rows` are whole numbers that were fitted as rounded, their own signature.
    _rounded: Floats | None = None

    plot = plotted_by(
        "distribution_fit", "density", "qq", "tail", "mean_excess", "coefficients", "profile"
    )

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
        orthogonal = (
            self._family._orthogonal
            if self._summary.all_exact
            or (self._family._support_ends and not self._summary["interval_weight"])
            else ()
        )
        return (super()._is_regular() | np.isin(self._names, orthogonal)) & (not self._caution())

    def _caution(self) -> str:
        return str(self._family._why_irregular({**self._fixed, **self.params}))

    def _is_support_end(self) -> Flags:
        return np.isin(self._names, self._family._support_ends)

    def _bounds(self, j: int) -> tuple[float, float]:
        name, ends = self._names[j], self._family._support_ends
        low, high = self._family._searched.get(name) or super()._bounds(j)
        if name in ends[:1]:
            return low, float(self._summary["lowest_upper_limit"])
        return (float(self._summary["highest_lower_limit"]) if name in ends else low), high

    def _may_be_infinite(self, j: int) -> bool:
        return bool(self._family._domains[self._names[j]].high == math.inf)

    def _edge_step(self, j: int) -> float:
        if self._names[j] in self._family._support_ends:
            member: Member = self.dist
            return float(member.median() - member.support()[0]) / self._weight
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

    def goodness_of_fit(
        self, method: str | None = None, *, resamples: int = 999, rng: Seed = None
    ) -> goodness.GoodnessOfFit:
        if method is not None:
            check_choice("method", method, ("ad", "ks", "chi2"))
        resamples, rows = as_count(resamples, "resamples", 1), self._kept_rows("A test of fit")
        self._check_unchanged()
        most = goodness.MOST_RESAMPLED if method else _MOST_BY_DEFAULT
        sample, obstacle = None, "weights that are not whole"
        if self._family.discrete or self._rounded is not None:
            obstacle = "counts or rounded values"
        elif self._summary["censored_weight"]:
            obstacle = "censored values"
        elif self._weight > most:
            obstacle = f"more than {most:,} observations"
        elif method != "chi2":
            sample = goodness.gathered(rows)
        if sample is not None:
            return goodness.bootstrap(
                method or "ad", self.dist, sample, self._refitted, resamples, generator(rng)
            )
        if method in ("ad", "ks"):
            raise InputError(f"method={method!r} does not take {obstacle}. Use method='chi2'.")
        return self._chi_squared()

    def _refitted(self, batch: Batch) -> Member:
        return fit_scalar(self._family, batch, self._fixed).dist

    def _truncation_point(self) -> float:
        if not self._summary["truncated_weight"]:
            return -math.inf
        points = set(self._kept_rows("return_level without above=").total(_truncation_range))
        if len(points) > 1:
            raise InputError(
                "The rows have different truncation points. Say with above= which observations "
                "per_period counts; above=-np.inf counts all, even those that were never seen."
            )
        return points.pop()

    def _influence(self) -> tuple[Callable[[Batch], Floats], Rows]:
        member: Member = self.dist
        places = [self._family._estimable.index(name) for name in self._names]
        at = self._family._family, member._values, places, self._rounded is not None
        return partial(_influence, *at, self._root, self.se), self._kept_rows("robust")

    def _expected_information(self, coef: Floats) -> Floats | None:
        if not self._summary.all_exact:
            return None
        places = [self._family._estimable.index(name) for name in self._names]
        member: Member = self.at(dict(zip(self._names, coef, strict=True)))
        information: Floats = self._weight * member.fisher_information()[np.ix_(places, places)]
        return information if np.isfinite(information).all() else None

    def _chi_squared(self) -> goodness.GoodnessOfFit:
        is_rounded = self._rounded is not None
        return goodness.chi_squared(
            self.dist, self._fitted_rows, self._weight, len(self.coef), is_rounded
        )

    def _check_profilable(self) -> None:
        if self._needs_rows:
            self._kept_rows("A profile interval or a likelihood-ratio test of this fit")
            self._check_unchanged()

    def _check_unchanged(self) -> None:
        again = _Passes(self._family, self._fitted_rows).summarise(self._frame)
        if not np.allclose(again, self._summary.numbers, 1e-6, 1e-9 * self.nobs, equal_nan=True):
            raise InputError("The data have changed since this fit was made. Fit them again.")

    def _best_given(
        self, held: Mapping[int, float], near: Floats | None = None
    ) -> tuple[float, Floats]:
        given, coef = {self._names[j]: float(v) for j, v in held.items()}, self.coef.copy()
        if not all(self._family._domains[name].holds(value) for name, value in given.items()):
            return -math.inf, coef
        fixed, first = (
            _held(self._family, {**self._fixed, **given}),
            (self._frame, self._summary.numbers),
        )
        free, start = [name not in given for name in self._names], None
        if near is not None and self._needs_rows and np.isfinite(near).all():
            if self._is_at_limit(near, free):
                return self._best_given(dict(enumerate(near)))
            start = _held(
                self._family, {**self._fixed, **dict(zip(self._names, near, strict=True))}
            )
        found = core.likelihood.fit(self._family._family, self._source, fixed, *first, start)
        coef[list(held)] = list(held.values())
        coef[free] = found["coef"] if found["outcome"] in _FOUND else math.nan
        return (-math.inf if math.isnan(found["loglik"]) else found["loglik"]), coef

    @property
    def _mixes_measures(self) -> bool:
        """Whether the likelihood has masses for some exact rows, and densities for others."""
        member: Member = self.dist
        return not self._is_mass and bool(member._has_mass_at(-self._summary["negated_lowest"]))

    def _check_comparable(self, other: Fit) -> None:
        super()._check_comparable(other)
        if isinstance(other, ScalarFit) and self._mixes_measures and not other._mixes_measures:
            refuse_measures([self._family], [other._family])

    def _is_at_limit(self, coef: Floats, free: list[bool]) -> bool:
        """Whether a profile has all but reached the family that a truncated one tends to.

        A lognormal or Weibull tends to a Pareto, for one. Further on the likelihood stays level,
        but floating point cannot follow it.
        """
        if not self._summary["truncated_weight"]:
            return False
        members: list[Member] = [self.dist, self.at(dict(zip(self._names, coef, strict=True)))]
        fitted, there = (each.logsf(-self._summary["negated_lowest"]) for each in members)
        with np.errstate(all="ignore"):
            shrunk = (coef < 1e-100 * self.coef) & (self._space()[0] == 0) & free
        return bool(there < 1e4 * min(fitted, -1) or shrunk.any())

    def _signature(self) -> Floats:
        return self._summary.signature(self._checksum) if self._rounded is None else self._rounded

    def _as_special_case(self, other: DistributionFit[Any]) -> Mapping[str, float] | None:
        if other._family.__name__ not in self._family._special_cases:
            return super()._as_special_case(other)
        held, names = self._family._special_cases[other._family.__name__]
        ours = dict(zip(other._family._domains, names, strict=True))
        return {**held, **{ours[name]: value for name, value in other._fixed.items()}}
