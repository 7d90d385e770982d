"""Recording a function's CUDA kernels once, and launching them all together from then on.

These networks run a thousand kernels of a few microseconds in a step, and Python takes longer to
launch each than a GPU takes to run it.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from aeroyolo.launch import world_size

Function = Callable[[Tensor], Sequence[Tensor]]


def can_replay(x: Tensor) -> bool:
    return x.is_cuda and world_size() == 1  # DDP's hooks would tie a recording to other streams


class Replayed:
    """`function`, with gradients for `parameters` alone. Off a GPU it is a plain call.

    It must always do the same work for one shape of input, and never wait for the GPU. The next
    call with that shape overwrites the results.
    """

    def __init__(self, function: Function, parameters: Iterable[Tensor] = ()) -> None:
        self._function, self._parameters = function, list(parameters)
        self._recordings: dict[torch.Size, _Recording] = {}

    def __call__(self, x: Tensor) -> Sequence[Tensor]:
        if not can_replay(x):
            return self._function(x)
        if x.shape not in self._recordings:
            self._recordings[x.shape] = _Recording(self._function, self._parameters, x)
        recording = self._recordings[x.shape]
        return _Replay.apply(recording, x, *recording.gradients)


class _Recording:
    """A CUDA graph for each direction, and the tensors that they read and write."""

    def __init__(self, function: Function, parameters: Sequence[Tensor], example: Tensor) -> None:
        self.input, stream = example.clone(), _side_stream(example.device)
        self.forward, self.backward = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):  # the libraries cannot set themselves up while recorded
            outputs = function(self.input)
            self.output_gradients = [torch.zeros_like(x) for x in outputs]
            _gradients(outputs, parameters, self.output_gradients)
        # The loader's thread goes on pinning memory meanwhile.
        record = partial(torch.cuda.graph, stream=stream, capture_error_mode="thread_local")
        with record(self.forward):
            outputs = function(self.input)
        self.gradients: dict[Tensor, Tensor] = {}
        if parameters:
            with record(self.backward, self.forward.pool()):
                self.gradients = _gradients(outputs, parameters, self.output_gradients)
        self.outputs = [x.detach() for x in outputs]


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """One for all recordings, as cuBLAS keeps a workspace for each stream."""
    return torch.cuda.Stream(device)


def _gradients(
    outputs: Sequence[Tensor], parameters: Sequence[Tensor], output_gradients: Sequence[Tensor]
) -> dict[Tensor, Tensor]:
    """Of those parameters that the outputs depend on."""
    if not parameters:
        return {}
    found = torch.autograd.grad(outputs, parameters, output_gradients, allow_unused=True)
    return {p: x for p, x in zip(parameters, found, strict=True) if x is not None}


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, recording: _Recording, x: Tensor, *parameters: Tensor) -> Any:
        context.recording = recording
        recording.input.copy_(x)
        recording.forward.replay()
        return tuple(output.detach() for output in recording.outputs)

    @staticmethod
    def backward(context: Any, *output_gradients: Tensor) -> Any:
        recording = context.recording
        torch._foreach_copy_(recording.output_gradients, output_gradients)
        recording.backward.replay()
        # Copies, since a parameter keeps its gradient, and the next batch's may be added to it.
        return None, None, *torch._foreach_mul(list(recording.gradients.values()), 1)
