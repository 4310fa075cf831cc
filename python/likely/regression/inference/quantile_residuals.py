"""Residuals that are standard normal under the model (Dunn and Smyth 1996)."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from likely._types import Array, Floats
from likely.distributions.families.dispersion import Tweedie
from likely.errors import InputError
from likely.regression.families import FAMILIES, Family


@np.errstate(all="ignore")
def quantile_residuals(
    family: Family,
    columns: Mapping[str, Array],
    mean: Floats,
    dispersion: float,
    rng: np.random.Generator,
) -> Floats:
    """`mean` has a column for each class of an ordinal fit. For a fit of two parts it has their
    linear predictors instead."""
    from scipy import special, stats

    y, weights = columns["y"].astype(float), columns.get("weights", 1.0)
    if family.name.startswith("quasi"):
        raise InputError(f"family={family.name!r} has no distribution, so no quantile residuals.")
    if not dispersion > 0:
        return np.full(len(y), np.nan)
    if family.distribution == "gaussian":
        return np.asarray((y - mean) * np.sqrt(weights / dispersion))
    spread, share = dispersion / weights, rng.random(len(y))
    if family.zeros:
        below, above = _two_part_tails(family, y, mean, share)
    elif family.classes:
        lower, own = (
            relation(np.arange(family.classes), y[:, None]) for relation in (np.less, np.equal)
        )
        below = (mean * (lower + own * share[:, None])).sum(axis=1)
        above = (mean * (~lower - own * share[:, None])).sum(axis=1)
    elif family.distribution == "tweedie" and family.shape < 2:
        below, above = _compound_poisson_tails(y, mean, spread, family.shape, share)
    elif tails := FAMILIES[family.distribution].tails:
        each = tails(stats, mean, spread, family.shape)
        below, above = each.cdf(y), each.sf(y)
    elif family.distribution == "binomial" and "trials" not in columns and np.all(y * (1 - y) == 0):
        below = np.where(y == 0, share * (1 - mean), 1 - mean + share * mean)
        above = np.where(y == 0, mean + (1 - share) * (1 - mean), (1 - share) * mean)
    elif family.fixed_dispersion:
        each, counts = _counts(family, columns, y, mean)
        # Each tail is summed by itself, so that neither is lost to rounding far out.
        mass = each.pmf(counts)
        below, above = each.cdf(counts - 1) + share * mass, each.sf(counts) + (1 - share) * mass
    else:
        raise InputError(f"There are no quantile residuals for Tweedie's power {family.shape:g}.")
    return np.asarray(np.copysign(special.ndtri(np.minimum(below, above)), below - above))


def _counts(
    family: Family, columns: Mapping[str, Array], y: Floats, mean: Floats
) -> tuple[Any, Floats]:
    """Each row's distribution and its count. A fraction is a count over its weight."""
    from scipy import stats

    size = (
        columns["weights"]
        if "weights" in columns and "trials" not in columns and (y % 1).any()
        else 1.0
    )
    counts = np.round(y * size)
    if not np.allclose(counts, y * size, rtol=1e-6, atol=1e-3):
        raise InputError(f"Quantile residuals of family={family.name!r} need whole counts.")
    if family.distribution == "binomial":
        return stats.binom(np.round(columns.get("trials", size)), mean), counts
    if family.distribution == "poisson":
        return stats.poisson(mean * size), counts
    return stats.nbinom(family.shape * size, family.shape / (family.shape + mean)), counts


def _two_part_tails(family: Family, y: Floats, eta: Floats, share: Floats) -> tuple[Floats, Floats]:
    """Either model is a point mass at 0 and a multiple of the count's probabilities above it."""
    from scipy.special import expit

    is_hurdle = family.zeros == "hurdle"
    # At this mean a positive count is 1 to the last digit.
    least = 1e-15 * (family.shape if family.distribution != "poisson" else 1) * is_hurdle
    each, _ = _counts(family, {}, y, np.maximum(np.exp(eta[:, 0]), least))
    yes, no, none, some = expit(eta[:, 1]), expit(-eta[:, 1]), each.pmf(0), each.sf(0)
    zero, scale = (no, yes / some) if is_hurdle else (yes + no * none, no)
    mass = np.where(y == 0, zero, scale * each.pmf(y))
    between = np.where(none < 0.5, each.cdf(y - 1) - none, some - each.sf(y - 1))
    below = np.where(y == 0, 0, zero + scale * between) + share * mass
    above = scale * each.sf(y) + (1 - share) * mass
    # A zero that is certain may leave the other part undetermined.
    certain = (y == 0) & np.isnan(below)
    return np.where(certain, share, below), np.where(certain, 1 - share, above)


def _compound_poisson_tails(
    y: Floats, mean: Floats, spread: Any, power: float, share: Floats
) -> tuple[Floats, Floats]:
    """A separated row has a mean of 0, and so is 0 for certain."""
    valid = (mean > 0) & (mean < np.inf)
    each = Tweedie(np.where(valid, mean, 1.0), power, spread)
    certain = np.where(mean == 0, 1.0, np.nan)
    below, above = np.where(valid, each.cdf(y), certain), np.where(valid, each.sf(y), 1 - certain)
    return np.where(y == 0, share * below, below), above + (y == 0) * (1 - share) * below
