"""Dead channels, which are constant whatever the image: preventing them, and counting them.

Early on a deep layer passes on little but noise, and the quickest way to lower the loss is to close
its ReLUs, by shrinking its batch norm's gains and lowering its shifts. A closed ReLU gets no
gradient, so it stays closed when the layer would have had something to say.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from aeroyolo.ir.graph import Layer
from aeroyolo.ir.integer_graph import ACTIVATION_MAX
from aeroyolo.model.checkpoint import Checkpoint
from aeroyolo.model.network import Network, best_device, folded_network, to_input

LEAST_GAIN = 0.25
LOWEST_SHIFT = 1.5  # in gains below zero, where a ReLU still passes about 7% of its inputs


def keeping_alive(network: Network) -> Callable[[], None]:
    """What to do after each step. Weights from elsewhere may stay as far out as they are."""
    norms = [x for x in network.modules() if isinstance(x, torch.nn.BatchNorm2d) and x.training]
    if not norms:
        return lambda: None
    gains: list[Tensor] = [norm.weight for norm in norms]
    shifts: list[Tensor] = [norm.bias for norm in norms]
    first_gain, first_shift = torch.cat(gains).detach(), torch.cat(shifts).detach()
    sign = torch.where(first_gain < 0, -1.0, 1.0)
    least = first_gain.abs().clamp(1e-6, LEAST_GAIN)
    lowest = (first_shift / first_gain.abs().clamp(min=least)).clamp(max=-LOWEST_SHIFT)
    widths = [len(gain) for gain in gains]

    def constrain() -> None:
        size = torch.maximum(sign * torch.cat(gains), least)
        shift = torch.maximum(torch.cat(shifts), lowest * size)
        values = [*(sign * size).split(widths), *shift.split(widths)]
        torch._foreach_copy_([*gains, *shifts], values)

    return constrain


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
