"""A head's decoding as ONNX nodes, for an engine's graph and for files with one decoded output."""

import numpy as np

from aeroyolo.ir.card import ModelCard
from aeroyolo.ir.heads import Maths
from aeroyolo.ir.onnx_builder import GraphBuilder, Value


def decode_head(
    graph: GraphBuilder, logits: str, card: ModelCard, index: int, batch: int
) -> tuple[Value, Value, Value, Value]:
    """The corners and scores that `layout.decode` gives, then the logits that they came from.

    Each is (batch, cells, anchors, fields), with the cells row by row. A `batch` of -1 is any.
    """
    rows, columns, anchors = card.head_shapes[index]
    shape = batch, rows * columns, anchors
    cells = graph.add("Transpose", logits, perm=[0, 2, 3, 1])
    fields = Value(graph, reshape(graph, cells, *shape, card.layout.fields), axis=3)

    def mean_bins(sides: Value, bins: int) -> Value:
        shares = graph.add("Softmax", reshape(graph, sides.name, *shape[:2], 4, bins), axis=3)
        means = graph.add("MatMul", shares, np.arange(bins, dtype=np.float32)[:, None])
        return Value(graph, reshape(graph, means, *shape, 4), fields.axis)

    grid = np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), axis=-1)
    decoded = card.layout.decode(
        fields,
        Maths(Value.sigmoid, mean_bins),
        cell=grid.reshape(1, -1, 1, 2),
        stride=card.strides[index],
        anchor=np.reshape(card.anchors[index], (1, 1, -1, 2)),
    )
    return (*decoded, fields)


def reshape(graph: GraphBuilder, tensor: str, *shape: int) -> str:
    return graph.add("Reshape", tensor, np.array(shape, np.int64))
