"""Regression and classification from the k nearest training rows."""

from typing import TYPE_CHECKING, Any

import numpy as np

from likely._native import core
from likely._types import Array, Floats
from likely.arguments import as_count
from likely.data.alignment import require_same_rows
from likely.data.labels import as_classes
from likely.data.memory import require_memory
from likely.errors import InputError, check_choice, suggestion
from likely.neighbors.metrics import metric_name
from likely.neighbors.points import Columns, Standardizer, as_points, as_points_like, columns_of
from likely.neighbors.training import Groups, Tallies
from likely.neighbors.tree import KDTree, as_k
from likely.results.figures import plotted_by
from likely.results.report import Report, Result

if TYPE_CHECKING:
    import pandas as pd

_LOSSES = {
    "squared": "mean squared error",
    "zero_one": "misclassification rate",
    "brier": "Brier score",
}


class _NeighborModel(Result):
    """What the regressor and the classifier share.

    Attributes:
        losses: The mean leave-one-out loss of k = 1, 2, ..., or None if k was given.
        columns: The names of the features, if they came in a data frame.
    """

    k: int
    losses: Floats | None
    loss: str
    nobs: int
    columns: Columns
    weights: str
    _title: str
    _standardizer: Standardizer | None
    _index: KDTree
    _tallies: Tallies

    plot = plotted_by("neighbor_curve")

    def _group(
        self, X: Any, y: Any, columns: Columns, responses: Floats, weights: str, standardize: bool
    ) -> Groups:
        check_choice("weights", weights, ("uniform", "distance"))
        points = as_points(X, "X", columns)
        require_same_rows(X=(points, X), y=(responses, y))
        standardizer = Standardizer(points) if standardize else None
        self._set(nobs=len(points), columns=columns, weights=weights, _standardizer=standardizer)
        return Groups(standardizer(points) if standardizer else points, responses)

    def _choose_k(
        self, k: int | None, max_k: int, points: Array, scatter: Floats | None, unit: float = 1
    ) -> None:
        """`unit` is the size of a response of 1 in the tallies."""
        most = min(as_count(max_k, "max_k"), self.nobs - 1)
        if k is not None:
            return self._set(k=as_k(k, self.nobs), losses=None)
        if most < 1:
            raise InputError("Choosing k needs at least 2 rows, but X has 1. Pass k=1.")
        totals = core.spatial.leave_one_out(self._index._tree, self._tallies, points, scatter, most)
        outputs = self._tallies.width if self.loss == "squared" else 1
        with np.errstate(over="ignore", under="ignore"):
            losses = totals / (self.nobs * outputs) * unit * unit
        # Tied points make several k one and the same model, so rounding must not pick among them.
        self._set(k=int(np.argmax(totals <= totals.min() * (1 + 1e-13))) + 1, losses=losses)

    def _predict(self, X: Any, *, classes: bool = False) -> Array:
        width = self._index.shape[1]
        points = as_points_like(X, "X", "the training data", width, self.columns, strict=True)
        if self._standardizer:
            points = self._standardizer(points)
        size = 8 * len(points) * (1 if classes else self._tallies.width)
        require_memory(size, "The predictions", "Pass the rows in batches.")
        return core.spatial.predict(self._index._tree, self._tallies, points, self.k, classes)

    def __setstate__(self, members: dict[str, Any]) -> None:
        super().__setstate__(members)
        # Buffers sent beside a pickle, as Dask sends them, may arrive at any address.
        *arrays, width, by_distance = self._tallies
        aligned = [np.require(array, requirements="A") for array in arrays]
        self._set(_tallies=Tallies._make([*aligned, width, by_distance]))

    def table(self) -> "pd.DataFrame":
        """The leave-one-out curve: the `loss` of each `k`."""
        import pandas as pd

        if self.losses is None:
            raise InputError("k was given, so there is no leave-one-out curve. Fit with k=None.")
        index = pd.RangeIndex(1, len(self.losses) + 1, name="k")
        return pd.DataFrame({"loss": self.losses}, index=index)

    def summary(self) -> Report:
        facts: dict[str, object] = {
            "rows": self.nobs,
            "features": f"{self._index.shape[1]}{', standardized' if self._standardizer else ''}",
            "metric": metric_name(self._index._power),
            "weights": self.weights,
            "k": self.k,
        }
        notes = []
        if self.losses is not None:
            most = len(self.losses)
            facts["k"] = f"{self.k}, the best of 1 to {most} by leave-one-out"
            facts[_LOSSES[self.loss]] = self.losses[self.k - 1]
            if self.k == most < self.nobs - 1:
                notes.append("The largest k tried was the best. A higher max_k may do better.")
        return Report(self._title, facts, notes=notes)


