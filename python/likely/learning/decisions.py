"""Expected losses, and the actions that minimise them."""

import math
from typing import Any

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
from likely.distributions.divergence import cross_entropy, integrated
from likely.distributions.laws.empirical import Empirical, rank_of
from likely.distributions.univariate import Univariate
from likely.errors import InputError, listing
from likely.learning.losses import Loss, LossLike, as_loss, positions, require_probabilities

#: How far from 1 probabilities may sum, which allows for single precision.
_SLACK = 1e-6


def decide(probabilities: Any, cost: Any) -> Any:
    """The action of least expected cost, and among equals the first.

    Args:
        probabilities: Of each state: a vector for one case, or a row for each. With two states,
            the probability of the second in each case will do.
        cost: `cost[i, j]` is the cost of action j when state i is true.

    Returns:
        The column of `cost` for each case, or its label if `cost` is a pandas frame.
    """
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
    give a loss each. Under the log loss the action is a distribution.
    """
    loss = as_loss(loss)
    action = bayes_estimate(distribution, loss) if action is None else action
    if loss.name == "cost":
        risks = _masses(distribution, loss) @ loss.cost
        chosen = positions(to_numpy(action, "action"), loss.actions, risks.shape[-1], "action")
        return np.vecdot(risks, np.eye(risks.shape[-1])[chosen])
    if not isinstance(distribution, Distribution):
        if loss.name == "zero_one":
            codes, levels = as_labels(distribution, "distribution")
            hits = levels == to_numpy(action, "action")[..., None]
            return 1 - hits @ np.bincount(codes) / len(codes)
        if loss.name != "log":
            draws, actions = as_vector(distribution, "distribution"), _actions(action)
            risks = [_mean_loss(draws, one, loss) for one in actions.flat]
            return np.array(risks).reshape(actions.shape)[()]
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
        risk = distribution.var() + np.square(distribution.mean() - actions)
        return np.where(np.isnan(risk), np.inf, risk).sum(axis=(-1,) * distribution._event_ndim)
    law = _univariate(distribution, loss)
    shape = law._against(actions.shape, "action")
    actions, risks = np.broadcast_to(actions, shape), np.empty(shape)
    for index in np.ndindex(shape):
        risks[index] = _risk(law._take(shape, index), float(actions[index]), loss)
    return risks[()]


def _actions(action: Any) -> Floats:
    actions = as_numbers(action, "action")
    require_finite(actions, "action")
    return actions


def _mean_loss(draws: Floats, action: float, loss: Loss) -> float:
    if loss.name in ("squared", "absolute", "quantile") and len(draws):
        # An error is charged by its square, or at one rate if positive and another if negative.
        squares, over, under = core.likelihood.sum_errors(draws, action)
        rate = loss.q if loss.name == "quantile" else 1.0
        total = squares if loss.name == "squared" else rate * over + (1 - rate or 1.0) * under
        if math.isfinite(total):
            return total / len(draws)
    with np.errstate(over="ignore"):
        return float(np.mean(loss(_draws(draws), action)))


def _risk(law: Any, action: float, loss: Loss) -> float:
    if law.discrete:
        values, masses = law._atoms()
        return float(masses @ loss(values, action))
    if loss.name in ("absolute", "quantile") and not np.isfinite(law.mean()):
        return np.inf
    low, high = law.support()
    # A far quantile can round to the end of the support, where a loss may be undefined.
    inside = np.nextafter(low, high), np.nextafter(high, low)
    with np.errstate(all="ignore"):
        return integrated(law, lambda y: loss(np.clip(y, *inside), action), 1e-10)


def _minimise(law: Any, loss: Loss) -> float:
    """The best of some quantiles, refined between its neighbours."""
    from scipy.optimize import minimize_scalar

    if law.discrete:
        values, masses = law._atoms()
    else:
        # Even steps in the log odds reach far into both tails.
        tail = 1 / (1 + np.exp(np.arange(0.5, 30_000) / 1000))
        values = np.concatenate([law.ppf(tail), law.isf(tail)])
        masses = np.tile(tail * (1 - tail) / 1000, 2)

    def risk(action: float) -> float:
        with np.errstate(all="ignore"):
            total = float(masses @ loss(values, action))
        return np.inf if np.isnan(total) else total

    inner = np.unique(law.ppf(np.linspace(0.001, 0.999, 101)))
    # The best action may lie far outside the bulk, or outside the support.
    reach = (np.ptp(inner) or 1.0) * 2.0 ** np.arange(-4, 40)
    grid = np.concatenate([inner[0] - reach[::-1], inner, inner[-1] + reach])
    risks = np.array([risk(action) for action in grid])
    best = int(np.lexsort((np.abs(grid - np.median(inner)), risks))[0])
    if best in (0, len(grid) - 1) or not np.isfinite(risks[best]):
        raise InputError(f"The expected value of loss has no minimum under {law!r}.")
    low, width = grid[best - 1], grid[best + 1] - grid[best - 1]
    with np.errstate(all="ignore"):
        found = minimize_scalar(
            lambda t: risk(low + t * width), bounds=(0, 1), options={"xatol": 1e-10}
        )
    return float(low + found.x * width if found.fun < risks[best] else grid[best])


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
    # A vector that sums to 1 is more likely one case with the wrong number of states.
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
