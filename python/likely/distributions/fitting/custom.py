"""Maximum likelihood for a log-likelihood that the user writes."""

import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from likely._types import Flags, Floats
from likely.distributions.fitting.nesting import Model, is_nested
from likely.distributions.fitting.optimise import Optimum, maximise
from likely.distributions.fitting.result import (
    NoMaximumError,
    RootedFit,
    check_same_count,
    int_if_whole,
    saved_array,
)
from likely.distributions.parameters import POSITIVE, REAL
from likely.errors import ConvergenceError, InputError, listing, suggestion
from likely.results.fit import Fit

Bounds = Mapping[str, tuple[float | None, float | None]]

#: Each step takes about the square of this many evaluations.
_MOST_PARAMETERS = 500
_MOST_STAGES = 100


def mle(
    loglik: Callable[[Mapping[str, float]], Any],
    start: Mapping[str, float],
    bounds: Bounds | None = None,
    *,
    nobs: float | None = None,
) -> "CustomFit":
    """Maximise a log-likelihood, with standard errors from its numerical Hessian.

    Args:
        loglik: Takes `{name: value}` and returns the total, or an array of one term an observation.
            Where it is not defined it may return NaN or -inf, or raise `ValueError`.
        start: The parameters and their first values. The fit is the local maximum above them.
        bounds: `(low, high)` for any parameter, with None for an open end.
        nobs: The number of observations, for BIC, if `loglik` returns a total.

    Returns:
        A `LikelihoodFit`.
    """
    if not (callable(loglik) and isinstance(start, Mapping) and start):
        raise InputError('mle needs a function and a start, as in mle(loglik, start={"a": 1}).')
    if len(start) > _MOST_PARAMETERS:
        raise InputError(
            f"start has {len(start)} parameters, past the limit of {_MOST_PARAMETERS}."
        )
    names = tuple(start)
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"The names in start must be text, but they are {listing(names)}.")
    first = np.array([REAL.number(f"start[{name!r}]", start[name]) for name in names])
    low, high = _limits({} if bounds is None else bounds, names, first)
    function = _Objective(loglik, names, low, high)
    terms = function.first_terms(first)
    count = terms.size if terms.ndim else math.nan
    if nobs is not None:
        count = int_if_whole(POSITIVE.number("nobs", nobs))
    optimum = maximise(function, first, low, high, low < high)
    if optimum.outcome != "maximum":
        raise _failure(optimum, names)
    return CustomFit(function, optimum, count)


def _limits(bounds: Any, names: tuple[str, ...], first: Floats) -> tuple[Floats, Floats]:
    if not isinstance(bounds, Mapping):
        raise InputError(f'bounds must map names to pairs, as in {{"a": (0, None)}}: {bounds!r}.')
    low, high = np.full(len(names), -math.inf), np.full(len(names), math.inf)
    for name, pair in bounds.items():
        if name not in names:
            raise InputError(
                f"bounds names {name!r}, but start does not. {suggestion(name, names)}"
            )
        is_pair = isinstance(pair, tuple | list | np.ndarray) and len(pair) == 2
        if not (is_pair and all(end is None or isinstance(end, Real) for end in pair)):
            raise InputError(f"bounds[{name!r}] must be a pair (low, high), but it is {pair!r}.")
        j = names.index(name)
        low[j], high[j] = (
            o if end is None else end for end, o in zip(pair, (low[j], high[j]), strict=True)
        )
        if not low[j] <= first[j] <= high[j]:
            raise InputError(f"start[{name!r}] is {first[j]:g}, outside its bounds {pair!r}.")
    return low, high


