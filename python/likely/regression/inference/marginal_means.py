"""Estimated marginal means (Searle, Speed and Milliken 1980), their pairs, and contrasts."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from likely._types import Floats
from likely.errors import InputError, check_choice
from likely.regression.base import RegressionFit
from likely.regression.inference import delta, hypotheses, multiplicity
from likely.regression.inference.delta import Linearised
from likely.regression.inference.grid import Grid
from likely.regression.inference.inputs import Inputs
from likely.regression.inference.row_sums import refuse_if_large
from likely.regression.members import TermFit
from likely.regression.predictor import Predictor
from likely.results.estimates import Estimates, Labels, crossed
from likely.results.report import show
from likely.results.wald import check_level, critical_value

_NO_ROW = "the model has no prediction at that point of the grid"


def linear_predictors(fit: RegressionFit, rows: Floats, offsets: Floats) -> Linearised:
    """Each linear predictor at each of these rows of the design."""
    predictor, width = fit._predictor(), fit._family.width
    count, blank = fit._family.links, ~np.isfinite(rows.sum(axis=1) + offsets)
    refuse_if_large(len(rows) * count, len(fit.coef))
    spread = _spread(np.where(blank[:, None], 0, rows), np.eye(count, width), predictor)
    found = Linearised.of(predictor.combine(spread), _on_the_first(offsets, count).ravel())
    found.undefined(blank.repeat(count), _NO_ROW)
    return found


def _on_the_first(offsets: Floats, count: int) -> Floats:
    """Only the first of a row's linear predictors has an offset."""
    return np.pad(offsets[:, None], [(0, 0), (0, count - 1)])


def _spread(rows: Floats, weights: Floats, predictor: Predictor) -> Floats:
    """For each row of the design, and each row of `weights` on the predictors, the combination."""
    spread = np.einsum("ck,nj->nckj", weights, rows)
    return predictor.gathered(spread.reshape(len(rows) * len(weights), -1))


def difference(first: Floats, second: Floats) -> Floats:
    """Of rows of the design. What cancels but for rounding must cancel, or it is not estimable."""
    apart = first - second
    return np.where(np.abs(apart) <= 1e-13 * np.abs(first), 0.0, apart)


