"""What cannot be computed in integers alone, as the FPGA and its reference do."""

from aeroyolo.errors import UserError
from aeroyolo.export.requant import settle_dead_channels
from aeroyolo.ir.graph import Graph, Layer
from aeroyolo.ir.integer_graph import IntegerGraph

SILU = "SiLU", "Give `--board` to `quantize`, or `--activation relu` to `deploy` or `train`."
MEAN = "ASPP's global mean", "Choose another pyramid block."
SIGNED_POOL = "a max-pool of values that can be negative", "It must follow a ReLU."


def fpga_obstacle(graph: Graph) -> str | None:
    """A message that names each kind of block which an FPGA cannot run, if there is any."""
    first_layers: dict[tuple[str, str], str] = {}
    for layer in graph:
        if obstacle := _obstacle(graph, layer):
            first_layers.setdefault(obstacle, layer.name)
    if SILU in first_layers:
        first_layers.pop(SIGNED_POOL, None)  # it goes when SiLU does
    sentences = [
        f"An FPGA cannot run {what} (layer {name}). {advice}"
        for (what, advice), name in first_layers.items()
    ]
    return " ".join(sentences) or None


def require_fpga_support(graph: Graph) -> None:
    if message := fpga_obstacle(graph):
        raise UserError(message)


def within_dsp_limits(ints: IntegerGraph) -> IntegerGraph:
    return settle_dead_channels(ints)


def _obstacle(graph: Graph, layer: Layer) -> tuple[str, str] | None:
    if layer.activation == "silu":
        return SILU
    if layer.op == "mean":
        return MEAN
    if layer.op == "pool" and graph.is_signed(layer):  # FINN pads only with zeros
        return SIGNED_POOL
    return None
