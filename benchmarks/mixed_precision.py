"""What a trained model loses with as few weight bits as keep EL-YOLOv5s wholly on chip.

    python benchmarks/mixed_precision.py visdrone-n VISDRONE -o runs

It saves the same share of bits twice: where they lose least, as the planner does, and evenly, which
leaves nothing to layers that a short training has hardly used.
"""

import argparse
import math
import sys
from pathlib import Path

import numpy as np

from aeroyolo import api
from aeroyolo.export.summary import open_network
from aeroyolo.fpga.plan.cost import Cost
from aeroyolo.fpga.plan.fitting import likely_losses, measured_losses
from aeroyolo.fpga.plan.shapes import network_shapes
from aeroyolo.fpga.plan.solver import Choices

ON_CHIP = {"board": "U250", "dsp": 5077, "fps": 150, "on_chip": True}
MOST_LOST = 0.005


def share_saved(model: str, bits: dict[str, int]) -> float:
    weights = weight_counts(model)
    return 1 - np.average([bits.get(name, 8) for name in weights], weights=[*weights.values()]) / 8


def weight_counts(model: str) -> dict[str, int]:
    graph = open_network(model, None, None)[0]
    return {layer.name: math.prod(graph.weight_shape(layer)) for layer in graph.convolutions}


def allocate(model: str, losses: dict, share: float) -> dict[str, int]:
    weights = weight_counts(model)
    groups = [
        np.array([Cost(weights[name] * bits / 8, loss=loss) for bits, loss in own.items()])
        for name, own in losses.items()
    ]
    budget = sum(weights[name] for name in losses) - share * sum(weights.values())
    chosen = Choices(groups).best(Cost(budget, loss=math.inf), [Cost(loss=1)])
    return {name: [*own][index] for (name, own), index in zip(losses.items(), chosen, strict=True)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data", type=Path)
    parser.add_argument("-o", "--out", type=Path, required=True)
    parser.add_argument("--epochs", type=float, default=0.15)
    arguments = parser.parse_args()
    model, data = arguments.model, arguments.data
    share = share_saved("el-yolov5s", api.plan("el-yolov5s", **ON_CHIP)["weight_bits"])
    graph, card, _ = open_network(model, None, None)
    shapes = network_shapes(graph, card.size)
    distances = {
        row["name"]: {int(bits): value for bits, value in row["distance"].items()}
        for row in api.sensitivity(model, data)["layers"]
    }
    allocations = {
        "least loss": allocate(model, measured_losses(shapes, distances), share),
        "even": dict.fromkeys(likely_losses(shapes), math.floor(8 * (1 - share))),
    }
    before = api.evaluate(model, data)["ap50"]
    print(f"EL-YOLOv5s on chip saves {share:.1%} of its bits. {model}: AP50 {before:.4f}")
    lost = {}
    for name, bits in allocations.items():
        out = arguments.out / name.replace(" ", "-")
        scores = api.quantize(model, data, out, bits=bits, epochs=arguments.epochs)["scores"]
        lost[name] = before - scores["int8"]["ap50"]
        print(
            f"{name}: {share_saved(model, bits):.1%} saved, lost {lost[name]:.4f}; AP50 "
            f"{scores['calibrated']['ap50']:.4f} before QAT, {scores['int8']['ap50']:.4f} after",
            flush=True,
        )
    return lost["least loss"] > MOST_LOST


if __name__ == "__main__":
    sys.exit(main())
