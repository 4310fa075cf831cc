"""Expected losses, and the actions that minimise them."""

import math
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from likely._native import core
from likely._types import Array, Floats
from likely.data.arrays import (
    as_numbers,
    as_vector,
    can_count,
    first_cell,
    require_finite,
    to_numpy,
)
from likely.data.labels import as_labels
from likely.distributions.base import Distribution
from likely.distributions.divergence import cross_entropy
from likely.distributions.expectation import UnresolvedError, expectation
from likely.distributions.families.empirical import Empirical, rank_of
from likely.distributions.partial_moments import excess_above
from likely.distributions.univariate import Univariate
from likely.errors import InputError, listing
from likely.learning.losses import Loss, LossLike, as_loss, positions, require_probabilities

#: How far from 1 probabilities may sum, which allows for single precision.
_SLACK = 1e-6


def decide(probabilities: Any, cost: Any) -> Any:
    """The action of least expected cost, and among equals the first.

    Args:
        probabilities: Of each state: a vector for one case, or a row for each. With two states,
            the probability of the second in each case will do, as a column; or as a vector, unless
            it could be one case, by having length 2 or summing to 1.
        cost: `cost[i, j]` is the cost of action j when state i is true.

    Returns:
        The column of `cost` for each case, or its label if `cost` is a pandas frame.
    """
    if _is_matrix(probabilities) and _is_matrix(cost) and probabilities.shape[1] == len(cost):
        # On a few cases, making a Loss would take longer than the decisions.
        best, valid = core.likelihood.cheapest(probabilities, cost, _SLACK)
        if valid:
            return best
    loss = as_loss(cost)
    if loss.name != "cost":
        raise InputError(f"cost must be a matrix of states by actions, but it is {cost!r:.60}.")
    p = _state_probabilities(probabilities, loss)
    cases = p if p.ndim == 2 else p.reshape(-1, len(loss.cost))
    best, valid = core.likelihood.cheapest(cases, loss.cost, _SLACK)
    if not valid:
        require_probabilities(as_numbers(probabilities, "probabilities"), "probabilities")
        totals = np.asarray(p.sum(axis=-1, dtype=float))
        raise InputError(
            "probabilities must sum to 1 in each case, but "
            f"{first_cell('the sum', totals, np.abs(totals - 1) > _SLACK * (1 - 1e-9))}. For the "
            "chance of the second of two states, pass one column."
        )
    best = best if p.ndim == 2 else best.reshape(p.shape[:-1])[()]
    return best if loss.actions is None else loss.actions[best]


def bayes_estimate(distribution: Any, loss: LossLike = "squared") -> Any:
    """The estimate of least expected loss, for a distribution or a sample of draws.

    It is the mean under the squared loss and the deviance, the median under the absolute loss, the
    quantile under the quantile loss, the mode under zero-one, and under the log loss the
    distribution itself. A cost matrix gives an action, and a function is minimised numerically.
    """
    loss = as_loss(loss)
    if loss.name == "cost":
        return decide(_masses(distribution, loss), loss)
    if not isinstance(distribution, Distribution):
        if loss.name == "zero_one":
            return _commonest(distribution)
        draws = as_numbers(distribution, "distribution")
        if loss.name in ("squared", "deviance") and draws.ndim in (1, 2) and draws.size:
            with np.errstate(over="ignore", invalid="ignore"):
                means = draws.sum(axis=0) / len(draws)
            if np.count_nonzero(np.isfinite(means)) == means.size:
                return means
        if draws.ndim == 2 and loss.name != "log":
            whole = loss.name == "function" and draws.shape[1] > 1 and len(draws)
            if whole and loss(draws, draws[0]).shape != draws.shape:
                raise InputError(
                    "A vector is estimated one coordinate at a time, so loss must give a value for "
                    "each coordinate of each draw."
                )
            return np.array([bayes_estimate(column, loss) for column in draws.T])
        if loss.name not in ("log", "function"):
            return _of_draws(_draws(draws), loss)
        distribution = Empirical(_draws(draws))
    if loss.name == "log":
        return distribution
    if loss.name == "zero_one":
        return _defined(distribution.mode(), distribution, "single mode")
    if loss.name in ("squared", "deviance"):
        return _defined(distribution.mean(), distribution, "finite mean")
    law = _univariate(distribution, loss)
    if loss.name == "function":
        return law._each(lambda member: _minimise(member, loss))[()]
    if loss.name == "absolute" and isinstance(law, Empirical):
        return _of_draws(law.x, loss)
    return law.ppf(0.5 if loss.name == "absolute" else loss.q)


