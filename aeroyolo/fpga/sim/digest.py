"""A running digest of a stream's values, as the test bench keeps for every layer."""

import numpy as np

MULTIPLIER = 1_000_003  # odd, so that one changed value always changes the digest


def extend_digest(digest: int, values: np.ndarray, bits: int) -> int:
    """digest = digest * MULTIPLIER + value for each value in turn, in 32 bits."""
    powers = np.full(values.size, MULTIPLIER, np.uint32)
    powers[0] = 1
    np.cumprod(powers, out=powers)
    unsigned = values.reshape(-1).astype(np.uint32) & np.uint32(2**bits - 1)
    own = int((unsigned * powers[::-1]).sum(dtype=np.uint32))
    return (digest * pow(MULTIPLIER, values.size, 2**32) + own) % 2**32
