"""The constants that turn a layer's integer sums into its output, as FINN's Requant RTL does.

The RTL computes clip((sum * multiplier + offset) >> shift) in one DSP, and derives those integers
from a float32 scale and bias. The floats are rounded here until that derivation loses nothing, so
the result is exactly clip(floor(sum * scale + bias + 1/2)), on every board.
"""

from dataclasses import dataclass

import numpy as np

from aeroyolo.errors import UserError
from aeroyolo.export.activation_table import activation_table, requantiser_levels
from aeroyolo.ir.graph import Layer
from aeroyolo.ir.integer_graph import IntegerGraph

# A DSP48E2 multiplies 27 bits by 18. A sum that fits the narrow port leaves 25 for the multiplier.
WIDE_PORT, NARROW_PORT, FULL_MULTIPLIER = 27, 18, 25
HEAD_BITS = 16
HEAD_LOGIT_LIMIT = 32.0  # a sigmoid is flat long before this
SATURATING_RATIO = 256.0  # output steps per accumulator step at which every sum but 0 saturates


@dataclass(frozen=True)
class Requantiser:
    """One conv's, add's or head's constants. Every array but `table` has one value per channel.

    With a `table`, the output that the other fields describe is the index into it.
    """

    scale: np.ndarray  # float32, for FINN
    bias: (
        np.ndarray
    )  # float32, for FINN, in output steps, with the input's and output's zero points
    multiplier: np.ndarray  # int64, as in the RTL
    offset: np.ndarray  # int64, as in the RTL: the bias and the half that rounds
    shift: np.ndarray  # int64, as in the RTL
    output_scale: np.ndarray  # float32, the real value of one output step
    sum_bits: int  # always signed: the RTL reads its input so, whatever FINN's datatype says
    output_bits: int
    signed: bool
    table: np.ndarray | None = None  # of the layer's outputs, for all its channels

    @property
    def limits(self) -> tuple[int, int]:
        if self.signed:
            return -(2 ** (self.output_bits - 1)), 2 ** (self.output_bits - 1) - 1
        return 0, 2**self.output_bits - 1

    @property
    def word_bits(self) -> int:
        """The width of one channel's constants in the RTL's memory."""
        shift_bits = max(1, int(self.shift.max() - self.shift.min()).bit_length())
        return constant_bits(self.sum_bits, shift_bits)


def constant_bits(sum_bits: int, shift_bits: int) -> int:
    return 2 * _multiplier_bits(sum_bits) + sum_bits + shift_bits


def requantisers(ints: IntegerGraph) -> dict[str, Requantiser]:
    """The requantiser of every conv, add and head, by name, once `within_dsp_limits` has run."""
    return {layer.name: requantiser(ints, layer) for layer in ints.graph if layer.rule.accumulates}


