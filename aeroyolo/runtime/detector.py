"""Images in, boxes out, on any back end."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import chain

import numpy as np

from aeroyolo import defaults
from aeroyolo.errors import UserError
from aeroyolo.files import PathLike
from aeroyolo.ir.card import SizeLike
from aeroyolo.runtime.addresses import refuse_address
from aeroyolo.runtime.bands import BandsLike, parse_bands
from aeroyolo.runtime.cores import count_decoders, opencv_threads
from aeroyolo.runtime.decode import Detections
from aeroyolo.runtime.images import as_pixels
from aeroyolo.runtime.letterbox import Letterbox, letterbox
from aeroyolo.runtime.nms import suppress, suppress_each_class
from aeroyolo.runtime.picture import Picture
from aeroyolo.runtime.prediction import Prediction
from aeroyolo.runtime.prefetch import parallel_map, until_failure
from aeroyolo.runtime.runner import RunOptions, open_runner
from aeroyolo.runtime.sources import Source, SourceLike
from aeroyolo.runtime.tile_merging import VIEW_CONF, merge
from aeroyolo.runtime.tiles import Tiling
from aeroyolo.runtime.views import Views, make_views

Failure = tuple[Picture, UserError]


class Detector:
    """Call it with an image of any size to get boxes in that image's pixels.

    `conf` is by default the model's own threshold.
    """

    def __init__(
        self,
        model: PathLike,
        *,
        conf: float | None = None,
        iou: float = defaults.IOU,
        max_detections: int | None = None,
        limit_per_class: bool = False,
        multi_label: bool = False,
        size: SizeLike | None = None,
        threads: int | None = None,
        backend: str | None = None,
        tiles: bool | Tiling | None = False,
        bands: BandsLike | None = None,
    ) -> None:
        for name, value in (("conf", conf), ("iou", iou)):
            if value is not None and not 0 <= value <= 1:
                raise UserError(f"{name} is a fraction from 0 to 1, not {value}.")
        if max_detections is not None and max_detections < 1:
            raise UserError(f"max_detections must be 1 or more, not {max_detections}.")
        refuse_address(model)
        chosen_bands = parse_bands(bands)
        self.tiling = Tiling() if tiles is True else tiles or None
        tiled_conf = VIEW_CONF if conf is None else min(conf, VIEW_CONF)
        options = RunOptions(size, threads, tiled_conf if self.tiling else conf)
        self.runner = open_runner(model, options, backend)
        self.card = self.runner.card
        self._least_conf = options.least_conf(self.card)
        self.bands = chosen_bands or self.card.bands
        self.conf, self.iou = self.card.default_conf if conf is None else conf, iou
        self.max_detections, self.multi_label = max_detections, multi_label
        self.limit_per_class = limit_per_class
        self._decoders = count_decoders(threads)
        self._held = ExitStack()
        if threads:
            self._held.enter_context(opencv_threads(threads))

    def __call__(self, image: np.ndarray) -> Detections:
        picture = Picture("array", as_pixels(image, self.bands).array)
        return self._alone(make_views(picture, self.card.size, self.tiling)).detections

    def predict(self, source: SourceLike | Source) -> Generator[Prediction, None, None]:
        """A result for each image or frame, in order, in constant memory."""
        opened = source if isinstance(source, Source) else Source(source)

        def prepare(picture: Picture) -> Views | Failure:
            try:
                return make_views(replace(picture, bands=self.bands), self.card.size, self.tiling)
            except UserError as error:
                return picture, error

        def readable(prepared: Iterable[Views | Failure]) -> Iterator[Views]:
            for item in prepared:
                if isinstance(item, Views):
                    yield item
                else:
                    opened.skip(*item)

        with closing(opened.pictures(self._decoders + 1)) as pictures:
            # A live frame would grow stale in a queue, and one image has nothing to overlap with.
            if opened.address is not None or opened.is_one_image:
                yield from map(self._alone, readable(map(prepare, pictures)))
                return
            # Tiles keep the network busy for far longer than decoding takes, and scenes are large.
            decoders = min(self._decoders, 1) if self.tiling else self._decoders
            with closing(parallel_map(prepare, pictures, decoders)) as prepared:
                yield from self._streamed(readable(prepared))

    def stream(
        self, images: Iterable[np.ndarray]
    ) -> Generator[tuple[np.ndarray, Detections], None, None]:
        """Each image with its boxes, in order. A board works on several images at once."""
        with closing(self.predict(images)) as results:
            for result in results:
                yield result.image, result.detections

    def close(self) -> None:
        """Let another program, or another Detector, have the board."""
        self._held.close()
        self.runner.close()

    def __enter__(self) -> "Detector":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def preprocess(self, image: np.ndarray) -> tuple[np.ndarray, Letterbox]:
        return letterbox(as_pixels(image, self.bands).array, self.card.size)

    def postprocess(self, heads: list[np.ndarray], placement: Letterbox) -> Detections:
        return self._boxes(heads, placement, self.conf)

    def _boxes(self, outputs: list[np.ndarray], placement: Letterbox, conf: float) -> Detections:
        if conf < self._least_conf:  # the back end has already left out such boxes
            raise UserError(f"conf can only be raised. For {conf}, make a new Detector.")
        candidates = self.runner.candidates(outputs, conf, self.multi_label)
        nms = suppress_each_class if self.limit_per_class else suppress
        found = nms(candidates, self.iou, self.max_detections)
        found = replace(found, boxes=placement.to_source(found.boxes))
        # A box that lay wholly in the padding has no area left.
        return found[(found.boxes[:, 2:] - found.boxes[:, :2]).min(axis=1) > 0]

    def _alone(self, views: Views) -> Prediction:
        if len(views.placements) > 1:
            (result,) = self._streamed([views])
            return result
        found = self.postprocess(self.runner(next(views.frames)), views.placements[0])
        return views.prediction(found)

    def _streamed(self, pictures: Iterable[Views]) -> Iterator[Prediction]:
        waiting: deque[Views] = deque()
        failures: list[Exception] = []

        def frames() -> Iterator[np.ndarray]:
            for views in until_failure(pictures, failures):  # the frames in flight finish first
                waiting.append(views)
                yield from views.frames

        # The cores are busy with other frames, and OpenCV's pool would only fight them.
        with opencv_threads(1), closing(self.runner.stream(frames())) as results:
            for first in results:
                views = waiting.popleft()
                yield views.prediction(self._found(chain([first], results), views.placements))
        if failures:
            raise failures[0]

    def _found(
        self, results: Iterator[list[np.ndarray]], placements: list[Letterbox]
    ) -> Detections:
        if len(placements) == 1:
            return self.postprocess(next(results), placements[0])
        least = min(self.conf, VIEW_CONF)
        found = merge(placements, [self._boxes(next(results), own, least) for own in placements])
        found = found[found.scores >= self.conf]
        kinds = found.labels if self.limit_per_class else np.zeros_like(found.labels)
        best = np.zeros(len(found), bool)
        for kind in np.unique(kinds):
            best[np.flatnonzero(kinds == kind)[: self.max_detections]] = True
        return found[best]
