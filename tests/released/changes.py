"""The recorded answers that a later release changes on purpose, each with its reason.

A key is `"<fixture> :: <answer>"`, as a failing test prints it, and may hold `*`. Keep each entry
as narrow as its reason. The right value belongs in a test of its own subject.

Two things need no entry: a new key, row or column, and a new layout for the same printed numbers.
"""

PRINTOUTS = ["__repr__", "_repr_html_", "*summary*"]
TESTS = ["*p_values/*", "*table/statistic/*", "*table/p_value/*"]
LIMITS = ["*confint/*", "*table/lower/*", "*table/upper/*"]
ERRORS = ["se/*", "cov/*", "table/se/*", "estimate", "test"]
ERRORS += [f"predict_interval/{column}/*" for column in ("se", "lower", "upper")]


def each(fixtures, answers, reason):
    return {f"{fixture} :: {answer}": reason for fixture in fixtures for answer in answers}


CHANGED: dict[str, str] = {
    # Regression: fits and their summaries.
    **each(
        ["0.2.0-more?boundary*"],
        PRINTOUTS + TESTS + LIMITS + ERRORS,
        "Wald errors are invalid on a boundary, and so NaN.",
    ),
    #
    # Regression: predictions and formulas.
    **each(
        ["0.2.0-more?collinear*"],
        [f"predict*/{row}" for row in (3, 19)],
        "NumPy rounds these two cubes the other way with AVX-512, and the terms cancel.",
    ),
    #
    # Distributions.
    "* BetaBinomial :: free_parameters": "It now has a score, in which n is given.",
    **each(
        [f"*{name}?fit*" for name in ("gamma", "censored", "categorical", "multinomial")]
        + ["*dirichlet?fit*", "*multivariate?fit*", "*more?*?fit*", "*with?a?given?value*"],
        PRINTOUTS + TESTS + LIMITS,
        "Limits stay in the parameter space; no impossible 0 is tested.",
    ),
    **each(["*bounded?mle*"], TESTS, "No impossible 0 is tested."),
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
