"""Post-training quantisation (PTQ) of the activations: the ranges that move the detections least.

Each value's squared error is weighted by how much the distance from the float network depends on
it (the diagonal of the Fisher information). Plain squared error would suit the background, and
clip the few large values that objects cause.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
import torch
from torch import Tensor

from aeroyolo.ir.card import ModelCard
from aeroyolo.ir.graph import Graph
from aeroyolo.ir.integer_graph import ACTIVATION_MAX, IMAGE_SCALE, UINT8_MAX, symmetric_scale
from aeroyolo.quant.scales import has_zero_point, tied_groups
from aeroyolo.train.distil import distillation_loss

# Values are binned by the top 16 bits of their float32, so no range is needed beforehand.
BINS = 2**16
BIN_CENTRES = ((np.arange(BINS, dtype=np.uint32) << 16) + 0x8000).view(np.float32)
TOP_SHARES = np.geomspace(1.2, 0.1, 64)  # of the largest value seen
BOTTOM_SHARES = (1.0, 0.6)
LEAST_PEAK = 1e-3  # keeps the scale of a tensor that is always zero finite
LEAST_WEIGHT = 1e-20  # where no detection depends on a tensor, its values count alike
NUDGE = 0.05  # of the logits, to find the distance's curvature
RESOLVED_STEPS = 8  # from zero; further out a bin is too wide to tell a value's rounding error
SYMMETRIC_SHARE = 0.3  # TensorRT's errors are about three times as large, so both forms count alike


class Histograms:
    """Of each tensor that is rounded: the total weight of its values in each bin."""

    def __init__(self, graph: Graph, card: ModelCard, seed: int) -> None:
        self._graph, self._card = graph, card
        self._generator = torch.Generator().manual_seed(seed)
        self._weights = {x.name: np.zeros(BINS) for x in graph if x.requantises and not x.is_input}

    def add(self, tensors: dict[str, Tensor], heads: Sequence[Tensor]) -> None:
        """From one pass of the float network, with gradients."""
        outputs = [tensors[name] for name in self._weights]
        gradients = torch.autograd.grad(heads, outputs, self._probe(heads), materialize_grads=True)
        for total, output, gradient in zip(self._weights.values(), outputs, gradients, strict=True):
            values, weights = (x.detach().permute(0, 2, 3, 1).flatten() for x in (output, gradient))
            bins = (values.view(torch.int32) >> 16).bitwise_and_(BINS - 1)
            total += torch.bincount(bins, weights.square().add_(LEAST_WEIGHT), BINS).cpu().numpy()

    def _probe(self, heads: Sequence[Tensor]) -> list[Tensor]:
        """For each logit, the root of the distance's second derivative, with a random sign."""
        exact = [head.detach() for head in heads]
        coins = (torch.randint(2, head.shape, generator=self._generator) for head in heads)
        signs = [2 * coin.to(head) - 1 for coin, head in zip(coins, exact, strict=True)]
        moved = [(x + NUDGE * sign).requires_grad_() for x, sign in zip(exact, signs, strict=True)]
        distance = torch.stack(list(distillation_loss(moved, exact, self._card).values())).sum()
        slopes = torch.autograd.grad(distance, moved)
        return [(x.abs() / NUDGE).sqrt() * sign for x, sign in zip(slopes, signs, strict=True)]

    def formats(self) -> dict[str, tuple[np.float32, int | None]]:
        """A scale, and any zero point, for every tensor but the heads."""
        graph, chosen = self._graph, {}
        for group in tied_groups(graph):
            best: tuple[np.float32, int | None] = IMAGE_SCALE, None
            if graph.input.name not in group:
                weights = np.sum([self._weights[x] for x in group if x in self._weights], axis=0)
                best = best_format(weights, has_zero_point(graph, group))
            chosen.update(dict.fromkeys(group, best))
        return chosen


def best_format(histogram: np.ndarray, with_zero_point: bool) -> tuple[np.float32, int | None]:
    """A range with a zero point must also serve TensorRT, which rounds it without one."""
    seen = np.flatnonzero((histogram > 0) & np.isfinite(BIN_CENTRES))
    values = BIN_CENTRES[seen]
    top, bottom = values.max(initial=LEAST_PEAK), -values.min(initial=0)
    matters = np.abs(values) > 1e-4 * max(top, bottom)
    values, weights = values[matters], histogram[seen[matters]]

    def error(scales: np.ndarray, zeros: np.ndarray | int) -> np.ndarray:
        steps = values / scales[:, None].astype(np.float32)
        least = -np.reshape(zeros, (-1, 1)).astype(np.float32)
        kept = steps.clip(least, least + UINT8_MAX)
        rounding = np.where(np.abs(kept) < RESOLVED_STEPS, (np.rint(kept) - kept) ** 2, 1 / 12)
        return (rounding + (kept - steps) ** 2) @ weights * scales**2

    if not with_zero_point:
        scales = TOP_SHARES * max(top, bottom) / ACTIVATION_MAX
        return np.float32(scales[error(scales, ACTIVATION_MAX + 1).argmin()]), None
    tops, bottoms = np.transpose(
        list(product(TOP_SHARES * top, np.multiply(BOTTOM_SHARES, bottom)))
    )
    scales = np.tile((tops + bottoms) / UINT8_MAX, 2)
    below = bottoms / scales[: len(bottoms)]
    zeros = np.concatenate([np.ceil(below), np.floor(below)]).clip(max=UINT8_MAX)
    symmetric = error(symmetric_scale(scales, zeros), ACTIVATION_MAX + 1)
    best = (error(scales, zeros) + SYMMETRIC_SHARE * symmetric).argmin()
    return np.float32(scales[best]), int(zeros[best])