class NeighborRegressor(_NeighborModel):
    """Predicts the mean response of the k nearest training rows. `knn_regressor` fits it.

    Attributes:
        k: The number of neighbours.
        losses: The leave-one-out mean squared error of k = 1, 2, ..., or None if k was given.
        nobs: The number of training rows.
        columns: The names of the features, if they came in a data frame.

    Examples:
        >>> lk.knn_regressor([1, 2, 4, 8], [10, 20, 40, 80]).losses.round(1)
        array([ 550. ,  887.5, 1277.8])
    """

    _title = "Nearest-neighbour regression"
    _unit: float
    _vector: bool

    def predict(self, X: Any) -> Floats:
        """Predict the response of new rows.

        Args:
            X: The features. The columns of a data frame are matched by name.

        Returns:
            One value a row or, if `y` was a matrix, one row of outputs.

        Examples:
            >>> lk.knn_regressor([1, 2, 4, 8], [10, 20, 40, 80], k=2).predict([1.2, 7])
            array([15., 60.])
        """
        means = self._predict(X)
        if self._unit != 1:
            means *= self._unit
        return means[:, 0] if self._vector else means


class NeighborClassifier(_NeighborModel):
    """Predicts by the vote of the k nearest training rows. `knn_classifier` fits it.

    Attributes:
        k: The number of neighbours.
        classes: The labels, sorted.
        losses: The mean leave-one-out loss of k = 1, 2, ..., or None if k was given.
        nobs: The number of training rows.
        columns: The names of the features, if they came in a data frame.

    Examples:
        >>> lk.knn_classifier([1, 2, 8, 9], ["b", "b", "a", "a"]).classes.tolist()
        ['a', 'b']
    """

    _title = "Nearest-neighbour classification"
    classes: Array

    def predict(self, X: Any) -> Array:
        """Predict the class of new rows.

        Args:
            X: The features. The columns of a data frame are matched by name.

        Returns:
            The label with the most votes for each row. A tie goes to the first in `classes`.

        Examples:
            >>> lk.knn_classifier([1, 2, 8, 9], [0, 0, 1, 1], k=3).predict([0, 7])
            array([0, 1])
        """
        labels: Array = self.classes[self._predict(X, classes=True)]
        return labels

    def predict_proba(self, X: Any) -> Floats:
        """Predict the probability of each class, as its proportion of the votes.

        Args:
            X: The features. The columns of a data frame are matched by name.

        Returns:
            An array with a row for each row of `X` and a column for each of `classes`.

        Examples:
            >>> lk.knn_classifier([1, 2, 8, 9], [0, 0, 1, 1], k=3).predict_proba([0]).round(2)
            array([[0.67, 0.33]])
        """
        return self._predict(X)


def _separate(X: Any, y: Any) -> tuple[Columns, Any]:
    """The names of the features and the response, where `y` may name a column of `X`."""
    columns = columns_of(X, "X")
    if not isinstance(y, str):
        return columns, y
    if columns is None:
        raise InputError(f"y={y!r} names a column, but X is not a data frame. Pass y's values.")
    if y not in columns:
        raise InputError(f"X has no column {y!r}. {suggestion(y, columns)}")
    return tuple(column for column in columns if column != y), X[y]


