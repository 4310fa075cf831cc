"""Least squares: the Gaussian GLM with R² and the F test, and with several responses at once."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from likely._native import core
from likely._types import Floats
from likely.data.design.model import Batch
from likely.errors import InputError, suggestion
from likely.regression.fit import GLMFit
from likely.regression.inference.comparison import scale_among
from likely.results.fit import Fit
from likely.results.report import Report, Result, show
from likely.results.wald import two_sided_p

if TYPE_CHECKING:
    import pandas as pd


class LinearFit(GLMFit):
    """The result of `lm`."""

    _kind = "lm"

    @property
    def sigma(self) -> float:
        """The residual standard deviation."""
        return math.sqrt(self.dispersion)

    @property
    def r_squared(self) -> float:
        """The share of the null deviance that is explained; uncentred without an intercept."""
        return 1 - self.deviance / self.null_deviance if self.null_deviance > 0 else math.nan

    @property
    def adj_r_squared(self) -> float:
        """`r_squared`, with each deviance over its degrees of freedom."""
        free = self.nobs - self._model.encoder.intercept
        return 1 - (1 - self.r_squared) * free / self.df_resid if self.df_resid > 0 else math.nan

    @property
    def f_statistic(self) -> float:
        """Tests all coefficients but the intercept; by the sandwich if the fit has one."""
        first = int(self._model.encoder.intercept)
        if self._rank == first:
            return math.nan
        if "sandwich" in self._settings:
            tested = np.flatnonzero(np.isfinite(self.coef))[first:]
            return self.test(np.eye(len(self.coef))[tested]).statistic / len(tested)
        with np.errstate(all="ignore"):
            explained = max(self.null_deviance - self.deviance, 0) / (self._rank - first)
            return float(np.divide(explained, self.dispersion))

    @property
    def f_p_value(self) -> float:
        """The p-value of `f_statistic`."""
        from scipy.special import fdtrc

        return float(
            fdtrc(self._rank - self._model.encoder.intercept, self.df_resid, self.f_statistic)
        )

    def anova(self, test: str = "f") -> "pd.DataFrame":
        """The sums of squares as the terms enter in order. `test` is "f" or "lrt"."""
        return super().anova(test)

    def _profile(self, level: float, places: list[int]) -> Floats:
        """Inverting the F test gives Student's limits, which are exact."""
        self._require_likelihood("A profile interval")
        return self.confint(level)[places]

    def _test_ratio(self, ratio: float, df: float, fits: Sequence[Fit]) -> tuple[float, float]:
        from scipy.special import fdtrc

        if not all(isinstance(each, LinearFit) for each in fits):
            return super()._test_ratio(ratio, df, fits)
        statistic, df_resid = scale_among(self, fits, max(ratio, 0.0) / df)
        return statistic, float(fdtrc(df, df_resid, statistic))

    def summary(self, level: float = 0.95) -> Report:
        """The printable report."""
        report = super().summary(level)
        facts = {
            k: v
            for k, v in report.facts.items()
            if k not in ("Deviance", "Null deviance", "Dispersion", "Status")
        }
        facts["Residual sd"] = f"{show(self.sigma)} on {show(self.df_resid)} degrees of freedom"
        facts["R-squared"] = f"{show(self.r_squared)} (adjusted {show(self.adj_r_squared)})"
        facts["F"] = f"{show(self.f_statistic)} (p = {show(self.f_p_value)})"
        return replace(report, title="Linear model", facts=facts)


