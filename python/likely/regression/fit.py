"""The result of `glm`. Its longer methods have modules of their own."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from likely._types import Floats
from likely.data.design.model import Batch
from likely.errors import InputError, check_choice
from likely.regression import summary
from likely.regression.base import RegressionFit
from likely.regression.families import Family
from likely.regression.inference import (
    comparison,
    deviances,
    diagnostics,
    dose,
    hypotheses,
    profiles,
    sandwich,
)
from likely.regression.maximum import Maximum
from likely.regression.predictor import interval_table
from likely.results.figures import plotted_by
from likely.results.fit import Fit
from likely.results.report import Report
from likely.results.wald import Estimate, critical_value

if TYPE_CHECKING:
    import pandas as pd


class GLMFit(RegressionFit):
    """A generalised linear model at the maximum of its likelihood.

    Attributes:
        df_resid: The observations less the coefficients that are not aliased.
        dispersion: 1 where the family fixes it, and otherwise Pearson's estimate.
    """

    _kind = "glm"
    df_resid: float
    dispersion: float
    _rank: int

    plot = plotted_by(
        "diagnostics",
        "residuals",
        "qq",
        "scale_location",
        "leverage",
        "coefficients",
        "effect",
        "dose_response",
        "profile",
    )

    def _derive(self, family: Family, maximum: Maximum, settings: dict[str, Any]) -> None:
        """`settings` may hold `firth`, and `sandwich` with the words `errors` for its kind."""
        coef, cov = maximum.estimates, maximum.unscaled
        rank = len(coef) - len(maximum.dropped)
        df_resid = self.nobs * family.predictors - rank
        dispersion, df = 1.0, math.inf
        if not family.fixed_dispersion:
            pearson = maximum.deviance if family.is_linear else maximum.pearson
            dispersion, df = pearson / df_resid if df_resid > 0 else math.nan, df_resid
        if "sandwich" in settings:
            cov = maximum.basis.covariance(settings["sandwich"])
        elif dispersion != 1:
            cov = cov * dispersion
        if len(maximum.dropped) or maximum.cone:
            coef = coef + (maximum.cone.coefficients if maximum.cone else 0)
            coef[list(maximum.dropped)] = np.nan
            cov = np.where(np.outer(np.isfinite(coef), np.isfinite(coef)), cov, np.nan)
        # Only a change of basis can round a variance to below zero.
        variances = cov.diagonal() if cov is maximum.inverse else np.abs(cov.diagonal())
        self._set(coef=coef, cov=cov, se=np.sqrt(variances))
        self.__dict__.update(
            df_resid=df_resid,
            dispersion=dispersion,
            _df=df,
            _rank=rank,
            _parameters=rank + family.extra_parameters,
        )

    @property
    def aliased(self) -> list[str]:
        """The coefficients of columns that depend on earlier ones."""
        return [self._names[j] for j in sorted(self._maximum.dropped)]

    @property
    def infinite(self) -> list[str]:
        """The coefficients that separation leaves with no finite estimate."""
        unbounded = np.flatnonzero(~np.isfinite(self.coef))
        return [self._names[j] for j in unbounded if j not in self._maximum.dropped]

    @property
    def theta_se(self) -> float | None:
        """The standard error of an estimated `theta`, with the means held, as in R."""
        if not self._family.estimates_theta:
            return None
        information = self._maximum.theta_information
        return self._family.shape / math.sqrt(information) if information > 0 else math.nan

    @property
    def penalized_loglik(self) -> float:
        """The log-likelihood plus half the log determinant of the information, after Firth."""
        return self.loglik + self._maximum.log_determinant / 2

    def summary(self, level: float = 0.95) -> Report:
        """The printable report."""
        return summary.report(self, level)

    def table(self, level: float = 0.95, *, ratios: bool = False) -> "pd.DataFrame":
        """The coefficients with their errors, tests and Wald limits.

        `ratios=True` adds the odds, rate or hazard ratios with their limits.
        """
        table = super().table(level)
        if ratios:
            name = summary.ratio_name(self._family)
            with np.errstate(over="ignore"):
                for column, source in (
                    (name, "coef"),
                    ("ratio_lower", "lower"),
                    ("ratio_upper", "upper"),
                ):
                    table[column] = np.exp(table[source])
        return table

    def predict_interval(
        self,
        data: Any = None,
        level: float = 0.95,
        scale: str = "response",
        *,
        kind: str = "mean",
        weights: Any = None,
        offset: Any = None,
        exposure: Any = None,
    ) -> Any:
        """A table of `fit`, `se`, `lower` and `upper`, for the rows that `predict` covers.

        The interval is for the mean. For the Gaussian family, `kind="observation"` gives one for a
        new response, whose variance is the dispersion over `weights`: by default the weights of
        the fit's own rows, and 1 for new ones.
        """
        check_choice("scale", scale, ("response", "link"))
        check_choice("kind", kind, ("mean", "observation"))
        if kind == "observation" and (
            self._family.distribution != "gaussian" or (scale == "link" and self.link != "identity")
        ):
            raise InputError("kind='observation' needs the Gaussian family and the response scale.")
        predictor = replace(self._predictor(), covariance=self._covariance)
        critical, classes = critical_value(level, self._df), self.classes
        dispersion = self.dispersion if kind == "observation" else None

        def work(batch: Batch, own: bool) -> "pd.DataFrame":
            noise = (
                None if dispersion is None else dispersion / diagnostics.new_weights(batch, weights)
            )
            columns = predictor.interval(
                batch, scale if noise is None else "response", critical, noise, own
            )
            index = batch.frame.index
            if own:
                columns = {name: batch.only_used(values) for name, values in columns.items()}
                if len(columns["fit"]) < batch.count:
                    index = batch.only_used(np.arange(batch.count) if index is None else index)
            return interval_table(columns, index, classes)

        like = interval_table(
            dict.fromkeys(("fit", "se", "lower", "upper"), np.empty(0)), None, None
        )
        extra = [weights] if isinstance(weights, str) else []
        return self._over(data, offset, exposure, work, like, extra)

    def residuals(self, kind: str = "deviance", *, rng: Any = None) -> Any:
        """For the rows used: "deviance", "pearson", "response", "working" or "quantile".

        Quantile residuals of a discrete response are randomised by `rng`.
        """
        return diagnostics.residuals(self, kind, rng)

    def leverage(self) -> Any:
        """The diagonal of the hat matrix, for the rows used."""
        return diagnostics.influence(self, "leverage")

    def cooks_distance(self) -> Any:
        """How far leaving out each row used would move the coefficients."""
        return diagnostics.influence(self, "influence")

    def robust(self, kind: str = "hc0", *, cluster: Any = None) -> Self:
        """The same fit with a sandwich covariance: "hc0", "hc1" or "hc3", or by `cluster`."""
        covariance, errors = sandwich.covariance(self, kind, cluster)
        settings = self._settings | {"sandwich": covariance, "errors": errors}
        return type(self)(
            self._family, self._model, self._maximum, self._rows, self.n_dropped, **settings
        )

    def anova(self, test: str = "lrt") -> "pd.DataFrame":
        """The fall in deviance as the terms enter in order. `test` is "lrt" or "f"."""
        return deviances.anova(self, test)

    def drop1(self, test: str = "lrt") -> "pd.DataFrame":
        """The rise in deviance without each term that is not inside a higher interaction."""
        return deviances.drop1(self, test)

    def test(
        self, hypothesis: Any, value: Any = 0.0, method: str = "wald"
    ) -> hypotheses.HypothesisTest:
        """Test that linear combinations of the coefficients equal `value`.

        `hypothesis` is a coefficient's or a term's name, a dict of weights by name, a list of
        those, or a matrix with a row for each combination. `method` is "wald", "score" or "lrt".
        """
        return hypotheses.test(self, hypothesis, value, method)

    def score(self, coef: Any = None) -> Floats:
        """The gradient of the log-likelihood at `coef`, by default the estimates."""
        return hypotheses.derivatives(self, coef, "none")

    def information(self, coef: Any = None, kind: str = "expected") -> Floats:
        """The "expected" or "observed" information at `coef`, by default the estimates."""
        check_choice("kind", kind, ("expected", "observed"))
        return hypotheses.derivatives(self, coef, kind)

    def dose(
        self, column: str, p: float = 0.5, at: Mapping[str, Any] | None = None, level: float = 0.95
    ) -> Estimate:
        """The value of `column` at which the probability is `p`, with the others held `at`."""
        return dose.effective_dose(self, column, p, {} if at is None else at, level)

    @property
    def _covariance(self) -> Floats:
        """In the basis, where variances of predictions do not cancel."""
        if "sandwich" in self._settings:
            return np.asarray(self._settings["sandwich"])
        return self._maximum.inverse * self.dispersion

    def _variance(self, gradient: Floats) -> float:
        if not np.isfinite(self.coef[gradient != 0]).all():
            return math.nan
        row = self._maximum.basis.rows_from_design(gradient)
        return float(row @ self._covariance @ row)

    def _require_likelihood(self, what: str) -> None:
        if "sandwich" in self._settings:
            raise InputError(
                f"{what} rests on the likelihood, and would ignore this fit's sandwich covariance. "
                "Use the Wald test, fit.test(...), or Wald intervals, fit.confint()."
            )
        if self._settings.get("firth") and not self._family.native.canonical:
            raise InputError(
                f"{what} needs a penalised likelihood, which Firth's method has only with the "
                "family's canonical link. Use the Wald test, fit.test(...)."
            )

    def _profile(self, level: float, places: list[int]) -> Floats:
        return profiles.profile(self, level, places)

    def _check_comparable(self, other: Fit) -> None:
        self._require_likelihood("compare")
        super()._check_comparable(other)

    def _ratio_against(self, smaller: Fit) -> float:
        return comparison.ratio(self, smaller) if isinstance(smaller, GLMFit) else math.nan

    def _test_ratio(self, ratio: float, df: float, fits: Sequence[Fit]) -> tuple[float, float]:
        return super()._test_ratio(comparison.scale_among(self, fits, ratio)[0], df, fits)
