"""Which tensors must share one scale, and which get a zero point."""

from aeroyolo.ir.graph import Graph


def tied_groups(graph: Graph) -> list[list[str]]:
    """Every tensor but the heads, in groups whose members have the same scale."""
    group_of = {layer.name: [layer.name] for layer in graph if not layer.is_head}
    for layer in graph:
        merged = sorted({member for name in layer.tied_tensors for member in group_of[name]})
        group_of.update(dict.fromkeys(merged, merged))
    return [group for name, group in group_of.items() if name == group[0]]


def has_zero_point(graph: Graph, group: list[str]) -> bool:
    """A ReLU network has none, so that TensorRT runs the very same integers as the others."""
    is_signed = all(graph.is_signed(graph[name]) for name in group)
    return is_signed and bool(graph.non_relu_activations)
