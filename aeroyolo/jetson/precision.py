"""Which convolutions of an engine read INT8 and which write it, by the builder's own listing.

The builder falls back to float without a word. And a convolution that reads INT8 but writes float
leaves its requantising to another kernel, which can cost more than INT8 saves.
"""

import json
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from aeroyolo.jetson.library import Message

# CaskConvolution, CaskConvActPool, CaskGemmConvolution, FusedConvActConvolution, and from the
# graph compiler correlation and gemm.
CONVOLUTION = re.compile(r"conv|correlation|gemm", re.IGNORECASE)
SOURCE_NODE = re.compile(r"\[ONNX Layer: ([^\]]+)\]")
LOGGED_LAYER = re.compile(r"LayerType: (\w+), Inputs: \[ \{[^}]*?Datatype: (\w+)")
LOGGED_OUTPUT = re.compile(r"Outputs: \[ \{[^}]*?Datatype: (\w+)")
NAME_PART = re.compile(r"[^\s+|(),]+")  # fused layers are named like "a + PWN(b, c) || d"


class EngineLayer(NamedTuple):
    kind: str
    input_type: str  # of the activations; no kernel pairs INT8 ones with float weights
    output_type: str
    nodes: list[str]  # of the ONNX graph


def logged_layers(log: Iterable[Message]) -> Iterator[EngineLayer]:
    """From the verbose log of TensorRT for RTX, which builds where it cannot load the engine."""
    for line in (line for message in log for line in message.text.splitlines()):
        if found := LOGGED_LAYER.search(line):
            output = LOGGED_OUTPUT.search(line)
            yield EngineLayer(
                found[1], found[2], output[1] if output else "", SOURCE_NODE.findall(line)
            )


def inspected_layers(information: str) -> Iterator[EngineLayer]:
    """From the engine inspector's JSON."""
    # Metadata separates its nodes with a control character.
    for layer in json.loads(information, strict=False)["Layers"]:
        if isinstance(layer, dict) and layer.get("Inputs"):
            types = _first_type(layer["Inputs"]), _first_type(layer.get("Outputs", []))
            nodes = SOURCE_NODE.findall(layer.get("Metadata", ""))
            yield EngineLayer(layer["LayerType"], *types, nodes + NAME_PART.findall(layer["Name"]))


def runs_in_int8(layers: Iterable[EngineLayer]) -> dict[str, bool]:
    """For each node that went into convolutions, whether all of those read INT8."""
    return _all_int8((x.nodes, x.input_type) for x in layers if _is_convolution(x))


def writes_int8(layers: Iterable[EngineLayer]) -> dict[str, bool]:
    """The same for their outputs: whether the requantising is fused into them."""
    return _all_int8((x.nodes, x.output_type) for x in layers if _is_convolution(x))


def _is_convolution(layer: EngineLayer) -> bool:
    return bool(CONVOLUTION.search(layer.kind) and layer.input_type)


def _all_int8(typed_nodes: Iterable[tuple[list[str], str]]) -> dict[str, bool]:
    verdicts: dict[str, bool] = {}
    for nodes, kind in typed_nodes:
        for node in nodes:
            verdicts[node] = verdicts.get(node, True) and "int8" in kind.lower()
    return verdicts


def _first_type(tensors: list[dict[str, object]]) -> str:
    """TensorRT 11 split the key `Format/Datatype`."""
    first = tensors[0] if tensors else {}
    return " ".join(str(first[key]) for key in first if "datatype" in key.lower())
