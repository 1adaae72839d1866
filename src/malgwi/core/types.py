"""Type aliases for arrays and units."""

from os import PathLike

import numpy as np
from numpy.typing import NDArray

type Halves = NDArray[np.float16]
type Floats = NDArray[np.float32]
type Doubles = NDArray[np.float64]
type Ints = NDArray[np.int32]
type Longs = NDArray[np.int64]
type Bools = NDArray[np.bool_]

type Seconds = float
type PathName = str | PathLike[str]
