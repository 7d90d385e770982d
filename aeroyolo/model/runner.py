"""A float checkpoint in PyTorch, behind the Runner contract."""

import numpy as np
import torch

from aeroyolo.model.checkpoint import Checkpoint
from aeroyolo.model.network import best_device, folded_network, to_input
from aeroyolo.runtime.runner import Runner, RunOptions


class TorchRunner(Runner):
    library = "PyTorch"

    def __init__(self, checkpoint: Checkpoint, options: RunOptions) -> None:
        if options.threads:
            torch.set_num_threads(options.threads)
        self.card, self.device = checkpoint.card.resized(options.size), best_device()
        self.backend = f"{self.library} ({self.device.type})"
        self.network = self.build_network(checkpoint)

    def build_network(self, checkpoint: Checkpoint) -> torch.nn.Module:
        return folded_network(checkpoint).to(self.device)

    def infer(self, frame: np.ndarray) -> list[np.ndarray]:
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):  # TF32 drops 13 bits
            heads = self.network(to_input(frame[None], self.device))
        return [head[0].permute(1, 2, 0).cpu().numpy() for head in heads]
