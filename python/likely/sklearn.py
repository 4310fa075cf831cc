"""The models as scikit-learn estimators, for pipelines and searches. Needs scikit-learn."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

try:
    from sklearn.base import ClassifierMixin, RegressorMixin
    from sklearn.metrics import r2_score

    from likely._sklearn_inputs import (
        Estimator,
        as_weights,
        class_weights,
        is_scored_without_arrays,
        is_whole,
        warn_of_new_text,
        with_flags_as_numbers,
    )
except ImportError as error:
    raise ImportError(
        "likely.sklearn needs scikit-learn 1.6 or later: pip install scikit-learn"
    ) from error

from likely._types import Array, Floats, Indices
from likely.data.alignment import require_aligned
from likely.data.columns import read_column
from likely.data.design.model import OFFSETS
from likely.data.factors import Factor
from likely.data.frames import Frame, is_frame
from likely.data.labels import as_classes, as_labels
from likely.errors import InputError, SeparationWarning, warn
from likely.neighbors.knn import knn_classifier, knn_regressor
from likely.regression.api import glm

__all__ = ["GLMClassifier", "GLMRegressor", "KNNClassifier", "KNNRegressor"]

#: For links that are not 0 at a probability of one half: their value there, and their direction.
_EVEN_ODDS = {
    "cloglog": (math.log(math.log(2)), 1),
    "log": (math.log(0.5), 1),
    "identity": (0.5, 1),
    "sqrt": (math.sqrt(0.5), 1),
    "inverse": (2.0, -1),
    "inverse_squared": (4.0, -1),
}
_ARRAY_ADVICE = (
    "For a search or a pipeline, make it a column of X and fit with {role}='its name'. With the "
    "default scorer, sklearn.set_config(enable_metadata_routing=True) also works."
)


class _GLM(Estimator):
    """What the GLM regressor and classifier share.

    Attributes:
        coef_, intercept_: A coefficient that is aliased is 0 here, and NaN in `model_`.
    """

    _sparse = "csr"
    fit_intercept: bool
    penalty: float
    l1_ratio: float
    link: str | None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _takes_categories(self, X: Any, reset: bool) -> bool:
        if not reset:
            return self.model_._model.encoder.formula is not None
        return any(dtype.kind not in "biuf" for dtype in X.dtypes)

    def _glm(self, X: Any, y: Array, family: str, **options: Any) -> Any:
        require_aligned(X=X, **options)
        return glm(
            with_flags_as_numbers(X),
            y,
            family,
            self.link,
            intercept=self.fit_intercept,
            penalty=self.penalty,
            l1_ratio=self.l1_ratio,
            progress=False,
            **options,
        )

    def _coefficients(self) -> Floats:
        """A row for each linear predictor, with the intercept first."""
        coef = np.where(np.isnan(self.model_.coef), 0, self.model_.coef)
        rows = coef.reshape(self.model_._family.predictors, -1)
        return rows if self.model_._model.encoder.intercept else np.pad(rows, [(0, 0), (1, 0)])

    def _predict(self, X: Any, scale: str = "response", **offsets: Any) -> Floats:
        features = self._features(X, reset=False)
        values: Floats = self.model_.predict(features, scale, unseen="zero", **offsets)
        if is_frame(features) and (encoder := self.model_._model.encoder).formula is not None:
            warn_of_new_text(encoder, Frame(features))
        if np.isnan(values).any():
            row = np.isnan(values).reshape(len(values), -1).any(axis=1).argmax()
            raise InputError(f"Row {row} of X has no prediction. Look for a NaN in it.")
        return values


class GLMRegressor(RegressorMixin, _GLM):  # type: ignore[misc]
    """A generalised linear model of a numeric response.

    Args:
        family, link, penalty, l1_ratio, power, theta: As in `glm`. There is no penalty by default.
        fit_intercept: Whether the model has an intercept.

    Examples:
        >>> from likely.sklearn import GLMRegressor
        >>> model = GLMRegressor("poisson").fit([[0], [0], [1], [1]], [1, 3, 5, 7])
        >>> model.predict([[0], [1]]).round(2)
        array([2., 6.])
    """

    # Under metadata routing these arrive unasked, since a model is wrong without them.
    __metadata_request__fit = __metadata_request__predict = __metadata_request__score = (
        dict.fromkeys(OFFSETS, True)
    )

    def __init__(
        self,
        family: str = "gaussian",
        link: str | None = None,
        *,
        penalty: float = 0.0,
        l1_ratio: float = 0.0,
        power: float | None = None,
        theta: float | None = None,
        fit_intercept: bool = True,
    ) -> None:
        self.family, self.link, self.power, self.theta = family, link, power, theta
        self.penalty, self.l1_ratio, self.fit_intercept = penalty, l1_ratio, fit_intercept

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family != "gaussian"
        return tags

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, exposure: Any = None
    ) -> Self:
        """Fit the model.

        Args:
            X: An array, a sparse matrix, or a frame, which may hold categories.
            y: The response.
            sample_weight: The prior `weights` of `glm`.
            offset, exposure: An array; or the name of a column of X, which is then no feature.

        Returns:
            The estimator itself.
        """
        for role, value in (("offset", offset), ("exposure", exposure)):
            if not isinstance(value, str | None) and is_scored_without_arrays():
                raise InputError(
                    f"{role}= is an array, which scikit-learn will not pass to the scorer, so "
                    f"every score would be NaN. {_ARRAY_ADVICE.format(role=role)}"
                )
        if self.family in ("multinomial", "ordinal"):
            raise InputError(f"family={self.family!r} predicts classes. Use GLMClassifier.")
        X = self._features(X, reset=True)
        self.model_ = self._glm(
            X,
            self._response(y, numeric=True),
            self.family,
            weights=as_weights(sample_weight, X),
            offset=offset,
            exposure=exposure,
            power=self.power,
            theta=self.theta,
        )
        return self

    def predict(self, X: Any, offset: Any = None, exposure: Any = None) -> Floats:
        """The mean response. An offset or exposure that `fit` had as an array is needed again."""
        offsets = {"offset": offset, "exposure": exposure}
        places = self.model_._model.roles.places if "model_" in self.__dict__ else {}
        for role, value in offsets.items():
            if value is None and places.get(role, "") is None:
                raise InputError(
                    f"The fit had {role}= as an array, so predict and score need it too. "
                    + _ARRAY_ADVICE.format(role=role)
                )
        return self._predict(X, **offsets)

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, exposure: Any = None
    ) -> float:
        """The R² of `predict`."""
        return float(r2_score(y, self.predict(X, offset, exposure), sample_weight=sample_weight))

    @property
    def coef_(self) -> Floats:
        """One for each column of the design."""
        return self._coefficients()[0, 1:]

    @property
    def intercept_(self) -> float:
        """0 without `fit_intercept`."""
        return float(self._coefficients()[0, 0])


class GLMClassifier(ClassifierMixin, _GLM):  # type: ignore[misc]
    """Binomial regression of two classes, or multinomial of more, with the parameters of `glm`.

    Classes that the features separate have no finite estimate, and some rows would have no
    prediction. The estimator then warns and takes Firth's estimate, which is always finite.

    Args:
        link, penalty, l1_ratio, firth: As in `glm`. There is no penalty by default.
        fit_intercept: Whether the model has an intercept.
        class_weight: A dict of weights by class, which multiply those of the rows; or "balanced",
            to give every class the same total weight.

    Examples:
        >>> from likely.sklearn import GLMClassifier
        >>> X, y = [[0]] * 4 + [[1]] * 4, ["a", "a", "a", "b", "a", "b", "b", "b"]
        >>> GLMClassifier().fit(X, y).predict_proba([[1]]).round(2)
        array([[0.25, 0.75]])
    """

    classes_: Array

    def __init__(
        self,
        link: str | None = None,
        *,
        penalty: float = 0.0,
        l1_ratio: float = 0.0,
        firth: bool = False,
        fit_intercept: bool = True,
        class_weight: Mapping[Any, float] | str | None = None,
    ) -> None:
        self.link, self.firth, self.class_weight = link, firth, class_weight
        self.penalty, self.l1_ratio, self.fit_intercept = penalty, l1_ratio, fit_intercept

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Args:
            X: An array, a sparse matrix, or a frame, which may hold categories.
            y: The class of each row.
            sample_weight: Whole numbers count as repeated rows. Other weights are relative: they
                are scaled to a mean of 1, which matters to Firth's estimate and to the standard
                errors of `model_`.

        Returns:
            The estimator itself.
        """
        X = self._features(X, reset=True)
        weights = as_weights(sample_weight, X)
        if weights is not None and not is_whole(weights):
            weights = weights / weights[weights > 0].mean()
        classes, codes = self._encode(y)
        if self.class_weight is not None:
            own = class_weights(
                self.class_weight, classes, np.bincount(codes, weights).astype(float)
            )[codes]
            weights = own if weights is None else own * weights
        seen = classes if weights is None else classes[np.bincount(codes, weights) != 0]
        if len(seen) < 2:
            raise InputError(f"y needs two classes with weight, but it has one class: {seen}.")
        family = "binomial" if len(classes) == 2 else "multinomial"
        model = self._glm(X, codes, family, frequencies=weights, firth=self.firth)
        if model.status == "separated":
            warn(SeparationWarning("GLMClassifier takes Firth's finite estimate instead."))
            model = self._glm(X, codes, family, frequencies=weights, firth=True)
        self.model_, self.classes_ = model, classes
        return self

    def _encode(self, y: Any) -> tuple[Array, Indices]:
        if type(y) is not np.ndarray and len(getattr(y, "shape", ())) == 1:
            column = read_column(y, "y")
            if isinstance(column, Factor) and all(isinstance(v, str) for v in column.levels):
                codes, classes = as_labels(replace(column, ordered=False), "y")
                return classes, codes
        codes, classes = as_classes(self._labels(y))
        return classes, codes

    def predict_proba(self, X: Any) -> Floats:
        """A column for each of `classes_`."""
        p = self._predict(X)
        if p.ndim == 2:
            return self._for_all_classes(p, 0.0)
        # Under a link such as the log, a new row's mean may pass 0 or 1.
        p = np.clip(p, 0, 1)
        return np.array([1 - p, p]).T

    def decision_function(self, X: Any) -> Floats:
        """The linear predictor: of the second class, or of each against the first.

        With two classes it is shifted, if the link needs it, to be positive just where the second
        class is the more probable.
        """
        link = self._predict(X, "link")
        if link.ndim == 2:
            return self._for_all_classes(np.pad(link, [(0, 0), (1, 0)]), -np.inf)
        even, direction = _EVEN_ODDS.get(self.model_.link, (0.0, 1))
        return direction * (link - even)

    def predict(self, X: Any) -> Array:
        """The most probable class."""
        p = self._predict(X)
        best = (p > 0.5).view(np.uint8) if p.ndim == 1 else self._for_all_classes(p, 0).argmax(1)
        return self.classes_.take(best)

    def _for_all_classes(self, columns: Floats, absent: float) -> Floats:
        """A class whose rows all had a weight of 0 is not in the model."""
        if columns.shape[1] == len(self.classes_):
            return columns
        padded = np.full((len(columns), len(self.classes_)), absent, dtype=float)
        padded[:, self.model_.classes] = columns
        return padded

    def _by_class(self) -> Floats:
        rows = self._coefficients()
        if len(self.classes_) == 2:
            return rows
        return self._for_all_classes(np.pad(rows, [(1, 0), (0, 0)]).T, 0.0).T

    @property
    def coef_(self) -> Floats:
        """One row for two classes. For more, a row for each, of which the first is 0."""
        return self._by_class()[:, 1:]

    @property
    def intercept_(self) -> Floats:
        """One for each row of `coef_`."""
        return self._by_class()[:, 0]