class MarginalMeans(Estimates):
    """The result of `marginal_means`: `Estimates` that can be compared in `pairs`.

    Examples:
        >>> data = {"g": list("aabbcc"), "y": [1, 2, 4, 5, 9, 8]}
        >>> lk.lm("y ~ g", data).marginal_means("g").value.round(2)
        array([1.5, 4.5, 8.5])
    """

    _fit: RegressionFit
    #: The mean row of the design and the mean offset, of shape (groups, levels, ...).
    _rows: Floats
    _offsets: Floats
    _groups: Labels
    _levels: Sequence[str]

    def pairs(self, adjust: str = "tukey", level: float | None = None) -> Estimates:
        """The difference of each pair of means, on the link scale.

        Args:
            adjust: The correction for the number of pairs within each `by` group: "tukey", "holm",
                "bonferroni" or "none". It widens the limits too. Holm's method has none of its
                own, so it takes Bonferroni's.
            level: The confidence level. By default, that of the means.

        Returns:
            `Estimates` in the order 1 - 2, 1 - 3, ..., 2 - 3, ... within each group.

        Examples:
            >>> data = {"g": list("aabbcc"), "y": [1, 2, 4, 5, 9, 8]}
            >>> pairs = lk.lm("y ~ g", data).marginal_means("g").pairs()
            >>> pairs.names, pairs.p_value.round(3)
            (['a - b', 'a - c', 'b - c'], array([0.048, 0.004, 0.022]))
        """
        check_choice("adjust", adjust, multiplicity.METHODS)
        fit, level, count = self._fit, self.level if level is None else level, len(self._levels)
        if count < 2:
            raise InputError("Pairs need two means in each group, but there is one. See at=.")
        refuse_if_large(len(self._rows) * count * (count - 1) // 2, len(fit.coef))
        first, second = np.triu_indices(count, 1)
        rows = difference(self._rows[:, first], self._rows[:, second])
        offsets = self._offsets[:, first] - self._offsets[:, second]
        found = linear_predictors(fit, rows.reshape(offsets.size, -1), offsets.ravel())
        names = [f"{a} - {b}" for a, b in itertools.combinations(self._levels, 2)]
        labels = crossed(self._groups, {"comparison": names}, delta.class_labels(fit, "link"))
        notes = [] if fit.link == "identity" else [f"Differences are on the {fit.link} scale."]
        if adjust != "none" and delta.has_errors(fit):
            notes.append(f"P-values and limits are adjusted by {adjust.capitalize()}'s method.")
        quantity = "Difference" + ("" if fit.link == "identity" else f" on the {fit.link} scale")
        members = delta.wald(
            fit, found, level, "Pairwise differences", labels, quantity, 0.0, notes
        )
        statistic, df, critical = (
            members["statistic"],
            members["df"],
            np.full(len(found.value), np.nan),
        )
        places = np.arange(len(statistic)).reshape(len(self._rows), len(first), -1)
        for family in places.transpose(0, 2, 1).reshape(-1, len(first)):
            tested = np.isfinite(statistic[family] + np.minimum(df[family], 1))
            if len(own := family[tested]):
                means = len(np.union1d(first[tested], second[tested]))
                members["p_value"][own], critical[own] = multiplicity.adjusted(
                    adjust, statistic[own], df[own], means, level
                )
        margin = np.where(members["se"] == 0, 0, critical * members["se"])
        return Estimates(**members | {"lower": found.value - margin, "upper": found.value + margin})


def _names(inputs: Inputs, names: Any, argument: str) -> list[str]:
    listed = [names] if isinstance(names, str) else [] if names is None else names
    if not isinstance(listed, list | tuple):
        raise InputError(f"{argument} must name a column of the model, or be a list of such names.")
    return list(dict.fromkeys(map(inputs.resolve, listed)))


def marginal_means(
    fit: RegressionFit, column: Any, by: Any, at: Mapping[str, Any] | None, scale: str, level: float
) -> MarginalMeans:
    check_choice("scale", scale, ("response", "link"))
    check_level(level)
    inputs = Inputs(fit._model)
    own, groups = _names(inputs, column, "column"), _names(inputs, by, "by")
    if not own or set(own) & set(groups):
        raise InputError("marginal_means needs a column to show, which by= must not name as well.")
    shown = [*groups, *own]
    grid = Grid.reference(fit, shown, inputs.chosen(at))
    rows, offsets = grid.averaged(shown)
    labels = crossed(grid.labels(shown), delta.class_labels(fit, scale))
    title = f"Marginal means of {', '.join(own)}" + (f" by {', '.join(groups)}" if groups else "")
    words = (title, labels, delta.response_name(fit, scale), None, _notes(grid, shown))
    refuse_if_large(len(rows) * fit._predictor().means.count, len(fit.coef))
    if scale == "link":
        members = delta.wald(fit, linear_predictors(fit, rows, offsets), level, *words)
    else:
        members = _through_the_link(fit, rows, offsets, level, words)
    levels = [", ".join(map(str, row)) for row in zip(*grid.labels(own).values(), strict=True)]
    return MarginalMeans(
        **members,
        _fit=fit,
        _rows=rows.reshape(len(rows) // len(levels), len(levels), -1),
        _offsets=offsets.reshape(-1, len(levels)),
        _groups=grid.labels(groups),
        _levels=levels,
    )


def _notes(grid: Grid, shown: Sequence[str]) -> list[str]:
    own = set(map(grid.name_of, shown))
    others = {name: values for name, values in grid.values.items() if name not in own}
    averaged = [name for name, values in others.items() if len(values) > 1]
    held = [f"{name} = {show(values[0])}" for name, values in others.items() if len(values) == 1]
    parts = (("Averaged equally over", averaged), ("Held at", held))
    return [
        f"{words} {', '.join(some[:12])}{', ...' * (len(some) > 12)}."
        for words, some in parts
        if some
    ]


def _through_the_link(
    fit: RegressionFit, rows: Floats, offsets: Floats, level: float, words: Any
) -> dict[str, Any]:
    """Means, whose tests and limits are those of the link scale."""
    predictor, count = fit._predictor(), len(rows)
    means, unit = predictor.means, np.eye(fit._family.width + 1)[:, 1:]
    blank = ~np.isfinite(rows.sum(axis=1) + offsets)
    rows = np.where(blank[:, None], 0, rows)
    own = predictor.combine(_spread(rows, unit[1:], predictor))
    eta = own.finite.reshape(count, -1) + _on_the_first(offsets, len(unit) - 1)
    gradient = own.gradient.reshape(*eta.shape, -1)

    def limits(pairs: list[tuple[int, int]]) -> Floats:
        weights = np.array([unit[a] - unit[b] for a, b in pairs])
        return predictor.combine(_spread(rows, weights, predictor)).limit.reshape(count, -1)

    mean = means.of(eta) if predictor.cone is None else means.in_the_limit(eta, limits)
    slopes = means.slopes(eta + own.limit.reshape(eta.shape), mean)
    centre, link_slopes = means.link(eta, mean)
    found = Linearised(mean.ravel(), (link_slopes @ gradient).reshape(mean.size, -1))
    aliased = own.aliased.reshape(eta.shape).any(axis=1) & ~blank
    found.undefined(blank.repeat(means.count), _NO_ROW)
    found.aliased(aliased.repeat(means.count))
    if predictor.cone is not None:
        at_limit = ~np.nan_to_num(slopes).any(axis=2) | ~np.isfinite(mean)
        found.separated((at_limit & ~(aliased | blank)[:, None]).ravel())
    value, found.value = found.value, centre.ravel()
    members = delta.wald(fit, found, level, *words)
    margin = (critical_value(level, members["df"]) * members["se"]).reshape(mean.shape)
    lower, upper = means.limits(centre, margin)
    found.gradient = np.where(
        np.isnan(found.gradient), np.nan, (slopes @ gradient).reshape(mean.size, -1)
    )
    return members | {
        "value": value,
        "se": delta.errors_of(fit, found.gradient)[0],
        "lower": lower.ravel(),
        "upper": upper.ravel(),
        "_gradient": found.gradient,
    }


def contrast(fit: TermFit, weights: Any, level: float) -> Estimates:
    rows = hypotheses.rows_of(fit, weights)
    if not (len(rows) and np.isfinite(rows).all()):
        raise InputError("A contrast needs finite weights, for at least one combination.")
    labels = {"contrast": [_spelt(row, fit._names) for row in rows]}
    found = Linearised.of(fit._predictor().combine(rows))
    return Estimates(**delta.wald(fit, found, level, "Contrasts", labels, "Estimate"))


def _spelt(row: Floats, names: Sequence[str]) -> str:
    """As in `a - 0.5 b`."""
    used = [*np.flatnonzero(row > 0).tolist(), *np.flatnonzero(row < 0).tolist()]
    sizes = {j: "" if abs(row[j]) == 1 else f"{abs(row[j]):.4g} " for j in used[:6]}
    parts = [f"{'-' if row[j] < 0 else '+'} {size}{names[j]}" for j, size in sizes.items()]
    return " ".join(parts + ["..."] * (len(used) > 6)).removeprefix("+ ") or "0"
