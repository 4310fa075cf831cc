"""A regression with a covariance: its standard errors, and when they support no inference."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from likely._native import core
from likely._types import Flags, Floats
from likely.errors import InputError
from likely.regression.cone import lean
from likely.regression.families import Family
from likely.regression.maximum import Maximum
from likely.regression.members import TermFit
from likely.regression.structured import Structured, uncentred
from likely.results.wald import Estimate, critical_value

EPSILON = float(np.finfo(float).eps)
# The relative error that an iterative fit may leave in its predictors.
_SOLVER_ERROR = 1e-9
# Under these links a predictor has the units of a power of the mean.
_POWER_LINKS = ("identity", "inverse", "inverse_squared", "sqrt")

PERFECT = (
    "The fit is perfect: its residuals are only rounding error, so there are no tests or limits."
)
BOUNDARY = (
    "The maximum is on the boundary: some fitted means are at the end of their range, where Wald "
    "errors, tests and limits do not hold. Use confint(method='profile') or test(method='lrt')."
)
NO_VARIATION = (
    "The sandwich variance is zero but for rounding, so there is no error or test. The model fits "
    "the rows or clusters that determine the estimate exactly, as when the clusters are the levels "
    "of the tested factor."
)
NEGATIVE = (
    "The multiway variance is negative, so there is no error or test. There are too few clusters: "
    "cluster by one column."
)
NOT_ESTIMABLE = "The combination is not estimable: it depends on an aliased coefficient."


class WaldFit(TermFit):
    """What the methods of inference need of a fit.

    A gradient "in the basis" weighs the coefficients of the centred and orthogonalised columns,
    in which variances do not cancel.

    `_settings` may hold `firth`, and for a robust fit:
        sandwich: The covariance in the basis.
        errors: Words for its kind.
        rounding: For each coefficient in the basis, the variance that rounding alone can give.
        df: The degrees of freedom of clustered tests.
        coef_df: Those of each coefficient, where they differ.
    """

    df_resid: float
    dispersion: float
    _rank: int
    #: Whether CR2 takes the rows to have one variance, whatever their weights.
    _working_variance_is_constant = False
    #: Makes the same kind of sandwich for another fit. It needs rows, so it is not saved.
    _robust_again: Callable[[Any], Any] | None = None
    #: The denominator degrees of freedom of the joint test of some gradients in the basis.
    _satterthwaite: Callable[[Floats], float] | None = None
    #: Makes the same kind of sandwich from other `RowScores`, with no bread.
    _sandwich_of: Callable[[Any], Floats] | None = None
    #: Replaces `comparison.spans`, where the columns are not the whole model.
    _own_spans: Callable[[Any, Any], bool] | None = None

    def _derive(self, family: Family, maximum: Maximum, settings: dict[str, Any]) -> None:
        coef = maximum.estimates
        rank = len(coef) - len(maximum.dropped)
        df_resid = self.nobs * family.predictors - rank
        dispersion = 1.0
        if not family.fixed_dispersion:
            dispersion = self._pearson / df_resid if df_resid > 0 else math.nan
        if len(maximum.dropped) or maximum.cone:
            coef = coef + (maximum.cone.coefficients if maximum.cone else 0)
            coef[list(maximum.dropped)] = np.nan
        coef.setflags(write=False)
        self.__dict__.update(
            coef=coef,
            df_resid=df_resid,
            dispersion=dispersion,
            _rank=rank,
            _parameters=rank + family.extra_parameters,
        )

    @cached_property
    def cov(self) -> Floats:  # type: ignore[override]
        """The covariance matrix of the coefficients."""
        maximum, robust = self._maximum, self._is_robust
        if robust:
            cov = maximum.basis.covariance(self._covariance)
        else:
            cov = np.asarray(maximum.unscaled) * self.dispersion
        if robust or maximum.status != "converged" or len(maximum.dropped):
            known = np.isfinite(self.coef) & (not self._on_boundary)
            if robust:
                floors = maximum.basis.covariance(self._rounding).diagonal()
                known &= np.abs(cov.diagonal()) > floors
            cov[~known] = cov[:, ~known] = np.nan
        cov.setflags(write=False)
        return cov

    @cached_property
    def se(self) -> Floats:  # type: ignore[override]
        """The standard errors of the coefficients."""
        # Without a sandwich, only a change of basis can round a variance to below zero.
        own = self._variances()
        se: Floats = np.sqrt(np.where(own >= 0, own, np.nan) if self._is_robust else np.abs(own))
        se.setflags(write=False)
        return se

    def _variances(self) -> Floats:
        """The diagonal of `cov`, without forming one that is held by its parts."""
        maximum = self._maximum
        if not isinstance(own := self._settings.get("sandwich", maximum.inverse), Structured):
            return self.cov.diagonal()
        variances, known = uncentred(own, maximum.basis).diagonal(), np.isfinite(self.coef)
        if not self._is_robust:
            return np.where(known, variances * self.dispersion, np.nan)
        floors = self._pearson_floor * maximum.unscaled.diagonal() + self._settings["rounding"]
        return np.where(known & (variances > floors), variances, np.nan)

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
        """The standard error of an estimated `theta`, as in R.

        A plain fit holds the means. With `zero=`, `hurdle=`, smooths or random effects, nothing is
        held.
        """
        if not self._family.estimates_theta:
            return None
        return self._extra_se if self._family.zeros else self._marginal_extra_se

    @property
    def _marginal_extra_se(self) -> float:
        """From the extra parameter's own information."""
        [information] = self._maximum.extra_information
        return self._family.shape / math.sqrt(information) if information > 0 else math.nan

    @property
    def precision_se(self) -> float | None:
        """The standard error of the beta family's `precision`."""
        return None if self.precision is None else self._extra_se

    @property
    def power_se(self) -> float | None:
        """The standard error of an estimated Tweedie `power`; NaN at the edge of its range."""
        return self._settings.get("power_se")

    @property
    def _extra_se(self) -> float:
        if not self._has_joint_extra:
            return math.nan
        return self._family.shape * math.sqrt(self._maximum.inverse_border[-1, 0])

    @property
    def _pearson(self) -> float:
        return self._maximum.deviance if self._family.is_linear else self._maximum.pearson

    @property
    def _is_robust(self) -> bool:
        return "sandwich" in self._settings

    @property
    def _has_joint_extra(self) -> bool:
        """Whether an extra parameter is estimated with the coefficients and enters `cov`."""
        is_joint = self._family.holding_theta().estimates_extras
        return is_joint and bool(self._maximum.inverse_border[-1, 0] > 0)

    @property
    def _on_boundary(self) -> bool:
        """Of the means. At the limit of another parameter the fit is an ordinary simpler one."""
        if self.status != "boundary" or self.theta == math.inf:
            return False
        return self._family.native.domain != (-math.inf, math.inf)

    @cached_property
    def _pearson_floor(self) -> float:
        """The Pearson statistic that rounding alone would give a perfect fit."""
        maximum, family = self._maximum, self._family
        sizes = column_sizes(maximum)
        if family.is_linear:
            return float(rounding_squares(maximum, maximum.estimates))
        with np.errstate(all="ignore"):
            # Lower bounds on the sums of the working weights, and of those times eta squared.
            precisions = 1 / maximum.unscaled.diagonal() / sizes**2
            if self._model.encoder.intercept:
                precisions[0] = 1 / maximum.inverse[0, 0]
            squares = maximum.basis.from_centred(maximum.coef) ** 2 / maximum.inverse.diagonal()
        weight, size = (np.max(x, initial=0, where=np.isfinite(x)) for x in (precisions, squares))
        size += weight * (family.link not in _POWER_LINKS)
        rounded = rounding_squares(maximum, maximum.estimates) * weight / maximum.weight
        return float(rounded + _SOLVER_ERROR**2 * size)

    @property
    def _is_perfect(self) -> bool:
        """Whether the estimated dispersion is only rounding error."""
        if self.precision is not None:
            return self.precision == math.inf
        return not self._family.fixed_dispersion and self._pearson <= self._pearson_floor

    @property
    def _scale(self) -> float:
        """The dispersion for tests to divide by."""
        return math.nan if self._is_perfect else self.dispersion

    @property
    def _df(self) -> float:  # type: ignore[override]
        if self._on_boundary or self._is_perfect:
            return math.nan
        usual = math.inf if self._family.fixed_dispersion else self.df_resid
        return float(self._settings.get("df", usual))

    @property
    def _coef_df(self) -> float | Floats:
        return self._df if math.isnan(self._df) else self._settings.get("coef_df", self._df)

    @property
    def _covariance(self) -> Floats:
        """In the basis."""
        if self._on_boundary:
            return np.full(self._maximum.inverse.shape, np.nan)
        if self._is_robust:
            return np.asarray(self._settings["sandwich"])
        return np.asarray(self._maximum.inverse) * self.dispersion

    @property
    def _rounding(self) -> Floats:
        """The covariance in the basis that rounding alone can give a sandwich."""
        own = self._settings.get("rounding", np.zeros(len(self.coef)))
        return np.asarray(self._pearson_floor * self._maximum.inverse + np.diag(own))

    def _in_basis(self, rows: Floats) -> Floats:
        """Gradients in the basis, from those in the design's own coefficients."""
        return self._maximum.basis.rows_from_design(rows.T).T

    def _covariance_of(self, gradients: Floats) -> Floats:
        """Of these combinations in the basis; NaN for those that have no valid variance."""
        cov = quadratic_form(gradients, self._covariance)
        if not self._is_robust:
            return cov
        known = (cov.diagonal() > self._rounding_of(gradients)) | ~gradients.any(axis=1)
        return np.where(np.outer(known, known), cov, np.nan)

    def _among(self, gradients: Floats) -> tuple[Floats, Floats]:
        """These gradients in some coordinates, and the covariance of those."""
        return gradients, self._covariance

    def _derivatives_at(self, null: Maximum) -> tuple[Floats, Floats]:
        """The score and the information at a smaller model's maximum, in its basis."""
        coef, joint = null.basis.from_centred(null.coef), self._has_joint_extra
        native = (self._family.at(null.parameters) if joint else self._family).native
        # With theta, the expected information has no closed form.
        kind = "observed" if joint and self._family.zeros else "expected"
        sums = self._data.sums(
            core.glm.Request(native, null.basis, "basis", coef, kind, null.separating, extras=joint)
        )
        return sums.score, sums.information

    def _own_scores(self, plain: Any) -> Any:
        """The `RowScores` of this kind of fit."""
        return plain

    def _clustered_rank(self, ways: Sequence[Any]) -> int:
        """What HC1 takes from the observations, with these cluster variables."""
        return self._rank

    def _separation_note(self) -> str:
        """Words of its own for this kind of fit, if it has any."""
        return ""

    def _rounding_of(self, gradients: Floats) -> Floats:
        return np.asarray(np.einsum("ij,ij->i", lean(gradients) @ self._rounding, gradients))

    def _reference_df(self, gradients: Floats) -> Floats:
        """The degrees of freedom of the t test of each gradient in the basis."""
        if "coef_df" not in self._settings:
            return np.full(len(gradients), self._df)
        return np.array([self._joint_df(row[None]) for row in gradients])

    def _joint_df(self, gradients: Floats) -> float:
        """The denominator degrees of freedom of one test of all these gradients in the basis."""
        if "coef_df" not in self._settings or math.isnan(self._df) or not gradients.any():
            return self._df
        if self._satterthwaite is not None:
            return self._satterthwaite(gradients)
        # Without the rows, the coefficients that are involved are all there is to go by.
        basis, identity = self._maximum.basis, np.eye(len(self.coef))
        rows = gradients @ basis.from_centred(basis.centre(identity))
        weights = np.abs(rows) * np.nan_to_num(self.se)
        involved = (weights > 1e-8 * weights.max(axis=1, keepdims=True)).any(axis=0)
        return float(min(self._settings["coef_df"][involved], default=math.nan))

    def _error_note(self, gradients: Floats) -> str:
        """Why some of these gradients in the basis have no test or limits, or else nothing."""
        return " ".join(self._causes(gradients))

    def _causes(self, gradients: Floats) -> Iterator[str]:
        if self._on_boundary or self._is_perfect:
            yield BOUNDARY if self._on_boundary else PERFECT
        elif self._is_robust:
            variances = np.einsum("ij,ij->i", lean(gradients) @ self._covariance, gradients)
            rounding = self._rounding_of(gradients)
            if ((np.abs(variances) <= rounding) & gradients.any(axis=1)).any():
                yield NO_VARIATION
            if (variances < -rounding).any():
                yield NEGATIVE

    def _estimable(self, rows: Floats, tolerance: float = 1e-8) -> Flags:
        """Which combinations of the design's coefficients do not depend on how aliasing is
        resolved. One that leaves out the aliased ones is of the model without them."""
        maximum = self._maximum
        involved = rows[:, list(maximum.dropped)].any(axis=1)
        if not involved.any():
            return np.ones(len(rows), dtype=bool)
        moves = maximum.basis.uncentre(maximum.null_space)
        sizes = column_sizes(maximum)[:, None]
        # An entry of a null direction that moves no predictor by more than rounding is zero.
        moves = np.where(np.abs(moves) * sizes > 1e-11 * (np.abs(moves) * sizes).max(0), moves, 0)
        cancels = np.abs(rows @ moves) <= tolerance * (np.abs(rows) @ np.abs(moves))
        return np.asarray(~involved | cancels.all(axis=1))

    def _expansion_point(self) -> tuple[Floats, Floats]:
        aliased = list(self._maximum.dropped)
        point, scales = self.coef.copy(), np.nan_to_num(self.se)
        if aliased:
            # Any solution serves an estimable function, and this one divides nothing by zero.
            point[aliased], scales[aliased] = 1e-150, np.median(scales)
        return point, scales

    def _delta(self, value: float, gradient: Floats, level: float) -> Estimate:
        unknown = (math.nan, math.nan, math.nan, level)
        # The gradient comes from differences, so it has fewer digits than a typed contrast.
        if gradient[list(self._maximum.dropped)].any():
            if not self._estimable(gradient[None], 1e-6)[0]:
                return Estimate(math.nan, *unknown, NOT_ESTIMABLE)
            gradient[list(self._maximum.dropped)] = 0
        if not np.isfinite(self.coef[gradient != 0] + gradient[gradient != 0]).all():
            return Estimate(value, *unknown)
        row = self._in_basis(gradient[None])
        se = np.sqrt(np.maximum(self._covariance_of(row)[0, 0], 0))
        margin = critical_value(level, self._joint_df(row)) * se
        return Estimate(value, se, value - margin, value + margin, level, self._error_note(row))

    def _statistics(self) -> Floats:
        return super()._statistics() * (math.nan if self._is_perfect else 1)

    def _require_likelihood(self, what: str) -> None:
        if self._is_robust:
            raise InputError(
                f"{what} rests on the likelihood, and would ignore this fit's sandwich covariance. "
                "Use the Wald test, fit.test(...), or Wald intervals, fit.confint()."
            )
        if self._settings.get("firth") and not self._family.native.canonical:
            raise InputError(
                f"{what} needs a penalised likelihood, which Firth's method has only with the "
                "family's canonical link. Use the Wald test, fit.test(...)."
            )


def column_sizes(maximum: Maximum) -> Floats:
    """For each coefficient, the largest magnitude in its column, or 1 if that is empty."""
    sizes = np.where(maximum.magnitudes > 0, maximum.magnitudes, 1)
    return np.resize(sizes, len(maximum.coef))


def rounding_squares(maximum: Maximum, estimates: Floats) -> Any:
    """The weighted sum of squared errors that rounding can leave in the linear predictors of these
    coefficients, which may be the columns of a matrix."""
    with np.errstate(over="ignore"):
        return maximum.weight * np.square(2 * EPSILON * (column_sizes(maximum) @ np.abs(estimates)))


def quadratic_form(rows: Floats, matrix: Floats) -> Floats:
    """rows @ matrix @ rows.T, quickly where the rows only pick out coefficients."""
    held = lean(rows)
    return np.asarray(held @ (held @ matrix).T)
