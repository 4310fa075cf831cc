"""The effects of groups, random and absorbed alike."""

from typing import Any

import numpy as np

from likely._types import Floats
from likely.data.design.groups import GroupCoding, split_effects
from likely.data.design.naming import groups_named
from likely.errors import InputError, listing
from likely.regression.members import TermFit


class GroupsFit(TermFit):
    """A regression with grouped terms, whose effects are not among its coefficients."""

    def group_effects(self, group: str) -> Floats:
        """The effect of each level of a random or absorbed factor.

        Args:
            group: The factor, such as "school" or "school:class".

        Returns:
            An array of shape (levels, effects), in the order of `group_levels`. Random effects are
            their conditional modes, as lme4's `ranef`. Of several absorbed factors, only
            differences within a connected set are identified. An effect that separation leaves with
            no finite estimate is infinite or NaN.

        Examples:
            >>> data = {"g": list("aabbcc"), "y": [1, 2, 4, 5, 9, 8]}
            >>> lk.lm("y ~ (1 | g)", data).group_effects("g")[:, 0].round(2)
            array([-3.27, -0.33,  3.59])
        """
        effects = split_effects(self._model.groups, self._effects())
        return np.hstack([effects[k] for k in self._group_places(group)])

    def _effects(self) -> Floats:
        assert self._maximum.penalised is not None
        return self._maximum.penalised.effects

    def group_levels(self, group: str) -> list[Any]:
        """The levels of a random or absorbed factor.

        Args:
            group: The factor. One such as "school:class" has a tuple for each level.

        Returns:
            The levels that have rows: sorted, or in the order that their column declares.

        Examples:
            >>> data = {"g": list("aabbcc"), "y": [1, 2, 4, 5, 9, 8]}
            >>> lk.lm("y ~ (1 | g)", data).group_levels("g")
            ['a', 'b', 'c']
        """
        labels = [each.tolist() for each in self._group(group).grouping.labels()]
        return labels[0] if len(labels) == 1 else list(zip(*labels, strict=True))

    def _group(self, group: str) -> GroupCoding:
        return self._model.groups[self._group_places(group)[0]]

    def _group_places(self, group: str) -> list[int]:
        """Where the terms of one factor are in the model's `groups`, in the formula's order."""
        formula = self._model.encoder.formula
        found = groups_named(formula, group) if formula else []
        if len({term.key for term in found}) != 1:
            names = list(dict.fromkeys(term.name for term in formula.groups)) if formula else []
            hint = f"Choose from {listing(names)}." if names else "It has no term such as (1 | g)."
            raise InputError(f"The model has no grouping factor {group!r:.80}. {hint}")
        terms = [each.term for each in self._model.groups]
        return [terms.index(term) for term in found]
