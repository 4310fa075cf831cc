"""The random effects of one factor."""

import numpy as np

from likely.errors import InputError, check_choice
from likely.plots import canvas
from likely.plots.canvas import GUIDE, Axes, axes, label, require
from likely.plots.styling import styled
from likely.regression.random_effects import RandomEffectsFit

_MOST_NAMED, _MOST_DRAWN = 40, 400


@styled
def groups(
    fit: RandomEffectsFit,
    group: str | None = None,
    effect: str | None = None,
    *,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """A caterpillar plot: the random effects of a factor in rising order, each on its interval.

    Up to 40 groups are named. Of over 400, it draws 400 at evenly spaced ranks, with both ends.

    Args:
        fit: A fit with random effects.
        group: The factor. By default, the first in the formula.
        effect: "Intercept" or the name of a slope. By default, the factor's first.
        level: The probability of each interval.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> fit = lk.lm("y ~ (1 | g)", {"g": list("aabbcc"), "y": [4, 5, 1, 2, 9, 8]})
        >>> [tick.get_text() for tick in fit.plot("groups").get_yticklabels()]
        ['b', 'a', 'c']
    """
    require(fit, RandomEffectsFit, "a fit with random effects")
    formula = fit._model.encoder.formula
    if not (formula and formula.random):
        raise InputError("The model has no random effects to draw. Add a term such as (1 | g).")
    group = formula.random[0].name if group is None else group
    table, coding = fit.group_table(group, level), fit._group(group)
    names = table["effect"].iloc[:: coding.count].tolist()
    effect = names[0] if effect is None else effect
    check_choice("effect", effect, names)
    table = table.iloc[names.index(effect) * coding.count :][: coding.count]
    ranks = np.unique(np.linspace(0, len(table) - 1, _MOST_DRAWN).round().astype(int))
    table = table.sort_values("value", kind="stable").iloc[ranks]
    named = coding.count <= _MOST_NAMED
    ax = axes(ax, 1.4 + 0.2 * coding.count if named else 4.0)
    [dots] = ax.plot(table["value"].to_numpy(), ranks + (not named), "o", ms=5 if named else 2)
    style = {} if named else {"linewidth": 0.6, "alpha": 0.35}
    ax.hlines(ranks + (not named), table["lower"], table["upper"], color=dots.get_color(), **style)
    ax.axvline(0, **GUIDE)
    side, title = coding.term.name, f"Random effects with {100 * level:g}% intervals"
    if named:
        levels = (each if isinstance(each, tuple) else [each] for each in table.index)
        canvas.name_ticks(ax.yaxis, [":".join(map(str, each)) for each in levels])
        ax.set_ylim(-0.6, len(ranks) - 0.4)
    else:
        side = f"Rank of {side}"
        title += f": {len(ranks)} of {coding.count:,}" * (len(ranks) < coding.count)
    scale = "" if fit.link == "identity" else f" ({fit.link} scale)"
    words = "intercept" if effect == "Intercept" else f"effect of {effect}"
    return label(ax, f"Difference from the typical {words}{scale}", side, title)