class LinearFits(Result):
    """Least squares for each column of a matrix response, from one factorisation.

    `coef`, `se` and `p_values` have a column for each of `responses`. Indexing by a response's name
    or number gives its own `LinearFit`, for all other inference.
    """

    responses: Sequence[str]
    coef: Floats
    se: Floats
    deviance: Floats
    dispersion: Floats
    r_squared: Floats
    nobs: float
    df_resid: float
    n_dropped: int
    _first: LinearFit
    _centred: Floats
    _refit: Callable[[int], LinearFit] | None

    def __init__(
        self, first: LinearFit, refit: Callable[[int], LinearFit], responses: Sequence[str]
    ) -> None:
        maximum, rows, count = first._maximum, first._data, len(responses)
        parts, columns = maximum.basis.parts(), len(maximum.coef)

        def sums(coef: Floats, compensated: bool) -> Floats:
            def work(batch: Batch) -> Floats:
                assert batch.responses is not None
                return core.glm.residual_sums(
                    batch.rows, core.glm.Basis(*parts), batch.responses, coef, compensated
                )

            found = rows.reduce(work)
            if not np.isfinite(found).all():
                rows.fingerprint = None
                raise rows.refusal(first._family)
            return found

        coef = np.zeros((columns, count))
        if first._model.encoder.intercept:
            coef[0] = _totals(first) / maximum.weight
        found = sums(coef, False)
        null = found[-1] - first._model.encoder.intercept * found[-2] ** 2 / maximum.weight
        for refinement in range(3):
            step = maximum.inverse @ found[:columns]
            coef, deviance = (
                coef + maximum.basis.to_centred(step),
                found[-1] - np.sum(step * found[:columns], axis=0),
            )
            delicate = maximum.basis.refined or (deviance < 1e-3 * null).any()
            if refinement == (2 if delicate else 0):
                break
            found = sums(coef, True)
        deviance, gaps = np.maximum(deviance, 0), 0 * first.coef[:, None]
        with np.errstate(all="ignore"):
            dispersion, r_squared = deviance / (first.df_resid or np.nan), 1 - deviance / null
        self._set(
            responses=list(responses),
            coef=maximum.basis.uncentre(coef) + gaps,
            se=np.sqrt(np.outer(maximum.unscaled.diagonal(), dispersion)) + gaps,
            deviance=deviance,
            dispersion=dispersion,
            r_squared=r_squared,
            nobs=first.nobs,
            df_resid=first.df_resid,
            n_dropped=first.n_dropped,
            _first=first,
            _centred=coef,
            _refit=refit,
        )

    @property
    def names(self) -> list[str]:
        """Of the coefficients, which all responses share."""
        return self._first.names

    @property
    def aliased(self) -> list[str]:
        """The coefficients of columns that depend on earlier ones."""
        return self._first.aliased

    @property
    def p_values(self) -> Floats:
        """Of two-sided t tests, shaped like `coef`."""
        with np.errstate(all="ignore"):
            return two_sided_p(self.coef / self.se, self.df_resid)

    def __len__(self) -> int:
        return len(self.responses)

    def __getitem__(self, response: int | str) -> LinearFit:
        if isinstance(response, str) and response not in self.responses:
            raise InputError(
                f"No response is named {response!r}. {suggestion(response, self.responses)}"
            )
        number = (
            self.responses.index(response)
            if isinstance(response, str)
            else range(len(self))[response]
        )
        rows = self._first._data
        assert self._refit is not None
        fit = self._refit(number)
        same = np.allclose(
            fit.coef,
            self.coef[:, number],
            1e-6,
            1e-6 * np.nanmax(np.abs(fit.coef), initial=0),
            equal_nan=True,
        )
        rows.verify(rows.fingerprint if same else -1)
        return fit

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_refit": None}

    def predict(self, data: Any = None, *, offset: Any = None) -> Any:
        """The fitted means, with a column for each response."""
        predictor, coef = self._first._predictor(), self._centred

        def work(batch: Batch, own: bool) -> Floats:
            # The first response's prediction brings the offset, the gaps and the checks.
            first = predictor.predict(batch, "link", own)[:, None]
            basis = core.glm.Basis(*predictor.basis)
            values = first + core.glm.multiply(batch.rows, basis, coef - predictor.coef[:, None])
            return batch.only_used(values) if own else values

        return self._first._over(data, offset, None, work, np.empty((0, len(self))))

    def table(self) -> "pd.DataFrame":
        """The coefficients, indexed by response and name."""
        import pandas as pd

        columns = {"coef": self.coef, "se": self.se, "p_value": self.p_values}
        index = pd.MultiIndex.from_product([self.responses, self.names], names=["response", "name"])
        return pd.DataFrame(
            {name: values.ravel("F") for name, values in columns.items()}, index=index
        )

    def summary(self) -> Report:
        rows = [*self.names, "(R-squared)", "(residual sd)"]
        values = np.vstack([self.coef, self.r_squared, np.sqrt(self.dispersion)])
        facts = {"Observations": self.nobs, "Dropped for missing values": self.n_dropped}
        return Report(
            "Linear models", facts, rows, dict(zip(self.responses, values.T, strict=True))
        )


def _totals(first: LinearFit) -> Floats:
    """The weighted sum of each response less the offset, from a design of the intercept alone."""

    def work(batch: Batch) -> Floats:
        assert batch.responses is not None
        zeros = np.zeros((1, batch.responses.shape[1]))
        rows, basis = batch.intercept_only(), core.glm.Basis([0.0], (), None)
        return core.glm.residual_sums(rows, basis, batch.responses, zeros, False)[:1].ravel()

    return first._data.reduce(work)
