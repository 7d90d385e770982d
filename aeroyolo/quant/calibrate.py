"""Post-training quantisation (PTQ) of the activations: the ranges that move the detections least.

Each value's squared error is weighted by how much the distance from the float network depends on
it (the diagonal of the Fisher information). Plain squared error would suit the background, and
clip the few large values that objects cause.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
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
SYMMETRIC_SHARE = 0.3  # of TensorRT's errors, which are larger, so that both forms count

Format = tuple[np.float32, int | None]  # a scale, and any zero point


@dataclass
class Histogram:
    """Of tensors that share a scale. Each value counts by the distance's random gradient at it."""

    squares: np.ndarray = field(default_factory=lambda: np.zeros(BINS))
    # For each pass, the bins in use and their gradients' sums, which show errors that add up.
    sums: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list)

    def add(self, tensors: Sequence[Tensor], gradients: Sequence[Tensor]) -> None:
        total = np.zeros(BINS, np.float32)
        for pair in zip(tensors, gradients, strict=True):
            values, slopes = (x.detach().permute(0, 2, 3, 1).flatten() for x in pair)
            bins = (values.view(torch.int32) >> 16).bitwise_and_(BINS - 1)
            total += torch.bincount(bins, slopes, BINS).cpu().numpy()
            squares = slopes.square().add_(LEAST_WEIGHT)
            self.squares += torch.bincount(bins, squares, BINS).cpu().numpy()
        used = np.flatnonzero(total).astype(np.uint16)
        self.sums.append((used, total[used]))

    def sums_in(self, bins: np.ndarray) -> np.ndarray:
        """(bins, passes)."""
        sums = np.zeros((BINS, len(self.sums)), np.float32)
        for number, (used, own) in enumerate(self.sums):
            sums[used, number] = own
        return sums[bins]


class Histograms:
    def __init__(self, graph: Graph, card: ModelCard, seed: int) -> None:
        self._graph, self._card = graph, card
        self._generator = torch.Generator().manual_seed(seed)
        groups = [(group, Histogram()) for group in tied_groups(graph)]
        self._image = next(group for group, _ in groups if graph.input.name in group)
        self._groups = [entry for entry in groups if entry[0] is not self._image]

    def add(self, tensors: dict[str, Tensor], heads: Sequence[Tensor]) -> None:
        """From one pass of the float network, with gradients."""
        rounded = {x.name: tensors[x.name] for x in self._graph if x.requantises and not x.is_input}
        found = torch.autograd.grad(
            heads, list(rounded.values()), self._probe(heads), materialize_grads=True
        )
        gradients = dict(zip(rounded, found, strict=True))
        for group, histogram in self._groups:
            names = [name for name in group if name in rounded]
            histogram.add([rounded[x] for x in names], [gradients[x] for x in names])

    def _probe(self, heads: Sequence[Tensor]) -> list[Tensor]:
        """For each logit, the root of the distance's second derivative, with a random sign."""
        exact = [head.detach() for head in heads]
        coins = (torch.randint(2, head.shape, generator=self._generator) for head in heads)
        signs = [2 * coin.to(head) - 1 for coin, head in zip(coins, exact, strict=True)]
        moved = [(x + NUDGE * sign).requires_grad_() for x, sign in zip(exact, signs, strict=True)]
        distance = torch.stack(list(distillation_loss(moved, exact, self._card).values())).sum()
        slopes = torch.autograd.grad(distance, moved)
        return [(x.abs() / NUDGE).sqrt() * sign for x, sign in zip(slopes, signs, strict=True)]

    def formats(self) -> dict[str, Format]:
        """For every tensor but the heads."""
        chosen: dict[str, Format] = dict.fromkeys(self._image, (IMAGE_SCALE, None))
        for group, histogram in self._groups:
            best = best_format(histogram, has_zero_point(self._graph, group))
            chosen.update(dict.fromkeys(group, best))
        return chosen


def best_format(histogram: Histogram, with_zero_point: bool) -> Format:
    """A range with a zero point must also serve TensorRT, which rounds it without one."""
    bins = np.flatnonzero((histogram.squares > 0) & np.isfinite(BIN_CENTRES))
    top, bottom = BIN_CENTRES[bins].max(initial=LEAST_PEAK), -BIN_CENTRES[bins].min(initial=0)
    bins = bins[np.abs(BIN_CENTRES[bins]) > 1e-4 * max(top, bottom)]
    values, squares, sums = BIN_CENTRES[bins], histogram.squares[bins], histogram.sums_in(bins)

    def error(scales: np.ndarray, zeros: np.ndarray | int) -> np.ndarray:
        """As if each value's were independent, or as they were found to add up if that is more."""
        steps = values / scales[:, None].astype(np.float32)
        least = -np.reshape(zeros, (-1, 1)).astype(np.float32)
        kept = steps.clip(least, least + UINT8_MAX)
        is_resolved = np.abs(kept) < RESOLVED_STEPS
        known = np.where(is_resolved, np.rint(kept), kept) - steps
        apart, together = known**2 @ squares, np.square(known @ sums).sum(axis=1)
        return (np.maximum(apart, together) + ~is_resolved @ squares / 12) * scales**2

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
