"""Array types, and the shape check that every record from the network goes through."""

import numpy as np
import numpy.typing as npt

from fleetfit_core.errors import DataError

Floats = npt.NDArray[np.float64]
Ints = npt.NDArray[np.intp]
Bools = npt.NDArray[np.bool_]


def require_shape(name: str, array: Floats, *shape: int | None) -> None:
    """Raise `DataError` unless `array` is finite and has `shape`, where None is any length."""
    if shape != array.shape and (
        array.ndim != len(shape)
        or any(want not in (None, got) for want, got in zip(shape, array.shape, strict=True))
    ):
        wanted = ", ".join("any" if length is None else str(length) for length in shape)
        raise DataError(f"{name} has shape {array.shape}, not ({wanted})")
    if np.count_nonzero(np.isfinite(array)) < array.size:  # a third of the time of all()
        raise DataError(f"{name} holds NaN or infinity")
