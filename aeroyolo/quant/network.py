"""An INT8 checkpoint as a Brevitas network, in the number format that every target shares."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import torch
from brevitas.inject.enum import ScalingImplType
from brevitas.nn import QuantConv2d, QuantIdentity
from brevitas.quant import Int8ActPerTensorFloat, Int8WeightPerChannelFloat, Uint8ActPerTensorFloat
from torch import Tensor, nn

from aeroyolo.ir.graph import Layer
from aeroyolo.ir.integer_graph import UINT8_MAX, weight_limit
from aeroyolo.model.checkpoint import Checkpoint
from aeroyolo.model.network import Network, activate, folded_conv
from aeroyolo.quant.straight_through import Levels, RoundActivation, RoundWeight

SIGNED_THRESHOLD = 128  # Brevitas divides a signed quantiser's range by this to get its scale


class QuantNetwork(Network):
    """Batch norm is folded first, so training sees the weights that will be rounded.

    Every scale is fixed. Activations are signed INT8, which after a ReLU leaves 0..127, or uint8
    with a zero point. In eval mode Brevitas's own code runs; in training mode `straight_through`
    applies the same, faster.
    """

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint.graph, partial(_quantised_conv, checkpoint))
        scales, zeros = checkpoint.activation_scales(), checkpoint.zero_points()
        names = (layer.name for layer in checkpoint.graph if layer.requantises)
        self.quantisers = nn.ModuleDict(
            {name: _quantiser(float(scales[name]), zeros.get(name)) for name in names}
        )

    def run_layer(self, layer: Layer, inputs: Sequence[Tensor]) -> Tensor:
        if not self.training:
            output = super().run_layer(layer, inputs)
            return self.quantisers[layer.name](output) if layer.requantises else output
        if layer.name in self.convs:
            conv: Any = self.convs[layer.name]
            weight = RoundWeight.apply(conv.weight, self._weight_levels[layer.name])
            output = conv._conv_forward(inputs[0], weight, conv.bias)
        else:
            output = self.operate(layer, inputs)
        if not layer.requantises:
            return output
        if layer.is_input:
            output = output.clone()  # the caller's
        elif not layer.activation_rule.is_clamp:  # which the levels' limits apply
            output = activate(layer, output)
        return RoundActivation.apply(output, *self._activation_levels[layer.name])

    @cached_property
    def _weight_levels(self) -> dict[str, Levels]:
        return {
            name: Levels.of(conv.weight_quant, conv.get_parameter("weight"))
            for name, conv in self.convs.items()
        }

    @cached_property
    def _activation_levels(self) -> dict[str, tuple[Levels, tuple[float, float]]]:
        found, example = {}, next(self.parameters()).new_zeros(1)
        for name, quantiser in self.quantisers.items():
            levels = Levels.of(quantiser.act_quant, example)
            if self.graph[name].activation_rule.never_negative:
                levels = replace(levels, least=0)
            ends = levels.least - levels.zero, levels.greatest - levels.zero
            low, high = ((levels.scale * end).item() for end in ends)
            found[name] = levels, (low, high)
        return found

    @torch.no_grad()
    def freeze(self) -> "QuantNetwork":
        """For inference only: round the weights once rather than for every frame."""
        conv: Any
        for conv in self.convs.values():
            conv.weight.copy_(conv.quant_weight().value)
            conv.weight_quant.disable_quant = True
        return self.eval().requires_grad_(False)


class _FixedZeroPoint(nn.Module):
    zero: Tensor

    def __init__(self, zero_point_init: int) -> None:
        super().__init__()
        self.register_buffer("zero", torch.tensor(float(zero_point_init)), persistent=False)

    def forward(self, x: Tensor, scale: Tensor, bit_width: Tensor) -> Tensor:
        return self.zero


def _quantiser(scale: float, zero: int | None) -> nn.Module:
    fixed: Callable[..., nn.Module] = partial(
        QuantIdentity, scaling_impl_type=ScalingImplType.CONST
    )
    if zero is None:
        return fixed(Int8ActPerTensorFloat, scaling_init=scale * SIGNED_THRESHOLD)
    shift = {"zero_point_impl": _FixedZeroPoint, "zero_point_init": zero}
    return fixed(Uint8ActPerTensorFloat, scaling_init=scale * UINT8_MAX, **shift)


def _quantised_conv(checkpoint: Checkpoint, layer: Layer) -> nn.Conv2d:
    bits = checkpoint.weight_bits(layer)
    scales = torch.tensor(checkpoint.tensors[f"{layer.name}.weight_scale"])
    kind = partial(
        QuantConv2d,
        weight_quant=Int8WeightPerChannelFloat,
        weight_bit_width=bits,
        weight_scaling_impl_type=ScalingImplType.CONST,
        weight_scaling_init=(scales * weight_limit(bits)).view(-1, 1, 1, 1),
        weight_scaling_min_val=None,
    )
    return folded_conv(checkpoint, layer, kind)
