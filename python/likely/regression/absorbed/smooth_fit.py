"""The result of a fit with smooths and absorbed effects."""

from likely.regression.absorbed.fit import WithAbsorbed
from likely.regression.mixed import MixedFit
from likely.results.report import Report


class AbsorbedSmoothFit(WithAbsorbed, MixedFit):
    """A `MixedFit` of smooths, with absorbed effects. `edf` counts those too.

    Examples:
        >>> x, g = np.linspace(0, 3, 60), np.arange(60) % 4
        >>> data = {"x": x, "g": g, "y": np.sin(2 * x) + g + np.cos(50 * x) / 10}
        >>> fit = lk.lm("y ~ s(x) | g", data)
        >>> np.diff(fit.group_effects("g")[:, 0]).round(1)
        array([1., 1., 1.])
    """

    _kind = "absorbed_smooth"

    def summary(self, level: float = 0.95, *, max_rows: int | None = 60) -> Report:
        """The report of `MixedFit.summary`, with the absorbed factors and their connected sets."""
        return self._with_effects(super().summary(level, max_rows=max_rows))
