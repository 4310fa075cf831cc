"""What a regression offers whether or not it has standard errors."""

from typing import TYPE_CHECKING, Any

import numpy as np

from likely._types import Floats
from likely.data.design.parts import parts_of
from likely.data.encoding import FormulaEncoder
from likely.data.factors import Level
from likely.errors import InputError
from likely.regression.base import RegressionFit
from likely.regression.families import Family

if TYPE_CHECKING:
    import pandas as pd


def ratio_name(family: Family) -> str:
    """What the exponential of a coefficient means."""
    if family.zeros or (family.thresholds and family.link == "cloglog"):
        # Rates in one part and odds in the other; or the inverse of a hazard ratio.
        return "ratio"
    if family.link == "logit":
        return "odds_ratio"
    if family.link == "cloglog":
        return "hazard_ratio"
    if family.link != "log":
        raise InputError(f"Ratios need the log, logit or cloglog link, but it is {family.link!r}.")
    return {
        "binomial": "risk_ratio",
        "poisson": "rate_ratio",
        "negative_binomial": "rate_ratio",
    }.get(family.distribution, "mean_ratio")


class TermFit(RegressionFit):
    """A regression whose coefficients belong to the terms of a model."""

    @property
    def formula(self) -> str | None:
        """The text of the formula, or None if the fit was given its predictors directly."""
        formula = self._model.encoder.formula
        return formula.text if formula and formula.response else None

    @property
    def terms(self) -> list[str]:
        """The names of the terms, in the order of their coefficients, without the intercept."""
        return list(self._model.encoder.terms)

    @property
    def levels(self) -> dict[str, list[Level]]:
        """The levels of each factor, with the reference level first."""
        encoder = self._model.encoder
        if not isinstance(encoder, FormulaEncoder):
            return {}
        variables = encoder.formula.variables
        distinct = len({variable.label for variable in variables}) == len(variables)
        return {
            variable.label if distinct else variable.text: list(levels)
            for variable in variables
            if (levels := encoder.codings[variable.key].levels) is not None
        }

    def table(
        self, level: float = 0.95, *, ratios: bool = False, method: str = "wald"
    ) -> "pd.DataFrame":
        """The coefficients with their standard errors, Wald tests and confidence limits.

        Args:
            level: The confidence level.
            ratios: Whether to add the odds, risk, rate or hazard ratios, with their limits.
            method: How the limits are found: "wald" or "profile".

        Returns:
            A DataFrame with a row for each coefficient. A penalised fit has only the coefficients
            and their ratios.

        Examples:
            >>> data = {"x": [0, 1, 2, 3, 4, 5], "y": [1, 0, 2, 4, 3, 8]}
            >>> table = lk.glm("y ~ x", data, family="poisson").table(ratios=True)
            >>> table.loc["x", ["rate_ratio", "ratio_lower", "ratio_upper"]].round(2).tolist()
            [1.65, 1.18, 2.31]
        """
        table = super().table(level, method=method)
        if ratios:
            names = {"coef": ratio_name(self._family)}
            names |= {limit: f"ratio_{limit}" for limit in ("lower", "upper") if limit in table}
            with np.errstate(over="ignore"):
                for source, name in names.items():
                    table[name] = np.exp(table[source])
        return table

    def _term_places(self, term: str) -> list[int]:
        """Where a term's coefficients are in `coef`, for every linear predictor."""
        encoder = self._model.encoder
        own, width = encoder.terms[term], len(encoder.names)
        return [first + j for first in range(0, len(self.coef), width) for j in own]

    def _places(self, name: Any) -> list[int]:
        if name not in self._names and isinstance(name, str) and name in self._model.encoder.terms:
            return self._term_places(name)
        return super()._places(name)

    def _figures(self) -> dict[str, object]:
        model = {"Response": self._model.response_label, "Family": self._family.describe()}
        errors = {"Standard errors": self._settings.get("errors", "")}
        own = super()._figures()
        if "strata" in self._model.roles.places:
            model["Likelihood"] = "conditional"
        elif self._model.groups and "method" in self._settings:
            model["Likelihood"] = self._settings["method"].upper()
        for each in self._model.groups:
            name = f"Random {each.term.label}" if each.term.random else f"Absorbed {each.term.name}"
            model[name] = f"{each.count:,} levels"
        return model | errors | own

    def _label(self) -> str:
        text = self.formula or f"{len(self.terms):,} predictors"
        for part in parts_of(self._model.encoder)[1:]:
            text += f", {part.prefix[:-1]} {part.text}"
        return " ".join(text.split())


def unit_rows(places: list[int], size: int) -> Floats:
    """The combinations that pick out these coefficients."""
    rows = np.zeros((len(places), size))
    rows[range(len(places)), places] = 1
    return rows
