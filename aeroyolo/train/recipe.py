"""Float training, from scratch or from weights taken over, by either recipe."""

from dataclasses import replace
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from aeroyolo.data.dataset import Dataset
from aeroyolo.errors import UserError
from aeroyolo.model.checkpoint import LIFTED, Checkpoint
from aeroyolo.model.network import NORM_MOMENTUM, best_device, new_network, to_input, training_dtype
from aeroyolo.model.start import Start
from aeroyolo.train import dormancy, paper, quick
from aeroyolo.train.batches import Batch
from aeroyolo.train.crops import wide_batches
from aeroyolo.train.cuda_graphs import Replayed
from aeroyolo.train.loop import fit
from aeroyolo.train.matching import match
from aeroyolo.train.run import Run
from aeroyolo.train.state import Position
from aeroyolo.train.teacher import Teacher
from aeroyolo.train.weight_transfer import with_measured_norms

# Each has `prepare`, `fit_anchors`, `method`, `loss`, and MAX_RATIO and RESCUE for `assign`.
RECIPES: dict[str, ModuleType] = {"default": quick, "paper": paper}
NORM_BATCHES = 16
NORM_WINDOW = 0.02  # of the run at most, or a short run's statistics would trail its weights
FASTEST_NORM = 0.3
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
    norms = [module for module in network.modules() if isinstance(module, torch.nn.BatchNorm2d)]
    dtype = training_dtype(device)
    method = recipe.method(network, start, samples, run)
    if dormant := not start.twins and dormancy.suits(method.sampler, run.budget, device):
        dormancy.quieten(network)

    teacher = start.original and Teacher(start.original, device)
    # A recording cannot hold autocast's cache, and no weight is used twice.
    autocast = torch.autocast(device.type, dtype, dtype != torch.float32, cache_enabled=False)
    head_inputs = autocast(partial(dormancy.head_inputs, network))
    replayed = Replayed(partial(head_inputs, dormant=False), network.parameters())

    def objective(batch: Batch, position: Position) -> dict[str, Tensor]:
        window = NORM_WINDOW * position.step / max(position.passed, 1e-9)  # in steps
        momentum = max(NORM_MOMENTUM, 1 / max(window, 1 / FASTEST_NORM))
        for norm in norms:
            norm.momentum = momentum
        images, taught = to_input(batch.frames, device), dict[str, Tensor]()
        asleep = dormant and dormancy.lasts(position)
        if teacher:
            features, taught = autocast(teacher.compare)(network, images, position.passed)
        elif asleep or momentum != NORM_MOMENTUM:  # a recording would keep these as they are now
            features = head_inputs(images, asleep)
        else:
            features = replayed(images)
        matching = match(features, heads, batch, card, recipe.MAX_RATIO, recipe.RESCUE)
        return recipe.loss(matching, card, start.alpha, position.passed) | taught

    def make_checkpoint(tensors: dict[str, np.ndarray], record: dict[str, Any]) -> Checkpoint:
        record |= {"alpha": start.alpha, "recipe": recipe_name}
        return Checkpoint(card, graph, tensors, {"float": record})

    loss_scale = FLOAT16_LOSS_SCALE if dtype == torch.float16 else 1.0
    trained = fit("Training", network, objective, method, make_checkpoint, run, loss_scale)
    if not trained.training["float"]["step"]:
        raise UserError("The time was spent before the first training step. Allow more minutes.")
    return trained
