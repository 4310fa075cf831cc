"""The result of `glm`: its public methods, whose work is done in `inference`."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from likely._types import Floats
from likely.errors import InputError, check_choice
from likely.randomness import Seed
from likely.regression import summary, tweedie
from likely.regression.inference import (
    bootstrap,
    collinearity,
    comparison,
    deviances,
    diagnostics,
    dose,
    hypotheses,
    intervals,
    model_building,
    profiles,
    proportional_odds,
    same_rows,
    sandwich,
)
from likely.regression.inference.effects import EffectsFit
from likely.regression.refittable import RefittableFit
from likely.regression.wald_fit import WaldFit
from likely.results.bootstrap import Bootstrap
from likely.results.figures import PRICING, REGRESSION, plotted_by
from likely.results.fit import Fit
from likely.results.report import Report
from likely.results.wald import Estimate, chi_squared_p, critical_value

if TYPE_CHECKING:
    import pandas as pd

#: The kinds of fit that `lm` returns, and that `compare` gives an F test.
_LINEAR = ("lm", "absorbed_lm")


class GLMFit(WaldFit, RefittableFit, EffectsFit):
    """A generalised linear model at the maximum of its likelihood.

    Attributes:
        df_resid: The observations less the coefficients that are not aliased.
        dispersion: 1 where the family fixes it, and otherwise Pearson's estimate.

    Examples:
        >>> data = {"x": [0, 1, 2, 3, 4, 5], "g": list("ababab"), "y": [1, 0, 2, 4, 3, 8]}
        >>> fit = lk.glm("y ~ x + g", data, family="poisson")
        >>> fit.terms, fit.levels, fit.df_resid
        (['x', 'g'], {'g': ['a', 'b']}, 3)
    """

    _kind = "glm"

    plot = plotted_by(*REGRESSION, "profile", *PRICING)

    @property
    def penalized_loglik(self) -> float:
        """The log-likelihood plus half the log determinant of the information, after Firth."""
        return self.loglik + self._maximum.log_determinant / 2

    def summary(self, level: float = 0.95, *, max_rows: int | None = 60) -> Report:
        """The report that printing the fit shows.

        Args:
            level: The confidence level of the limits.
            max_rows: A longer table shows only the first coefficients of its largest terms. With
                None it shows them all.

        Returns:
            A `Report`, which prints as text and shows as HTML in a notebook.

        Examples:
            >>> data = {"x": [0, 1, 2, 3, 4, 5], "g": list("ababab"), "y": [1, 0, 2, 4, 3, 8]}
            >>> fit = lk.glm("y ~ x + g", data, family="poisson")
            >>> fit.summary().title
            'GLM: poisson, log link'
        """
        return summary.report(self, level, max_rows)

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
        unseen: str = "raise",
        exclude: str | Sequence[str] = (),
    ) -> "pd.DataFrame | Any":
        """Predictions with their standard errors and limits.

        Args:
            data: New rows; by default those that the fit used.
            level: The confidence level.
            scale: "response" or "link".
            kind: "mean", or for the Gaussian family "observation" to cover a new response.
            weights: The prior weights of new responses, whose variance is the dispersion over
                them. By default they are read from the column that the fit's weights came from.
            offset: Replaces the model's offset, as in `predict`.
            exposure: Replaces the model's exposure.
            unseen: What a level that the fit has not seen does, as in `predict`.
            exclude: Terms to leave out, as in `predict`.

        Returns:
            A DataFrame of `fit`, `se`, `lower` and `upper`; one a batch for data read in batches.

        Examples:
            >>> data = {"x": [0, 1, 2, 3, 4, 5], "g": list("ababab"), "y": [1, 0, 2, 4, 3, 8]}
            >>> fit = lk.glm("y ~ x + g", data, family="poisson")
            >>> fit.predict_interval({"x": [3], "g": ["a"]}).round(2)
                fit    se  lower  upper
            0  2.43  0.99   1.09   5.41
        """
        return intervals.predict_interval(
            self, data, level, scale, kind, weights, offset, exposure, exclude, unseen
        )

    def leverage(self) -> Floats | Any:
        """The diagonal of the hat matrix.

        Returns:
            An array with a value for each row used, NaN for separated rows.

        Examples:
            >>> data = {"x": [0, 1, 2, 3, 4, 5], "g": list("ababab"), "y": [1, 0, 2, 4, 3, 8]}
            >>> fit = lk.glm("y ~ x + g", data, family="poisson")
            >>> float(fit.leverage().sum().round(6))
            3.0
        """
        return diagnostics.leverage(self)

    def cooks_distance(self) -> Floats | Any:
        """Cook's distance of each observation.

        Returns:
            An array with a value for each row used, NaN for separated rows and a leverage of 1.

        Examples:
            >>> data = {"x": [0, 1, 2, 3, 4, 5], "g": list("ababab"), "y": [1, 0, 2, 4, 3, 8]}
            >>> fit = lk.glm("y ~ x + g", data, family="poisson")
            >>> int(fit.cooks_distance().argmax())
            4
        """
        return diagnostics.cooks_distance(self)

    def dfbetas(self) -> Floats | Any:
        """How far each row moves each coefficient, in standard errors, as R's `dfbetas`.

        Returns:
            An array with a row for each row used and a column for each coefficient.

        Examples:
            >>> fit = lk.lm("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [1.2, 1.9, 3.2, 3.8, 5.1]})
            >>> fit.dfbetas()[:, 1].round(2)
            array([-0.71,  0.38,  0.  , -0.55,  0.91])
        """
        return diagnostics.dfbetas(self)

    def vif(self) -> "pd.Series":
        """The generalised variance inflation factor of each term.

        Returns:
            A Series by term. It is 1 for a term that is uncorrelated with the others, and infinite
            for one that is aliased with them. For one column it is the usual factor.

        Examples:
            >>> data = {"x": [0, 1, 2, 3, 4, 5], "g": list("ababab"), "y": [1, 0, 2, 4, 3, 8]}
            >>> fit = lk.glm("y ~ x + g", data, family="poisson")
            >>> fit.vif().round(2).to_dict()
            {'x': 1.13, 'g': 1.13}
        """
        return collinearity.inflation_factors(self)

    def robust(self, kind: str = "hc0", *, cluster: Any = None) -> Self:
        """The same fit with a sandwich covariance.

        Args:
            kind: "hc0", "hc1", "hc2" or "hc3". With clusters: "hc0", "hc1" or "cr2".
            cluster: A column's name or a label for each row, or a list of several of those.

        Returns:
            A fit whose errors, tests and limits all use the sandwich. Clustered ones refer to t on
            one less than the number of clusters, or for "cr2" on Satterthwaite's approximation.

        Examples:
            >>> data = {"x": [0, 1, 2, 3, 4, 5], "g": list("ababab"), "y": [1, 0, 2, 4, 3, 8]}
            >>> fit = lk.glm("y ~ x + g", data, family="poisson")
            >>> fit.robust("hc1").se.round(3)
            array([0.633, 0.184, 0.435])
        """
        return sandwich.robust(self, kind, cluster)

    def bootstrap(
        self, resamples: int = 1000, *, cluster: Any = None, rng: Seed = None
    ) -> Bootstrap:
        """Fit the model again to rows that are drawn with replacement.

        Args:
            resamples: How many times.
            cluster: A column's name or a label for each row, to draw whole clusters instead.
                Matched sets are always drawn whole.
            rng: A seed or a generator.

        Returns:
            A `Bootstrap`, with the `replicates` and the errors and limits that they give.

        Examples:
            >>> data = {"x": np.arange(40) / 10, "y": np.arange(40) % 5 + np.arange(40) // 8}
            >>> fit = lk.glm("y ~ x", data, family="poisson")
            >>> fit.bootstrap(rng=0).se.round(2), fit.robust().se.round(2)
            (array([0.18, 0.06]), array([0.17, 0.06]))
        """
        return bootstrap.bootstrap(self, resamples, cluster, rng)

    def anova(self, test: str | None = None, *, type: int = 1) -> "pd.DataFrame":
        """The analysis of deviance: a test of each term.

        Args:
            test: "lrt", "f" or "wald". The default is "f" for `lm`, and otherwise "lrt", or "wald"
                for a robust fit.
            type: 1 tests each term after those before it. 2 tests it after all that do not contain
                it. 3 tests it after all others, as with sum contrasts.

        Returns:
            A DataFrame by term of `df`, `deviance`, `statistic` and `p_value`.

        Examples:
            >>> data = {"x": [0, 1, 2, 3, 4, 5], "g": list("ababab"), "y": [1, 0, 2, 4, 3, 8]}
            >>> fit = lk.glm("y ~ x + g", data, family="poisson")
            >>> fit.anova(type=2).round(3)
                  df  deviance  statistic  p_value
            term
            x      1     8.892      8.892    0.003
            g      1     0.168      0.168    0.682
        """
        return deviances.anova(self, test, type)

    def drop1(self, test: str | None = None) -> "pd.DataFrame":
        """Test leaving out each term that is not inside a higher interaction.

        Args:
            test: "lrt", "f" or "wald". The default is "lrt", or "wald" for a robust fit.

        Returns:
            A DataFrame by term of `df`, the rise in `deviance`, `statistic` and `p_value`.

        Examples:
            >>> data = {"x": [0, 1, 2, 3, 4, 5], "g": list("ababab"), "y": [1, 0, 2, 4, 3, 8]}
            >>> fit = lk.glm("y ~ x + g", data, family="poisson")
            >>> fit.drop1()["p_value"].round(3).to_dict()
            {'x': 0.003, 'g': 0.682}
        """
        return deviances.drop1(self, test)

    def add1(self, terms: str | Sequence[str], test: str | None = None) -> "pd.DataFrame":
        """Test adding each of several terms.

        Args:
            terms: A list of terms, or a formula such as "~ .^2". Of a formula's terms, an
                interaction is tried only if the model has the terms that it contains.
            test: "lrt", "f" or "wald". The default is "lrt", or "wald" for a robust fit.

        Returns:
            A DataFrame by term of `df`, the `deviance` explained, `statistic`, `p_value` and `aic`.

        Examples:
            >>> data = {"x": [0, 1, 2, 3, 4, 5], "g": list("ababab"), "y": [1, 0, 2, 4, 3, 8]}
            >>> fit = lk.glm("y ~ x + g", data, family="poisson")
            >>> fit.add1(["x:g", "I(x^2)"])["p_value"].round(2).to_dict()
            {'I(x^2)': 0.94, 'x:g': 0.33}
        """
        return model_building.add1(self, terms, test)

    def step(self, scope: str | None = None, *, k: float = 2) -> Self:
        """Choose terms by AIC, dropping or adding one at a time.

        Args:
            scope: A formula with the terms that may be added, such as "~ (a + b)^2". Without it
                terms are only dropped.
            k: The penalty for each parameter. `np.log(fit.nobs)` gives BIC.

        Returns:
            The fit that no single change improves.

        Examples:
            >>> data = {"x": [0, 1, 2, 3, 4, 5], "g": list("ababab"), "y": [1, 0, 2, 4, 3, 8]}
            >>> fit = lk.glm("y ~ x + g", data, family="poisson")
            >>> fit.step().formula
            'y ~ x'
        """
        return model_building.step(self, scope, k)

    def test(
        self, hypothesis: Any, value: Any = 0.0, method: str = "wald"
    ) -> hypotheses.HypothesisTest:
        """Test that linear combinations of the coefficients equal `value`.

        Args:
            hypothesis: A coefficient's or a term's name, a dict of weights by name, a list of
                those, or a matrix with a row for each combination.
            value: One number, or one for each combination.
            method: "wald", "score" or "lrt".

        Returns:
            A `HypothesisTest`, with `statistic`, `df` and `p_value`.

        Examples:
            >>> data = {"x": [0, 1, 2, 3, 4, 5], "g": list("ababab"), "y": [1, 0, 2, 4, 3, 8]}
            >>> fit = lk.glm("y ~ x + g", data, family="poisson")
            >>> round(fit.test({"x": 1, "g[b]": -1}).p_value, 3)
            0.67
        """
        return hypotheses.test(self, hypothesis, value, method)

    def test_proportional_odds(self) -> "pd.DataFrame":
        """The score test that an ordinal fit's slopes are the same at every threshold.

        Returns:
            A DataFrame of `df`, `statistic` and `p_value`: first for "all" terms together, and
            then for each term by itself.

        Examples:
            >>> data = {"x": range(12), "y": [1, 1, 2, 1, 3, 2, 1, 3, 2, 3, 2, 3]}
            >>> table = lk.glm("y ~ x", data, family="ordinal").test_proportional_odds()
            >>> table["df"].to_dict()
            {'all': 1, 'x': 1}
        """
        return proportional_odds.test(self)

    def power_interval(self, level: float = 0.95) -> Floats:
        """Profile-likelihood limits of an estimated Tweedie power.

        Args:
            level: The confidence level.

        Returns:
            The lower and the upper limit. One that the data do not rule out is 1 or 2.

        Examples:
            >>> claims = lk.glm("y ~ 1", {"y": [0, 0, 0, 0.3, 1.1, 2.6, 0, 7.9, 0.7]}, "tweedie")
            >>> lower, upper = claims.power_interval()
            >>> bool(lower < claims.power < upper)
            True
        """
        self._require_likelihood("A profile interval")
        if self.power_se is None:
            raise InputError("power_interval needs family='tweedie' with no power= given.")
        own = tweedie.Likelihood(self._data, self._family, self._maximum)
        return tweedie.power_limits(own, self.loglik, self.power_se, critical_value(level))

    def score(self, coef: Any = None) -> Floats:
        """The gradient of the log-likelihood.

        Args:
            coef: Where to take it; by default at the estimates.

        Returns:
            An array with an entry for each coefficient.

        Examples:
            >>> data = {"x": [0, 1, 2, 3, 4, 5], "g": list("ababab"), "y": [1, 0, 2, 4, 3, 8]}
            >>> fit = lk.glm("y ~ x + g", data, family="poisson")
            >>> fit.score([0, 0, 0]).round(6)
            array([12., 53.,  9.])
        """
        return hypotheses.derivatives(self, coef, "none")

    def information(self, coef: Any = None, kind: str = "expected") -> Floats:
        """The information matrix of the coefficients.

        Args:
            coef: Where to take it; by default at the estimates.
            kind: "expected" or "observed".

        Returns:
            A square array.

        Examples:
            >>> data = {"x": [0, 1, 2, 3, 4, 5], "g": list("ababab"), "y": [1, 0, 2, 4, 3, 8]}
            >>> fit = lk.glm("y ~ x + g", data, family="poisson")
            >>> np.allclose(np.linalg.inv(fit.information()), fit.cov)
            True
        """
        check_choice("kind", kind, ("expected", "observed"))
        return hypotheses.derivatives(self, coef, kind)

    def dose(
        self, column: str, p: float = 0.5, at: Mapping[str, Any] | None = None, level: float = 0.95
    ) -> Estimate:
        """The value of a column at which a binomial model reaches a probability, such as the ED50.

        Args:
            column: The dose.
            p: The probability.
            at: A value for each of the other predictors.
            level: The confidence level.

        Returns:
            An `Estimate` in the units of the column.

        Examples:
            >>> data = {"dose": [1, 2, 4, 8, 16], "dead": [1, 4, 9, 13, 18], "n": [20] * 5}
            >>> fit = lk.glm("dead ~ log(dose)", data, family="binomial", trials="n")
            >>> round(fit.dose("dose").value, 2)
            4.85
        """
        return dose.effective_dose(self, column, p, {} if at is None else at, level)

    def _profile(self, level: float, places: list[int]) -> Floats:
        return profiles.profile(self, level, places)

    def _check_comparable(self, other: Fit) -> None:
        self._require_likelihood("compare")
        super()._check_comparable(other)

    def _check_same_rows(self, other: Fit) -> None:
        if isinstance(other, WaldFit):
            same_rows.check_same_rows(self, other)

    def _ratio_against(self, smaller: Fit) -> float:
        return comparison.ratio(self, smaller) if isinstance(smaller, WaldFit) else math.nan

    def _test_ratio(
        self, ratio: float, df: float, fits: Sequence[Fit], test: str | None
    ) -> tuple[float, float]:
        statistic, df_resid = comparison.scale_among(self, fits, max(ratio, 0.0))
        if test is None:
            by_f = self.family.startswith("quasi") or all(each._kind in _LINEAR for each in fits)
            test = "f" if by_f else "lrt"
        if test == "lrt" or self._family.fixed_dispersion:
            df_resid = math.inf
        p_value = float(chi_squared_p(statistic, df, df_resid))
        return statistic / df if test == "f" else statistic, p_value
