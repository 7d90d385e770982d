"""The foldings with which each layer keeps up with a number of cycles per frame.

A layer's lanes are a multiple of those of the streams that it reads. A width converter takes only
widths that divide, and then never holds a stream up.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache

from aeroyolo.fpga.plan.cycle_model import layer_timing, repacking
from aeroyolo.fpga.plan.shapes import Folding, Shape

# Beside the cheapest foldings, those with up to this many times the products: a wider word of
# weights may fill its blocks better.
MOST_EXTRA_PRODUCTS = 2
LANE_CHOICES = 2
PRODUCTS_PER_DSP = 2
WHOLE_WINDOW_CHANNELS = 4


def foldings_for(shapes: Mapping[str, Shape], cycles: int) -> dict[str, list[Folding]] | None:
    """Each layer's foldings, fewest DSPs first, or None if some layer cannot be so fast."""
    foldings: dict[str, list[Folding]] = {}
    for name, shape in shapes.items():
        step = math.lcm(*(foldings[source][0].out_lanes for source in shape.layer.inputs))
        foldings[name] = _foldings(shape, step, cycles)
        if not foldings[name]:
            return None
    return foldings


def count_dsp(shape: Shape, folding: Folding) -> int:
    """As the RTL instantiates them."""
    dsp = folding.out_lanes if shape.has_requantiser else 0
    if shape.layer.depthwise:
        dsp += folding.lanes
    if shape.has_mvau:
        dsp += folding.simd * math.ceil(folding.pe / PRODUCTS_PER_DSP)
    return dsp


def _foldings(shape: Shape, step: int, cycles: int) -> list[Folding]:
    """All have the same `out_lanes`, so that a layer's choice does not bind its readers'."""
    channels = shape.output.channels
    if shape.layer.is_input:
        return _in_time(shape, [Folding(channels, channels)], cycles)
    common = math.gcd(*(tensor.channels for tensor in shape.inputs))
    lanes = [count for count in _lane_counts(common) if count % step == 0]
    if not shape.layer.has_weights:
        return _in_time(shape, [Folding(count, count) for count in lanes], cycles)[:1]
    for out_lanes in _lane_counts(channels):
        drain = channels // out_lanes  # the cycles in which a pixel leaves
        if shape.layer.is_head:
            drain = math.ceil(drain * repacking(out_lanes * shape.output.value_bytes))
        if drain * shape.output.pixels > cycles:
            continue
        if shape.has_mvau:
            found = _mvau_foldings(shape, lanes, out_lanes, drain, cycles)
        else:
            plain = [
                Folding(count, out_lanes, weight_bits=shape.weight_bits)
                for count in lanes
                if _nested(count, out_lanes) and shape.taps * channels // count >= drain
            ]
            found = _in_time(shape, plain, cycles)[:LANE_CHOICES]
        if found:
            return found
    return []


def _mvau_foldings(
    shape: Shape, lanes: Sequence[int], out_lanes: int, drain: int, cycles: int
) -> list[Folding]:
    """An MVAU that outran its requantiser would stall, and lose cycles at each restart."""
    work = shape.vector * shape.output.channels
    pairs = sorted(
        (pe * simd, pe, simd)
        for pe in _divisors(shape.output.channels)
        for simd in _divisors(shape.vector)
        if shape.products <= cycles * pe * simd and work >= drain * pe * simd
        if _nested(pe, out_lanes)
    )
    found: list[Folding] = []
    widest = math.inf
    for products, pe, simd in pairs:
        if products > widest:
            break
        folding = Folding(simd, out_lanes, pe, simd, weight_bits=shape.weight_bits)
        found += _in_time(shape, list(_feeds(shape, folding, lanes)), cycles)[:LANE_CHOICES]
        if found:
            widest = min(widest, MOST_EXTRA_PRODUCTS * products)
    return sorted(found, key=lambda folding: count_dsp(shape, folding))


def _feeds(shape: Shape, folding: Folding, lanes: Sequence[int]) -> Iterator[Folding]:
    """The ways to bring the MVAU its inputs, narrowest first."""
    if not shape.has_window:
        if folding.simd in lanes:
            yield folding
        return
    for count in sorted(lanes):
        if _nested(count, folding.simd):
            yield replace(folding, lanes=count)
    # Or the stem would hold everything up.
    if shape.inputs[0].channels <= WHOLE_WINDOW_CHANNELS and shape.taps > 1:
        yield replace(folding, lanes=shape.inputs[0].channels, whole_window=True)


def _in_time(shape: Shape, foldings: Sequence[Folding], cycles: int) -> list[Folding]:
    return [folding for folding in foldings if layer_timing(shape, folding).period(shape) <= cycles]


def _nested(first: int, second: int) -> bool:
    """One width divides the other, so that a converter between them loses no cycles."""
    return first % second == 0 or second % first == 0


def _lane_counts(channels: int) -> list[int]:
    """Powers of two first, as they divide the most other widths."""
    return sorted(_divisors(channels), key=lambda count: count.bit_count() > 1)


@cache
def _divisors(number: int) -> tuple[int, ...]:
    return tuple(n for n in range(1, number + 1) if number % n == 0)
