"""A graph as a PyTorch module."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from aeroyolo.ir.card import ModelCard
from aeroyolo.ir.graph import Graph, Layer
from aeroyolo.ir.ops import Activation
from aeroyolo.launch import local_rank
from aeroyolo.model.checkpoint import NORM_EPSILON, Checkpoint

NORM_MOMENTUM = 0.03
ACTIVATE: dict[Activation, Callable[[Tensor, float], Tensor]] = {  # the float is the slope
    "none": lambda x, _: x,
    "relu": lambda x, _: x.relu_(),
    "silu": lambda x, _: functional.silu(x),
    "leaky_relu": functional.leaky_relu,
    "hardswish": lambda x, _: functional.hardswish(x),
}


def best_device() -> torch.device:
    return torch.device("cuda", local_rank()) if torch.cuda.is_available() else torch.device("cpu")


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device multiplies bfloat16 in hardware. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def training_dtype(device: torch.device) -> torch.dtype:
    if has_bfloat16(device):
        return torch.bfloat16
    return torch.float16 if device.type == "cuda" else torch.float32


def to_input(frames: np.ndarray, device: torch.device) -> Tensor:
    """uint8 (batch, height, width, 3) as the network's input, channels-last in memory."""
    return torch.tensor(frames, device=device).permute(0, 3, 1, 2).float().div_(255)


def conv_arguments(graph: Graph, layer: Layer) -> dict[str, Any]:
    return {
        "in_channels": graph[layer.inputs[0]].channels,
        "out_channels": layer.channels,
        "kernel_size": layer.kernel,
        "stride": layer.stride,
        "padding": layer.padding,
        "dilation": layer.dilation,
        "groups": layer.groups,
    }


class NormalisedConv(nn.Conv2d):
    def __init__(self, gain: float, **arguments: Any) -> None:
        super().__init__(bias=False, **arguments)
        self.norm = nn.BatchNorm2d(self.out_channels, NORM_EPSILON, NORM_MOMENTUM)
        self.gain = gain

    def forward(self, input: Tensor) -> Tensor:
        output = self.norm(super().forward(input))
        return output if self.gain == 1 else output * self.gain


class Network(nn.Module):
    """Maps images to each head's logits. `make_conv` decides what kind of convolution it uses."""

    def __init__(self, graph: Graph, make_conv: Callable[[Layer], nn.Conv2d]) -> None:
        super().__init__()
        self.graph = graph
        self.convs = nn.ModuleDict({layer.name: make_conv(layer) for layer in graph.convolutions})
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor) -> list[Tensor]:
        return self.graph.run(images, self.run_layer)

    def run_layer(self, layer: Layer, inputs: Sequence[Tensor]) -> Tensor:
        return activate(layer, self.operate(layer, inputs))

    def operate(self, layer: Layer, inputs: Sequence[Tensor]) -> Tensor:
        """The layer's output before its activation."""
        match layer.op:
            case "input":
                output = inputs[0]
            case "conv" | "head":
                output = self.convs[layer.name](inputs[0])
            case "add":
                output = inputs[0] + inputs[1]
            case "concat":
                output = torch.cat([_spread(x, like=inputs[-1]) for x in inputs], dim=1)
            case "pool":
                output = functional.max_pool2d(inputs[0], layer.kernel, 1, layer.padding)
            case "upsample":
                output = functional.interpolate(inputs[0], scale_factor=2.0)
            case "mean":
                output = inputs[0].mean((2, 3), keepdim=True)
        return output


def activate(layer: Layer, x: Tensor) -> Tensor:
    return ACTIVATE[layer.activation](x, layer.slope)


def _spread(x: Tensor, like: Tensor) -> Tensor:
    if x.shape[2:] == like.shape[2:]:
        return x
    return x.expand(-1, -1, *like.shape[2:]).contiguous(memory_format=torch.channels_last)


def new_network(
    graph: Graph, card: ModelCard, tensors: Mapping[str, np.ndarray] | None = None, seed: int = 0
) -> Network:
    """A network with batch norm. The layers that `tensors` lacks are untrained."""

    def make_conv(layer: Layer) -> nn.Conv2d:
        if layer.norm:
            return NormalisedConv(layer.gain, **conv_arguments(graph, layer))
        conv = nn.Conv2d(**conv_arguments(graph, layer))
        if layer.is_head:
            assert conv.bias is not None
            priors = torch.tensor(card.layout.priors(layer.output_stride))
            conv.bias.detach().view(-1, card.layout.fields).add_(priors)
        return conv

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network = Network(graph, make_conv)
    given = {name: torch.tensor(array) for name, array in (tensors or {}).items()}
    network.convs.load_state_dict(given, strict=False)
    return network


def folded_conv(
    checkpoint: Checkpoint, layer: Layer, kind: Callable[..., nn.Conv2d] = nn.Conv2d
) -> nn.Conv2d:
    conv = kind(**conv_arguments(checkpoint.graph, layer))
    assert conv.bias is not None
    for parameter, values in zip((conv.weight, conv.bias), checkpoint.folded(layer), strict=True):
        parameter.detach().copy_(torch.from_numpy(values))
    return conv


def folded_network(checkpoint: Checkpoint) -> Network:
    """A float network for inference."""
    network = Network(checkpoint.graph, lambda layer: folded_conv(checkpoint, layer))
    return network.eval().requires_grad_(False)
