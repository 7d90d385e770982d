"""Post-training quantisation (PTQ) of the activations: scales of least squared error."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from aeroyolo.ir.graph import Layer
from aeroyolo.ir.integer_graph import ACTIVATION_MAX, IMAGE_SCALE
from aeroyolo.model.network import Network
from aeroyolo.quant.scales import tied_groups

# Magnitudes are binned by the top 16 bits of their float32, so no range is needed beforehand.
BINS = 0x7F80  # from here on the bits spell infinity and NaN
BIN_CENTRES = ((np.arange(BINS, dtype=np.uint32) << 16) + 0x8000).view(np.float32).astype(float)
CLIP_SHARES = np.geomspace(0.05, 1.0, 100)  # of the largest magnitude seen
LEAST_PEAK = 1e-3  # keeps the scale of a tensor that is always zero finite


@torch.no_grad()
def calibrate(network: Network, batches: Iterable[Tensor]) -> dict[str, np.float32]:
    """A scale for every tensor but the heads, from the float network's activations."""
    graph = network.graph
    histograms = {layer.name: np.zeros(BINS) for layer in graph if layer.requantises}

    def observe(layer: Layer, inputs: Sequence[Tensor]) -> Tensor:
        output = network.run_layer(layer, inputs)
        if layer.name in histograms:
            bits = output.permute(0, 2, 3, 1).flatten().view(torch.int32)
            counts = torch.bincount((bits >> 16).bitwise_and_(0x7FFF), minlength=BINS)
            histograms[layer.name] += counts[:BINS].cpu().numpy()
        return output

    for images in batches:
        graph.run(images, observe)
    scales = {}
    for group in tied_groups(graph):
        members = [histograms[name] for name in group if name in histograms]
        scale = IMAGE_SCALE if graph.input.name in group else best_scale(members)
        scales.update(dict.fromkeys(group, scale))
    return scales


def best_scale(histograms: Sequence[np.ndarray]) -> np.float32:
    """Each tensor's error counts against its own energy, so a large one cannot drown a small."""
    floor = LEAST_PEAK**2
    weights = sum(counts / (counts @ (BIN_CENTRES**2 + floor)) for counts in histograms)
    seen = np.flatnonzero(weights)
    values = BIN_CENTRES[seen]
    scales = CLIP_SHARES[:, None] * max(values[-1], LEAST_PEAK) / ACTIVATION_MAX
    rounding = np.minimum(values**2, scales**2 / 12)
    clipping = (values - ACTIVATION_MAX * scales).clip(min=0) ** 2
    return np.float32(scales[((rounding + clipping) @ np.asarray(weights)[seen]).argmin(), 0])
