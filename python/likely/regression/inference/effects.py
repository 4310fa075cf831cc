"""The methods that read a fit on the scale of its response."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from likely.regression.inference import averages, marginal_means, relativities, scoring
from likely.regression.inference.marginal_means import MarginalMeans
from likely.regression.inference.scoring import Evaluation
from likely.regression.members import TermFit
from likely.results.estimates import Estimates

if TYPE_CHECKING:
    import pandas as pd


class EffectsFit(TermFit):
    """Average effects, marginal means, contrasts and the tables of a tariff."""

    def avg_predictions(
        self,
        data: Any = None,
        at: Mapping[str, Any] | None = None,
        by: Any = None,
        *,
        weights: Any = None,
        level: float = 0.95,
        offset: Any = None,
        exposure: Any = None,
        missing: str | None = None,
    ) -> Estimates:
        """The mean prediction over the rows, each with its own exposure.

        Args:
            data: The rows to average over, in any form that `predict` takes. By default, the fit's.
            at: Sets columns in every row, once for each combination of values, as in
                `{"arm": ["placebo", "drug"]}`.
            by: A column, a list of columns, or an array. Each group gets its own average.
            weights: A column's name or an array. The fit's `frequencies` always count, but its
                `weights` and `trials` count only if they are named here.
            level: The confidence level.
            offset: For `data`, as in `predict`.
            exposure: For `data`, as in `predict`.
            missing: "raise" or "drop", for rows of `data` that have no prediction. By default they
                are dropped if the fit dropped its own.

        Returns:
            `Estimates` for each group and each combination of `at`, and then each class.

        Examples:
            >>> data = {"arm": list("aaaabbbb"), "y": [0, 0, 0, 1, 0, 1, 1, 1]}
            >>> fit = lk.glm("y ~ arm", data, "binomial")
            >>> fit.avg_predictions(at={"arm": ["a", "b"]}).value.round(2)
            array([0.25, 0.75])
        """
        rows = averages.Rows(data, at, by, weights, self._offsets(data, offset, exposure), missing)
        return averages.predictions(self, rows, level)

    def avg_comparisons(
        self,
        column: str,
        kind: str = "difference",
        by: Any = None,
        *,
        data: Any = None,
        at: Mapping[str, Any] | None = None,
        weights: Any = None,
        level: float = 0.95,
        offset: Any = None,
        exposure: Any = None,
        missing: str | None = None,
    ) -> Estimates:
        """How the average prediction changes when one column changes in every row.

        Each level of a factor is compared with the first. A column of only 0 and 1 goes from 0
        to 1, and any other number from x to x + 1. The other keywords are those of
        `avg_predictions`.

        Args:
            column: A column of the model, or a factor that the formula derives, as it is written.
            kind: "difference", "ratio" or "odds_ratio" of the two averages. Ratios have their
                limits from the log scale, and their p-values test 1.
            by: A column, a list of columns, or an array. Each group gets its own comparison.

        Returns:
            `Estimates` for each group and each comparison, and then each class.

        Examples:
            >>> data = {"arm": list("aaaabbbb"), "y": [0, 0, 0, 1, 0, 1, 1, 1]}
            >>> risk = lk.glm("y ~ arm", data, "binomial").avg_comparisons("arm")
            >>> risk.names, risk.value.round(2), risk.se.round(2)
            (['b - a'], array([0.5]), array([0.31]))
        """
        rows = averages.Rows(data, at, by, weights, self._offsets(data, offset, exposure), missing)
        return averages.comparisons(self, column, kind, rows, level)

    def avg_slopes(
        self,
        column: str,
        by: Any = None,
        *,
        data: Any = None,
        at: Mapping[str, Any] | None = None,
        weights: Any = None,
        level: float = 0.95,
        offset: Any = None,
        exposure: Any = None,
        missing: str | None = None,
    ) -> Estimates:
        """The average marginal effect: the mean derivative of the prediction in one column.

        The derivative is exact, through every term that holds the column. A factor, or a column of
        only 0 and 1, gives the differences of `avg_comparisons`. The other keywords are those of
        `avg_predictions`.

        Args:
            column: A column of the model.
            by: A column, a list of columns, or an array. Each group gets its own average.

        Returns:
            `Estimates` for each group, and then each class.

        Examples:
            >>> data = {"x": [1, 2, 3, 4, 5], "y": [1.1, 3.9, 9.2, 15.8, 25.0]}
            >>> lk.lm("y ~ x + I(x^2)", data).avg_slopes("x").value.round(2)
            array([5.97])
        """
        rows = averages.Rows(data, at, by, weights, self._offsets(data, offset, exposure), missing)
        return averages.effects(self, column, "slope", rows, level)

    def marginal_means(
        self,
        column: str | Sequence[str],
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        scale: str = "response",
        *,
        level: float = 0.95,
    ) -> MarginalMeans:
        """Estimated marginal means, also called least-squares means.

        The linear predictor is averaged equally over the levels of the other factors. Numeric
        columns are held at their means, exposures too. A number with two values is a factor.

        Args:
            column: The factor whose levels are shown, or a list of them.
            by: Further factors, within whose groups `pairs` compares.
            at: A value or a list of values for any column, in place of its mean or its levels.
            scale: "response" or "link". Tests and limits are made on the link scale either way.
            level: The confidence level.

        Returns:
            `MarginalMeans` for each group and each level, and then each class.

        Examples:
            >>> data = {"g": list("aaabbb"), "x": [1, 2, 3, 3, 4, 5], "y": [1, 3, 2, 5, 4, 6]}
            >>> lk.lm("y ~ g + x", data).marginal_means("g").value.round(2)
            array([2.5, 4.5])
        """
        return marginal_means.marginal_means(self, column, by, at, scale, level)

    def contrast(self, weights: Any, level: float = 0.95) -> Estimates:
        """Linear combinations of the coefficients.

        Args:
            weights: A dict of weights by the name of a coefficient, a list of such dicts, or a
                matrix with a row for each combination.
            level: The confidence level.

        Returns:
            `Estimates`, with NaN for a combination that is not estimable.

        Examples:
            >>> fit = lk.lm("y ~ g", {"g": list("aabbcc"), "y": [1, 2, 4, 5, 9, 8]})
            >>> step = fit.contrast({"g[c]": 1, "g[b]": -1})
            >>> step.value.round(2), step.se.round(2)
            (array([4.]), array([0.71]))
        """
        return marginal_means.contrast(self, weights, level)

    def relativities(
        self,
        column: str,
        base: Any = "largest",
        *,
        at: Mapping[str, Any] | None = None,
        data: Any = None,
        level: float = 0.95,
    ) -> "pd.DataFrame":
        """Each level of a rating factor as a multiple of a base level.

        Args:
            column: A factor, a column that the formula bands or groups, or a number, which gets a
                row for each of its values.
            base: A level, or "largest" for the one with the most weight.
            at: A value for each column that interacts with this one.
            data: The rows that give the weights. By default, the fit's.
            level: The confidence level.

        Returns:
            A DataFrame indexed by level, with the `relativity` and Wald's `lower` and `upper`
            limits. Its `weight` is the exposure if there is one, else the weights, else the rows.

        Examples:
            >>> data = {"area": ["farm", "town"], "years": [100, 400], "claims": [5, 40]}
            >>> fit = lk.glm("claims ~ area", data, "poisson", exposure="years")
            >>> fit.relativities("area").round(2)
                  weight  relativity  lower  upper
            area
            farm   100.0         0.5    0.2   1.27
            town   400.0         1.0    1.0   1.00
        """
        return relativities.relativities(self, column, base, at, data, level)

    def evaluate(
        self, data: Any = None, y: Any = None, *, missing: str | None = None, **roles: Any
    ) -> Evaluation:
        """How well the fit predicts rows whose responses are known.

        Args:
            data: The rows, with the response and the fit's weights and exposure. By default, the
                fit's own.
            y: The responses, if the fit was given them apart from its predictors.
            missing: "raise" or "drop". By default incomplete rows are dropped if the fit's were.
            **roles: `weights`, `frequencies`, `trials`, `offset` or `exposure`, in place of the
                fit's. Those that the fit had as arrays are required.

        Returns:
            An `Evaluation`, with `deviance`, `d2`, `actual_over_expected` and `gini`, and for two
            classes `auc` and `brier`.

        Examples:
            >>> fit = lk.glm("y ~ x", {"x": [0, 0, 1, 1], "y": [1, 1, 3, 5]}, "poisson")
            >>> round(fit.evaluate({"x": [0, 1], "y": [2, 4]}).actual_over_expected, 2)
            1.2
        """
        return scoring.evaluate(self, scoring.source_of(self, data, roles | {"y": y}, missing))

    def calibration(
        self, data: Any = None, by: Any = None, *, missing: str | None = None, **roles: Any
    ) -> "pd.DataFrame":
        """Actual against expected, by group.

        Args:
            data: The rows, as in `evaluate`.
            by: Any column of the data, a list of columns, or an array. By default the groups are
                tenths of the weight, by rising predicted rate; tied rows stay together.
            missing: As in `evaluate`.
            **roles: As in `evaluate`, and also `y`.

        Returns:
            A DataFrame of each group's `weight`, and its `actual` and `expected` response per unit
            of that. The weight is the exposure if there is one, else the weights, else the rows.

        Examples:
            >>> data = {"shop": list("aabb"), "x": [0, 1, 0, 1], "y": [1, 3, 1, 5]}
            >>> lk.glm("y ~ x", data, "poisson").calibration(data, by="shop").round(2)
                  weight  actual  expected
            shop
            a        2.0     2.0       2.5
            b        2.0     3.0       2.5
        """
        return scoring.calibration(self, data, by, roles, missing)
