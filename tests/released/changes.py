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
    #
    # Validation and scikit-learn.
    #
    # Neighbours and exact tests.
    "*knn* :: loss": "Misclassification is named zero_one, as in validation.",
}