def expected_loss(distribution: Any, action: Any = None, loss: LossLike = "squared") -> Any:
    """The mean loss of `action` when the truth is drawn from a distribution or a sample.

    Without an action it is that of the Bayes estimate, the least that can be had. Several actions
    give a loss each. Under the log loss the action is a distribution. A matrix holds a draw of a
    vector in each row, and as for a distribution of vectors, the losses of its coordinates add,
    but for zero-one, which asks for all of them.
    """
    loss = as_loss(loss)
    action = bayes_estimate(distribution, loss) if action is None else action
    if loss.name == "cost":
        risks = _masses(distribution, loss) @ loss.cost
        chosen = positions(to_numpy(action, "action"), loss.actions, risks.shape[-1], "action")
        return np.vecdot(risks, np.eye(risks.shape[-1])[chosen])
    if not isinstance(distribution, Distribution):
        if loss.name == "zero_one" and np.shape(distribution)[1:] > (1,):
            draws = to_numpy(distribution, "distribution")
            hits = draws == _as_rows(to_numpy(action, "action"), draws.shape[1])[..., None, :]
            return 1 - hits.all(axis=-1).mean(axis=-1)
        if loss.name == "zero_one":
            codes, levels = as_labels(distribution, "distribution")
            hits = levels == to_numpy(action, "action")[..., None]
            return 1 - hits @ np.bincount(codes) / len(codes)
        if loss.name != "log":
            return _sample_risks(as_numbers(distribution, "distribution"), action, loss)
        distribution = Empirical(_draws(distribution))
    if loss.name == "log":
        if not isinstance(action, Distribution):
            raise InputError(
                f"Under the log loss the action is a distribution, but it is {action!r:.60}. For "
                "a probability p, pass lk.Bernoulli(p)."
            )
        return cross_entropy(distribution, action)
    actions = _actions(action)
    if loss.name == "zero_one":
        return 1 - distribution.pdf(actions) * distribution.discrete
    if loss.name == "squared":
        with np.errstate(over="ignore"):
            risk = distribution.var() + np.square(distribution.mean() - actions)
        return np.where(np.isnan(risk), np.inf, risk).sum(axis=(-1,) * distribution._event_ndim)
    law = _univariate(distribution, loss)
    shape = law._against(actions.shape, "action")
    actions, risks = np.broadcast_to(actions, shape), np.full(shape, np.nan)
    if loss.name in ("absolute", "quantile"):
        over, under = _rates(loss)
        with np.errstate(all="ignore"):
            slope = under * law.cdf(actions) - over * law.sf(actions)
            closed = (over + under) * excess_above(law, actions) + (actions - law.mean()) * slope
        risks[...] = np.where(np.isfinite(law.mean()), np.maximum(closed, 0), np.inf)
    for index in map(tuple, np.argwhere(np.isnan(risks))):
        risks[index] = _risk(law._take(shape, index), float(actions[index]), loss)
    return risks[()]


def _is_matrix(given: Any) -> bool:
    plain = type(given) is np.ndarray and given.dtype == float and given.flags.aligned
    return plain and given.ndim == 2 and given.size > 0


def _actions(action: Any) -> Floats:
    actions = as_numbers(action, "action")
    require_finite(actions, "action")
    return actions


def _rates(loss: Loss) -> tuple[float, float]:
    """The charge for each unit by which the truth is over the action, and under it."""
    return (loss.q, 1 - loss.q) if loss.name == "quantile" else (1.0, 1.0)


def _sample_risks(draws: Floats, action: Any, loss: Loss) -> Any:
    if draws.ndim == 1 and isinstance(action, float) and math.isfinite(action):
        return np.float64(_mean_loss(draws, action, loss))
    actions = _actions(action)
    if draws.ndim != 2 or draws.shape[1] < 2:
        draws = as_vector(draws, "distribution")
        risks = [_mean_loss(draws, one, loss) for one in actions.flat]
        return np.array(risks).reshape(actions.shape)[()]
    actions = _as_rows(actions, draws.shape[1])
    if loss.name != "function" or not len(draws):
        return sum(_sample_risks(own, actions[..., j], loss) for j, own in enumerate(draws.T))
    require_finite(draws, "distribution")
    # A function sees whole vectors, and charges for each or for each of its coordinates.
    charges = (loss(draws, one) for one in actions.reshape(-1, draws.shape[1]))
    risks = [own.sum() / len(draws) if own.ndim else _refuse_total() for own in charges]
    return np.array(risks).reshape(actions.shape[:-1])[()]


