"""The blocks that widen the receptive field at the end of the backbone."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from aeroyolo.ir.graph import Layer
from aeroyolo.model.blocks import Block
from aeroyolo.model.scope import Scope


def pooled(scope: Scope, x: Layer, kernels: Sequence[int] = (5, 9, 13)) -> Layer:
    """The input beside its max-pools. They are chained: 5 and then 5 again equals 9."""
    levels = [x]
    for index, (reached, wanted) in enumerate(itertools.pairwise((1, *kernels))):
        kernel = wanted - reached + 1
        levels.append(
            scope.emit(f"pool{index}", "pool", [levels[-1]], kernel=kernel, padding=kernel // 2)
        )
    return scope.concat(levels)


def sppf(scope: Scope, x: Layer, channels: int, repeats: int) -> Layer:
    """Also stands for SPP, which computes the same function with the same weights."""
    return scope.conv("out", pooled(scope, scope.conv("reduce", x, x.channels // 2)), channels)


def simsppf(scope: Scope, x: Layer, channels: int, repeats: int) -> Layer:
    return sppf(replace(scope, activation="relu"), x, channels, repeats)


def ghost(scope: Scope, x: Layer, channels: int, kernel: int = 1, stride: int = 1) -> Layer:
    y = scope.conv("conv", x, channels // 2, kernel, stride=stride)
    return scope.concat([y, scope.depthwise("ghost", y, 5)])


def _ghost(scope: Scope, name: str, x: Layer, channels: int, kernel: int) -> Layer:
    return ghost(scope.within(name), x, channels, kernel)


def sppcspc(
    scope: Scope, x: Layer, channels: int, repeats: int, unit: Callable[..., Layer] = _ghost
) -> Layer:
    y = x
    for name, kernel in (("pre1", 1), ("pre2", 3), ("pre3", 1)):
        y = unit(scope, name, y, channels, kernel)
    y = unit(scope, "post1", pooled(scope.within("spp"), y), channels, 1)
    paths = [unit(scope, "post2", y, channels, 3), unit(scope, "bypass", x, channels, 1)]
    return unit(scope, "out", scope.concat(paths), channels, 1)


def aspp(scope: Scope, x: Layer, channels: int, repeats: int) -> Layer:
    plain = partial(scope.conv, activation="none", norm=False)
    whole = plain("whole", scope.emit("mean", "mean", [x]), channels)
    branches = [whole, plain("d1", x, channels)]
    branches += [plain(f"d{d}", x, channels, 3, dilation=d) for d in (6, 12, 18)]
    return plain("out", scope.concat(branches), channels)


def rfb(scope: Scope, x: Layer, channels: int, repeats: int) -> Layer:
    inner, branches = x.channels // 8, []
    for dilation, widths in ((2, [2 * inner]), (3, [2 * inner]), (5, [3 * inner // 2, 2 * inner])):
        own = scope.within(f"d{dilation}")
        y = own.conv("open", x, inner, activation="none")
        for index, width in enumerate(widths):
            y = own.conv(f"conv{index}", y, width, 3, activation="relu")
        branches.append(own.conv("dilated", y, 2 * inner, 3, dilation=dilation, activation="none"))
    return _fuse(scope, branches, x, channels, gain=0.1)


def espp(scope: Scope, x: Layer, channels: int, repeats: int) -> Layer:
    relu = partial(scope.conv, channels=channels // 8, activation="relu")
    taps = [relu("t1", x), relu("t2", x, kernel=3)]
    for name in ("t3", "t4"):
        taps.append(relu(name, taps[-1], kernel=3))
    branches = [
        scope.conv(f"d{dilation}", tap, channels // 4, 3, dilation=dilation, activation="none")
        for tap, dilation in zip(taps, (1, 3, 5, 7), strict=True)
    ]
    return _fuse(scope, branches, taps[0], channels, gain=0.8)


def _fuse(scope: Scope, branches: list[Layer], short: Layer, channels: int, gain: float) -> Layer:
    fused = scope.conv("fuse", scope.concat(branches), channels, activation="none", gain=gain)
    skip = scope.conv("skip", short, channels, activation="none")
    return scope.emit("add", "add", [fused, skip], activation="relu")


PYRAMIDS: dict[str, Block] = {
    "spp": sppf,
    "sppf": sppf,
    "simsppf": simsppf,
    "sppcspc": sppcspc,
    "sppcspc-conv": partial(sppcspc, unit=Scope.conv),
    "aspp": aspp,
    "rfb": rfb,
    "espp": espp,
}
