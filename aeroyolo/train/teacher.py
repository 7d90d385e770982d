"""Teaching a network whose activation was replaced to do what it did before."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from aeroyolo.ir.graph import Layer
from aeroyolo.model.checkpoint import Checkpoint
from aeroyolo.model.network import Network, activate, folded_network
from aeroyolo.train.distil import distillation_loss

FEATURE_GAIN = 40.0
BLOCK_ENDS = ("_out", "_conv")  # of the layers' names


class Teacher:
    """Matching each block's sums mends the network far sooner than matching its heads alone."""

    def __init__(self, original: Checkpoint, device: torch.device) -> None:
        self.card, self.network = original.card, folded_network(original).to(device)

    def compare(
        self, student: Network, images: Tensor, passed: Tensor
    ) -> tuple[list[Tensor], dict[str, Tensor]]:
        """What the student's heads read, and losses that fade to leave the labels the last word."""
        errors, head_inputs = [], []

        def both(layer: Layer, inputs: Sequence[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
            ours = student.operate(layer, [x for x, _ in inputs])
            theirs = self.network.operate(layer, [x for _, x in inputs])
            if layer.is_head:
                head_inputs.append(inputs[0][0])
            elif layer.name.endswith(BLOCK_ENDS):
                spread = theirs[..., ::2, ::2].float().var(correction=0) + 1e-6
                errors.append(mse_loss(ours, theirs) / spread)
                ours, theirs = ours.clone(), theirs.clone()  # the loss keeps them from a ReLU
            return activate(layer, ours), activate(self.network.graph[layer.name], theirs)

        ours, theirs = zip(*student.graph.run((images, images), both), strict=True)
        heads = torch.stack(list(distillation_loss(ours, theirs, self.card).values())).sum()
        terms = {"heads": heads, "features": FEATURE_GAIN * torch.stack(errors).mean()}
        return head_inputs, {name: (1 - passed) * term for name, term in terms.items()}
