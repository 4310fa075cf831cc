"""The base of the estimators, which reads X and y by scikit-learn's conventions."""

import inspect
import traceback
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from likely import pickling
from likely._types import Array, Floats
from likely.data.arrays import as_numbers, check_weights, require_finite
from likely.data.containers import is_pandas, list_labels
from likely.data.encoding import FormulaEncoder
from likely.data.factors import Factor
from likely.data.frames import Frame, is_frame
from likely.errors import DataWarning, InputError, listing, warn


def _names(X: Any) -> list[str] | None:
    """The columns of a frame, if they have names of their own. The models read it as it is."""
    names = list_labels(X)
    named = all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
    return names if named else None


def with_flags_as_numbers(X: Any) -> Any:
    """Boolean columns are 0 and 1, as in scikit-learn, so a fold needs neither value."""
    if not is_frame(X):
        return X
    frame = Frame(X)
    frame.read(frame.names)
    columns = {name: frame.column(name) for name in frame.names}
    for name, column in columns.items():
        if isinstance(column, Factor) and column.is_logical:
            columns[name] = column.look_up(np.array(column.levels, dtype=float), np.nan)
    return columns


def as_weights(sample_weight: Any, X: Any) -> Floats | None:
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(X.shape[0], sample_weight)
    weights: Floats = check_array(
        sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight"
    )
    if weights.shape != X.shape[:1]:
        raise InputError(
            f"sample_weight needs one value a row of X, but its shape is {weights.shape}."
        )
    check_weights(weights, "sample_weight")
    if not weights.any():
        raise InputError("Every sample_weight is zero. Give at least one row some weight.")
    return weights


def is_whole(values: Floats) -> bool:
    return bool((values == np.rint(values)).all())


def class_weights(given: Any, classes: Array, totals: Floats) -> Floats:
    """One for each class. Unless they are whole numbers, they keep the total weight."""
    if isinstance(given, str) and given == "balanced":
        weights = 1 / np.where(totals > 0, totals, np.inf)
        return np.asarray(weights * totals.sum() / np.count_nonzero(totals))
    if not isinstance(given, Mapping):
        raise InputError(f"class_weight must be 'balanced' or a dict, but it is {given!r:.60}.")
    labels = classes.tolist()
    # A fold may lack a class, but a key that leaves a class of y unnamed is a slip.
    if (strange := [key for key in given if key not in labels]) and {*labels} - {*given}:
        raise InputError(
            f"class_weight names {listing(strange)}, but the classes are {listing(labels)}."
        )
    weights = as_numbers([given.get(label, 1) for label in labels], "class_weight")
    check_weights(weights, "class_weight")
    if is_whole(weights) or not weights @ totals:
        return weights
    return np.asarray(weights * totals.sum() / (weights @ totals))


def warn_of_new_text(encoder: FormulaEncoder, frame: Frame) -> None:
    """A fold may well lack a declared category, but new text may be a slip."""
    for variable in encoder.formula.variables:
        if (levels := encoder.codings[variable.key].levels) is None:
            continue
        column = frame.column(name := variable.columns[0])
        if isinstance(column, Factor) and not column.declared:
            new = np.flatnonzero(column.present() & (column.find(levels) < 0)).tolist()
            if new:
                warn(
                    DataWarning(
                        f"The fit has not seen {listing([column.levels[k] for k in new], 5)} "
                        f"in {name!r}. Such a level is given no effect."
                    )
                )


def is_scored_without_arrays() -> bool:
    """Whether a search or cross-validation is fitting, whose scorer will pass on X and y alone.

    It turns any error of the scorer into a score of NaN and then picks the first candidate, so only
    an error in `fit` can stop it. No public hook tells `fit` who will score it.
    """
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_code.co_name == "_fit_and_score":
            scorer = frame.f_locals.get("scorer")
            routed = get_config()["enable_metadata_routing"]
            return any(
                type(each).__module__.startswith("sklearn.")
                and (not routed or hasattr(each, "_score_func"))
                for each in getattr(scorer, "_scorers", {"": scorer}).values()
            )
    return False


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
        if not reset:
            check_is_fitted(self)
        if (names := _names(X)) and len(X):
            if reset:
                self.n_features_in_ = len(names)
                self.feature_names_in_ = np.array(names, dtype=object)
            if hasattr(self, "feature_names_in_"):
                if names != self.feature_names_in_.tolist():
                    validate_data(self, X, reset=False, skip_check_array=True)
                return X
        if is_pandas(X) and len(X) and self._takes_categories(X, reset):
            # Without feature names on both sides, the columns count by position.
            validate_data(self, X, reset=reset, skip_check_array=True)
            own = getattr(self, "feature_names_in_", [f"x{j}" for j in range(X.shape[1])])
            return X.set_axis(own, axis=1)
        return validate_data(
            self, X, reset=reset, accept_sparse=self._sparse, ensure_all_finite=False
        )

    def _takes_categories(self, X: Any, reset: bool) -> bool:
        """Whether a frame without names must stay a frame, since an array would lose its types."""
        return False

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
