"""What the diagnostic panels of a GLM share. Each pass over the rows is made once."""

from functools import cached_property

import numpy as np

from likely._types import Array, Floats, Indices
from likely.data.design.model import WEIGHTS, Batch
from likely.data.frames import numbers_of
from likely.distributions.families.location import Normal
from likely.errors import InputError
from likely.plots.canvas import require
from likely.plots.thinning import blocks, chance, gathered, joined, pilot
from likely.regression.fit import GLMFit
from likely.regression.inference.inputs import Inputs
from likely.regression.inference.quantile_residuals import quantile_residuals
from likely.regression.inference.row_sums import RowSource


class FittedRows:
    """The rows that a fit used. A multinomial fit is judged by each row's likeliest class."""

    def __init__(self, fit: GLMFit) -> None:
        require(fit, GLMFit, "a fit from glm or lm with no penalty")
        self.fit, self._classes = fit, fit._family.classes
        self.spread = np.sqrt(fit.dispersion) if fit.dispersion > 0 else 1.0
        self.fitted_name = "Fitted value" if fit.link == "identity" else "Linear predictor"
        if fit._family.zeros:
            self.fitted_name = "Log of the fitted mean"
        if self._classes:
            self.fitted_name = "Probability of the likeliest class"
        self.mean_name = (
            self.fitted_name if self._classes else f"Fitted {fit._model.response_label}"
        )

    @cached_property
    def fitted(self) -> Floats:
        if self.fit._family.zeros:
            with np.errstate(divide="ignore"):
                return np.log(gathered(self.fit.predict()))
        return self._likeliest[0] if self._classes else gathered(self.fit.predict(scale="link"))

    @cached_property
    def residuals(self) -> Floats:
        """Pearson's have mean 0 and one variance under the model, even for counts."""
        return self._likeliest[1] if self._classes else gathered(self.fit.residuals("pearson"))

    @cached_property
    def leverage(self) -> Floats:
        hat = gathered(self.fit.leverage())
        return np.asarray(np.divide(hat, self.fit._family.links, out=hat))

    @cached_property
    def standardised(self) -> Floats:
        values = np.empty(len(self.leverage))
        for part in blocks(len(values)):
            free = 1 - self.leverage[part]
            # A row that fits itself has no residual to judge.
            free[free < 1e-10] = np.nan
            np.divide(self.residuals[part], self.spread * np.sqrt(free), out=values[part])
        return values

    @cached_property
    def raw(self) -> tuple[Floats, Floats, Floats]:
        """The mean, the response less the mean, and its variance at a dispersion of 1."""
        if self._classes:
            mean, pearson = self._likeliest
            return mean, pearson * np.sqrt(mean * (1 - mean)), mean * (1 - mean)
        errors = gathered(self.fit.residuals("response"))
        # A row that is fitted exactly does not show its variance, and adds none.
        spread = np.divide(errors, self.residuals, np.zeros(len(errors)), where=self.residuals != 0)
        return gathered(self.fit.predict()), errors, np.square(spread)

    @property
    def counts(self) -> Floats:
        return np.ones(len(self.fitted)) * self._roles.get("frequencies", 1.0)

    @property
    def are_rare(self) -> bool:
        """Whether there are many responses, and they are binary or mostly 0."""
        if self._classes or len(self.fitted) < 500:
            return False
        y = self._roles["y"][pilot(len(self.fitted))]
        return bool(np.mean(y == 0) > 0.5 or np.isin(y, (0, 1)).all())

    def column(self, name: str) -> Floats:
        """A numeric column of the data, in these rows."""
        inputs = Inputs(self.fit._model)
        parts = RowSource(self.fit).reduce(
            lambda frame: [numbers_of(inputs.read(frame, name), name)],
            [] if name in inputs.columns else [name],
        )
        return np.concatenate(parts, dtype=float)

    def positions(self, rows: Indices) -> Indices:
        """Where these rows stand in the data. Listing all costs a pass, if none was left out."""
        weighted = any(role in self.fit._model.roles.places for role in WEIGHTS)
        return self.fit.rows[rows] if weighted or self.fit.n_dropped else rows

    def quantile_residuals(self, rows: Indices) -> Floats | None:
        """None if the family has no distribution for them."""
        family = self.fit._family
        columns = {role: values[rows] for role, values in self._roles.items()}
        if self._classes:
            # Classes in any fixed order make a distribution function.
            mean, own = self._probabilities[rows], (np.arange(len(rows)), columns["y"])
            return np.asarray(
                Normal(0, 1).ppf(mean.cumsum(axis=1)[own] - chance().random(len(rows)) * mean[own])
            )
        if family.zeros:
            mean = gathered(self.fit.predict(scale="link"))[rows]
        elif self.fit.status == "converged":
            mean = family.native.inverse_link(self.fitted[rows])
        else:
            mean = gathered(self.fit.predict())[rows]
        try:
            return quantile_residuals(family, columns, mean, self.fit.dispersion, chance())
        except InputError:
            return None

    @cached_property
    def _roles(self) -> dict[str, Array]:
        """The response, the weights and so on."""

        def work(batch: Batch) -> list[dict[str, Array]]:
            return [{role: batch.only_used(values) for role, values in batch.columns.items()}]

        parts = self.fit._data.reduce(work)
        return {role: joined([part[role] for part in parts]) for role in parts[0]}

    @cached_property
    def _probabilities(self) -> Floats:
        return gathered(self.fit.predict())

    @cached_property
    def _likeliest(self) -> tuple[Floats, Floats]:
        """The probability of each row's likeliest class, and the residual of that event."""
        y = self._roles["y"]
        top, errors = np.empty(len(y)), np.empty(len(y))
        for part in blocks(len(y)):
            # With a row a class, NumPy reduces many rows at once.
            mean = np.ascontiguousarray(self._probabilities[part].T)
            p = mean.max(axis=0, out=top[part])
            falling = np.arange(len(mean), 0, -1, dtype=np.min_scalar_type(len(mean)))[:, None]
            hit = len(mean) - ((mean == p) * falling).max(axis=0) == y[part]
            np.divide(hit - p, np.sqrt(np.maximum(p * (1 - p), 1e-300)), out=errors[part])
        return top, errors
