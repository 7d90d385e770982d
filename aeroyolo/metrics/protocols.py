"""The rules by which benchmarks score. Scores under different ones cannot be compared."""

from dataclasses import dataclass, field, replace

import numpy as np

from aeroyolo.errors import UserError, unknown
from aeroyolo.runtime.decode import Detections

NO_LIMIT = 1e5
MOST_DETECTIONS = 10**9
# By the square root of an object's area, in the source image's pixels.
COCO_BANDS: dict[str, tuple[float, float]] = {
    "small": (0, 32),
    "medium": (32, 96),
    "large": (96, NO_LIMIT),
}


@dataclass(frozen=True)
class Protocol:
    name: str
    max_detections: int
    per_class: bool  # whether that limit is for each class in an image, or for all together
    honours_regions: bool  # those that are ignored for every class
    least_size: float = 0
    has_ap25: bool = False
    bands: dict[str, tuple[float, float]] = field(default_factory=lambda: COCO_BANDS)

    def __str__(self) -> str:
        regions = "ignored regions honoured" if self.honours_regions else "no ignored regions"
        unit = "a class in an image" if self.per_class else "an image"
        return f"{self.name}: {regions}, {self.max_detections:,} detections {unit}"

    def reaches_limit(self, found: Detections) -> bool:
        most = np.bincount(found.labels).max(initial=0) if self.per_class else len(found)
        return bool(most >= self.max_detections)


PROTOCOLS = {
    "coco": Protocol("COCO", 100, per_class=True, honours_regions=False),
    "coco-regions": Protocol("COCO", 100, per_class=True, honours_regions=True),
    "visdrone": Protocol("VisDrone", 500, per_class=False, honours_regions=True),
    "tinyperson": Protocol(
        "TinyPerson",
        200,
        per_class=True,
        honours_regions=True,
        least_size=1,
        has_ap25=True,
        bands={
            "tiny": (1, 20),
            "tiny1": (1, 8),
            "tiny2": (8, 12),
            "tiny3": (12, 20),
            "small": (20, 32),
            "reasonable": (32, NO_LIMIT),
        },
    ),
}


def find_protocol(name: str, max_detections: int | None = None) -> Protocol:
    if name.lower() not in PROTOCOLS:
        raise unknown("protocol", name, PROTOCOLS)
    if max_detections is not None and not 1 <= max_detections <= MOST_DETECTIONS:
        raise UserError(f"The most detections must be 1 or more, up to {MOST_DETECTIONS:,}.")
    protocol = PROTOCOLS[name.lower()]
    return replace(protocol, max_detections=max_detections or protocol.max_detections)
