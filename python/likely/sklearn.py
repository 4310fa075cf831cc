"""The models as scikit-learn estimators, for pipelines and searches. Needs scikit-learn."""

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np

try:
    from sklearn.base import ClassifierMixin, RegressorMixin
    from sklearn.metrics import r2_score
    from sklearn.utils.validation import check_array

    from likely._sklearn_inputs import Estimator
except ImportError as error:
    raise ImportError(
        "likely.sklearn needs scikit-learn 1.6 or later: pip install 'likely[sklearn]'"
    ) from error

from likely._types import Array, Floats
from likely.data.columns import read_column
from likely.data.design.model import OFFSETS
from likely.data.factors import Factor
from likely.data.labels import as_classes, as_labels
from likely.errors import InputError, SeparationWarning, warn
from likely.neighbors.knn import knn_classifier, knn_regressor
from likely.regression.api import glm

__all__ = ["GLMClassifier", "GLMRegressor", "KNNClassifier", "KNNRegressor"]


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

    def _glm(self, X: Any, y: Array, family: str, **options: Any) -> Any:
        return glm(
            X,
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
        values: Floats = self.model_.predict(features, scale, **offsets)
        # Any NaN is where argmax points.
        if math.isnan(values.item(values.argmax())):
            row = np.isnan(values).reshape(len(values), -1).any(axis=1).argmax()
            raise InputError(f"Row {row} of X has no prediction. Look for a NaN in it.")
        return values


def _weights(sample_weight: Any, X: Any) -> Any:
    if sample_weight is None:
        return None
    weights = check_array(sample_weight, ensure_2d=False, input_name="sample_weight")
    if weights.shape != X.shape[:1]:
        raise InputError(
            f"sample_weight needs one value a row of X, but its shape is {weights.shape}."
        )
    if not weights.any():
        raise InputError("Every sample_weight is zero. Give at least one row some weight.")
    return weights


class GLMRegressor(RegressorMixin, _GLM):  # type: ignore[misc]
    """A generalised linear model of a numeric response. The parameters are those of `glm`."""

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
        """Fit the model. `sample_weight` gives `glm` its prior `weights`.

        `offset` and `exposure` are arrays, or name a column of X, which is then no feature.
        """
        if self.family == "multinomial":
            raise InputError("family='multinomial' predicts classes. Use GLMClassifier.")
        X = self._features(X, reset=True)
        self.model_ = self._glm(
            X,
            self._response(y, numeric=True),
            self.family,
            weights=_weights(sample_weight, X),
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
                    f"The fit had {role}= as an array, so predict and score need it too. For a "
                    f"search or a pipeline, make it a column of X and fit with {role}='its name', "
                    "or call sklearn.set_config(enable_metadata_routing=True)."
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
    ) -> None:
        self.link, self.firth = link, firth
        self.penalty, self.l1_ratio, self.fit_intercept = penalty, l1_ratio, fit_intercept

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. `sample_weight` gives `glm` its `frequencies`."""
        X = self._features(X, reset=True)
        weights = _weights(sample_weight, X)
        classes, codes = self._encode(y)
        seen = classes if weights is None else classes[np.bincount(codes.astype(int), weights) != 0]
        if len(seen) < 2:
            raise InputError(f"y needs two classes with weight, but it has one class: {seen}.")
        family = "binomial" if len(classes) == 2 else "multinomial"
        model = self._glm(X, codes, family, frequencies=weights, firth=self.firth)
        if model.status == "separated":
            warn(SeparationWarning("GLMClassifier takes Firth's finite estimate instead."))
            model = self._glm(X, codes, family, frequencies=weights, firth=True)
        self.model_, self.classes_ = model, classes
        return self

    def _encode(self, y: Any) -> tuple[Array, Array]:
        if type(y) is not np.ndarray and len(getattr(y, "shape", ())) == 1:
            column = read_column(y, "y")
            if isinstance(column, Factor) and all(isinstance(v, str) for v in column.levels):
                codes, classes = as_labels(replace(column, ordered=False), "y")
                return classes, codes
        labels = self._response(y, numeric=False)
        # Zeros and ones are their own codes, and need no sorting.
        kind = labels.dtype.kind
        if kind in "biuf" and len(labels):
            ends = labels.item(labels.argmin()), labels.item(labels.argmax())
            if ends == (0, 1) and (kind != "f" or not np.any(labels != np.rint(labels))):
                return np.array(ends, labels.dtype), labels.view(
                    np.uint8
                ) if kind == "b" else labels
        codes, classes = as_classes(self._labels(labels))
        return classes, codes

    def predict_proba(self, X: Any) -> Floats:
        """A column for each of `classes_`."""
        p = self._predict(X)
        if p.ndim == 2:
            return self._for_all_classes(p, 0.0)
        both = np.empty((2, len(p)))
        np.subtract(1.0, p, out=both[0])
        both[1] = p
        return both.T

    def decision_function(self, X: Any) -> Floats:
        """The linear predictor: of the second class, or of each against the first."""
        link = self._predict(X, "link")
        if link.ndim == 2:
            return self._for_all_classes(np.pad(link, [(0, 0), (1, 0)]), -np.inf)
        return link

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
    """Nearest-neighbour regression, as by `knn_regressor`. `k_` is the k that was used."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Index the rows, and choose k if it was not given."""
        X = self._features(X, reset=True)
        return self._fit(knn_regressor, X, self._response(y, numeric=True, several=True))


class KNNClassifier(ClassifierMixin, _KNN):  # type: ignore[misc]
    """Nearest-neighbour classification, as by `knn_classifier`. `k_` is the k that was used."""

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
