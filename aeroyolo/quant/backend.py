"""The back end of checkpoints: a float one runs in PyTorch, and an INT8 one in Brevitas."""

from pathlib import Path

from aeroyolo.extras import require
from aeroyolo.model.load import READERS, load_checkpoint
from aeroyolo.runtime.backends import Runtime
from aeroyolo.runtime.runner import Runner, RunOptions


class Torch(Runtime):
    runs = tuple(READERS)

    def open_runner(self, path: Path, options: RunOptions) -> Runner:
        checkpoint = load_checkpoint(path)
        require("train")
        if checkpoint.card.precision == "int8":
            from aeroyolo.quant.runner import BrevitasRunner

            return BrevitasRunner(checkpoint, options)
        from aeroyolo.model.runner import TorchRunner

        return TorchRunner(checkpoint, options)
