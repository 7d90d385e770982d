"""Weight transfer: preparing weights that are taken over, without changing what they compute."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from aeroyolo.errors import UserError
from aeroyolo.ir.graph import NORM_PARTS, Layer
from aeroyolo.model.checkpoint import NORM_EPSILON
from aeroyolo.model.network import Network, activate, best_device, folded_network, to_input
from aeroyolo.model.start import Start, row_of, take_over

TRAINED_WEIGHT_RMS = 0.1  # roughly, of a network trained here


@torch.no_grad()
def with_measured_norms(start: Start, frames: Iterable[np.ndarray]) -> Start:
    """For weights lifted from INT8: batch norms that in training undo their own normalising."""
    assert start.source is not None
    device, moments = best_device(), defaultdict(list)
    network = folded_network(start.source).to(device)

    def observe(layer: Layer, inputs: Sequence[Tensor]) -> Tensor:
        output = network.operate(layer, inputs)
        if layer.is_hidden_conv and layer.norm:
            moments[layer.name].append(torch.stack(torch.var_mean(output, (0, 2, 3))).cpu().numpy())
        return activate(layer, output)

    for batch in frames:
        network.graph.run(to_input(batch, device), observe)
    tensors = dict(start.source.tensors)
    for name, rows in moments.items():
        (variances, means), gain = np.stack(rows, axis=1), network.graph[name].gain
        mean, variance = means.mean(0) / gain, (variances.mean(0) + means.var(0)) / gain**2
        before_bias = mean - tensors[f"{name}.norm.bias"]
        parts = np.sqrt(variance + NORM_EPSILON), mean, before_bias, variance
        tensors.update(zip((f"{name}.{part}" for part in NORM_PARTS), parts, strict=True))
    return take_over(start, replace(start.source, tensors=tensors))


def with_standard_magnitudes(start: Start) -> Start:
    """Muon's step is absolute, so one rate suits weights from anywhere only if they are alike."""
    tensors = dict(start.tensors)
    for name in (name for name in start.twins if start.graph[name].norm):
        names = [f"{name}.{part}" for part in ("weight", *NORM_PARTS)]
        weight, gamma, beta, mean, variance = (tensors[key] for key in names)
        rms = np.sqrt(np.square(weight).mean(axis=(1, 2, 3)))
        factor = TRAINED_WEIGHT_RMS / rms.clip(min=0.1 * np.median(rms) + 1e-6)
        gamma = gamma * np.sqrt((variance + NORM_EPSILON / factor**2) / (variance + NORM_EPSILON))
        parts = (
            weight * factor[:, None, None, None],
            gamma,
            beta,
            mean * factor,
            variance * factor**2,
        )
        tensors.update(zip(names, parts, strict=True))
    return replace(start, tensors=tensors)


def freeze(network: Network, start: Start, blocks: int) -> None:
    """The first blocks keep their weights and their batch norms' statistics."""
    rows = {name: row for name in network.convs if (row := row_of(name)) is not None}
    if blocks > max(rows.values(), default=-1) + 1:
        raise UserError(f"{start.card.network} has fewer blocks than the {blocks} to freeze.")
    for name in (name for name, row in rows.items() if row < blocks):
        if name not in start.twins:
            raise UserError(
                f"{name} has no trained weights to freeze. Give --weights, or freeze fewer blocks."
            )
        network.convs[name].eval().requires_grad_(False)
