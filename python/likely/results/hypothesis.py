"""The result of testing a hypothesis about the parameters of any fit."""

import math

from likely.results.report import Report, Result, show_p
from likely.results.wald import chi_squared_p

TEST_NAMES = {"wald": "Wald test", "score": "Score test", "lrt": "Likelihood-ratio test"}


class HypothesisTest(Result):
    """The result of `fit.test`.

    Attributes:
        method: "wald", "score" or "lrt".
        statistic: Chi-squared on `df` degrees of freedom.
        df: The number of combinations that are tested.
        df_resid: If it is finite, the Wald test refers `statistic / df` to the F distribution with
            these denominator degrees of freedom.
        p_value: The probability of a larger statistic under the hypothesis.
        note: Why there is no test, if there is none.

    Examples:
        >>> data = {"x": [0, 1, 2, 3, 4, 5], "y": [1, 0, 2, 4, 3, 8]}
        >>> test = lk.glm("y ~ x", data, family="poisson").test("x", method="lrt")
        >>> round(test.statistic, 2), test.df, round(test.p_value, 4)
        (10.76, 1, 0.001)
    """

    method: str
    statistic: float
    df: int
    p_value: float
    df_resid: float = math.inf
    note: str = ""

    def __init__(
        self, method: str, statistic: float, df: int, df_resid: float = math.inf, note: str = ""
    ) -> None:
        statistic = max(statistic, 0.0)
        p_value = float(chi_squared_p(statistic, df, df_resid))
        self._set(method=method, statistic=statistic, df=df, p_value=p_value)
        self._set(df_resid=df_resid, note=note)

    def summary(self) -> Report:
        """The printable report."""
        facts: dict[str, object] = {"statistic": self.statistic, "df": self.df}
        if math.isfinite(self.df_resid):
            facts |= {"F": self.statistic / self.df, "df_resid": self.df_resid}
        facts["p_value"] = show_p(self.p_value)
        return Report(TEST_NAMES[self.method], facts, notes=[self.note] if self.note else [])
