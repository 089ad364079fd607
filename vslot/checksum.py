import zlib

import numpy as np


def compute_checksum(arrays: dict[str, np.ndarray]) -> int:
    """The CRC-32 of named arrays. Stored runs hold these values, so it must not change."""
    total = 0
    for name in sorted(arrays):
        array = np.asarray(arrays[name])
        total = zlib.crc32(f"{name} {array.dtype} {array.shape}".encode(), total)
        total = zlib.crc32(array.tobytes(), total)
    return total
