"""Leaving the deepest layers out of most of a short run.

A small crop is only two or three of their cells across, so at first they add noise, for a fifth of
the time. Woken late they stay weak, and many of their channels die, so a longer run keeps them.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from aeroyolo.ir.graph import Layer
from aeroyolo.launch import world_size
from aeroyolo.model.network import Network
from aeroyolo.train.batches import Sampler
from aeroyolo.train.budget import Budget
from aeroyolo.train.crops import CropSampler
from aeroyolo.train.state import Position

DEEP_STRIDE = 32
LEAST_CELLS = 4  # across a crop, for the deep layers to be of use from the start
SHARE, EPOCHS = 0.7, 5  # they wake at whichever comes first
SHORT_EPOCHS, SHORT_MINUTES = 10, 15
WAKING_GAIN = 0.1


def is_deep(layer: Layer) -> bool:
    return layer.output_stride >= DEEP_STRIDE


def suits(sampler: Sampler, budget: Budget, device: torch.device) -> bool:
    if not isinstance(sampler, CropSampler) or world_size() > 1:  # DDP wants every gradient
        return False
    if budget.minutes is None:
        is_short = (budget.epochs or 0) <= SHORT_EPOCHS
    else:
        is_short = device.type == "cpu" and budget.minutes <= SHORT_MINUTES
    return is_short and sampler.side / sampler.tiles < LEAST_CELLS * DEEP_STRIDE


def lasts(position: Position) -> bool:
    return position.passed < SHARE and position.epochs < EPOCHS


def quieten(network: Network) -> None:
    """So that the rest of the network is not upset when the deep layers wake."""
    graph = network.graph
    for name in (x.inputs[0] for x in graph if x.op == "upsample"):
        if is_deep(graph[name]):
            network.convs.get_parameter(f"{name}.norm.weight").detach().fill_(WAKING_GAIN)


def head_inputs(network: Network, images: Tensor, dormant: bool) -> list[Tensor]:
    """What each head that is awake reads. Dormant layers give zeros to those that are awake."""
    kind = images.device.type
    dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else images.dtype

    def apply(layer: Layer, inputs: Sequence[Any]) -> Any:
        if dormant and (is_deep(layer) or (not layer.output_stride and inputs[0] is None)):
            return None
        if inputs[0] is None:
            shape = layer.shape((images.shape[3], images.shape[2]))
            return images.new_zeros((len(images), *shape), dtype=dtype).permute(0, 3, 1, 2)
        return inputs[0] if layer.op == "head" else network.run_layer(layer, inputs)

    return [x for x in network.graph.run(images, apply) if x is not None]
