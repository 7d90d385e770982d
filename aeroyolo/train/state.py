"""What a run needs to resume: its position, weights, moving average and optimisers' state."""

import json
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


class State:
    def __init__(self, network: nn.Module, optimisers: Sequence[Optimizer]) -> None:
        self.position = Position()
        self.live = {k: x for k, x in network.state_dict().items() if x.is_floating_point()}
        self.average = {name: tensor.clone() for name, tensor in self.live.items()}
        self._groups = {"network": self.live, "average": self.average}
        for number, optimiser in enumerate(optimisers):
            parameters = (p for group in optimiser.param_groups for p in group["params"])
            for index, parameter in enumerate(parameters):
                self._groups[f"optimiser{number}-{index}"] = optimiser.state[parameter]

    def update_average(self, decay: float) -> None:
        decay = min(decay, self.position.step / (self.position.step + 9))
        torch._foreach_lerp_(list(self.average.values()), list(self.live.values()), 1 - decay)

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
        device = next(iter(self.live.values())).device
        for key, tensor in tensors.items():
            group, name = key.split("/", 1)
            if name in self._groups[group]:
                self._groups[group][name].copy_(tensor)
            else:  # a fused optimiser needs its state laid out as the weights are
                layout = torch.channels_last if tensor.ndim == 4 else torch.contiguous_format
                self._groups[group][name] = tensor.to(device, memory_format=layout, copy=True)
