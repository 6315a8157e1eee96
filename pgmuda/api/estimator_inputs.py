"""The forms of `X` and `y` that scikit-learn's own checks would refuse or misread."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgmuda.data.sources.arrays import to_array
from pgmuda.data.sources.frames import Frame, is_category, is_frame, is_sparse
from pgmuda.errors import DataError


def plain(given: Any) -> Any:
    """scikit-learn would read through a mask, and takes no gaps in pandas' text or categories."""
    gaps = getattr(given, "ndim", 0) == 1 and hasattr(given, "isna") and given.isna().any()
    return to_array(given, "X") if gaps or is_sparse(given) or np.ma.isMA(given) else given


def as_before_gaps(labels: NDArray[Any], y: Any) -> NDArray[Any]:
    """The known labels in their own dtype, which making room for gaps has widened."""
    if np.ma.isMA(y):
        return labels.astype(y.dtype)
    if is_category(y) and labels.dtype.kind == "f":
        return labels.astype(y.dtype.categories.dtype)
    if labels.dtype.kind == "O" and not isinstance(labels[0], str):
        return np.array(labels.tolist())
    return labels


def has_categories(X: Any) -> bool:
    columns = [X[name] for name in X.columns] if is_frame(X) else [X]
    arrays = (np.asarray(column) for column in columns)
    return any(map(is_category, columns)) or any(
        array.dtype.kind in "OU" and any(isinstance(cell, str) for cell in array.flat)
        for array in arrays
    )


def columns_of(X: Any) -> Frame:
    if is_frame(X) or isinstance(X, Mapping):
        return Frame({name: X[name] for name in getattr(X, "columns", X)})
    if (matrix := to_array(X, "X")).ndim != 2:
        raise DataError(f"X must have two axes, rows and columns, and it has {matrix.ndim}")
    return Frame(enumerate(matrix.T))


def any_column(features: NDArray[Any] | Frame) -> Any:
    return next(iter(features.values())) if isinstance(features, Frame) else features
