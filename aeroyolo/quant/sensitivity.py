"""What each layer costs at fewer weight bits."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from aeroyolo.ir.graph import WEIGHT_BITS, Layer
from aeroyolo.ir.integer_graph import weight_limit
from aeroyolo.model.checkpoint import Checkpoint
from aeroyolo.model.network import Network, best_device, folded_network, to_input
from aeroyolo.progress import track
from aeroyolo.quant.straight_through import Levels
from aeroyolo.quant.weights import weight_scales
from aeroyolo.train.allocator import keep_freed_memory
from aeroyolo.train.distil import distillation_loss


@torch.no_grad()
def measure_sensitivity(source: Checkpoint, frames: np.ndarray) -> dict[str, dict[int, float]]:
    """By layer and bits: the distance from the float network when that layer alone is rounded."""
    keep_freed_memory()
    device, graph = best_device(), source.graph
    network = folded_network(source).to(device)
    exact: dict[str, Tensor] = {}

    def keep(layer: Layer, inputs: Sequence[Tensor]) -> Tensor:
        return exact.setdefault(layer.name, network.run_layer(layer, inputs))

    heads = graph.run(to_input(frames, device), keep)
    distances: dict[str, dict[int, float]] = {}
    for layer in track(graph.convolutions, "Measuring sensitivity"):
        weight, original = (
            network.convs[layer.name].get_parameter("weight"),
            source.folded(layer)[0],
        )
        for bits in WEIGHT_BITS:
            scales = torch.tensor(weight_scales(original, bits), device=device).view(-1, 1, 1, 1)
            Levels(scales, -weight_limit(bits), weight_limit(bits)).round_(weight)
            terms = distillation_loss(_rerun(network, exact, layer), heads, source.card)
            distances.setdefault(layer.name, {})[bits] = max(0.0, sum(map(float, terms.values())))
            weight.copy_(torch.tensor(original))
    return distances


def _rerun(network: Network, exact: dict[str, Tensor], changed: Layer) -> list[Tensor]:
    """The heads, from running only what follows the changed layer."""

    def apply(layer: Layer, inputs: Sequence[Tensor]) -> Tensor:
        unchanged = all(x is exact[name] for name, x in zip(layer.inputs, inputs, strict=False))
        if unchanged and layer is not changed:
            return exact[layer.name]
        return network.run_layer(layer, inputs)

    return network.graph.run(exact[network.graph.input.name], apply)
