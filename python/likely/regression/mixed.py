"""The result of a fit with random effects, smooths or priors."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np

from likely._types import Floats
from likely.distributions.families.multivariate_normal import MultivariateNormal
from likely.errors import InputError
from likely.regression import mixed_summary
from likely.regression.families import Family
from likely.regression.fit import GLMFit
from likely.regression.inference import hypotheses, mixed_comparison
from likely.regression.maximum import Maximum
from likely.regression.random_effects import RandomEffectsFit
from likely.regression.saturated import has_likelihood
from likely.regression.smooths import SmoothsFit
from likely.regression.tweedie import LEAST_POWER, MOST_POWER
from likely.regression.wald_fit import WaldFit
from likely.results.estimates import Estimates
from likely.results.figures import PRICING, REGRESSION, plotted_by
from likely.results.fit import Fit
from likely.results.hypothesis import HypothesisTest
from likely.results.report import Report
from likely.results.wald import Estimate

if TYPE_CHECKING:
    import pandas as pd


def effective_df(maximum: Maximum) -> Floats:
    """That of each column of the design, and then of each grouped term."""
    own, variances = maximum.penalised, maximum.inverse.diagonal()
    assert own is not None
    columns = 1 - own.ridge * variances
    # As in a plain fit, a coefficient that separation takes to infinity still counts.
    columns[list(maximum.dropped)] = 0
    groups = [
        len(table) * len(spherical) - np.trace(spherical)
        for table, spherical in zip(own.tables, own.spherical, strict=True)
    ]
    if maximum.absorbed is not None:
        groups = [maximum.absorbed.rank]
    return np.concatenate([columns, groups]).clip(0)


class MixedFit(SmoothsFit, RandomEffectsFit, GLMFit):
    """A GLM with random effects, smooths or normal priors.

    `names`, `coef`, `se` and `cov` cover the parametric terms. The errors hold variances and
    smoothing parameters at their estimates.

    Attributes:
        edf: The effective degrees of freedom of the whole model. `df_resid` is `nobs` less these.
        loglik: With random effects, the maximised restricted or marginal log-likelihood. Otherwise
            it is the log-likelihood at the estimates.
        status: "boundary" if a variance is 0, a correlation is ±1, or Tweedie's power is at an end
            of its range. The errors still hold.

    Examples:
        >>> data = {"g": list("aabbcc"), "x": [0, 1, 0, 1, 0, 1], "y": [1, 2, 4, 6, 8, 8]}
        >>> fit = lk.lm("y ~ x + (1 | g)", data)
        >>> fit.coef.round(2), fit.group_cov("g").round(2), round(fit.sigma, 2)
        (array([4.33, 1.  ]), array([[10.33]]), 0.71)
    """

    # `_settings` holds `method`. With a prior it holds its means and precisions as `prior`, `edf`,
    # and any `dispersion`. With `whole`, the coefficients are those of every column.
    _kind = "mixed"
    edf: float
    #: Of each column of the design, smooths included.
    _column_edf: Floats

    plot = plotted_by(*REGRESSION, "groups", "smooths", *PRICING)

    def _derive(self, family: Family, maximum: Maximum, settings: dict[str, Any]) -> None:
        super()._derive(family, maximum, settings)
        own, width = self._penalised, len(maximum.coef)
        parts = settings["edf"] if "edf" in settings else effective_df(maximum)
        edf = float(parts.sum())
        dispersion, df_resid = 1.0, self.nobs - edf
        if "dispersion" in settings:
            dispersion = settings["dispersion"]
        elif self._model.random_groups and family.distribution == "gaussian":
            dispersion = own.dispersion
        elif not family.fixed_dispersion:
            dispersion = self._pearson / df_resid if df_resid > 0 else math.nan
        self._set(edf=edf, _column_edf=parts[:width], df_resid=df_resid, dispersion=dispersion)
        self._set(_parameters=edf + family.extra_parameters)
        if self._model.random_groups:
            free = np.count_nonzero((own.ridge == 0) & (parts[:width] > 0))
            free += len(own.strengths) + sum(len(c) * (len(c) + 1) // 2 for c in own.covariances)
            free += np.count_nonzero(settings["prior"][1]) if "prior" in settings else 0
            self._set(_parameters=int(free) + family.extra_parameters)
            self._set(loglik=own.criterion if has_likelihood(family) else math.nan)
            if self.status == "converged" and self._singular:
                self._set(status="boundary")
        elif self._smooths and family.name in ("gamma", "inverse_gaussian"):
            self._set(loglik=self._conditional_loglik(own.dispersion))
        at_edge = family.estimates_power and family.shape in (LEAST_POWER, MOST_POWER)
        if at_edge and self.status == "converged":
            self._set(status="boundary")
        if not settings.get("whole"):
            count = self._model.encoder.parametric
            self._set(coef=self.coef[:count], _names=self._names[:count])

    def _conditional_loglik(self, dispersion: float) -> float:
        """At the criterion's dispersion, as in mgcv, whose inverse Gaussian form also takes the
        deviance to be what that dispersion leads one to expect."""
        expected = dispersion * self._maximum.weight
        excess = (self.deviance - expected) * (self._family.name == "gamma")
        return self._loglik_at(expected) - excess / (2 * dispersion)

    @cached_property
    def _whole(self) -> Self:
        """This fit with a coefficient for every column, and with its parametric terms alone."""
        if len(self.coef) == len(self._maximum.coef):
            return self
        parts = self._family, self._model, self._maximum, self._rows, self.n_dropped
        return type(self)(*parts, **self._settings, whole=True)

    @property
    def terms(self) -> list[str]:
        """The names of the parametric terms and the smooths, without the intercept."""
        encoder = self._model.encoder
        last = encoder.parametric if self._settings.get("whole") else len(encoder.names)
        return [name for name, span in encoder.terms.items() if span.stop <= last]

    def _in_basis(self, rows: Floats) -> Floats:
        beyond = len(self._maximum.coef) - rows.shape[1]
        return super()._in_basis(np.pad(rows, [(0, 0), (0, beyond)]))

    def _term_places(self, term: str) -> list[int]:
        return [j for j in self._model.encoder.terms[term] if j < len(self.coef)]

    @cached_property
    def cov(self) -> Floats:  # type: ignore[override]
        """The covariance matrix of the parametric coefficients."""
        if self._whole is self:
            return super().cov
        return self._whole.cov[: len(self.coef), : len(self.coef)]

    @property
    def aliased(self) -> list[str]:
        """The columns that depend on earlier ones."""
        return [self._whole._names[j] for j in sorted(self._maximum.dropped)]

    @property
    def infinite(self) -> list[str]:
        """The columns that separation leaves with no finite estimate."""
        return super().infinite if self._whole is self else self._whole.infinite

    @property
    def _extra_se(self) -> float:
        return super()._extra_se if self._has_joint_extra else self._marginal_extra_se

    @property
    def _has_joint_extra(self) -> bool:
        return bool(self._maximum.inverse_border.size) and super()._has_joint_extra

    @property
    def method(self) -> str:
        """How variances and smoothing parameters were chosen: "reml" or "ml"."""
        return str(self._settings["method"])

    @property
    def sigma(self) -> float:
        """The square root of the dispersion: in a linear model, the residual standard deviation."""
        return math.sqrt(self.dispersion)

    @property
    def posterior(self) -> MultivariateNormal:
        """The normal approximation to the posterior of `coef`, at its mode."""
        self._require_prior("posterior")
        if not np.isfinite(self.cov).all():
            raise InputError(
                "The posterior is improper, as a coefficient without a prior is aliased, infinite "
                "or on a boundary. Give every term a prior."
            )
        return MultivariateNormal(self.coef, (self.cov + self.cov.T) / 2)

    @property
    def log_evidence(self) -> float:
        """The log marginal likelihood by Laplace's method. A free coefficient has density 1."""
        self._require_prior("log_evidence")
        proper = self._maximum.status != "separated" and has_likelihood(self._family)
        return self._penalised.criterion if proper else math.nan

    def _require_prior(self, what: str) -> None:
        if "prior" not in self._settings:
            raise _NoPrior(f"{what} needs a prior. Fit with prior=lk.Normal(0, 2.5), for example.")

    @property
    def _on_boundary(self) -> bool:
        return self._maximum.status == "boundary" and self.theta != math.inf

    @property
    def _df(self) -> float:  # type: ignore[override]
        # The rows do not count the evidence about an effect between groups, so t would be no truer.
        usual = super()._df
        is_normal = self._model.random_groups or "prior" in self._settings
        return math.inf if is_normal and not math.isnan(usual) else usual

    def summary(self, level: float = 0.95, *, max_rows: int | None = 60) -> Report:
        """The report of `GLMFit.summary`, with the random effects' variances and the smooths."""
        report = mixed_summary.report(self, level, max_rows)
        return self._with_smooths(report) if self._smooths else report

    def _padded(self, hypothesis: Any) -> Any:
        """A matrix of weights has none for the columns of smooths."""
        is_list = isinstance(hypothesis, list | tuple) and len(hypothesis)
        if isinstance(hypothesis[0] if is_list else hypothesis, str | Mapping):
            for name in hypothesis if is_list else [hypothesis]:
                if isinstance(name, str) and name in self.terms and name not in self._whole.terms:
                    raise InputError(f"{name} is a smooth, which smooths() tests.")
            return hypothesis
        rows = hypotheses.rows_of(self, hypothesis)
        return np.pad(rows, [(0, 0), (0, len(self._whole.coef) - len(self.coef))])

    def test(self, hypothesis: Any, value: Any = 0.0, method: str = "wald") -> HypothesisTest:
        """The Wald test of `GLMFit.test`, for the parametric coefficients."""
        return GLMFit.test(self._whole, self._padded(hypothesis), value, method)

    def contrast(self, weights: Any, level: float = 0.95) -> Estimates:
        """The combinations of `GLMFit.contrast`, of the parametric coefficients."""
        return GLMFit.contrast(self._whole, self._padded(weights), level)

    def estimate(self, g: Callable[[Mapping[str, float]], Any], level: float = 0.95) -> Estimate:
        """A function of the parametric coefficients, as in `Fit.estimate`."""
        return GLMFit.estimate(self._whole, g, level)

    def anova(self, test: str | None = None, *, type: int = 1) -> "pd.DataFrame":
        """Wald tests of the parametric terms, in the types of `GLMFit.anova`."""
        return GLMFit.anova(self._whole, test or "wald", type=type)

    def drop1(self, test: str | None = None) -> "pd.DataFrame":
        """Test leaving out each parametric term: by "wald", or after `method="ml"` by "lrt"."""
        if test == "lrt" and self._model.random_groups and self.method == "ml":
            return mixed_comparison.drop1(self._whole)
        return GLMFit.drop1(self._whole, test or "wald")

    def vif(self) -> "pd.Series":
        """The inflation factors of `GLMFit.vif`, for the parametric terms."""
        return GLMFit.vif(self._whole)

    @property
    def _feature(self) -> str:
        if self._model.random_groups:
            return "random effects"
        return "a prior" if "prior" in self._settings else "smooths"

    def _refuse(self, what: str, remedy: str) -> NoReturn:
        raise InputError(f"{what} is not available for a fit with {self._feature}. {remedy}")

    def _require_likelihood(self, what: str) -> None:
        other = ", or lk.compare on fits with method='ml'" if self._model.random_groups else ""
        self._refuse(what, f"Use Wald tests and intervals{other}.")

    def robust(self, kind: str = "hc0", *, cluster: Any = None) -> NoReturn:
        """Not available: a sandwich does not hold for shrunken estimates."""
        self._refuse("robust()", "Fit a plain model for sandwich errors.")

    def add1(self, terms: str | Sequence[str], test: str | None = None) -> NoReturn:
        """Not available: use `update` and `lk.compare`."""
        self._refuse("add1()", "Use update() and lk.compare.")

    def step(self, scope: str | None = None, *, k: float = 2) -> NoReturn:
        """Not available: use `update` and `lk.compare`."""
        self._refuse("step()", "Use update() and lk.compare.")

    def dfbetas(self) -> NoReturn:
        """Not available: use `cooks_distance`."""
        self._refuse("dfbetas()", "Use cooks_distance().")

    def score(self, coef: Any = None) -> NoReturn:
        """Not available: the coefficients do not maximise a plain likelihood."""
        self._refuse("score()", "Its coefficients do not maximise a plain likelihood.")

    def information(self, coef: Any = None, kind: str = "expected") -> NoReturn:
        """Not available: use the inverse of `cov`."""
        self._refuse("information()", "Use the inverse of cov.")

    def _check_comparable(self, other: Fit) -> None:
        WaldFit._check_comparable(self, other)
        assert isinstance(other, WaldFit)
        mixed_comparison.check_comparable(self, other)

    def _ratio_against(self, smaller: Fit) -> float:
        return mixed_comparison.ratio(self, smaller) if isinstance(smaller, WaldFit) else math.nan

    def _test_ratio(
        self, ratio: float, df: float, fits: Sequence[Fit], test: str | None
    ) -> tuple[float, float]:
        if test == "f":
            self._refuse("test='f'", "Leave it out for a likelihood ratio.")
        return Fit._test_ratio(self, max(ratio, 0.0), df, fits, test)


class _NoPrior(InputError, AttributeError):
    """So that `hasattr` can ask."""