class _Objective:
    """The user's function of an array of parameters: -inf wherever it is not defined."""

    def __init__(
        self, loglik: Callable[..., Any], names: tuple[str, ...], low: Floats, high: Floats
    ) -> None:
        self.loglik, self.names, self.low, self.high = loglik, names, low, high

    def terms(self, x: Floats) -> Any:
        return self.loglik(dict(zip(self.names, x.tolist(), strict=True)))

    def first_terms(self, x: Floats) -> Floats:
        """The terms at the start, where a fault in the function is not hidden."""
        try:
            with np.errstate(all="ignore"):
                value = self.terms(x)
        except KeyError as error:
            raise InputError(
                f"loglik read {error}, but start has {listing(self.names)}."
            ) from error
        terms = np.asarray(value)
        if terms.dtype.kind not in "iuf":
            raise InputError(f"loglik must return a number, but it returned {value!r:.60}.")
        if terms.dtype.kind == "f" and terms.dtype.itemsize < 8:
            raise InputError(
                f"loglik returns {terms.dtype}, which is too coarse for numerical derivatives. "
                "Convert the data that it uses with astype(float)."
            )
        if not np.isfinite(terms).all():
            raise InputError(
                f"loglik must be finite at start, but it is {terms.sum()}. Start where every "
                "observation is possible, and check the data for missing values."
            )
        return terms

    def __call__(self, x: Floats) -> float:
        value = self._total(x)
        if math.isnan(value) and ((x == self.low) | (x == self.high)).any():
            # On a bound, 0 log 0 stands for its limit from inside.
            nudge = np.maximum(np.spacing(np.abs(x)), 1e-100)
            nudge = nudge * (x == self.low) - nudge * (x == self.high)
            value, further = self._total(x + nudge), self._total(x + 2 * nudge)
            # A value that depends on the nudge is on its way to minus infinity.
            value = value if abs(value - further) <= 1e-8 * (1 + abs(value)) else math.nan
        return value if value < math.inf else -math.inf

    def _total(self, x: Floats) -> float:
        try:
            value = self.terms(x)
        except (ValueError, ArithmeticError):
            return math.nan
        if isinstance(value, float):
            return float(value)
        # A negative base to a fractional power is complex in Python.
        terms = np.asarray(value)
        return math.nan if terms.dtype.kind == "c" else float(terms.sum())


def _failure(optimum: Optimum, names: tuple[str, ...]) -> ConvergenceError:
    model = optimum.model

    def moving(directions: Floats, least: float) -> str:
        assert model is not None
        steps = np.abs(model.axis_steps)[:, None]
        shares = np.abs(directions) / np.where(steps > 0, steps, math.inf)
        large = (shares >= least * shares.max(axis=0)).any(axis=1)
        return listing(name for name, moves in zip(names, large, strict=True) if moves)

    where = listing(f"{name}={value:.6g}" for name, value in zip(names, optimum.x, strict=True))
    where = where.replace("'", "")
    if optimum.outcome == "walled":
        return ConvergenceError(
            f"The likelihood rises to the edge of the region where it is finite, near {where}. "
            "Give that edge in bounds, and the fit will report a maximum on the boundary."
        )
    if model is not None and optimum.outcome == "flat":
        along = moving(model.basis @ model.directions[:, model.flat], 1e-3)
        return NoMaximumError(
            f"The model is not identifiable: the likelihood is flat along {along}. "
            "Fix or drop one of these, or merge them."
        )
    if optimum.outcome == "rising" and optimum.direction is not None:
        return NoMaximumError(
            "The likelihood has no maximum: it rises, or stays flat, without end along "
            f"{moving(optimum.direction[:, None], 0.1)}. Bound these, or simplify the model."
        )
    if optimum.outcome == "kinked":
        return ConvergenceError(
            f"The likelihood has a corner at its maximum, near {where}, so it has no information "
            "to give standard errors. Bootstrap the estimate with lk.Empirical."
        )
    return ConvergenceError(
        f"No maximum was found; the search stopped at {where}. Check that loglik is the "
        "log-likelihood and not its negative, give bounds where it is undefined, "
        "or try another start."
    )


