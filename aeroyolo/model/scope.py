"""Writing a graph, one primitive layer at a time."""

from dataclasses import dataclass, field, replace
from typing import Any

from aeroyolo.ir.graph import USUAL_SLOPE, Layer, new_layer
from aeroyolo.ir.ops import Activation, Op


@dataclass(frozen=True)
class Scope:
    """Appends layers to a shared list, under a name prefix."""

    layers: list[Layer] = field(default_factory=list)
    prefix: str = ""
    activation: Activation = "relu"  # of a convolution that names none
    slope: float = USUAL_SLOPE  # where that is a LeakyReLU

    def within(self, name: str) -> "Scope":
        return replace(self, prefix=f"{self.prefix}{name}_")

    def emit(self, name: str, op: Op, inputs: list[Layer], **fields: Any) -> Layer:
        layer = new_layer(self.prefix + name, op, inputs, **fields)
        self.layers.append(layer)
        return layer

    def image(self) -> Layer:
        return self.emit("image", "input", [])

    def conv(self, name: str, x: Layer, channels: int, kernel: int = 1, **fields: Any) -> Layer:
        fields = {"dilation": 1, "activation": self.activation} | fields
        if fields["activation"] == self.activation:
            fields.setdefault("slope", self.slope)
        fields.setdefault("padding", fields["dilation"] * ((kernel - 1) // 2))
        return self.emit(name, "conv", [x], channels=channels, kernel=kernel, **fields)

    def depthwise(self, name: str, x: Layer, kernel: int, **fields: Any) -> Layer:
        return self.conv(name, x, x.channels, kernel, depthwise=True, **fields)

    def concat(self, inputs: list[Layer]) -> Layer:
        if len(inputs) == 1:
            return inputs[0]
        return self.emit("cat", "concat", inputs)

    def head_input(self, branches: list[Layer]) -> Layer:
        return self.within(f"head{branches[0].output_stride}").concat(branches)

    def head(self, x: Layer, channels: int) -> Layer:
        return self.emit(f"head{x.output_stride}", "head", [x], channels=channels, norm=False)
