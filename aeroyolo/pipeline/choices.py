"""What the user left open, chosen as docs/defaults.md describes: network, input size and start."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np
from typing_extensions import TypedDict

from aeroyolo import defaults
from aeroyolo.data.dataset import Sample
from aeroyolo.errors import UserError
from aeroyolo.extras import EXTRAS, require
from aeroyolo.fpga.plan.limits import Limits
from aeroyolo.fpga.plan.shapes import network_shapes, with_bits
from aeroyolo.ir.card import SIZE_MULTIPLE, Size
from aeroyolo.ir.graph import Graph
from aeroyolo.model.networks import SCALES
from aeroyolo.pipeline.input_size import OBJECT_PIXELS, choose_size, frame_of, small_objects
from aeroyolo.pipeline.machine import Machine
from aeroyolo.quant.weights import BitsLike, layer_bits
from aeroyolo.runtime.starters import obtainable

FAMILY = "el-yolov5"
SMALL, NANO, PICO = defaults.MODEL, f"{FAMILY}n", f"{FAMILY}p"
SMALL_FROM_CORE_MINUTES = 40
SHRINKING = (0.85, 0.7, 0.5)  # of the sides, to fit a board
STEM_CHANNELS = 64  # at a width of 1
SEEN_IMAGES, GREY_SPREAD = 5, 2.0  # levels between a pixel's colours, on average
SCRATCH = "scratch"


class Choice(TypedDict):
    setting: Literal["network", "size", "start"]
    value: str
    reason: str


@dataclass(frozen=True)
class Request:
    """What the user gave."""

    minutes: float | None  # None for a number of epochs
    network: str | None = None
    size: Size | None = None
    size_multiple: int = SIZE_MULTIPLE
    weights: Graph | None = None  # of the model that training takes over
    may_use_starter: bool = True
    limits: Limits | None = None  # of a board that the model must fit
    bits: BitsLike | None = None


def choose(
    samples: Sequence[Sample], request: Request, machine: Machine, graph_of: Callable[[str], Graph]
) -> list[Choice]:
    """From the training images alone. `graph_of` builds a network for their classes."""
    core_minutes = machine.core_minutes(request.minutes)
    networks, network_reason = _networks(request, machine)
    size, size_reason = (
        (request.size, "")
        if request.size
        else choose_size(samples, core_minutes, bool(request.weights), request.size_multiple)
    )
    network, fitted = _fitting(networks, size, request, graph_of)
    board = request.limits and request.limits.board.name
    if network != networks[0]:
        network_reason = f"{networks[0]} would not fit the {board} within its limits."
    if fitted != size:
        size_reason = (
            f"{size_text(size)} would suit the images, but not fit the {board}. "
            f"A quarter of the objects are then under {small_objects(samples, fitted):.0f} pixels."
        )
    choices = []
    if not request.network:
        choices.append(Choice(setting="network", value=network, reason=network_reason))
    if not request.size:
        choices.append(Choice(setting="size", value=size_text(fitted), reason=size_reason))
    if not (request.network or request.weights) and request.may_use_starter:
        choices.append(_start(samples, network))
    return choices


def describe_choice(choice: Choice) -> str:
    return f"{choice['setting'].capitalize()}: {choice['value']}. {choice['reason']}"


def size_text(size: Size) -> str:
    return "{}x{}".format(*size)


def network_for(weights: Graph) -> str:
    """EL-YOLOv5 at their width, so that its layers can take them over."""
    width = weights.convolutions[0].channels / STEM_CHANNELS
    return FAMILY + min(SCALES, key=lambda scale: abs(SCALES[scale][1] - width))


def _networks(request: Request, machine: Machine) -> tuple[list[str], str]:
    """The best and its reason, and after it those that would do on a small board."""
    if request.network:
        return [request.network], ""
    if request.weights:
        return [network_for(request.weights)], "It has the width of the given weights."
    if request.minutes is None:
        return [SMALL, NANO, PICO], "With no limit on time, it learns more than a smaller one."
    time = f"In {request.minutes:g} minute{'s' * (request.minutes != 1)} on {machine}"
    if machine.core_minutes(request.minutes) >= SMALL_FROM_CORE_MINUTES:
        return [SMALL, NANO, PICO], f"{time}, it should learn more than {NANO}."
    enough = math.ceil(SMALL_FROM_CORE_MINUTES / machine.core_minutes(1))
    reason = f"{time}, the slower {SMALL} would gain little. That takes {enough} minutes."
    return [NANO, PICO], reason


def _fitting(
    networks: list[str], size: Size, request: Request, graph_of: Callable[[str], Graph]
) -> tuple[str, Size]:
    """The first that fits the board. If none does, fewer weight bits may, which `deploy` tries.

    Small objects lose more by a smaller input than by a smaller network, down to scale n.
    """
    if not (limits := request.limits):
        return networks[0], size
    require("plan")
    from aeroyolo.fpga.plan.fitting import fits

    def is_fitting(candidate: tuple[str, Size]) -> bool:
        graph = graph_of(candidate[0])
        shapes = with_bits(network_shapes(graph, candidate[1]), layer_bits(graph, request.bits))
        return fits(shapes, limits)

    aspect, multiple = size[0] / size[1], request.size_multiple
    smaller = () if request.size else SHRINKING
    sizes = [size, *(frame_of(share * max(size), aspect, multiple) for share in smaller)]
    candidates = [
        (name, own)
        for name in networks
        for own in (sizes[:1] if name == SMALL and len(networks) > 1 else dict.fromkeys(sizes))
    ]
    return next(filter(is_fitting, candidates), (NANO if NANO in networks else networks[0], size))


def _start(samples: Sequence[Sample], network: str) -> Choice:
    def from_scratch(reason: str) -> Choice:
        return Choice(setting="start", value=SCRATCH, reason=reason)

    is_grey = _are_grey(samples)
    kind = f"small objects in {'grey' if is_grey else 'colour'} images"
    suitable = (x for x in obtainable() if (x.network, x.is_thermal) == (network, is_grey))
    if small_objects(samples) > OBJECT_PIXELS[1]:
        return from_scratch("The starters know only small objects.")
    if not (starter := next(suitable, None)):
        return from_scratch(f"No starter is an {network} for {kind}.")
    terms = f"The result is then {starter.licence}."
    if starter.allows_any_use and starter.path:
        return Choice(setting="start", value=starter.name, reason=f"It knows {kind}. {terms}")
    first = "" if starter.path else f"After `{EXTRAS['weights'].install}`, "
    return from_scratch(f"{first}--weights {starter.name} knows {kind}, and may save time. {terms}")


def _are_grey(samples: Sequence[Sample]) -> bool:
    spreads = []
    for sample in samples[:: -(-len(samples) // SEEN_IMAGES)]:
        with suppress(UserError):  # training will name a damaged image
            spreads.append(np.ptp(sample.read()[::8, ::8], axis=2).mean())
    return bool(spreads) and max(spreads) < GREY_SPREAD