class CustomFit(RootedFit):
    """The maximum of a log-likelihood that the user wrote."""

    _kind = "mle"
    _function: _Objective
    _low: Floats
    _high: Floats

    def __init__(self, function: _Objective, optimum: Optimum, nobs: float) -> None:
        root = np.zeros((len(optimum.x),) * 2)
        if (model := optimum.model) is not None:
            directions = model.basis @ model.directions
            root[:, optimum.inner] = directions / np.sqrt(model.curvatures)
        root[~optimum.inner] = math.nan
        free = function.low < function.high
        self._set(
            coef=optimum.x,
            se=np.hypot.reduce(np.abs(root), axis=1),
            _root=root,
            loglik=function(optimum.x),
            nobs=nobs,
            status="converged" if (optimum.inner == free).all() else "boundary",
            _names=function.names,
            _parameters=int(free.sum()),
            _function=function,
            _low=function.low,
            _high=function.high,
        )

    def _more_state(self) -> dict[str, Any]:
        return {"root": self._root, "low": self._low, "high": self._high}

    def _restore(self, state: dict[str, Any], coef: Floats, se: Floats) -> None:
        low, high = (saved_array(state, name, len(coef)) for name in ("low", "high"))
        self._set(
            coef=coef,
            se=se,
            _root=saved_array(state, "root", len(coef), len(coef)),
            nobs=int_if_whole(float(state["nobs"])),
            _names=tuple(map(str, state["names"])),
            _parameters=int((low < high).sum()),
            _low=low,
            _high=high,
        )

    def _title(self) -> str:
        return "Maximum-likelihood fit"

    def _space(self) -> tuple[Floats, Floats]:
        return self._low, self._high

    def _edge_step(self, j: int) -> float:
        return 1e-3 * (abs(float(self.coef[j])) or 1.0)

    def _check_profilable(self) -> None:
        if "_function" not in vars(self):
            raise InputError(
                "A profile interval needs the log-likelihood function, which a pickled or saved "
                "fit does not keep. Fit again, or use the Wald interval."
            )

    def _held_loglik(self, j: int, value: float) -> float:
        free = self._low < self._high
        free[j] = False
        plain = self.coef.copy()
        plain[j] = value
        with np.errstate(all="ignore"):
            # The other parameters start where the quadratic model would put them.
            slopes = self._root @ (self._root[j] / self.se[j]) / self.se[j]
            shift = np.nan_to_num(slopes) * (value - self.coef[j])
            predicted = np.where(free, np.clip(self.coef + shift, self._low, self._high), plain)
            start = max(predicted, plain, key=self._function)
            if self._function(start) == -math.inf:
                return self._walk(j, value, free) if free.any() else -math.inf
        return maximise(self._function, start, self._low, self._high, free).value

    def _walk(self, j: int, value: float, free: Flags) -> float:
        """Gets there by stages, as the others make room: the support may depend on them all."""
        x, whole = self.coef, abs(value - self.coef[j])
        step = whole / 2
        for _ in range(_MOST_STAGES):
            trial = x.copy()
            trial[j] = min(max(value, x[j] - step), x[j] + step)
            if self._function(trial) == -math.inf:
                if (step := step / 2) < 1e-4 * whole:
                    break
                continue
            optimum = maximise(self._function, trial, self._low, self._high, free)
            x, step = optimum.x, 1.5 * step
            if x[j] == value:
                return optimum.value
        return -math.inf

    def _check_comparable(self, other: Fit) -> None:
        check_same_count(self, other)

    def _ratio_against(self, smaller: Fit) -> float:
        if not (
            isinstance(smaller, CustomFit) and "_function" in vars(self).keys() & vars(smaller)
        ):
            return math.nan
        nested = is_nested(smaller._as_model(), self._as_model())
        return 2 * (self.loglik - smaller.loglik) if nested else math.nan

    def _as_model(self) -> Model:
        free = self._low < self._high
        size = np.size(self._function.terms(self.coef))

        def terms(values: Floats) -> Floats:
            x = self.coef.copy()
            x[free] = values
            try:
                return np.ravel(self._function.terms(x)).astype(float, casting="same_kind")
            except (ValueError, ArithmeticError, TypeError):
                return np.full(size, math.nan)

        names = tuple(name for name, kept in zip(self._names, free, strict=True) if kept)
        return Model(
            names, terms, *(a[free] for a in (self.coef, self._root, self._low, self._high))
        )
