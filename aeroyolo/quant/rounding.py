"""Rounding a layer's weights so that its sums change least on the inputs that it really gets.

The weights are rounded one input at a time, and those still unrounded make up for the error
(GPTQ). The bias then takes up the mean of what is left (bias correction).
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from aeroyolo.ir.graph import Layer
from aeroyolo.ir.integer_graph import weight_limit

MOST_INPUTS = 576  # that make up for each other, which bounds the time and memory of wide layers
WINDOWS_AN_IMAGE = 128
DAMPING = 0.01  # of the mean variance, added to each input's


class InputMoments:
    """The means and covariances of what a convolution's windows hold, in blocks of channels."""

    def __init__(self, layer: Layer, source: Layer, seed: int) -> None:
        self._layer, self._rng = layer, np.random.default_rng(seed)
        fitting = 1 if layer.depthwise else max(1, MOST_INPUTS // layer.kernel**2)
        channels = next(n for n in range(fitting, 0, -1) if source.channels % n == 0)
        self._blocks, self._count = source.channels // channels, 0
        self._sums = self._products = torch.zeros(())

    def add(self, images: Tensor) -> None:
        """A batch of the layer's input."""
        layer = self._layer
        view = pad(images, [layer.padding] * 4) if layer.padding else images
        for axis in (2, 3):
            view = view.unfold(axis, layer.span, layer.stride)
        view = view[..., :: layer.dilation, :: layer.dilation].permute(0, 2, 3, 1, 4, 5)
        cells = self._rng.permutation(view.shape[:3].numel())[: WINDOWS_AN_IMAGE * len(images)]
        windows = view[np.unravel_index(cells, view.shape[:3])]
        windows = windows.reshape(len(cells), self._blocks, -1).transpose(0, 1)
        self._count += len(cells)
        self._sums = self._sums + windows.sum(1)
        self._products = torch.baddbmm(self._products.to(images), windows.mT, windows)

    def compensated(
        self, weight: np.ndarray, bias: np.ndarray, scales: np.ndarray, bits: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Weights whose nearest levels are the best found, and the bias that goes with them."""
        mean = self._sums.cpu().double() / self._count
        covariance = self._products.cpu().double() / self._count - mean[..., None] * mean[:, None]
        # (blocks, inputs, filters); a depthwise layer's block has one filter of its own.
        shape = 1 if self._layer.depthwise else len(weight), *mean.shape
        steps = (weight / scales[:, None, None, None]).reshape(shape).transpose(1, 2, 0)
        limit = weight_limit(bits)
        moved = _with_errors_fed_forward(steps, _damped(covariance, mean), limit)
        moved = moved.transpose(2, 0, 1).reshape(weight.shape) * scales[:, None, None, None]
        levels = np.rint(moved / scales[:, None, None, None]).clip(-limit, limit)
        errors = (levels * scales[:, None, None, None] - weight).reshape(shape)
        shift = (errors * mean.numpy()).reshape(len(weight), -1).sum(axis=1)
        return moved, (bias - shift).astype(np.float32)


def _damped(covariance: Tensor, mean: Tensor) -> Tensor:
    """Safely invertible, even where an input is constant and its variance is rounding error."""
    variances = covariance.diagonal(dim1=1, dim2=2)
    floor = DAMPING * variances.mean(1).abs() + 1e-5 * mean.square().sum(1) + 1e-12
    variances += floor[:, None]
    return covariance


def _with_errors_fed_forward(steps: np.ndarray, covariance: Tensor, limit: int) -> np.ndarray:
    """Each weight as it stands when its turn comes. Inputs that vary most go first."""
    order = covariance.diagonal(dim1=1, dim2=2).argsort(stable=True)  # the last goes first
    ordered = covariance.take_along_dim(order[..., None], 1).take_along_dim(order[:, None], 2)
    factor = torch.linalg.cholesky(ordered)
    feedback = (factor / factor.diagonal(dim1=1, dim2=2)[:, None]).mT.float().contiguous().numpy()
    places = order.numpy()[..., None]
    exact = np.take_along_axis(steps, places, axis=1)
    moved, errors = exact.copy(), np.zeros_like(exact)
    for turn in reversed(range(exact.shape[1])):
        own, earlier = slice(turn, turn + 1), slice(turn + 1, None)
        moved[:, own] += feedback[:, own, earlier] @ errors[:, earlier]
        errors[:, own] = exact[:, own] - np.rint(moved[:, own]).clip(-limit, limit)
    return np.take_along_axis(moved, places.argsort(axis=1), axis=1)
