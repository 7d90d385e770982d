"""Leaving the deepest layers out of most of a short run on a CPU.

A small crop is only two or three of their cells across, so at first they add noise, and take time.
Woken late they have less time to learn, so a longer run keeps them throughout.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from aeroyolo.ir.graph import Layer
from aeroyolo.launch import world_size
from aeroyolo.model.network import Network, best_device
from aeroyolo.train import cuda_graphs
from aeroyolo.train.batches import Sampler
from aeroyolo.train.budget import Budget
from aeroyolo.train.crops import CropSampler
from aeroyolo.train.liveness import LEAST_GAIN

DEEP_STRIDE = 32
LEAST_CELLS = 4  # across a crop, for the deep layers to be of use from the start
SHARE, MOST_EPOCHS = 0.7, 5  # of the run; they wake at whichever comes first
SHORT_EPOCHS, SHORT_MINUTES = 10, 15

Apply = Callable[[Layer, Sequence[Any]], Any]


def is_deep(layer: Layer) -> bool:
    return layer.output_stride >= DEEP_STRIDE


def dormant_share(sampler: Sampler, budget: Budget) -> float:
    """Of a run from scratch. A CUDA graph and the ranks need every step to be alike."""
    if (
        not isinstance(sampler, CropSampler)
        or sampler.side / sampler.tiles >= LEAST_CELLS * DEEP_STRIDE
    ):
        return 0.0
    if cuda_graphs.can_capture(best_device()) or world_size() > 1:
        return 0.0
    if budget.epochs:
        return min(SHARE, MOST_EPOCHS / budget.epochs) if budget.epochs <= SHORT_EPOCHS else 0.0
    return SHARE if (budget.minutes or 0) <= SHORT_MINUTES else 0.0


def quieten(network: Network) -> None:
    """So that the rest of the network is not upset when the deep layers wake."""
    graph = network.graph
    for name in (layer.inputs[0] for layer in graph if layer.op == "upsample"):
        if is_deep(graph[name]) and graph[name].is_hidden_conv and graph[name].norm:
            network.convs.get_parameter(f"{name}.norm.weight").detach().fill_(LEAST_GAIN)


def without_deep_layers(
    apply: Apply, network: Network, images: Tensor, dtype: torch.dtype
) -> Apply:
    """They give zeros to the layers that are awake, and to their own heads."""

    def zeros(layer: Layer) -> Tensor:
        shape = layer.shape((images.shape[3], images.shape[2]))
        return images.new_zeros((len(images), *shape), dtype=dtype).permute(0, 3, 1, 2)

    def skipping(layer: Layer, inputs: Sequence[Any]) -> Any:
        if is_deep(layer):
            return zeros(network.graph[layer.inputs[0]]) if layer.is_head else None
        if any(x is None for x in inputs):
            return zeros(layer) if layer.output_stride else None
        return apply(layer, inputs)

    return skipping
