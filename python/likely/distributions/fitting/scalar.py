"""Fits of the distributions that the core holds."""

import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np

from likely._native import core
from likely._types import Floats
from likely.distributions.fitting.passes import Batch, Rows
from likely.distributions.fitting.result import (
    DistributionFit,
    NoMaximumError,
    RootedFit,
    check_fixed,
    int_if_whole,
    no_observations,
    require_support,
    saved_array,
)
from likely.errors import InputError
from likely.results.figures import plotted_by

if TYPE_CHECKING:
    from likely.distributions.compiled import Compiled

_fit, _new = core.likelihood.fit, object.__new__

# The core's `Outcome`, and the entries of its `Frame` and `Summary`.
CONVERGED, BOUNDARY, INVALID, EMPTY, ALL_CENSORED, CONSTANT, NO_MAXIMUM = range(7)
FRAME_SIZE = 3
NEGATED_LOWEST, HIGHEST, HIGHEST_CENSORED, FAULTS, WEIGHT, CENSORED, TOTAL, DRIFT, GAP = range(9)
SUMMARY_SIZE = 11
_SURVEY_SIZE = FRAME_SIZE + SUMMARY_SIZE
_NONE_FIXED: Mapping[str, float] = {}


@dataclass(frozen=True)
class Summary:
    """The piece of a first pass. Its extremes combine by their maximum, and the rest adds."""

    numbers: Floats

    @classmethod
    def of(cls, family: str, frame: Floats, batch: Batch) -> Self:
        return cls(core.likelihood.summarise(family, frame, batch))

    def __add__(self, other: Self) -> Self:
        extremes = np.maximum(self.numbers[..., :FAULTS], other.numbers[..., :FAULTS])
        with np.errstate(all="ignore"):
            sums = self.numbers[..., FAULTS:] + other.numbers[..., FAULTS:]
        return type(self)(np.concatenate([extremes, sums], axis=-1))


def _evaluate(family: str, parameters: Floats, batch: Batch) -> Floats:
    return core.likelihood.evaluate(family, parameters, batch)


def _is_summable(family: Any) -> bool:
    """Whether the summary of uncensored rows is all that the likelihood needs."""
    return bool(family.is_exponential_family and family._known == family._given)


class _Passes:
    """What the core calls on rows that are not one batch in memory."""

    def __init__(self, family: "type[Compiled]", rows: Rows) -> None:
        self._family, self._rows, self._spread = family._family, rows, not _is_summable(family)

    def pilot(self) -> Batch:
        return self._rows.pilot(self._spread)

    def summarise(self, frame: Floats) -> Floats:
        return self._rows.total(partial(Summary.of, self._family, frame)).numbers

    def evaluate(self, parameters: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return self._rows.total(partial(_evaluate, self._family, parameters))


def _held(family: "type[Compiled]", fixed: Mapping[str, float]) -> tuple[float, ...]:
    return family._for_core({**dict.fromkeys(family._estimable, math.nan), **fixed})


def fit_scalar(family: "type[Compiled]", rows: Rows, fixed: Any) -> "ScalarFit":
    if fixed is None and not family.discrete:
        fixed, names, held = _NONE_FIXED, family._estimable, family._all_free
    else:
        fixed = _checked_fixed(family, fixed)
        names = tuple(name for name in family._estimable if name not in fixed)
        held = _held(family, fixed)
    source = rows if type(rows) is Batch else _Passes(family, rows)
    outcome, loglik, weight, numbers = _fit(family._family, source, held, None)
    if outcome > BOUNDARY:
        _explain(outcome, family, rows, fixed, numbers[-SUMMARY_SIZE:])
    # On a hundred values, each call saved here is a tenth of the whole fit.
    fit = _new(ScalarFit)
    members = fit.__dict__
    members["loglik"], members["_weight"], members["_numbers"] = loglik, weight, numbers
    members["_family"], members["_names"], members["_fixed"] = family, names, fixed
    members["_rows"], members["status"] = rows, "boundary" if outcome else "converged"
    return fit


def _checked_fixed(family: "type[Compiled]", fixed: object) -> dict[str, float]:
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
    outcome: int, family: "type[Compiled]", rows: Rows, fixed: Mapping[str, float], summary: Floats
) -> NoReturn:
    name = family.__name__
    if outcome == INVALID:
        member = family(**{**dict.fromkeys(family._domains, 1.0), **fixed})
        require_support(member, rows)
    if outcome == EMPTY:
        no_observations()
    if outcome == ALL_CENSORED:
        raise NoMaximumError(
            "Every value of x is censored, so the likelihood has no maximum. Check that censored "
            "is True for lower limits, and False for values that were observed."
        )
    if outcome == CONSTANT:
        raise NoMaximumError(
            f"All the values of x are equal, to {summary[HIGHEST]:.15g}, so the {name} likelihood "
            "has no maximum. Constant data say nothing of the spread: fix it with fixed=."
        )
    cause = (
        "It does not fall as the scale shrinks onto one value, as happens with few or tied values"
        if "loc" in family._domains and "scale" not in fixed
        else "It keeps rising towards the edge of the parameter space"
    )
    raise NoMaximumError(
        f"The {name} likelihood of x has no single maximum. {cause}. "
        "Hold a parameter with fixed=, or choose another distribution."
    )


