"""The methods that need a fit's rows but no standard errors, which penalised fits have too."""

import math
from typing import Any, Self

from likely._types import Floats
from likely.errors import InputError
from likely.regression.inference import diagnostics, model_building
from likely.regression.members import TermFit
from likely.regression.wald_fit import WaldFit


class RefittableFit(TermFit):
    """A regression with residuals, which can be fitted again with changes."""

    def residuals(self, kind: str = "deviance", *, rng: Any = None) -> Floats | Any:
        """The residual of each row that the fit used.

        Args:
            kind: "deviance", "pearson", "response", "working", "quantile" or "studentized". The
                last is R's `rstudent`, which a penalised fit does not have.
            rng: A seed or generator. Quantile residuals of a discrete response are randomised.

        Returns:
            An array of shape (n,). The multinomial family's Pearson and response residuals have a
            column for each class. Data read in batches give one array a batch.

        Examples:
            >>> fit = lk.lm("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [1.2, 1.9, 3.2, 3.8, 5.1]})
            >>> fit.residuals().round(2)
            array([ 0.1 , -0.17,  0.16, -0.21,  0.12])
        """
        dispersion = 1.0 if self._family.fixed_dispersion else math.nan
        if isinstance(self, WaldFit):
            dispersion = self._scale
        elif kind == "quantile" and math.isnan(dispersion):
            raise InputError("Quantile residuals need the dispersion, which a penalised fit lacks.")
        return diagnostics.residuals(self, kind, rng, dispersion)

    def update(self, formula: str | None = None, **changes: Any) -> Self:
        """Fit again with another formula or other arguments, as R's `update` does.

        Args:
            formula: A dot on either side of the `~` stands for that side of the present formula.
            **changes: Arguments of `lk.glm` or `lk.lm` to replace, such as `data` or `family`.

        Returns:
            The new fit. That of a robust fit has the same kind of errors.

        Examples:
            >>> data = {"x": [1, 2, 3, 4, 5], "z": [0, 1, 1, 0, 1], "y": [1.2, 1.9, 3.2, 3.8, 5.1]}
            >>> lk.lm("y ~ x", data).update("log(.) ~ . + z").formula
            'log(y) ~ x + z'
        """
        new: Self = model_building.update(self, formula, changes)
        return new
