"""Maximum likelihood for a log-likelihood that the user writes."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from likely._types import Flags, Floats
from likely.distributions.fitting.arguments import Arguments, Named, parse
from likely.distributions.fitting.likelihood import RootedFit, saved_array
from likely.distributions.fitting.nesting import Model, is_nested
from likely.distributions.fitting.optimise import Optimum, maximise
from likely.distributions.fitting.passes import Batch, Rows
from likely.distributions.fitting.result import (
    NoMaximumError,
    check_same_count,
    fixed_facts,
    int_if_whole,
)
from likely.distributions.parameters import POSITIVE
from likely.errors import ConvergenceError, InputError, listing, suggestion
from likely.results.fit import Fit
from likely.results.wald import Estimate

Bounds = Mapping[str, tuple[Any, Any]]

_MOST_STAGES = 100


def mle(
    loglik: Callable[[Mapping[str, Any]], Any],
    start: Mapping[str, Any],
    bounds: Bounds | None = None,
    *,
    fixed: Mapping[str, Any] | None = None,
    nobs: float | None = None,
) -> "CustomFit":
    """Maximise a log-likelihood, with standard errors from its numerical Hessian.

    Args:
        loglik: Takes `{name: value}` and returns the total, or an array of one term an observation.
            Where it is not defined it may return NaN or -inf, or raise `ValueError`.
        start: The parameters and their first values. The fit is the local maximum above them. An
            array stays an array in `loglik`, and its entries are named as in "beta[0]".
        bounds: `(low, high)` for any parameter or entry, with None for an open end.
        fixed: Values of parameters or entries that `loglik` gets, but that are not estimated.
        nobs: The number of observations, for BIC, if `loglik` returns a total.

    Returns:
        A fit with `coef`, `se`, `params`, `confint`, `test`, `robust` and `estimate`.

    Examples:
        >>> x, y = np.arange(6), np.array([1, 0, 2, 4, 3, 8])
        >>> def loglik(p):
        ...     return lk.Poisson(np.exp(p["beta"][0] + p["beta"][1] * x)).logpdf(y)
        >>> fit = lk.mle(loglik, start={"beta": [0, 0]})
        >>> fit.names, fit.coef.round(3)
        (['beta[0]', 'beta[1]'], array([-0.501,  0.503]))
    """
    if not (callable(loglik) and isinstance(start, Mapping) and start):
        raise InputError('mle needs a function and a start, as in mle(loglik, start={"a": 1}).')
    arguments, first, low, high = parse(
        start, {} if bounds is None else bounds, {} if fixed is None else fixed
    )
    function = _Objective(loglik, arguments, low, high)
    terms = function.first_terms(first)
    for name in arguments.shapes.keys() - start.keys():
        function.require_used(name, first, terms)
    count = terms.size if terms.ndim else math.nan
    if nobs is not None:
        count = int_if_whole(POSITIVE.number("nobs", nobs))
    optimum = maximise(function, first, low, high, low < high)
    if optimum.outcome != "maximum":
        raise _failure(optimum, arguments.names)
    return CustomFit(function, optimum, count)


class _Objective:
    """The user's function of an array of parameters: -inf wherever it is not defined."""

    def __init__(
        self, loglik: Callable[..., Any], arguments: Arguments, low: Floats, high: Floats
    ) -> None:
        self.loglik, self.arguments, self.low, self.high = loglik, arguments, low, high

    def terms(self, x: Floats) -> Any:
        return self.loglik(self.arguments.of(x))

    def first_terms(self, x: Floats) -> Floats:
        """The terms at the start, where a fault in the function is not hidden."""
        try:
            with np.errstate(all="ignore"):
                value = self.terms(x)
        except KeyError as error:
            raise InputError(
                f"loglik read {error}, but start has {listing(self.arguments.shapes)}."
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

    def require_used(self, name: str, x: Floats, terms: Floats) -> None:
        """A misspelt name in `fixed` would otherwise leave its parameter free."""
        others = {key: value for key, value in self.arguments.of(x).items() if key != name}
        try:
            with np.errstate(all="ignore"):
                unchanged = np.array_equal(self.loglik(others), terms)
        except (LookupError, TypeError, ValueError):
            return
        if unchanged:
            raise InputError(
                f"fixed names {name!r}, which is not in start, and which loglik does not need. "
                f"{suggestion(name, others)}"
            )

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
    _arguments: Arguments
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
            _names=function.arguments.names,
            _arguments=function.arguments,
            _parameters=int(free.sum()),
            _function=function,
            _low=function.low,
            _high=function.high,
        )

    @property
    def params(self) -> dict[str, Any]:
        """The estimates by name, in the shapes of `start`."""
        values, entries = self._arguments.of(self.coef), self._arguments.entries
        return {name: values[name] for name in values if set(entries[name]) & set(self._names)}

    @property
    def fixed(self) -> dict[str, float]:
        """The parameters and entries that were given."""
        return dict(self._arguments.fixed)

    def estimate(
        self, g: Callable[[Mapping[str, Any]], Any], level: float = 0.95, *, method: str = "wald"
    ) -> Estimate:
        named = (lambda values: g(Named(self._arguments, values))) if callable(g) else g
        return super().estimate(named, level, method=method)

    def _places(self, name: Any) -> list[int]:
        entries = self._arguments.entries.get(name, ()) if isinstance(name, str) else ()
        return [j for j, own in enumerate(self._names) if own in entries] or super()._places(name)

    def _more_facts(self) -> dict[str, object]:
        return fixed_facts(self._arguments.fixed)

    def _more_state(self) -> dict[str, Any]:
        own: dict[str, Any] = {"root": self._root, "low": self._low, "high": self._high}
        if tuple(self._arguments.shapes) != self._names:
            # As pairs, since their order matters.
            shapes = [[name, list(shape)] for name, shape in self._arguments.shapes.items()]
            own |= {"shapes": shapes, "fixed": self.fixed}
        return own

    def _restore(self, state: dict[str, Any], coef: Floats, se: Floats) -> None:
        low, high = (saved_array(state, name, len(coef)) for name in ("low", "high"))
        pairs = state.get("shapes", [(name, ()) for name in state["names"]])
        fixed = {str(name): float(value) for name, value in state.get("fixed", {}).items()}
        shapes = {str(name): tuple(map(int, shape)) for name, shape in pairs}
        if sum(map(math.prod, shapes.values())) != len(coef) + len(fixed):
            raise ValueError("its shapes are not those of its estimates")
        arguments = Arguments(shapes, fixed)
        self._set(
            coef=coef,
            se=se,
            _root=saved_array(state, "root", len(coef), len(coef)),
            nobs=int_if_whole(float(state["nobs"])),
            _names=arguments.names,
            _arguments=arguments,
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
                "This needs the log-likelihood function, which a pickled or saved fit does not "
                "keep. Fit again, or use Wald intervals and tests."
            )

    def _influence(self) -> tuple[Callable[[Batch], Floats], Rows]:
        self._check_profilable()
        function, root = self._function, np.nan_to_num(self._root)
        if (count := np.size(function.terms(self.coef))) < 2:
            raise InputError(
                "robust needs a loglik that returns one term an observation, not the total."
            )
        scores = np.zeros((count, len(root)))
        for j in np.flatnonzero(root.any(axis=0)):
            ahead, behind = (function.terms(self.coef + h * root[:, j]) for h in (1e-3, -1e-3))
            scores[:, j] = np.ravel(np.subtract(ahead, behind)) / 2e-3
        moves = scores @ (root.T / np.where(self.se > 0, self.se, 1.0))
        return (lambda batch: batch.x), Batch(moves)

    def _best_given(
        self, held: Mapping[int, float], near: Floats | None = None
    ) -> tuple[float, Floats]:
        places, free = list(held), self._low < self._high
        free[places] = False
        plain = self.coef.copy()
        plain[places] = list(held.values())
        if not ((plain >= self._low) & (plain <= self._high)).all():
            return -math.inf, plain
        with np.errstate(all="ignore"):
            if not free.any():
                return self._function(plain), plain
            # The other parameters start where the quadratic model would put them.
            root = np.nan_to_num(self._root)
            units = np.where(self.se > 0, self.se, 1.0)[places]
            pinned = root[places] / units[:, None]
            shift = (
                root
                @ np.linalg.lstsq(pinned, np.nan_to_num((plain - self.coef)[places] / units))[0]
            )
            predicted = np.where(free, np.clip(self.coef + shift, self._low, self._high), plain)
            followed = [] if near is None else [np.where(free, near, plain)]
            start = max(predicted, plain, *followed, key=self._function)
            if self._function(start) == -math.inf:
                return self._walk(plain, free)
            basis = free[:, None] * root @ np.linalg.svd(pinned)[2][len(places) :].T
        regular = not np.isnan(self.se).any()
        optimum = self._maximise(start, free, basis if regular else None)
        return optimum.value, optimum.x

    def _maximise(self, start: Floats, free: Flags, basis: Floats | None = None) -> Optimum:
        bounds = self._low, self._high
        return maximise(self._function, start, *bounds, free, basis=basis, value_only=True)

    def _walk(self, goal: Floats, free: Flags) -> tuple[float, Floats]:
        """Gets there by stages, as the others make room: the support may depend on them all."""
        x, done, step = self.coef, 0.0, 0.5
        for _ in range(_MOST_STAGES):
            share = min(done + step, 1.0)
            trial = np.where(free, x, goal - (1 - share) * (goal - self.coef))
            if self._function(trial) == -math.inf:
                if (step := step / 2) < 1e-4:
                    break
                continue
            optimum = self._maximise(trial, free)
            x, done, step = optimum.x, share, 1.5 * step
            if done == 1:
                return optimum.value, x
        return -math.inf, goal

    def _check_comparable(self, other: Fit) -> None:
        check_same_count(self, other)

    def _ratio_against(self, smaller: Fit) -> float:
        if not (
            isinstance(smaller, CustomFit) and "_function" in vars(self).keys() & vars(smaller)
        ):
            return math.nan
        nested = not self._errors and (
            self._frees(smaller) or is_nested(smaller._as_model(), self._as_model())
        )
        return 2 * (self.loglik - smaller.loglik) if nested else math.nan

    def _frees(self, smaller: "CustomFit") -> bool:
        """Whether it is the same function on the same data, with fewer values fixed."""
        ours, theirs = self._arguments, smaller._arguments
        if not (
            self._function.loglik is smaller._function.loglik
            and ours.shapes == theirs.shapes
            and ours.fixed.items() <= theirs.fixed.items()
        ):
            return False
        values = {**theirs.fixed, **dict(zip(smaller._names, smaller.coef, strict=True))}
        loglik = self._best_given({j: values[name] for j, name in enumerate(self._names)})[0]
        return math.isclose(loglik, smaller.loglik, rel_tol=1e-12)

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
