"""Expected losses, and the actions that minimise them."""

import math
from typing import Any, Literal, NoReturn, TypeAlias, cast, overload

import numpy as np

from likely._native import core
from likely._types import Array, Floats
from likely.data.arrays import (
    as_numbers,
    as_vector,
    first_cell,
    require_finite,
    to_numpy,
)
from likely.data.containers import is_pandas
from likely.data.labels import as_labels
from likely.distributions.base import Distribution
from likely.distributions.divergence import cross_entropy
from likely.distributions.families.empirical import Empirical, rank_of
from likely.distributions.partial_moments import excess_above
from likely.distributions.univariate import Univariate
from likely.errors import InputError, listing
from likely.learning.losses import Loss, LossLike, as_loss, positions, require_probabilities
from likely.learning.minimum_risk import minimise_risk, risk_of

#: How far from 1 probabilities may sum, which allows for single precision.
_SLACK = 1e-6

#: A number or a label, or an array of them.
Action: TypeAlias = Array | np.generic | float | str


def decide(probabilities: Any, cost: Any) -> Action:
    """The action of least expected cost, and among equals the first.

    Args:
        probabilities: Of each state: a vector for one case, or a row for each. With two states,
            the probability of the second in each case will do, as a column; or as a vector, unless
            it could be one case, by having length 2 or summing to 1.
        cost: `cost[i, j]` is the cost of action j when state i is true.

    Returns:
        The column of `cost` for each case, or its label if `cost` is a pandas frame.

    Examples:
        A missed fault costs 100, and an inspection 4:

        >>> lk.decide([[0.99, 0.01], [0.9, 0.1]], [[0, 4], [100, 4]])
        array([0, 1])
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


@overload
def bayes_estimate(distribution: Any, loss: Literal["log"]) -> Distribution: ...


@overload
def bayes_estimate(
    distribution: Any, loss: Literal["squared", "absolute", "deviance"] = ...
) -> np.float64 | Floats: ...


@overload
def bayes_estimate(distribution: Any, loss: LossLike) -> Action | Distribution: ...


def bayes_estimate(distribution: Any, loss: LossLike = "squared") -> Action | Distribution:
    """The estimate of least expected loss, for a distribution or a sample of draws.

    It is the mean under the squared loss and the deviance, the median under the absolute loss, the
    quantile under the quantile loss, the mode under zero-one, and under the log loss the
    distribution itself. A cost matrix gives an action, and a function is minimised numerically.

    Args:
        distribution: A distribution, such as a posterior; or a vector of draws; or a matrix with
            a draw of a vector in each row.
        loss: A name, a cost matrix, a function `(y, action)` or a `Loss`.

    Returns:
        The best action: a number, or an array for several distributions or coordinates.

    Examples:
        >>> int(lk.bayes_estimate(lk.Poisson(20), lk.Loss("quantile", q=0.9)))
        26
    """
    return cast(Action | Distribution, _best_action(distribution, as_loss(loss)))


def _best_action(distribution: Any, loss: Loss) -> Any:
    if loss.name == "cost":
        return decide(_masses(distribution, loss), loss)
    if not isinstance(distribution, Distribution):
        if loss.name == "zero_one":
            return _commonest(distribution)
        draws = as_numbers(distribution, "distribution")
        if draws.ndim == 2 and loss.name != "log":
            whole = loss.name == "function" and draws.shape[1] > 1 and len(draws)
            if whole and loss(draws, draws[0]).shape != draws.shape:
                raise InputError(
                    "A vector is estimated one coordinate at a time, so loss must give a value for "
                    "each coordinate of each draw."
                )
            return np.array([_best_action(column, loss) for column in draws.T])
        if loss.name not in ("log", "function"):
            return _of_draws(_draws(draws), loss)
        distribution = Empirical(_draws(draws))
    if loss.name == "log":
        return distribution
    if loss.name == "zero_one":
        return _defined(distribution.mode(), distribution, "single mode")
    if loss.name in ("squared", "deviance"):
        return _defined(distribution.mean(), distribution, "finite mean")
    scalar = _univariate(distribution, loss)
    if loss.name == "function":
        return scalar._each(lambda member: minimise_risk(member, loss))[()]
    if loss.name == "absolute" and isinstance(scalar, Empirical):
        return _of_draws(scalar.x, loss)
    return scalar.ppf(0.5 if loss.name == "absolute" else loss.q)


def expected_loss(
    distribution: Any, action: Any = None, loss: LossLike = "squared"
) -> np.float64 | Floats:
    """The mean loss of `action` when the truth is drawn from a distribution or a sample.

    Without an action it is that of the Bayes estimate, the least that can be had. Several actions
    give a loss each. Under the log loss the action is a distribution. A matrix holds a draw of a
    vector in each row, and as for a distribution of vectors, the losses of its coordinates add,
    but for zero-one, which asks for all of them.

    Args:
        distribution: A distribution, or draws from one.
        action: The estimate or decision to judge, or several.
        loss: A name, a cost matrix, a function `(y, action)` or a `Loss`.

    Returns:
        The expected loss of each action.

    Examples:
        >>> lk.expected_loss(lk.Normal(0, 2), [0, 1])
        array([4., 5.])
    """
    loss = as_loss(loss)
    action = _best_action(distribution, loss) if action is None else action
    return cast(np.float64 | Floats, _risks(distribution, action, loss))


def _risks(distribution: Any, action: Any, loss: Loss) -> Any:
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
    scalar = _univariate(distribution, loss)
    shape = scalar._against(actions.shape, "action")
    actions, risks = np.broadcast_to(actions, shape), np.full(shape, np.nan)
    if loss.name in ("absolute", "quantile"):
        over, under = _rates(loss)
        with np.errstate(all="ignore"):
            slope = under * scalar.cdf(actions) - over * scalar.sf(actions)
            closed = (over + under) * excess_above(scalar, actions) + (
                actions - scalar.mean()
            ) * slope
        risks[...] = np.where(np.isfinite(scalar.mean()), np.maximum(closed, 0), np.inf)
    for index in map(tuple, np.argwhere(np.isnan(risks))):
        risks[index] = risk_of(scalar._take(shape, index), float(actions[index]), loss)
    return risks[()]


def _actions(action: Any) -> Floats:
    actions = as_numbers(action, "action")
    require_finite(actions, "action")
    return actions


def _rates(loss: Loss) -> tuple[float, float]:
    """The charge for each unit by which the truth is over the action, and under it."""
    return (loss.q, 1 - loss.q) if loss.name == "quantile" else (1.0, 1.0)


def _sample_risks(draws: Floats, action: Any, loss: Loss) -> Any:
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


def _draws(draws: Any) -> Floats:
    values = as_vector(draws, "distribution")
    if not len(values):
        raise InputError("distribution is empty. Pass at least one draw.")
    require_finite(values, "distribution")
    return values


def _of_draws(draws: Floats, loss: Loss) -> Any:
    """The Bayes estimate of a sample, which needs no table of its values."""
    if loss.name not in ("quantile", "absolute"):
        with np.errstate(over="ignore", invalid="ignore"):
            mean = draws.mean()
        return mean if math.isfinite(mean) else (draws / len(draws)).sum()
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
    scalar = _univariate(distribution, loss)
    named = loss.states is not None and loss.states.dtype.kind in "iuf"
    values = loss.states if named and loss.states is not None else np.arange(count)
    masses = np.stack([scalar.pdf(value) for value in values], axis=-1) * scalar.discrete
    if np.abs(masses.sum(axis=-1) - 1).max() > _SLACK:
        raise InputError(
            f"{scalar!r} gives probability to values other than the states of the cost matrix, "
            f"{listing(values.tolist())}. Give cost a row for each."
        )
    return np.asarray(masses)


def _state_probabilities(given: Any, loss: Loss) -> Array:
    if isinstance(given, Distribution):
        return _masses(given, loss)
    count, p = len(loss.cost), as_numbers(given, "probabilities", single=True)
    if is_pandas(given) and loss.states is not None and p.shape[-1] == count:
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
