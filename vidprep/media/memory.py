"""Decoders report a failed allocation as they do damage. This module tells the two apart."""

import mmap

from vidprep.errors import VideoError

_SPARE_BYTES = 32 << 20


def check_memory(width: int = 0, height: int = 0) -> None:
    """After an error, raise if there is no room left for a few more frames of this size."""
    try:
        mmap.mmap(-1, _SPARE_BYTES + 12 * width * height, mmap.MAP_PRIVATE).close()
    except (OSError, MemoryError):
        raise VideoError("out-of-memory", "there is too little memory to decode it") from None
