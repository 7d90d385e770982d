"""What a run needs to resume: its position, weights, moving average and optimisers' state."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn
from torch.optim import Optimizer

from aeroyolo.errors import UserError
from aeroyolo.files import write_atomically
from aeroyolo.stored import require_readable

FORMAT_VERSION = 1  # which a file that states none has
ALIGNMENT = 64  # values; a GPU reads aligned tensors faster


@dataclass
class Position:
    step: int = 0
    batches: int = 0  # drawn by all ranks together
    epochs: float = 0.0
    seconds: float = 0.0
    setup_seconds: float = 0.0  # before the first step
    passed: float = 0.0  # the share of the run that is over
    loss_scale: float = 1.0  # keeps float16's gradients from vanishing
    losses: list[dict[str, float]] = field(default_factory=list)  # means over stretches of steps
    validations: list[dict[str, float]] = field(default_factory=list)


Saved = tuple[Position, dict[str, Tensor]]


def read_state(path: Path) -> Saved | None:
    if not path.exists():
        return None
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata()
            require_readable(int(metadata.get("format_version", 1)), FORMAT_VERSION, path)
            tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
            return Position(**json.loads(metadata["position"])), tensors
    except (SafetensorError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{path} is damaged. Remove it to start this run again.") from error


def packed(tensors: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
    """Copies that lie in one vector, so that one operation serves them all."""
    lengths = [ALIGNMENT * math.ceil(x.numel() / ALIGNMENT) for x in tensors]
    vector = tensors[0].new_zeros(sum(lengths))
    return vector, [
        part.as_strided(x.shape, torch.empty_like(x).stride()).copy_(x.detach())
        for x, part in zip(tensors, vector.split(lengths), strict=True)
    ]


class State:
    def __init__(self, network: nn.Module, optimisers: Sequence[Optimizer]) -> None:
        self.position = Position()
        own = {k: x for k, x in network.state_dict(keep_vars=True).items() if x.is_floating_point()}
        self.all_live, live = packed(list(own.values()))
        self._all_average, average = packed(live)
        for tensor, copy in zip(own.values(), live, strict=True):
            tensor.data = copy
        self.live, self.average = (dict(zip(own, x, strict=True)) for x in (live, average))
        self.device = self.all_live.device
        self._groups = {"network": self.live, "average": self.average}
        for number, optimiser in enumerate(optimisers):
            parameters = (p for group in optimiser.param_groups for p in group["params"])
            for index, parameter in enumerate(parameters):
                self._groups[f"optimiser{number}-{index}"] = optimiser.state[parameter]

    def update_average(self, weight: Tensor, is_sound: Tensor) -> None:
        average = self._all_average
        torch.where(is_sound, average.lerp(self.all_live, weight), average, out=average)

    def save(self, path: Path) -> None:
        tensors = {
            f"{group}/{name}": tensor.cpu().contiguous().clone()
            for group, members in self._groups.items()
            for name, tensor in members.items()
        }
        metadata = {
            "format_version": str(FORMAT_VERSION),
            "position": json.dumps(asdict(self.position)),
        }
        write_atomically(path, safetensors.torch.save(tensors, metadata))

    def restore(self, saved: Saved) -> None:
        self.position, tensors = saved
        for key, tensor in tensors.items():
            group, name = key.split("/", 1)
            if name in self._groups[group]:
                self._groups[group][name].copy_(tensor)
            else:  # a fused optimiser needs its state laid out as the weights are
                layout = torch.channels_last if tensor.ndim == 4 else torch.contiguous_format
                self._groups[group][name] = tensor.to(self.device, memory_format=layout, copy=True)
