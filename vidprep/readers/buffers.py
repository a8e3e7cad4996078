"""Memory for frames that is used again once nothing refers to it.

Otherwise a batch's memory goes back to the system, and each next item pays for faults on its pages.
"""

import math
import weakref
from collections import deque
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

# For larger arrays numpy asks for huge pages, whose faults cost little.
_LARGEST_BYTES = 4 << 20
_spare: deque[bytearray] = deque(maxlen=32)


def new_pixels(*shape: int) -> NDArray[np.uint8]:
    """Return an array whose values are yet to be written, like `np.empty`."""
    size, memory = math.prod(shape), None
    if not 0 < size < _LARGEST_BYTES:
        return np.empty(shape, np.uint8)
    with suppress(IndexError):
        memory = _spare.pop()
    if memory is None or len(memory) != size:
        memory = bytearray(size)
    pixels: NDArray[np.uint8] = np.ndarray(shape, np.uint8, memory)
    # Every view or tensor of the array keeps it alive, so this runs only after the last is gone.
    weakref.finalize(pixels, _spare.append, memory)
    return pixels