def _refuse_total() -> NoReturn:
    raise InputError("loss must give a value for each draw. Leave the sum or the mean out of it.")


def _as_rows(actions: Array, width: int) -> Array:
    if actions.shape[-1:] not in ((), (width,)):
        raise InputError(
            f"action needs a value for each of the {width} columns of distribution, but its shape "
            f"is {actions.shape}."
        )
    return np.broadcast_to(actions, (*actions.shape[:-1], width))


def _mean_loss(draws: Floats, action: float, loss: Loss) -> float:
    if loss.name in ("squared", "absolute", "quantile") and len(draws):
        squares, above, below = core.likelihood.sum_errors(draws, action)
        over, under = _rates(loss)
        total = squares if loss.name == "squared" else over * above + under * below
        if math.isfinite(total):
            return total / len(draws)
    with np.errstate(over="ignore"):
        return float(np.mean(loss(_draws(draws), action)))


def _risk(law: Any, action: float, loss: Loss, tolerance: float = 1e-12) -> float:
    return expectation(law, lambda y: loss(y, action), tolerance, action)


def _minimise(law: Any, loss: Loss) -> float:
    inner = np.unique(np.clip(law.ppf(np.linspace(0.001, 0.999, 65)), -1e290, 1e290))
    centre, unit = float(np.median(inner)), float(np.ptp(inner)) or 1.0
    # The best action may lie far outside the bulk, or outside the support.
    units = [unit, law.std()] if 1e3 * unit < law.std() < 1e290 else [unit]
    reach = np.outer(units, 2.0 ** np.r_[-4:8, 8:41:4]).ravel()
    grid = np.unique(np.concatenate([inner[0] - reach, inner, inner[-1] + reach]))

    def regret(action: float, tolerance: float) -> float:
        """The risk less that of the centre, which can be finite though neither of them is."""
        typical = np.abs(loss(inner[[0, -1]], centre)).min() + abs(loss(inner, centre)).min()

        def difference(y: Floats) -> Any:
            return loss(y, action) - loss(y, centre) + typical

        def trusted(y: Floats) -> Any:
            return np.abs(loss(y, centre)) < 1e6 * np.maximum(np.abs(difference(y)), 1e2 * typical)

        value = expectation(law, difference, tolerance, action, trusted)
        # One tail gains without end what the other loses, so no two actions can be compared.
        return -math.inf if math.isnan(value) and np.isfinite(loss(inner, action)).all() else value

    with np.errstate(all="ignore"):
        found = _lowest(lambda action, tolerance: _risk(law, action, loss, tolerance), grid, centre)
        if found == math.inf:
            found = _lowest(regret, grid, centre)
    if not math.isfinite(found):
        raise InputError(f"The expected value of loss has no minimum under {law!r}.")
    return found


def _lowest(risk: Callable[[float, float], float], grid: Floats, centre: float) -> float:
    """The best action of the grid, refined: inf if every risk is, and -inf if none is least."""
    from scipy.optimize import minimize_scalar

    def height(action: float, tolerance: float = 1e-12) -> float:
        value = risk(action, tolerance)
        return math.inf if math.isnan(value) else value

    heights, refusal = np.full(len(grid), math.inf), None
    for j, action in enumerate(grid.tolist()):
        try:
            heights[j] = height(action, 1e-5)
        except UnresolvedError as error:
            refusal = error
    if not math.isfinite(least := heights.min()):
        if refusal and least > 0:
            raise refusal
        return float(least)
    close = np.flatnonzero(heights <= least + 1e-4 * abs(least))
    heights[close] = [height(action) for action in grid[close].tolist()]
    best = int(np.lexsort((np.abs(grid - centre), heights))[0])
    if best in (0, len(grid) - 1):
        return -math.inf
    # The search spans the neighbours that only rounding tells apart from the best.
    higher = heights > heights[best] + 1e-11 * abs(heights[best])
    low = grid[best - 1 - higher[:best][::-1].argmax()]
    width = grid[best + 1 + higher[best + 1 :].argmax()] - low
    found = minimize_scalar(
        lambda t: height(float(low + t * width)), bounds=(0, 1), options={"xatol": 1e-10}
    )
    return float(low + found.x * width if found.fun < heights[best] else grid[best])


