"""The network's input: its shape from the images, and its scale from the objects' sizes."""

import math
from collections.abc import Sequence

import numpy as np

from aeroyolo.data.dataset import Sample
from aeroyolo.ir.card import MAX_SIDE, Size
from aeroyolo.runtime.letterbox import fitted_size
from aeroyolo.train.anchors import box_sizes

SMALL_QUANTILE = 0.25  # the objects that set the scale, as they are the first to be lost
OBJECT_PIXELS = (10, 32)  # under this they need more pixels; over it, more only cost steps
MOST_ENLARGEMENT = 1.4
MOST_PIXELS = 1024**2
MEASURED_IMAGES = 2000
# However large the objects, their details pay once there is time to learn them.
LEAST_SIDES, CORE_MINUTES = (160, 640), (3, 768)  # the longer side, at these amounts of training
LEAST_PRETRAINED_SIDE = 320


def choose_size(
    samples: Sequence[Sample], core_minutes: float, is_pretrained: bool, multiple: int
) -> tuple[Size, str]:
    """And the reason."""
    aspect, own_side = _typical_image(samples)
    small = small_objects(samples)
    scale = min(float(np.clip(small, *OBJECT_PIXELS)) / small, MOST_ENLARGEMENT)
    octaves = np.interp(math.log(core_minutes), np.log(CORE_MINUTES), np.log2(LEAST_SIDES))
    least = min(max(2 ** float(octaves), LEAST_PRETRAINED_SIDE * is_pretrained), own_side)
    most = min(math.sqrt(MOST_PIXELS * max(aspect, 1 / aspect)), MAX_SIDE)
    size = frame_of(min(max(scale * own_side, least), most), aspect, multiple)

    own, after = frame_of(own_side, aspect, 1), small_objects(samples, size)
    if max(size) + multiple <= min(scale, 1) * own_side:
        why = f"They shrink to {after:.0f}, as a larger --size would be slow."
    elif max(size) + multiple <= own_side:
        why = f"At {after:.0f} they are learned sooner and found faster."
    elif max(size) - multiple >= own_side:
        why = f"At {after:.0f} they are easier to find."
    else:
        why = "They keep their size."
    return size, (
        f"A typical image is {own[0]}x{own[1]}, and a quarter of the objects are under "
        f"{small:.0f} pixels. {why}"
    )


def small_objects(samples: Sequence[Sample], frame: Size | None = None) -> float:
    """The square root of an area, in the pixels of the frame, or else of a typical image."""
    if frame is None:
        aspect, side = _typical_image(samples)
        frame = frame_of(side, aspect, 1)
    labelled = [sample for sample in samples if len(sample.labels)]
    sizes = box_sizes(labelled[:: -(-len(labelled) // MEASURED_IMAGES)], frame)
    return max(float(np.quantile(np.sqrt(sizes.prod(axis=1)), SMALL_QUANTILE)), 0.1)


def frame_of(longer_side: float, aspect: float, multiple: int) -> Size:
    longer = multiple * max(1, round(longer_side / multiple))
    shorter = multiple * math.ceil(max(1, round(longer / max(aspect, 1 / aspect))) / multiple)
    return (longer, shorter) if aspect >= 1 else (shorter, longer)


def without_padding(samples: Sequence[Sample], frame: Size, multiple: int) -> Size:
    """The least frame in which every image keeps the scale that it has in this one."""
    contents = [fitted_size(size, frame) for size in {sample.size for sample in samples}]
    width, height = (multiple * math.ceil(side / multiple) for side in np.max(contents, axis=0))
    return width, height


def _typical_image(samples: Sequence[Sample]) -> tuple[float, float]:
    """Its width over its height, and its longer side.

    At a given area, the median shape is the one in which the images are largest on average.
    """
    widths, heights = np.transpose([sample.size for sample in samples])
    aspect = np.quantile(widths / heights, 0.5, method="lower")
    return float(aspect), float(np.median(np.maximum(widths, heights)))
