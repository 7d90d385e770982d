"""The contract between a model's back end and the commands that predict, score and time."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from typing_extensions import TypedDict

from aeroyolo.errors import UserError
from aeroyolo.files import PathLike
from aeroyolo.ir.card import ModelCard, SizeLike
from aeroyolo.runtime.backends import default_runtime, find_runtime
from aeroyolo.runtime.decode import Detections, decode
from aeroyolo.runtime.starters import locate


@dataclass(frozen=True)
class RunOptions:
    size: SizeLike | None = None  # the model's own by default
    threads: int | None = None  # the library's own by default
    conf: float | None = 0.0  # None for the model's own

    def least_conf(self, card: ModelCard) -> float:
        """The least that `candidates` will be asked for; the rest may go early."""
        return card.default_conf if self.conf is None else self.conf


class DeviceFacts(TypedDict, total=False):
    """What a benchmark records of a runner's device. A back end adds its own keys in a subclass."""

    gpu: str
    device_memory_bytes: int
    precision: str  # where it says more than the card's


class Runner(ABC):
    """Runs a network on letterboxed frames."""

    card: ModelCard
    backend: str
    frames_in_flight = 1  # more where `stream` is faster than one call after another
    transfer_seconds: float | None = None  # of the last call, where copies are timed apart
    speed_caveat: str | None = None  # of a stand-in, which has a target's accuracy, not its speed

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

    def describe(self) -> DeviceFacts:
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


def open_runner(model: PathLike, options: RunOptions, backend: str | None = None) -> Runner:
    path = Path(locate(model))
    if not path.exists():
        raise UserError(f"{path} does not exist. Give a trained model's file.")
    if options.threads is not None and options.threads < 1:
        raise UserError("The number of threads must be 1 or more.")
    runtime = find_runtime(backend) if backend else default_runtime(path)
    return runtime.open_runner(path, options)