def _draws(draws: Any) -> Floats:
    values = as_vector(draws, "distribution")
    if not len(values):
        raise InputError("distribution is empty. Pass at least one draw.")
    require_finite(values, "distribution")
    return values


def _of_draws(draws: Floats, loss: Loss) -> Any:
    """The Bayes estimate of a sample, which needs no table of its values."""
    if loss.name not in ("quantile", "absolute"):
        return (draws / len(draws)).sum()
    rank = rank_of(loss.q, len(draws)) if loss.name == "quantile" else len(draws) // 2
    parted = np.partition(draws, rank)
    if loss.name == "quantile" or len(draws) % 2:
        return parted[rank]
    return parted[:rank].max() / 2 + parted[rank] / 2


def _univariate(distribution: Distribution, loss: Loss) -> Univariate:
    if not isinstance(distribution, Univariate):
        raise InputError(
            f"The {loss.label} loss needs a distribution of one number, but "
            f"{type(distribution).__name__} is of several. Take a marginal, or pass draws."
        )
    return distribution


def _defined(value: Any, distribution: Distribution, what: str) -> Any:
    if not np.isfinite(value).all():
        raise InputError(
            f"{distribution!r} has no {what}, so no estimate is best under this loss. "
            "Use loss='absolute'."
        )
    return value


def _commonest(draws: Any) -> Any:
    if type(draws) is np.ndarray and draws.dtype.kind == "i" and can_count(draws):
        return draws.dtype.type(np.bincount(draws).argmax())
    codes, levels = as_labels(draws, "distribution")
    if len(levels) == 0:
        raise InputError("distribution is empty. Pass at least one draw.")
    if len(levels) == len(codes) > 1 and levels.dtype.kind == "f" and (levels % 1).any():
        raise InputError(
            "No draw in distribution is repeated, so it has no mode. Round the draws to the "
            "precision that matters, or fit a distribution to them."
        )
    return levels[np.bincount(codes).argmax()]


def _masses(distribution: Any, loss: Loss) -> Floats:
    """The probability of each state of a cost matrix."""
    count = len(loss.cost)
    if not isinstance(distribution, Distribution):
        draws = to_numpy(distribution, "distribution")
        if draws.ndim != 1 or not len(draws):
            raise InputError("distribution must hold drawn states. For probabilities, use decide.")
        states = positions(draws, loss.states, count, "distribution")
        return np.bincount(states, minlength=count) / len(states)
    law = _univariate(distribution, loss)
    named = loss.states is not None and loss.states.dtype.kind in "iuf"
    values = loss.states if named and loss.states is not None else np.arange(count)
    masses = np.stack([law.pdf(value) for value in values], axis=-1) * law.discrete
    if np.abs(masses.sum(axis=-1) - 1).max() > _SLACK:
        raise InputError(
            f"{law!r} gives probability to values other than the states of the cost matrix, "
            f"{listing(values.tolist())}. Give cost a row for each."
        )
    return np.asarray(masses)


def _state_probabilities(given: Any, loss: Loss) -> Array:
    if isinstance(given, Distribution):
        return _masses(given, loss)
    count, p = len(loss.cost), as_numbers(given, "probabilities", single=True)
    if hasattr(given, "iloc") and loss.states is not None and p.shape[-1] == count:
        # Labelled states are matched by label, in whatever order they come.
        order = given.axes[-1].get_indexer(loss.states)
        p = p[..., order] if (order >= 0).all() else p
    # A vector that sums to 1 may as well be one case with the wrong number of states.
    cases = p.ndim == 1 and len(p) != 2 and abs(p.sum(dtype=float) - 1) > 1e-12
    if count == 2 and (cases or p.shape[-1:] in ((), (1,))):
        p = p[..., 0] if p.ndim > 1 else p
        return np.moveaxis(np.array([np.subtract(1, p, dtype=float), p]), 0, -1)
    if p.shape[-1:] != (count,):
        raise InputError(
            f"probabilities needs a column for each of the {count} rows of cost, but its shape is "
            f"{p.shape}. For the chance of the second of two states, pass one column."
        )
    return p
