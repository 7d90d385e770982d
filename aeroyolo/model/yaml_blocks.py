"""The modules that a network's YAML file may name, with their arguments in the file's order.

Each maps a scope, its input and its arguments to its last layer. The layers are
those that `pt_import.py` makes of the same module, so that its weights can be taken over.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from aeroyolo.ir.graph import Layer
from aeroyolo.model import blocks
from aeroyolo.model.blocks import bottlenecks, c3sfn, residual, vb
from aeroyolo.model.importing import Lacking, require_plain_window
from aeroyolo.model.pyramids import PYRAMIDS, ghost, pooled
from aeroyolo.model.scope import Scope

YamlBlock = Callable[..., Layer]


def conv(
    scope: Scope,
    x: Layer,
    channels: int,
    kernel: int = 1,
    stride: int = 1,
    padding: int | None = None,
    groups: int = 1,
    dilation: int = 1,
    activated: bool = True,
) -> Layer:
    padding = (dilation * (kernel - 1) + 1) // 2 if padding is None else padding
    require_plain_window(kernel, stride, padding, dilation)
    if not groups == channels == x.channels:
        _require_ungrouped(groups)
    fields: dict[str, Any] = {"stride": stride, "padding": padding, "dilation": dilation}
    fields |= {} if activated else {"activation": "none"}
    return scope.conv("conv", x, channels, kernel, depthwise=groups > 1, **fields)


def depthwise(
    scope: Scope,
    x: Layer,
    channels: int,
    kernel: int = 1,
    stride: int = 1,
    dilation: int = 1,
    activated: bool = True,
) -> Layer:
    if channels != x.channels:
        raise Lacking(f"a DWConv from {x.channels} channels to {channels}")
    return conv(scope, x, channels, kernel, stride, None, channels, dilation, activated)


def focus(scope: Scope, x: Layer, channels: int, kernel: int = 1) -> Layer:
    return conv(scope, x, channels, 2 * kernel, 2, 2 * (kernel // 2))


def ghost_bottleneck(
    scope: Scope, x: Layer, channels: int, kernel: int = 3, stride: int = 1
) -> Layer:
    main, skip = scope.within("main"), scope.within("skip")
    y, shortcut = ghost(main.within("b0"), x, channels // 2), x
    if stride == 2:
        y = depthwise(main.within("b1"), y, y.channels, kernel, stride, activated=False)
    y = ghost(replace(main.within("b2"), activation="none"), y, channels)
    if stride == 2:
        shortcut = depthwise(skip.within("b0"), x, x.channels, kernel, stride, activated=False)
        shortcut = conv(skip.within("b1"), shortcut, channels, activated=False)
    return scope.emit("add", "add", [y, shortcut])


def bottleneck(
    scope: Scope, x: Layer, channels: int, shortcut: bool = True, *, first_kernel: int = 1
) -> Layer:
    y = scope.conv("conv3", scope.conv("conv1", x, channels // 2, first_kernel), channels, 3)
    return scope.emit("add", "add", [x, y]) if shortcut and x.channels == channels else y


def spp(scope: Scope, x: Layer, channels: int, kernels: Sequence[int] = (5, 9, 13)) -> Layer:
    if any(kernel % 2 == 0 for kernel in kernels) or list(kernels) != sorted(kernels):
        raise Lacking("an SPP whose pools are not odd and rising in size")
    y = pooled(scope, scope.conv("reduce", x, x.channels // 2), kernels)
    return scope.conv("out", y, channels)


def sppf(scope: Scope, x: Layer, channels: int, kernel: int = 5) -> Layer:
    return spp(scope, x, channels, [times * (kernel - 1) + 1 for times in (1, 2, 3)])


def simsppf(scope: Scope, x: Layer, channels: int, kernel: int = 5) -> Layer:
    return sppf(replace(scope, activation="relu"), x, channels, kernel)


def c3(
    scope: Scope,
    x: Layer,
    channels: int,
    repeats: int,
    shortcut: bool = True,
    groups: int = 1,
    expansion: float = 0.5,
) -> Layer:
    _require_ungrouped(groups)
    return blocks.c3(scope, x, channels, repeats, shortcut, expansion)


def c3_ghost(scope: Scope, x: Layer, channels: int, repeats: int, shortcut: bool = True) -> Layer:
    """Its bottlenecks have their shortcuts whatever the file says."""
    y = scope.conv("main", x, channels // 2)
    for index in range(repeats):
        y = ghost_bottleneck(scope.within(f"b{index}"), y, y.channels)
    return scope.conv("out", scope.concat([y, scope.conv("bypass", x, y.channels)]), channels)


def csp(scope: Scope, x: Layer, channels: int, repeats: int, shortcut: bool = True) -> Layer:
    y = bottlenecks(scope, scope.conv("main", x, channels // 2), repeats, shortcut)
    paths = [scope.conv(name, z, y.channels) for name, z in (("end", y), ("bypass", x))]
    return scope.conv("out", scope.concat(paths), channels)


def c2(scope: Scope, x: Layer, channels: int, repeats: int, shortcut: bool = True) -> Layer:
    main, bypass = (scope.conv(name, x, channels // 2) for name in ("main", "bypass"))
    main = bottlenecks(scope, main, repeats, shortcut, first_kernel=3)
    return scope.conv("out", scope.concat([main, bypass]), channels)


def c2f(
    scope: Scope,
    x: Layer,
    channels: int,
    repeats: int,
    shortcut: bool = False,
    groups: int = 1,
    expansion: float = 0.5,
) -> Layer:
    _require_ungrouped(groups)
    chain = [scope.conv(name, x, int(channels * expansion)) for name in ("bypass", "main")]
    for index in range(repeats):
        chain.append(residual(scope.within(f"b{index}"), chain[-1], shortcut, first_kernel=3))
    return scope.conv("out", scope.concat(chain), channels)


def _plain(block: blocks.Block) -> YamlBlock:
    """One of ours that has no argument, and nothing inside it to repeat."""

    def build(scope: Scope, x: Layer, channels: int) -> Layer:
        return block(scope, x, channels, 1)

    return build


def _require_ungrouped(groups: int) -> None:
    if groups != 1:
        raise Lacking(f"a convolution of {groups} groups")


# A block with a parameter `repeats` repeats a part of itself. Any other is repeated whole.
BLOCKS: dict[str, YamlBlock] = {
    "Conv": conv,
    "DWConv": depthwise,
    "Focus": focus,
    "GhostConv": ghost,
    "GhostBottleneck": ghost_bottleneck,
    "Bottleneck": bottleneck,
    "BottleneckCSP": csp,
    "C3": c3,
    "C3Ghost": c3_ghost,
    "C2": c2,
    "C2f": c2f,
    "SPP": spp,
    "SPPF": sppf,
    "VB": vb,
    "C3SFN": c3sfn,
    "SimSPPF": simsppf,
    **{
        name.upper(): _plain(PYRAMIDS[name])
        for name in ("espp", "aspp", "rfb", "sppcspc", "sppcspc-conv")
    },
}
