"""Which old readings outlive the others: all recent ones, and ever fewer as they age."""

import math

import numpy as np

from fleetfit_core.learning.arrays import Floats, Ints

_GOLDEN = (math.sqrt(5) - 1) / 2
_SPARSEST = 1 / 64  # the share of the oldest readings that is kept


def wear(numbers: Ints, newest: int) -> Floats:
    """The readings with the least are kept."""
    # The golden ratio spreads each reading's luck evenly, in step with no period in the data.
    return np.asarray((newest - numbers) * np.maximum(numbers * _GOLDEN % 1, _SPARSEST))


def survivors(count: int, size: int) -> Ints:
    """About `size` of the first `count` readings, in order, as a window of them all would keep."""
    most = size / (1 - math.log(_SPARSEST))
    numbers = np.arange(max(0, count - int(most / _SPARSEST)), count)
    return numbers[wear(numbers, count) < most]
