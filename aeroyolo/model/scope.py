"""Writing a graph, one primitive layer at a time."""

from dataclasses import dataclass, field, replace
from typing import Any

from aeroyolo.ir.graph import Activation, Layer, Op


@dataclass(frozen=True)
class Scope:
    """Appends layers to a shared list, under a name prefix."""

    layers: list[Layer] = field(default_factory=list)
    prefix: str = ""
    activation: Activation = "relu"  # of a convolution that names none

    def within(self, name: str) -> "Scope":
        return replace(self, prefix=f"{self.prefix}{name}_")

    def emit(self, name: str, op: Op, inputs: list[Layer], **fields: Any) -> Layer:
        if inputs:
            output_stride = max(x.output_stride for x in inputs)
            fields = {"channels": inputs[0].channels, "output_stride": output_stride} | fields
        layer = Layer(self.prefix + name, op, tuple(x.name for x in inputs), **fields)
        self.layers.append(layer)
        return layer

    def image(self) -> Layer:
        return self.emit("image", "input", [], channels=3, output_stride=1)

    def conv(self, name: str, x: Layer, channels: int, kernel: int = 1, **fields: Any) -> Layer:
        fields = {"stride": 1, "dilation": 1, "activation": self.activation} | fields
        fields.setdefault("padding", fields["dilation"] * ((kernel - 1) // 2))
        output_stride = x.output_stride * fields["stride"]
        return self.emit(
            name,
            "conv",
            [x],
            channels=channels,
            output_stride=output_stride,
            kernel=kernel,
            **fields,
        )

    def depthwise(self, name: str, x: Layer, kernel: int, **fields: Any) -> Layer:
        return self.conv(name, x, x.channels, kernel, depthwise=True, **fields)

    def concat(self, inputs: list[Layer]) -> Layer:
        if len(inputs) == 1:
            return inputs[0]
        return self.emit("cat", "concat", inputs, channels=sum(x.channels for x in inputs))

    def head(self, x: Layer, channels: int) -> Layer:
        return self.emit(f"head{x.output_stride}", "head", [x], channels=channels, norm=False)