def knn_regressor(
    X: Any,
    y: Any,
    k: int | None = None,
    *,
    weights: str = "uniform",
    standardize: bool = False,
    metric: str = "euclidean",
    p: float | None = None,
    max_k: int = 50,
) -> NeighborRegressor:
    """Fit nearest-neighbour regression. Rows tied at the k-th distance split its weight.

    Args:
        X: The features. The columns of a data frame are matched by name in prediction.
        y: One response a row, a matrix of several, or the name of a column of `X`.
        k: The number of neighbours. None picks the k of least leave-one-out squared error.
        weights: "uniform", or "distance" for the reciprocal of the distance.
        standardize: Whether to divide each feature by its standard deviation in `X`.
        metric: "euclidean", "manhattan", "chebyshev" or "minkowski".
        p: The power of "minkowski", at least 1.
        max_k: The largest k that leave-one-out tries.

    Returns:
        The model, with `predict`, `k` and the leave-one-out `losses`.

    Examples:
        >>> x = np.arange(20)
        >>> model = lk.knn_regressor(x, 2 * x)
        >>> model.k, model.predict([4.5]).tolist()
        (1, [9.0])
    """
    columns, y = _separate(X, y)
    responses = as_points(y, "y").astype(np.float64, copy=False)
    # Dividing by a power of two is exact, and keeps squared errors in range.
    size = max(responses.max(), -responses.min())
    unit = 1.0 if size == 0 or 1e-100 < size < 1e100 else float(np.ldexp(0.5, np.frexp(size)[1]))
    model = NeighborRegressor()
    groups = model._group(X, y, columns, responses / unit, weights, standardize)
    tallies, scatter = groups.tally_outputs(weights == "distance")
    model._set(
        loss="squared",
        _index=KDTree(groups.points, metric, p=p),
        _tallies=tallies,
        _unit=unit,
        _vector=tallies.width == 1 and columns_of(y, "y") is None and np.ndim(y) == 1,
    )
    model._choose_k(k, max_k, groups.points, scatter, unit)
    return model


def knn_classifier(
    X: Any,
    y: Any,
    k: int | None = None,
    *,
    weights: str = "uniform",
    standardize: bool = False,
    metric: str = "euclidean",
    p: float | None = None,
    max_k: int = 50,
    loss: str = "zero_one",
) -> NeighborClassifier:
    """Fit nearest-neighbour classification. Rows tied at the k-th distance split its weight.

    Args:
        X: The features. The columns of a data frame are matched by name in prediction.
        y: One label a row, of any type, or the name of a column of `X`.
        k: The number of neighbours. None picks the k of least leave-one-out `loss`.
        weights: "uniform", or "distance" for the reciprocal of the distance.
        standardize: Whether to divide each feature by its standard deviation in `X`.
        metric: "euclidean", "manhattan", "chebyshev" or "minkowski".
        p: The power of "minkowski", at least 1.
        max_k: The largest k that leave-one-out tries.
        loss: "zero_one", the misclassification rate, or "brier", the squared error of the
            probabilities summed over the classes.

    Returns:
        The model, with `predict`, `predict_proba`, `classes` and `k`.

    Examples:
        >>> model = lk.knn_classifier([1, 2, 8, 9], ["low", "low", "high", "high"])
        >>> model.predict([3, 7]).tolist()
        ['low', 'high']
    """
    check_choice("loss", loss, ("zero_one", "brier"))
    columns, y = _separate(X, y)
    codes, classes = as_classes(y)
    model = NeighborClassifier()
    groups = model._group(X, y, columns, codes.astype(np.float64), weights, standardize)
    tallies, scatter = groups.tally_classes(len(classes), weights == "distance")
    model._set(
        loss=loss, classes=classes, _index=KDTree(groups.points, metric, p=p), _tallies=tallies
    )
    model._choose_k(k, max_k, groups.points, scatter if loss == "brier" else None)
    return model
