"""An INT8 checkpoint, fake-quantised in Brevitas, behind the Runner contract."""

import torch

from aeroyolo.model.checkpoint import Checkpoint
from aeroyolo.model.runner import TorchRunner
from aeroyolo.quant.network import QuantNetwork


class BrevitasRunner(TorchRunner):
    library = "Brevitas"
    speed_caveat = "Brevitas imitates INT8 in float: export the model to time real INT8."

    def build_network(self, checkpoint: Checkpoint) -> torch.nn.Module:
        return QuantNetwork(checkpoint).to(self.device).freeze()
