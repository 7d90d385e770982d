"""ONNX files in ONNX Runtime on the CPU, behind the Runner contract."""

from abc import abstractmethod
from collections.abc import Generator, Iterable
from functools import cached_property, partial
from pathlib import Path

import cv2
import numpy as np
import onnx
from onnxruntime import InferenceSession

from aeroyolo.cpu.session import cpu_session
from aeroyolo.cpu.unsigned import UnsignedBuilder
from aeroyolo.export.load import load_model
from aeroyolo.export.onnx_layers import INPUT_NAME
from aeroyolo.ir.card import ModelCard
from aeroyolo.ir.integer_graph import IntegerGraph
from aeroyolo.launch import usable_cores
from aeroyolo.runtime.decode import Detections, decode
from aeroyolo.runtime.prefetch import parallel_map
from aeroyolo.runtime.runner import Runner, RunOptions

MOST_THREADS = 16  # by default: each one holds a frame's activations


class OnnxRunner(Runner):
    """A frame alone gets every thread. Those of a stream get one each, which wastes less."""

    backend = "ONNX Runtime (cpu)"

    def __init__(self, model: onnx.ModelProto, card: ModelCard, threads: int | None) -> None:
        self.card, self._model = card, model
        self.frames_in_flight = threads or min(usable_cores(), MOST_THREADS)
        self._wide = cpu_session(model, self.frames_in_flight)

    @abstractmethod
    def run(self, session: InferenceSession, frame: np.ndarray) -> list[np.ndarray]: ...

    def infer(self, frame: np.ndarray) -> list[np.ndarray]:
        return self.run(self._wide, frame)

    def stream(self, frames: Iterable[np.ndarray]) -> Generator[list[np.ndarray], None, None]:
        if self.frames_in_flight == 1:
            return super().stream(frames)
        run = partial(self.run, self._narrow)
        return parallel_map(run, map(self.checked, frames), self.frames_in_flight)

    @cached_property
    def _narrow(self) -> InferenceSession:
        return cpu_session(self._model, 1)


class FloatOnnxRunner(OnnxRunner):
    def run(self, session: InferenceSession, frame: np.ndarray) -> list[np.ndarray]:
        images = np.divide([cv2.split(frame)], 255, dtype=np.float32)
        return [head[0].transpose(1, 2, 0) for head in session.run(None, {INPUT_NAME: images})]


class Int8OnnxRunner(OnnxRunner):
    def __init__(self, ints: IntegerGraph, threads: int | None, conf: float = 0.0) -> None:
        builder = UnsignedBuilder(ints, conf)
        super().__init__(builder.build(), ints.card, threads)
        self._stem = builder.stem

    def run(self, session: InferenceSession, frame: np.ndarray) -> list[np.ndarray]:
        levels = frame >> 1  # equal to IMAGE_LEVELS, and ten times as fast as looking them up
        levels = self._stem.grouped(levels) if self._stem else levels
        return [output[0] for output in session.run(None, {INPUT_NAME: levels[None]})]

    def candidates(self, outputs: list[np.ndarray], conf: float, multi_label: bool) -> Detections:
        heads = len(self.card.strides)
        return decode(outputs[:heads], self.card, conf, multi_label, outputs[heads:] or None)


def open_runner(path: Path, options: RunOptions) -> Runner:
    loaded = load_model(path, options.size)
    if isinstance(loaded, IntegerGraph):
        return Int8OnnxRunner(loaded, options.threads, options.least_conf(loaded.card))
    return FloatOnnxRunner(*loaded, options.threads)
