"""Type aliases of NumPy arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.floating[Any]]
type IntArray = NDArray[np.integer[Any]]
type BoolArray = NDArray[np.bool_]
type NumericArray = NDArray[np.floating[Any] | np.integer[Any]]
type ObjectArray = NDArray[np.object_]
