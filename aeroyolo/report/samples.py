"""Validation images, with each model's boxes drawn on them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from aeroyolo.data.dataset import Sample
from aeroyolo.report.canvas import data_uri
from aeroyolo.runtime.detector import Detector
from aeroyolo.runtime.draw import draw
from aeroyolo.runtime.images import encode_jpeg
from aeroyolo.runtime.letterbox import fitted_size, resize

SAMPLE_IMAGES = 4
PHOTO_SIZE = (1100, 1100)


class Photo(NamedTuple):
    model: str
    name: str
    found: int
    labelled: int
    picture: str  # a data URI


def sample_detections(samples: Sequence[Sample], detectors: dict[str, Detector]) -> Iterator[Photo]:
    """Evenly spread over the split, not chosen by how they turn out."""
    for sample in samples[:: max(1, len(samples) // SAMPLE_IMAGES)][:SAMPLE_IMAGES]:
        image = sample.read()
        shown = resize(image, fitted_size((image.shape[1], image.shape[0]), PHOTO_SIZE))
        for title, detector in detectors.items():
            found = detector(image).scaled(shown.shape[1] / image.shape[1])
            photo = encode_jpeg(draw(shown, found, detector.card.classes), quality=85)
            picture = data_uri("jpeg", photo)
            yield Photo(title, sample.path.name, len(found), len(sample.labels), picture)
