"""What a fit tells about its random effects."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from likely._native import core
from likely._types import Floats
from likely.data.design.groups import GroupCoding, known_levels, values_of
from likely.data.design.model import Batch
from likely.regression.groups import GroupsFit
from likely.regression.maximum import Penalised
from likely.regression.predictor import Predictor
from likely.regression.wald_fit import WaldFit
from likely.results.wald import check_level, critical_value

if TYPE_CHECKING:
    import pandas as pd


def correlations(cov: Floats) -> Floats:
    """NaN for an effect that does not vary."""
    with np.errstate(invalid="ignore", divide="ignore"):
        sd = np.sqrt(cov.diagonal())
        return np.asarray(np.clip(cov / np.outer(sd, sd), -1, 1))


@dataclass
class _RandomPredictor(Predictor):
    """Its `tables` may be large, so they stay unscaled, and the dispersion is applied last."""

    dispersion: float = 1.0
    pairs: Sequence[Floats] = ()
    #: Of each term's effects, which a new group has yet to draw.
    between: Sequence[Floats] = ()

    def describe(self, batch: Batch, quantity: str, *more: Any, **options: Any) -> Floats:
        plain = partial(Predictor.describe, self, batch)
        if quantity == "leverage" and self.pairs:
            added = self._across(batch) * plain("information", *more, **options)
            return plain(quantity, *more, **options) + added
        if quantity != "variance" or self.covariance is None:
            return plain(quantity, *more, **options)
        unscaled = replace(self, covariance=self.covariance / (self.dispersion or 1))
        variance = Predictor.describe(unscaled, batch, quantity, *more, **options)
        variance = (variance + self._across(batch)) * self.dispersion
        for term, block, cov in zip(
            batch.model.random_groups, batch.groups, self.between, strict=True
        ):
            if not batch.model.excludes(term) and (new := ~known_levels(block)).any():
                values = values_of(block)[new]
                variance[new, 0] += np.einsum("ij,ij->i", values @ cov, values)
        return variance

    def _across(self, batch: Batch) -> Floats:
        """What the covariances between two terms add to each row's unscaled variance."""
        total = np.zeros((batch.count, 1))
        for (one, other), table in zip(combinations(batch.groups, 2), self.pairs, strict=False):
            if not len(table):
                continue
            keys = one.codes * float(other.levels) + other.codes
            # Searches in order find the table in the cache.
            pair, examples = core.levels.rank(keys, 0)
            places = np.searchsorted(table[:, 0], keys[examples]).clip(max=len(table) - 1)[pair]
            rows = known_levels(one) & known_levels(other) & (table[places, 0] == keys)
            cov = table[places[rows], 1:].reshape(-1, len(one.values), len(other.values))
            first, second = values_of(one)[rows], values_of(other)[rows]
            total[rows, 0] += 2 * np.einsum("ia,iab,ib->i", first, cov, second)
        return total


class RandomEffectsFit(GroupsFit, WaldFit):
    """The variances of random effects, and intervals for the effects themselves."""

    @property
    def _penalised(self) -> Penalised:
        assert self._maximum.penalised is not None
        return self._maximum.penalised

    def _predictor(self) -> Predictor:
        plain = super()._predictor()
        if not self._model.random_groups:
            return plain
        members: dict[str, Any] = vars(plain) | {"tables": self._penalised.tables}
        between = list(map(self._group_cov, range(len(self._model.random_groups))))
        return _RandomPredictor(
            **members, dispersion=self.dispersion, pairs=self._penalised.pairs, between=between
        )

    def group_cov(self, group: str) -> Floats:
        """The covariance matrix of a factor's random effects, as lme4's `VarCorr`.

        Args:
            group: The factor, such as "school" or "school:class".

        Returns:
            A square array with a row for each column of `group_effects`. Effects of separate
            terms, as in `(x || g)`, have covariance 0.

        Examples:
            >>> data = {"g": list("aabbcc"), "y": [1, 2, 4, 5, 9, 8]}
            >>> lk.lm("y ~ (1 | g)", data).group_cov("g").round(2)
            array([[12.08]])
        """
        blocks = [self._group_cov(k) for k in self._group_places(group)]
        ends = np.cumsum([len(block) for block in blocks])
        cov = np.zeros((ends[-1], ends[-1]))
        for block, end in zip(blocks, ends, strict=True):
            cov[end - len(block) : end, end - len(block) : end] = block
        return cov

    def _group_cov(self, place: int) -> Floats:
        return self._penalised.covariances[place] * self._penalised.dispersion

    def group_table(self, group: str, level: float = 0.95) -> "pd.DataFrame":
        """The random effects of a factor, with their errors and intervals.

        The errors include the uncertainty of the coefficients, and hold the variances fixed.

        Args:
            group: The factor, such as "school" or "school:class".
            level: The probability of each interval.

        Returns:
            A DataFrame of `effect`, `value`, `se`, `lower` and `upper`, indexed by level. With
            several effects, it has all the levels for each in turn.

        Examples:
            >>> data = {"g": list("aabbcc"), "y": [1, 2, 4, 5, 9, 8]}
            >>> lk.lm("y ~ (1 | g)", data).group_table("g").round(2)
                  effect  value    se  lower  upper
            g
            a  Intercept  -3.27  2.05  -7.28   0.75
            b  Intercept  -0.33  2.05  -4.34   3.69
            c  Intercept   3.59  2.05  -0.42   7.60
        """
        import pandas as pd

        check_level(level)
        places, groups = self._group_places(group), self._model.random_groups
        first, names = groups[places[0]], [name for k in places for name in groups[k].names]
        labels = [np.tile(each, len(names)) for each in first.grouping.labels()]
        keys = [variable.label for variable in first.term.factors]
        index: pd.Index[object] = pd.Index(labels[0], name=keys[0])
        if len(keys) > 1:
            index = pd.MultiIndex.from_arrays(labels, names=keys)
        value = self.group_effects(group).T.ravel()
        se = np.concatenate([self._group_errors(k) for k in places], axis=None)
        margin = critical_value(level, self._df) * se
        effect = np.array(names, dtype=object).repeat(first.count)
        columns = {"value": value, "se": se, "lower": value - margin, "upper": value + margin}
        return pd.DataFrame({"effect": effect, **columns}, index=index)

    def _group_errors(self, place: int) -> Floats:
        """Of shape (effects, levels)."""
        width, p = len(self._model.random_groups[place].names), len(self._maximum.coef)
        own = np.arange(width) * (p + width + 1) + p
        variances = self._penalised.tables[place][:, own].T * self.dispersion
        varies = self._penalised.covariances[place].diagonal()[:, None] > 0
        return np.asarray(np.sqrt(np.maximum(variances, 0)) * varies)

    @cached_property
    def _singular(self) -> list[tuple[GroupCoding, Floats]]:
        """The terms whose covariance is on the boundary, with that covariance."""
        pairs = zip(self._model.random_groups, self._penalised.covariances, strict=True)
        return [
            (group, cov)
            for group, cov in pairs
            if not cov.diagonal().all() or np.linalg.eigvalsh(correlations(cov))[0] < 1e-13
        ]
