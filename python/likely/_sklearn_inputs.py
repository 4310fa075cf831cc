"""The base of the estimators, which reads X and y by scikit-learn's conventions."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from likely import pickling
from likely._types import Array
from likely.data.arrays import require_finite
from likely.data.columns import list_labels
from likely.errors import InputError


def _names(X: Any) -> list[str] | None:
    """The columns of a frame, if they have names of their own. The models read it as it is."""
    names = list_labels(X)
    named = all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
    return names if named else None


class Estimator(BaseEstimator):  # type: ignore[misc]
    """Checks input as scikit-learn does, but leaves the values to the model's own single pass.

    Attributes:
        model_: The fit that the estimator wraps.
    """

    model_: Any
    n_features_in_: int
    _sparse: str | bool = False

    def __getstate__(self) -> dict[str, Any]:
        return pickling.versioned(super().__getstate__())

    def __setstate__(self, members: dict[str, Any]) -> None:
        super().__setstate__(pickling.upgraded(type(self), members))

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in self.__dict__

    def _features(self, X: Any, *, reset: bool) -> Any:
        known = self.__dict__
        if not (reset or "model_" in known):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        plain = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind == "f"
        if plain and "feature_names_in_" not in known:
            if reset:
                self.n_features_in_ = X.shape[1]
            if X.shape[1] == self.n_features_in_:
                return X
        if (names := _names(X)) and len(X):
            if reset:
                self.n_features_in_ = len(names)
                self.feature_names_in_ = np.array(names, dtype=object)
            if "feature_names_in_" in known:
                if names != self.feature_names_in_.tolist():
                    validate_data(self, X, reset=False, skip_check_array=True)
                return X
        return validate_data(
            self, X, reset=reset, accept_sparse=self._sparse, ensure_all_finite=False
        )

    def _response(self, y: Any, *, numeric: bool, several: bool = False) -> Array:
        if (
            type(y) is not np.ndarray
            and hasattr(y, "to_numpy")
            and len(getattr(y, "shape", ())) == 1
        ):
            y = y.to_numpy()
        if type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biuf":
            return y
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        if type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "OU" and not numeric:
            return y
        kind = "numeric" if numeric else None
        values: Array = check_array(y, ensure_2d=False, dtype=kind, input_name="y")
        return values if several else column_or_1d(values, warn=True)

    def _labels(self, y: Any) -> Array:
        labels = self._response(y, numeric=False)
        if labels.dtype.kind == "f":
            require_finite(labels, "y")
        whole = labels.dtype.kind == "f" and (labels == np.rint(labels)).all()
        text = labels.dtype.kind == "O" and len(labels) and isinstance(labels[0], str)
        if not (whole or text or labels.dtype.kind in "biuU"):
            check_classification_targets(labels)
        return labels
