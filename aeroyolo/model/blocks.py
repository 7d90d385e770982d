"""The papers' blocks, each written once as primitive layers.

A block maps (scope, input, output channels, repeats) to its last layer.
"""

import itertools
from collections.abc import Callable

from aeroyolo.ir.graph import Layer
from aeroyolo.model.scope import Scope

Block = Callable[[Scope, Layer, int, int], Layer]


def stem(scope: Scope, x: Layer, channels: int, repeats: int) -> Layer:
    """Also stands for Focus, which computes the same function with the same weights."""
    return scope.conv("conv", x, channels, 6, stride=2)


def down(scope: Scope, x: Layer, channels: int, repeats: int) -> Layer:
    return scope.conv("conv", x, channels, 3, stride=2)


def pointwise(scope: Scope, x: Layer, channels: int, repeats: int) -> Layer:
    return scope.conv("conv", x, channels)


def up(scope: Scope, x: Layer, channels: int = 0, repeats: int = 1) -> Layer:
    return scope.emit("up", "upsample", [x])


def residual(scope: Scope, x: Layer, shortcut: bool, first_kernel: int = 1) -> Layer:
    y = scope.conv("conv3", scope.conv("conv1", x, x.channels, first_kernel), x.channels, 3)
    return scope.emit("add", "add", [x, y]) if shortcut else y


def bottlenecks(
    scope: Scope, x: Layer, repeats: int, shortcut: bool, first_kernel: int = 1
) -> Layer:
    for index in range(repeats):
        x = residual(scope.within(f"b{index}"), x, shortcut, first_kernel)
    return x


def c3(
    scope: Scope, x: Layer, channels: int, repeats: int, shortcut: bool = False, share: float = 0.5
) -> Layer:
    """Each of its two paths has that `share` of the channels."""
    main = bottlenecks(scope, scope.conv("main", x, int(channels * share)), repeats, shortcut)
    bypass = scope.conv("bypass", x, main.channels)
    return scope.conv("out", scope.concat([main, bypass]), channels)


def c3_residual(scope: Scope, x: Layer, channels: int, repeats: int) -> Layer:
    return c3(scope, x, channels, repeats, shortcut=True)


def vb(scope: Scope, x: Layer, channels: int, repeats: int) -> Layer:
    chain = [x]
    for name, kernel in (("y1", 1), ("y2", 1), ("y3", 1), ("y4", 3)):
        chain.append(scope.conv(name, chain[-1], channels // 2, kernel))
    main = bottlenecks(scope, scope.conv("main", x, channels // 2), repeats, shortcut=True)
    return scope.conv("out", scope.concat([*chain[1:], main]), channels)


def c3sfn(scope: Scope, x: Layer, channels: int, repeats: int) -> Layer:
    """C3 with ShuffleNetV2's unit in place of each bottleneck, and no split or shuffle to run.

    Every channel is made by a 1x1 convolution and read by exactly one other. So each maker is cut
    into one convolution for each of its readers, and the readers' weights absorb the order.
    """
    half = channels // 4
    maker = [0] * (2 * half)  # of each channel: 0 is the block's opening, k is the k-th unit
    makers_read = []  # by each unit, then by the block's end
    for unit in range(1, repeats + 1):
        makers_read.append(maker[half:])
        maker = [source for kept in maker[:half] for source in (kept, unit)]
    makers_read.append(maker)

    sources = [x]  # what each maker's 1x1 convolution reads

    def gather(own: Scope, makers: list[int]) -> list[Layer]:
        return [
            own.conv(f"from{k}", sources[k], len(list(run)), activation="relu")
            if k
            else own.conv("main", x, len(list(run)))
            for k, run in itertools.groupby(sorted(makers))
        ]

    for index, makers in enumerate(makers_read[:-1]):
        own = scope.within(f"s{index}")
        y = own.conv("conv1", own.concat(gather(own, makers)), half, activation="relu")
        sources.append(own.depthwise("conv3", y, 3, activation="none"))
    parts = [*gather(scope, makers_read[-1]), scope.conv("bypass", x, channels // 2)]
    return scope.conv("out", scope.concat(parts), channels)
