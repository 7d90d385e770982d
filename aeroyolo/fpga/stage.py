"""One of FINN's hardware layers, beside the network's layer that it belongs to."""

from dataclasses import dataclass
from typing import Any

from aeroyolo.ir.graph import Layer

# FINN's names for the kinds of stage.
PAD = "FMPadding"
WINDOW = "ConvolutionInputGenerator"
MVAU = "MVAU"  # the matrix-vector unit, for convolutions
VVAU = "VVAU"  # the vector-vector unit, for depthwise ones
REQUANT = "Requant"
TABLE = "ActivationTable"  # ours
ADD = "ElementwiseAdd"
CONCAT = "StreamingConcat"
POOL = "Pool"
UPSAMPLE = "UpsampleNearestNeighbour"
FIFO = "StreamingFIFO"
FORK = "DuplicateStreams"
WIDTH_CONVERTER = "StreamingDataWidthConverter"
DRAM_FIFO = "DramFIFO"
LONG_FIFO = "LongFIFO"
ASKS_FOR_CONSTANTS = (MVAU, VVAU, REQUANT)  # from a memory of its own


@dataclass(frozen=True, eq=False)
class Stage:
    """`stage["PE"]` reads and `stage.set(PE=2)` writes the attributes of FINN's node."""

    op: Any  # FINN's HWCustomOp
    layer: Layer

    def __getitem__(self, attribute: str) -> Any:
        return self.op.get_nodeattr(attribute)

    def set(self, **attributes: Any) -> None:
        for attribute, value in attributes.items():
            self.op.set_nodeattr(attribute, value)

    @property
    def name(self) -> str:
        return self.op.onnx_node.name

    @property
    def kind(self) -> str:
        return self.op.onnx_node.op_type.removesuffix("_rtl").removesuffix("_hls")

    @property
    def die(self) -> int:
        return max(0, int(self["slr"]))

    @property
    def inputs(self) -> list[str]:
        """The streams that it reads from other stages, and not its constants."""
        names = list(self.op.onnx_node.input)
        return names if self.kind in (ADD, CONCAT) else names[:1]

    @property
    def outputs(self) -> list[str]:
        return list(self.op.onnx_node.output)
