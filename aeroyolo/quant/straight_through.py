"""Brevitas's quantisers as a few in-place passes, with straight-through gradients, for QAT.

Brevitas builds each result from a dozen new tensors, and keeps several for the gradient. With
fixed scales the same values, bit for bit, take four passes forward and one back.
"""

from dataclasses import dataclass
from typing import Any

import torch
from brevitas.function.ops import max_int, min_int
from torch import Tensor


@dataclass(frozen=True)
class Levels:
    """What a quantiser can give: the integers `least` to `greatest`, less `zero`, by `scale`."""

    scale: Tensor
    least: int
    greatest: int
    zero: int = 0

    @classmethod
    def of(cls, proxy: Any, example: Tensor) -> "Levels":
        """Asked of a Brevitas quantiser."""
        tensor = proxy(example)
        form = proxy.is_signed, proxy.is_narrow_range, tensor.bit_width
        limits = int(min_int(*form)), int(max_int(*form))
        return cls(tensor.scale.detach(), *limits, int(tensor.zero_point))

    def round_(self, x: Tensor) -> Tensor:
        x.div_(self.scale)
        (x.add_(self.zero) if self.zero else x).round_().clamp_(self.least, self.greatest)
        return (x.sub_(self.zero) if self.zero else x).mul_(self.scale)


class RoundWeight(torch.autograd.Function):
    """The gradient passes straight through."""

    @staticmethod
    def forward(context: Any, weight: Tensor, levels: Levels) -> Tensor:
        return levels.round_(weight.clone())

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient, None


class RoundActivation(torch.autograd.Function):
    """In place. The gradient passes where the result lies strictly between `ends`."""

    @staticmethod
    def forward(context: Any, x: Tensor, levels: Levels, ends: tuple[float, float]) -> Tensor:
        context.mark_dirty(x)
        context.save_for_backward(levels.round_(x))
        context.ends = ends
        return x

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        passed = torch.ops.aten.hardtanh_backward(gradient, *context.saved_tensors, *context.ends)
        return passed, None, None
