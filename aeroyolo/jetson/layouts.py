"""What goes into an engine and what comes out, on the host's side."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from aeroyolo.ir.card import ModelCard
from aeroyolo.jetson import tensors
from aeroyolo.jetson.card import Build
from aeroyolo.jetson.tensors import BEST, CANDIDATES, COUNT, FIRST_CLASS, PLACES, SCORE, Tensor
from aeroyolo.runtime.decode import Detections, decode

Arrays = dict[str, np.ndarray]
Fetch = Callable[[str], np.ndarray]  # copies one frame of a tensor from the GPU, and waits


class Layout(ABC):
    tensors: dict[str, Tensor]
    batch: int
    input: str
    constants: dict[str, float]  # inputs that are set once
    copied_back: tuple[str, ...]
    on_demand: str | None = None  # an output that stays on the GPU unless it is fetched

    @abstractmethod
    def fill(self, target: np.ndarray, frame: np.ndarray) -> None: ...

    @abstractmethod
    def outputs(self, host: Arrays, index: int, fetch: Fetch) -> list[np.ndarray]:
        """One frame's, copied out of the pinned memory."""

    @abstractmethod
    def candidates(
        self, outputs: list[np.ndarray], conf: float, multi_label: bool
    ) -> Detections: ...


class BestBoxes(Layout):
    """uint8 frames in; out, the rows of the candidates that pass, in the heads' order."""

    input, copied_back, on_demand = tensors.FRAMES, (COUNT, PLACES, BEST), CANDIDATES

    def __init__(self, card: ModelCard, build: Build, conf: float) -> None:
        self.tensors = tensors.engine_tensors(card, build.batch, build.kept)
        self.batch, self.constants = build.batch, {tensors.CONF: conf}
        self._kept, self._conf = build.kept, conf

    def fill(self, target: np.ndarray, frame: np.ndarray) -> None:
        np.copyto(target, frame)

    def outputs(self, host: Arrays, index: int, fetch: Fetch) -> list[np.ndarray]:
        count = int(host[COUNT][index, 0])
        if count > self._kept:
            rows = fetch(CANDIDATES)
            return [rows.take(np.flatnonzero(rows[:, SCORE] >= self._conf), axis=0)]
        return [host[BEST][index].take(np.argsort(host[PLACES][index, :count]), axis=0)]

    def candidates(self, outputs: list[np.ndarray], conf: float, multi_label: bool) -> Detections:
        (rows,) = outputs
        scores = rows[:, FIRST_CLASS:]
        if multi_label:
            box, label = np.nonzero(scores >= conf)
        else:
            box = np.flatnonzero(rows[:, SCORE] >= conf)
            label = scores[box].argmax(axis=1)
        return Detections(rows[box, :SCORE], scores[box, label], label)


class RawHeads(Layout):
    """The engines of aeroyolo 0.1.0, which have the ONNX file's input and outputs."""

    input, batch = "images", 1

    def __init__(self, card: ModelCard) -> None:
        self._card, self.constants = card, {}
        self.copied_back = tuple(f"head{stride}" for stride in card.strides)
        self.tensors = {self.input: Tensor("float32", (1, 3, *card.size[::-1]))}
        for name, (rows, columns, anchors) in zip(self.copied_back, card.head_shapes, strict=True):
            channels = card.layout.channels(anchors)
            self.tensors[name] = Tensor("float32", (1, channels, rows, columns))

    def fill(self, target: np.ndarray, frame: np.ndarray) -> None:
        divisor = np.float32(self._card.preprocessing.divide_by)
        np.divide(frame.transpose(2, 0, 1), divisor, out=target)

    def outputs(self, host: Arrays, index: int, fetch: Fetch) -> list[np.ndarray]:
        return [host[name][index].copy().transpose(1, 2, 0) for name in self.copied_back]

    def candidates(self, outputs: list[np.ndarray], conf: float, multi_label: bool) -> Detections:
        return decode(outputs, self._card, conf, multi_label)
