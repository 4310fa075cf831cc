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
from likely.regression.inference import hypotheses, submodels
from likely.regression.members import unit_rows
from likely.regression.summary import shortened
from likely.regression.wald_fit import rounding_squares
from likely.results.report import Report, Result, show, show_p
from likely.results.wald import chi_squared_p, two_sided_p

if TYPE_CHECKING:
    import pandas as pd


class LinearFit(GLMFit):
    """The result of `lm`: a `GLMFit` with R² and the overall F test.

    Examples:
        >>> fit = lk.lm("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [1.2, 1.9, 3.2, 3.8, 5.1]})
        >>> round(fit.r_squared, 3), round(fit.sigma, 3)
        (0.987, 0.202)
    """

    _kind = "lm"
    # As in clubSandwich, which takes the weights of a linear model to be sampling weights.
    _working_variance_is_constant = True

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
    def _overall_test(self) -> hypotheses.HypothesisTest:
        first = int(self._model.encoder.intercept)
        tested = np.flatnonzero(np.isfinite(self.coef))[first:].tolist()
        if self._is_robust and tested:
            return hypotheses.wald(self, unit_rows(tested, len(self.coef)))
        explained = max(self.null_deviance - self.deviance, 0) if tested else math.nan
        return hypotheses.HypothesisTest("wald", explained / self._scale, len(tested), self._df)

    @property
    def f_statistic(self) -> float:
        """Tests all coefficients but the intercept; by the sandwich if the fit has one."""
        test = self._overall_test
        return test.statistic / max(test.df, 1)

    @property
    def f_p_value(self) -> float:
        """The p-value of `f_statistic`."""
        return self._overall_test.p_value

    def anova(self, test: str | None = "f", *, type: int = 1) -> "pd.DataFrame":
        """The analysis of variance: a test of each term.

        Args:
            test: "f", "lrt" or "wald". A robust fit's F is Wald's, by its sandwich.
            type: 1 tests each term after those before it. 2 tests it after all that do not contain
                it. 3 tests it after all others, as with sum contrasts.

        Returns:
            A DataFrame by term of `df`, `deviance` (the sum of squares), `statistic` and `p_value`.

        Examples:
            >>> fit = lk.lm("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [1.2, 1.9, 3.2, 3.8, 5.1]})
            >>> fit.anova().round(4)
                  df  deviance  statistic  p_value
            term
            x      1     9.409   229.4878   0.0006
        """
        return super().anova(test or "f", type=type)

    def _figures(self) -> dict[str, object]:
        return super()._figures() | {"R-squared": self.r_squared}

    def _profile(self, level: float, places: list[int]) -> Floats:
        """Inverting the F test gives Student's limits, which are exact."""
        self._require_likelihood("A profile interval")
        return self.confint(level)[places]

    def summary(self, level: float = 0.95, *, max_rows: int | None = 60) -> Report:
        """The report of `GLMFit.summary`, with R² and the sequential analysis of variance."""
        report = super().summary(level, max_rows=max_rows)
        facts = {
            k: v
            for k, v in report.facts.items()
            if k not in ("Deviance", "Null deviance", "Dispersion", "Status")
        }
        facts["Residual sd"] = f"{show(self.sigma)} on {show(self.df_resid)} degrees of freedom"
        facts["R-squared"] = f"{show(self.r_squared)} (adjusted {show(self.adj_r_squared)})"
        test = self._overall_test
        p_value = f"p = {show_p(test.p_value)}".replace("= <", "< ")
        facts["F"] = f"{show(test.statistic / max(test.df, 1))} ({p_value})"
        sections = [self._variance_table(max_rows)] if self.terms and not self._is_robust else []
        return replace(report, title="Linear model", facts=facts, sections=sections)

    @np.errstate(all="ignore")
    def _variance_table(self, max_rows: int | None) -> Report:
        losses = submodels.sequential(self)
        df, squares = np.array(list(losses.values())).T
        p_values = chi_squared_p(squares / self._scale, df, self.df_resid)
        columns = {
            "df": df.astype(int),
            "sum_sq": squares,
            "mean_sq": squares / df,
            "F": squares / df / self._scale,
            "p_value": list(map(show_p, p_values)),
        }
        names, cells = shortened(list(losses), columns, {}, max_rows)
        last = self.df_resid, self.deviance, self.dispersion, "", ""
        cells = {key: [*cells[key], value] for key, value in zip(cells, last, strict=True)}
        return Report("Analysis of variance (sequential)", {}, [*names, "Residuals"], cells)


class LinearFits(Result):
    """Least squares for each column of a matrix response, from one factorisation.

    `coef`, `se` and `p_values` have a column for each of `responses`. Indexing by a response's name
    or number gives its own `LinearFit`, for all other inference.

    Examples:
        >>> data = {"x": [1, 2, 3, 4], "a": [1.1, 1.9, 3.2, 3.8], "b": [8.0, 6.5, 3.9, 2.1]}
        >>> fits = lk.lm("cbind(a, b) ~ x", data)
        >>> fits.coef[1].round(2), round(fits["b"].r_squared, 3)
        (array([ 0.94, -2.03]), 0.99)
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

        def refine(rounds: int, evaluate: Callable[[Floats], Floats]) -> tuple[Floats, Floats]:
            return core.glm.refine_least_squares(
                maximum.basis,
                maximum.inverse,
                coef,
                rounds,
                lambda at: np.delete(evaluate(at), -2, 0),
            )

        coef, deviance = refine(1, lambda _: found)
        if maximum.basis.refined or (deviance < 1e-3 * null).any():
            coef, deviance = refine(2, lambda at: sums(at, True))
        aliased = 0 * first.coef[:, None]
        with np.errstate(all="ignore"):
            dispersion, r_squared = deviance / (first.df_resid or np.nan), 1 - deviance / null
        self._set(
            responses=list(responses),
            coef=maximum.basis.uncentre(coef) + aliased,
            se=np.sqrt(np.outer(maximum.unscaled.diagonal(), dispersion)) + aliased,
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
        """Of two-sided t tests, shaped like `coef`. They are NaN for a perfect fit."""
        floors = rounding_squares(self._first._maximum, np.nan_to_num(self.coef))
        with np.errstate(all="ignore"):
            statistics = np.where(self.deviance > floors, self.coef / self.se, np.nan)
        return two_sided_p(statistics, self.df_resid)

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

    def predict(self, data: Any = None, *, offset: Any = None) -> Floats | Any:
        """The fitted means, with a column for each response."""
        predictor, coef = self._first._predictor(), self._centred

        def work(batch: Batch, own: bool) -> Floats:
            # The first response's prediction brings the offset, the missing rows and the checks.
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
        """The printable report."""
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