class _KNN(Estimator):
    def __init__(
        self,
        k: int | None = None,
        *,
        weights: str = "uniform",
        standardize: bool = False,
        metric: str = "euclidean",
        p: float | None = None,
        max_k: int = 50,
    ) -> None:
        self.k, self.weights, self.standardize = k, weights, standardize
        self.metric, self.p, self.max_k = metric, p, max_k

    def _fit(self, function: Any, X: Any, y: Array) -> Self:
        if self.k is None and len(X) == 1:
            raise InputError("Choosing k needs two rows at least, but X has 1 sample. Pass k=1.")
        self.model_ = function(
            X,
            y,
            self.k,
            weights=self.weights,
            standardize=self.standardize,
            metric=self.metric,
            p=self.p,
            max_k=self.max_k,
        )
        self.k_ = self.model_.k
        return self

    def predict(self, X: Any) -> Array:
        """The mean of the neighbours' responses, or the class with most votes."""
        features = self._features(X, reset=False)
        predictions: Array = self.model_.predict(features)
        return predictions


class KNNRegressor(RegressorMixin, _KNN):  # type: ignore[misc]
    """Nearest-neighbour regression, with the parameters of `knn_regressor`.

    Attributes:
        k_: The k that was used. With `k=None`, leave-one-out chooses it.

    Examples:
        >>> from likely.sklearn import KNNRegressor
        >>> KNNRegressor(k=2).fit([[0], [1], [5]], [1, 2, 9]).predict([[0.4]])
        array([1.5])
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Index the rows, and choose k if it was not given."""
        X = self._features(X, reset=True)
        return self._fit(knn_regressor, X, self._response(y, numeric=True, several=True))


class KNNClassifier(ClassifierMixin, _KNN):  # type: ignore[misc]
    """Nearest-neighbour classification, with the parameters of `knn_classifier`.

    Attributes:
        k_: The k that was used. With `k=None`, leave-one-out chooses it.

    Examples:
        >>> from likely.sklearn import KNNClassifier
        >>> KNNClassifier(k=1).fit([[0], [5]], ["near", "far"]).predict([[1]]).tolist()
        ['near']
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Index the rows, and choose k if it was not given."""
        self._fit(knn_classifier, self._features(X, reset=True), self._labels(y))
        self.classes_ = self.model_.classes
        return self

    def predict_proba(self, X: Any) -> Floats:
        """The share of the votes for each of `classes_`."""
        features = self._features(X, reset=False)
        shares: Floats = self.model_.predict_proba(features)
        return shares
