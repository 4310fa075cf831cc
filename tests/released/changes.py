"""The recorded answers that a later release changes on purpose, each with its reason.

A key is `"<fixture> :: <answer>"`, as a failing test prints it, and may hold `*`. Keep each entry
as narrow as its reason. The right value belongs in a test of its own subject.

Two things need no entry: a new key, row or column, and a new layout for the same printed numbers.
"""

CHANGED: dict[str, str] = {
    # Regression: fits and their summaries.
    #
    # Regression: predictions and formulas.
    #
    # Distributions.
    **{
        f"*{fit}?fit* :: {answer}": "Limits stay in the parameter space; no impossible 0 is tested."
        for fit in ("gamma", "censored", "categorical", "multinomial", "dirichlet", "multivariate")
        for answer in (
            "__repr__",
            "_repr_html_",
            "*summary*",
            "*confint/*",
            "*p_values/*",
            *(f"*table/{column}/*" for column in ("statistic", "p_value", "lower", "upper")),
        )
    },
    **{
        f"* {key}": "The printed limits of a fit stay in the parameter space."
        for key in (
            "ranking :: best",
            "ranking :: fits/*",
            *(
                f"{name} :: fit"
                for name in (
                    "Categorical",
                    "Cauchy",
                    "Exponential",
                    "Logistic",
                    "*Normal",
                    "NegativeBinomial",
                    "Poisson",
                    "StudentT",
                )
            ),
        )
    },
    #
    # Validation and scikit-learn.
    #
    # Neighbours and exact tests.
    "*knn* :: loss": "Misclassification is named zero_one, as in validation.",
}
