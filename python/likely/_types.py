"""Names for the array types in annotations."""

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

__all__ = ["Array", "ArrayLike", "DTypeLike", "Flags", "Floats", "Indices"]

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike, NDArray

    Floats: TypeAlias = NDArray[np.float64]
    Indices: TypeAlias = NDArray[np.intp]
    Flags: TypeAlias = NDArray[np.bool_]
    Array: TypeAlias = NDArray[Any]
else:
    # help() prints an alias in full, which for NumPy's takes up to 300 characters.
    Floats = Indices = Flags = Array = np.ndarray
    ArrayLike = type("ArrayLike", (), {"__module__": "numpy.typing"})
    DTypeLike = type("DTypeLike", (), {"__module__": "numpy.typing"})
