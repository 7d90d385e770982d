"""The one rule by which samples of any other type become 8-bit."""

import math

import cv2
import numpy as np

MOST_SAMPLED_PIXELS = 500_000
OUTLIER_SHARE = 0.0001  # at each end; more would whiten the few warm objects of a thermal frame
BLOCK_SAMPLES = 1 << 20  # converted at a time, so that a scene never has a float copy


def to_8_bits(samples: np.ndarray, nodata: float | None = None) -> np.ndarray:
    """(height, width, 1 or 3) as uint8. One scale serves all bands, which keeps the colours."""
    if samples.dtype == np.uint8:
        return samples
    black, white = find_levels(samples, nodata)
    result = np.empty(samples.shape, np.uint8)
    rows = max(1, BLOCK_SAMPLES // samples[0].size)
    for top in range(0, len(samples), rows):
        block = _as_floats(samples[top : top + rows], nodata)
        with np.errstate(over="ignore"):
            block -= black
            block *= 256 / (white - black)
        result[top : top + rows] = block.clip(0, 255, out=block)
    return result


def find_levels(samples: np.ndarray, nodata: float | None = None) -> tuple[float, float]:
    """The values that become black and white.

    Values that span half of the way from 0 to the next power of two only lose their low bits.
    Any others are stretched.
    """
    step = math.ceil(math.sqrt(samples.shape[0] * samples.shape[1] / MOST_SAMPLED_PIXELS))
    values = _as_floats(samples[::step, ::step], nodata)
    largest = float(np.iinfo(samples.dtype).max) if samples.dtype.kind in "iu" else math.inf
    low, high = _usual_range(values, largest)
    if low == high:  # a drawing in flat shades, where nothing is an outlier
        low, high = _range(values, 0)
    if low == high:
        return 0, largest + 1 if math.isfinite(largest) else 1
    full_scale = 2.0 ** math.ceil(math.log2(high)) if low >= 0 else math.inf
    return (0, full_scale) if high - low >= full_scale / 2 else (low, high)


def _usual_range(values: np.ndarray, largest: float) -> tuple[float, float]:
    """Without hot and dead pixels, glints, or a border of fill that the file does not declare."""
    lowest = np.min(values, where=np.isfinite(values), initial=0)
    is_fill = (values == lowest) | (values == largest)
    return _range(cv2.medianBlur(np.where(is_fill, np.float32(-np.inf), values), 3), OUTLIER_SHARE)


def _range(values: np.ndarray, outlier_share: float) -> tuple[float, float]:
    values = values[np.isfinite(values)]
    if not values.size:
        return 0, 0
    outliers = int(values.size * outlier_share)
    values.sort()
    return float(values[outliers]), float(values[-1 - outliers])


def _as_floats(samples: np.ndarray, nodata: float | None) -> np.ndarray:
    """A copy in which a missing value is -inf, which sorts first and becomes black."""
    with np.errstate(over="ignore"):
        values = (np.abs(samples) if samples.dtype.kind == "c" else samples).astype(np.float32)
        if nodata is not None:
            values[values == np.float32(nodata)] = -np.inf
    return np.fmax(values, -np.inf, out=values)
