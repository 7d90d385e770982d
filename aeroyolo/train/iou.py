"""The alpha-CIoU loss of boxes."""

import math

import torch
from torch import Tensor

EPSILON = 1e-7


def alpha_ciou(predicted: Tensor, truth: Tensor, alpha: float | Tensor) -> tuple[Tensor, Tensor]:
    """The loss and the IoU of boxes given as centre x, centre y, width and height."""
    (centre, size), (true_centre, true_size) = predicted.split(2, dim=1), truth.split(2, dim=1)
    low, high = centre - size / 2, centre + size / 2
    true_low, true_high = true_centre - true_size / 2, true_centre + true_size / 2
    overlap = _area((torch.minimum(high, true_high) - torch.maximum(low, true_low)).clamp(min=0))
    iou = overlap / (_area(size) + _area(true_size) - overlap + EPSILON)
    enclosing = torch.maximum(high, true_high) - torch.minimum(low, true_low)
    distance = (centre - true_centre).square().sum(1) / (enclosing.square().sum(1) + EPSILON)
    aspect = 4 / math.pi**2 * (_angle(true_size) - _angle(size)).square()
    weight = (aspect / (1 - iou + aspect + EPSILON)).detach()
    return 1 - iou**alpha + distance**alpha + (weight * aspect) ** alpha, iou


def _area(size: Tensor) -> Tensor:
    return size[:, 0] * size[:, 1]


def _angle(size: Tensor) -> Tensor:
    return torch.atan(size[:, 0] / (size[:, 1] + EPSILON))