def blurred(summary: Floats) -> Floats:
    """The summary with its extremes rounded outwards, since they are values from the data.

    Those of constant data stay, as the estimates show them anyway.
    """
    extremes = summary[..., :FAULTS]
    mantissa, exponent = np.frexp(extremes)
    with np.errstate(over="ignore"):
        rounded = np.ldexp(np.ceil(4 * mantissa) / 4, exponent)
    constant = -extremes[..., :1] == extremes[..., 1:].max(axis=-1, keepdims=True)
    return np.concatenate([np.where(constant, extremes, rounded), summary[..., FAULTS:]], axis=-1)


def checksum_of(summary: Floats) -> int:
    """Of the extremes, which it can tell apart without giving them away."""
    return zlib.crc32((summary[:FAULTS] + 0.0).astype("<f8").tobytes()) >> 8


def signature_of(summary: Floats, checksum: int) -> Floats:
    # The offset keeps a total that cancels to nothing from deciding by its rounding.
    reach = 2 * summary[WEIGHT] * np.abs(blurred(summary)[:FAULTS].max())
    return np.array([checksum, *summary[WEIGHT:TOTAL], summary[TOTAL] + reach])


class ScalarFit(DistributionFit, RootedFit):
    _kind = "distribution"
    _family: "type[Compiled]"
    #: The core's `coef`, `se`, `_root` and survey.
    _numbers: Floats

    plot = plotted_by("distribution_fit", "density", "qq", "coefficients", "profile")

    @property
    def coef(self) -> Floats:  # type: ignore[override]
        return self._numbers[: len(self._names)]

    @property
    def se(self) -> Floats:  # type: ignore[override]
        size = len(self._names)
        return self._numbers[size : 2 * size]

    @property
    def _root(self) -> Floats:  # type: ignore[override]
        size = len(self._names)
        return self._numbers[2 * size : -_SURVEY_SIZE].reshape(size, size)

    @property
    def _summary(self) -> Floats:
        return self._numbers[-SUMMARY_SIZE:]

    @cached_property
    def _checksum(self) -> int:
        return checksum_of(self._summary)

    def _more_state(self) -> dict[str, Any]:
        frame = self._numbers[-_SURVEY_SIZE:][:FRAME_SIZE]
        own = {"root": self._root, "frame": frame, "summary": blurred(self._summary)}
        return {**super()._more_state(), **own, "checksum": self._checksum}

    def _restore(self, state: dict[str, Any], coef: Floats, se: Floats) -> None:
        self._restore_family(state)
        sizes = {"root": len(coef) ** 2, "frame": FRAME_SIZE, "summary": SUMMARY_SIZE}
        rest = (saved_array(state, name, size) for name, size in sizes.items())
        self._set(
            _names=tuple(name for name in self._family._estimable if name not in self._fixed),
            _numbers=np.concatenate([coef, se, *rest]),
            _checksum=int(state["checksum"]),
        )
        self.at(self.params)

    def _build(self, values: Mapping[str, float]) -> "Compiled":
        return self._family(**values)

    def _more_facts(self) -> dict[str, object]:
        censored = int_if_whole(float(self._summary[CENSORED]))
        return {**({"censored": censored} if censored else {}), **super()._more_facts()}

    def _bounds(self, j: int) -> tuple[float, float]:
        return self._family._domains[self._names[j]].limits

    def _may_be_infinite(self, j: int) -> bool:
        return self._family._domains[self._names[j]].high == math.inf

    def _edge_step(self, j: int) -> float:
        return 0.1 if self._may_be_infinite(j) else super()._edge_step(j)

    @property
    def _needs_rows(self) -> bool:
        return not _is_summable(self._family) or bool(self._summary[CENSORED] > 0)

    @cached_property
    def _source(self) -> Batch | _Passes:
        if not self._needs_rows:
            return Batch(np.empty(0), None, None)
        rows = self._rows
        return rows if isinstance(rows, Batch) else _Passes(self._family, rows)

    def _check_profilable(self) -> None:
        if not self._needs_rows:
            return
        if "_rows" not in vars(self):
            raise InputError(
                "A profile interval of this fit needs its data, which a pickled or saved fit does "
                "not keep. Fit again, or use the Wald interval."
            )
        frame = self._numbers[-_SURVEY_SIZE:][:FRAME_SIZE]
        again = _Passes(self._family, self._rows).summarise(frame)
        if not np.allclose(again, self._summary, rtol=1e-6, atol=1e-9 * self.nobs, equal_nan=True):
            raise InputError("The data have changed since this fit was made. Fit them again.")

    def _held_loglik(self, j: int, value: float) -> float:
        name = self._names[j]
        if not self._family._domains[name].holds(value):
            return -math.inf
        held = _held(self._family, {**self._fixed, name: value})
        survey = self._numbers[-_SURVEY_SIZE:]
        outcome, loglik, _, _ = _fit(self._family._family, self._source, held, survey)
        return loglik if outcome <= BOUNDARY else -math.inf

    def _signature(self) -> Floats:
        return signature_of(self._summary, self._checksum)

    def _as_special_case(self, other: DistributionFit) -> Mapping[str, float] | None:
        if other._family.__name__ not in self._family._special_cases:
            return super()._as_special_case(other)
        held, names = self._family._special_cases[other._family.__name__]
        ours = dict(zip(other._family._domains, names, strict=True))
        return {**held, **{ours[name]: value for name, value in other._fixed.items()}}
