"""How many of each layer's channels are dead: constant, whatever the image."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from aeroyolo.ir.graph import Layer
from aeroyolo.ir.integer_graph import ACTIVATION_MAX
from aeroyolo.model.checkpoint import Checkpoint
from aeroyolo.model.network import best_device, folded_network, to_input


@torch.no_grad()
def constant_shares(checkpoint: Checkpoint, batches: Iterable[np.ndarray]) -> dict[str, float]:
    """By layer, the share of channels that vary by no more than half an INT8 step."""
    device = best_device()
    network = folded_network(checkpoint).to(device)
    ranges: dict[str, list[Tensor]] = {layer.name: [] for layer in checkpoint.graph}

    def observe(layer: Layer, inputs: Sequence[Tensor]) -> Tensor:
        output = network.run_layer(layer, inputs)
        ranges[layer.name] += [output.amin((0, 2, 3)), output.amax((0, 2, 3))]
        return output

    for frames in batches:
        network.graph.run(to_input(frames, device), observe)
    shares = {}
    for name, ends in ranges.items():
        low, high = torch.stack(ends).aminmax(dim=0)
        step = torch.maximum(high, -low).max() / ACTIVATION_MAX
        shares[name] = (high - low <= step / 2).float().mean().item()
    return shares
