"""The contract between a model's back end and the commands that predict, score and time."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from aeroyolo.errors import UserError, unknown
from aeroyolo.files import PathLike
from aeroyolo.ir.card import ModelCard, SizeLike
from aeroyolo.runtime.decode import Detections, decode
from aeroyolo.runtime.starters import locate


@dataclass(frozen=True)
class RunOptions:
    size: SizeLike | None = None  # the model's own by default
    threads: int | None = None  # the library's own by default
    conf: float = 0.0  # the least that `candidates` will be asked for; the rest may go early


class Runner(ABC):
    """Runs a network on letterboxed frames."""

    card: ModelCard
    backend: str
    frames_in_flight = 1  # more where `stream` is faster than one call after another
    transfer_seconds: float | None = None  # of the last call, where copies are timed apart

    def __call__(self, frame: np.ndarray) -> list[np.ndarray]:
        """RGB uint8 (height, width, 3) to the arrays that `candidates` reads.

        Unless a back end has its own `candidates`, they are float32 logits, one
        (rows, columns, channels) a head.
        """
        return self.infer(self.checked(frame))

    def stream(self, frames: Iterable[np.ndarray]) -> Generator[list[np.ndarray], None, None]:
        """Each frame's outputs, in order.

        A back end may read `frames` ahead, and in another thread, so each must be its own array.
        """
        for frame in frames:
            yield self(frame)

    def candidates(self, outputs: list[np.ndarray], conf: float, multi_label: bool) -> Detections:
        """The boxes before NMS, in the frame's pixels."""
        return decode(outputs, self.card, conf, multi_label)

    def describe(self) -> dict[str, Any]:
        """What a benchmark should record of the device, such as `gpu` and `device_memory_bytes`."""
        return {}

    def close(self) -> None:  # noqa: B027
        """Give up the device, where there is one."""

    def checked(self, frame: np.ndarray) -> np.ndarray:
        width, height = self.card.size
        if frame.shape != (height, width, 3) or frame.dtype != np.uint8:
            raise ValueError(
                f"Expected a uint8 frame of shape {(height, width, 3)}, "
                f"got {frame.dtype} {frame.shape}."
            )
        return frame

    @abstractmethod
    def infer(self, frame: np.ndarray) -> list[np.ndarray]: ...


# Each module has `open_runner(path, options)` and is imported on first use.
BACKENDS = {
    "torch": "aeroyolo.quant.runner",
    "onnxruntime": "aeroyolo.cpu.runner",
    "reference": "aeroyolo.export.reference_runner",
    "board": "aeroyolo.fpga.board.runner",
    "tensorrt": "aeroyolo.jetson.runner",
}
BOARD_OR_REFERENCE = "aeroyolo.fpga.board.choice"
BACKEND_OF_SUFFIX = {
    ".safetensors": "torch",
    ".pt": "torch",
    ".onnx": "onnxruntime",
    ".engine": "tensorrt",
    ".plan": "tensorrt",
}


def open_runner(model: PathLike, options: RunOptions, backend: str | None = None) -> Runner:
    path = Path(locate(model))
    if not path.exists():
        raise UserError(f"{path} does not exist. Give a trained model's file.")
    if options.threads is not None and options.threads < 1:
        raise UserError("The number of threads must be 1 or more.")
    runner: Runner = import_module(_module(path, backend)).open_runner(path, options)
    return runner


def _module(path: Path, backend: str | None) -> str:
    if not backend and path.is_dir():
        return BOARD_OR_REFERENCE
    backend = backend or BACKEND_OF_SUFFIX.get(path.suffix.lower())
    if backend is None:
        raise UserError(
            f"{path} cannot be run. Give a checkpoint (.safetensors or .pt), an .onnx file, "
            "an .engine or an FPGA folder."
        )
    if backend not in BACKENDS:
        raise unknown("back end", backend, BACKENDS)
    return BACKENDS[backend]