def requantiser(ints: IntegerGraph, layer: Layer) -> Requantiser:
    low, high = sum_range(ints, layer)
    step, bias_steps = ints.accumulator_scale(layer), ints.raw_sum_bias(layer)
    if layer.is_head:
        reach = np.maximum(np.abs(low + bias_steps), np.abs(high + bias_steps))
        scale = _head_ratio(np.minimum(reach, HEAD_LOGIT_LIMIT / step), bias_steps)
        output_scale, zero, signed, output_bits = step / scale, 0, True, HEAD_BITS
    else:
        output_step, zero, least, greatest = requantiser_levels(ints, layer)
        output_scale = np.full(layer.channels, output_step)
        signed, output_bits = least < 0, (greatest - least).bit_length()
        if not layer.has_weights:
            # Past these ratios the output no longer changes. An 8-bit sum times 16 bits is exact
            # in float32, so FINN's Python model breaks every tie as the RTL does.
            scale = _round_to_bits(np.clip(step / output_scale, 2.0**-10, SATURATING_RATIO), 16)
        else:
            scale = _round_to_bits(step / output_scale, NARROW_PORT - 1)
    bias = (bias_steps * scale + zero).astype(np.float32)

    needed = max(int(high.max()), -int(low.min()) - 1).bit_length() + 1
    if layer.has_weights:  # the MVAU wants room for any one product, however small they are
        _, greatest_input = ints.limits(ints.graph[layer.inputs[0]])
        needed = max(needed, ints.convs[layer.name].bits + greatest_input.bit_length())
    widths = range(max(needed, output_bits), WIDE_PORT + 1)
    sum_bits = next((n for n in widths if _rtl_accepts(scale, bias, n, output_bits)), None)
    if sum_bits is None:
        raise UserError(
            f"The FPGA's requantiser cannot hold a scale, a bias or a sum of layer {layer.name}."
        )
    shift = _multiplier_bits(sum_bits) - 2 - _exponent(scale)
    return Requantiser(
        scale=scale.astype(np.float32),
        bias=bias,
        multiplier=np.ldexp(scale, shift).astype(np.int64),
        offset=np.ldexp(bias.astype(np.float64), shift).astype(np.int64) + (1 << shift) // 2,
        shift=shift,
        output_scale=output_scale.astype(np.float32),
        sum_bits=sum_bits,
        output_bits=output_bits,
        signed=signed,
        table=activation_table(ints, layer),
    )


def sum_range(ints: IntegerGraph, layer: Layer) -> tuple[np.ndarray, np.ndarray]:
    """Per channel, the least and the greatest sum that any input can give, before the bias."""
    limits = [ints.limits(ints.graph[name]) for name in layer.inputs]
    if not layer.has_weights:
        low, high = (np.int64(sum(ends)) for ends in zip(*limits, strict=True))
        return np.full(layer.channels, low), np.full(layer.channels, high)
    rows = ints.convs[layer.name].weight.reshape(layer.channels, -1)
    positive = np.maximum(rows, 0).sum(axis=1, dtype=np.int64)
    negative = np.minimum(rows, 0).sum(axis=1, dtype=np.int64)
    least, greatest = limits[0]
    return positive * least + negative * greatest, positive * greatest + negative * least


def _head_ratio(reach: np.ndarray, bias_steps: np.ndarray) -> np.ndarray:
    """The finest power of two at which the logits fit 16 bits and the RTL takes the bias.

    Any other ratio would make FINN's float32 model round 16-bit values differently from the RTL.
    """
    largest_output = 2 ** (HEAD_BITS - 1) - 1
    largest_bias = 2 ** (WIDE_PORT - HEAD_BITS + 1) - 1
    divisor = np.maximum(reach / largest_output, np.abs(bias_steps) / largest_bias)
    return 2.0 ** -np.ceil(np.log2(np.maximum(divisor, 1)))


def _multiplier_bits(sum_bits: int) -> int:
    return FULL_MULTIPLIER if sum_bits <= NARROW_PORT else NARROW_PORT


def _exponent(values: np.ndarray) -> np.ndarray:
    """floor(log2(|values|))."""
    return np.frexp(values)[1].astype(np.int64) - 1


def _round_to_bits(values: np.ndarray, bits: int) -> np.ndarray:
    fraction, exponent = np.frexp(values)
    return np.ldexp(np.rint(np.ldexp(fraction, bits)), exponent - bits)


def _rtl_accepts(scale: np.ndarray, bias: np.ndarray, sum_bits: int, output_bits: int) -> bool:
    exponent, magnitude = _exponent(scale), np.abs(bias.astype(np.float64))
    accepted = (
        (scale > 0)
        & (exponent <= NARROW_PORT - 2)  # the shift is not negative
        & (-exponent <= sum_bits + 3 - output_bits)  # the output's bits lie inside the product
        & (magnitude < 2.0 ** (sum_bits - output_bits + 1))
        & (magnitude + 0.5 < 2.0 ** (sum_bits + 1 + exponent))  # FINN would let the offset wrap
    )
    return bool(accepted.all())
