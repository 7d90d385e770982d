"""Float training, from scratch or from weights taken over, by either recipe."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from aeroyolo.data.dataset import Dataset
from aeroyolo.errors import UserError
from aeroyolo.ir.graph import Layer
from aeroyolo.model.checkpoint import LIFTED, Checkpoint
from aeroyolo.model.network import Network, best_device, new_network, training_dtype
from aeroyolo.model.start import Start
from aeroyolo.train import cuda_graphs, dormancy, paper, quick
from aeroyolo.train.assign import Assigner
from aeroyolo.train.crops import wide_batches
from aeroyolo.train.loop import fit
from aeroyolo.train.matching import match
from aeroyolo.train.run import Run
from aeroyolo.train.step import network_input
from aeroyolo.train.teacher import Teacher
from aeroyolo.train.weight_transfer import freeze, with_measured_norms

# Each has `prepare`, `fit_anchors`, `method`, `loss`, and MAX_RATIO and RESCUE for the `Assigner`.
RECIPES: dict[str, ModuleType] = {"default": quick, "paper": paper}
NORM_BATCHES = 16
# Quick, so that the statistics never trail the weights. The moving average smooths both alike.
NORM_MOMENTUM = 0.3
EXAMPLE_BATCHES = 3  # which tell how many positives to make room for
FLOAT16_LOSS_SCALE = 2.0**16  # halved at each overflow


def train_float(start: Start, dataset: Dataset, recipe_name: str, run: Run) -> Checkpoint:
    recipe, samples, device = RECIPES[recipe_name], dataset.split("train"), best_device()
    if not any(len(sample.labels) for sample in samples):
        raise UserError("The training split has no boxes.")
    graph = start.graph
    kept = {head.output_stride for head in graph.heads if head.name in start.taken}
    card = recipe.fit_anchors(start.card, samples, kept)
    if start.source and LIFTED in start.source.training:
        start = with_measured_norms(start, wide_batches(samples, card, run.seed, NORM_BATCHES))
    start = recipe.prepare(replace(start, card=card))
    network = new_network(graph, card, start.tensors, run.seed).to(device)
    heads = [network.convs[head.name] for head in graph.heads]
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = NORM_MOMENTUM
    freeze(network, start, run.tuning.freeze)
    method = recipe.method(network, start, samples, run)
    dormant_until = 0.0 if start.twins else dormancy.dormant_share(method.sampler, run.budget)
    if dormant_until:
        dormancy.quieten(network)
    assigner = Assigner(card, recipe.MAX_RATIO, recipe.RESCUE)
    if cuda_graphs.can_capture(device):
        examples = (method.sampler.batch(0, x) for x in np.linspace(0, 1, EXAMPLE_BATCHES))
        assigner = assigner.with_fixed_shapes(examples)
    teacher, dtype = start.original and Teacher(start.original, device), training_dtype(device)
    # A CUDA graph cannot hold autocast's cache, and no weight is used twice.
    autocast = torch.autocast(device.type, dtype, dtype != torch.float32, cache_enabled=False)

    def objective(batch: Mapping[str, Tensor], passed: Tensor) -> dict[str, Tensor]:
        images, taught = network_input(batch), dict[str, Tensor]()
        if teacher:
            features, taught = autocast(teacher.compare)(network, images, passed)
        else:
            is_dormant = bool(dormant_until and passed < dormant_until)
            features = _head_inputs(network, images, autocast, is_dormant)
        return recipe.loss(match(features, heads, batch, card), card, start.alpha, passed) | taught

    def make_checkpoint(tensors: dict[str, np.ndarray], record: dict[str, Any]) -> Checkpoint:
        record |= {"alpha": start.alpha, "recipe": recipe_name, "seed": run.seed}
        record |= {"budget": run.budget.amount, "tuning": vars(run.tuning)}
        return Checkpoint(card, graph, tensors, {"float": record})

    loss_scale = FLOAT16_LOSS_SCALE if dtype == torch.float16 else 1.0
    trained = fit(
        "Training", network, assigner, objective, method, make_checkpoint, run, loss_scale
    )
    if not trained.training["float"]["step"]:
        raise UserError("The time was spent before the first training step. Allow more minutes.")
    return trained


def _head_inputs(
    network: Network, images: Tensor, autocast: torch.autocast, is_dormant: bool
) -> list[Tensor]:
    """Only the convolutions are cast, as autocast would widen an upsample to float32."""

    def apply(layer: Layer, inputs: Sequence[Tensor]) -> Tensor:
        if layer.is_head:
            return inputs[0]
        run = autocast(network.run_layer) if layer.has_weights else network.run_layer
        return run(layer, inputs)

    if is_dormant:
        dtype = training_dtype(images.device)
        return network.graph.run(
            images, dormancy.without_deep_layers(apply, network, images, dtype)
        )
    return network.graph.run(images, apply)
