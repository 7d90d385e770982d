"""From a float checkpoint to an INT8 one: PTQ, then QAT that imitates the float network."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from aeroyolo.data.dataset import Dataset, Sample
from aeroyolo.ir.graph import Layer
from aeroyolo.model.checkpoint import Checkpoint
from aeroyolo.model.network import best_device, folded_network, to_input
from aeroyolo.progress import say, track
from aeroyolo.quant.calibrate import Histograms
from aeroyolo.quant.frames import object_frames, with_objects
from aeroyolo.quant.network import QuantNetwork
from aeroyolo.quant.rounding import InputMoments
from aeroyolo.quant.weights import weight_scales
from aeroyolo.train.allocator import keep_freed_memory
from aeroyolo.train.crops import CropSampler, batch_pixels, wide_batches
from aeroyolo.train.distil import distillation_loss
from aeroyolo.train.loop import fit
from aeroyolo.train.ranks import lead
from aeroyolo.train.run import Run
from aeroyolo.train.step import Method, adam, network_input

# The rest are zoomed and sharpened, and so reach values that a few plain frames would miss.
CALIBRATION_FRAMES, PLAIN_FRAMES = 32, 22
PASS_PIXELS = 640**2  # in one pass of calibration, whose gradients need memory
TRIAL_FRAMES = 12
MOST_PIXELS = 8 * 640**2  # in a batch, which runs in float32 and through two networks
TRIAL_IMAGES = 64  # about; or a tenth of the labelled training images, if that is fewer
RATE = 5e-4  # for a distance of 1; it falls with the square root, as the rounding error does
# That rate suits weights that Muon has shaped. It wrecks a YOLOv5 model trained by SGD.
FOREIGN_RATE, OWN_AFTER_STEPS = RATE / 16, 500


def calibrated(source: Checkpoint, dataset: Dataset, bits: dict[str, int], seed: int) -> Checkpoint:
    samples, _ = _set_trial_aside(dataset.split("train"))
    samples = with_objects(samples, source, PLAIN_FRAMES)
    plain = np.stack(object_frames(samples, source, PLAIN_FRAMES, seed, cropped=True))
    varied = wide_batches(samples, source.card, seed, (CALIBRATION_FRAMES - len(plain) + 1) // 2)
    histograms, moments = _observe(
        source, [*_passes(plain), *_passes(np.concatenate(varied))], seed
    )
    tensors = {}
    for name, (scale, zero) in histograms.formats().items():
        tensors[f"{name}.scale"] = np.array([scale])
        if zero is not None:
            tensors[f"{name}.zero_point"] = np.array([zero], np.float32)
    for layer in source.graph.convolutions:
        (weight, bias), count = source.folded(layer), bits[layer.name]
        scales = weight_scales(weight, count)
        weight, bias = moments.pop(layer.name).compensated(weight, bias, scales, count)
        tensors |= {
            f"{layer.name}.weight": weight,
            f"{layer.name}.bias": bias,
            f"{layer.name}.weight_scale": scales,
            f"{layer.name}.weight_bits": np.array([count], np.float32),
        }
    card = source.card.model_copy(update={"precision": "int8"})
    return Checkpoint(card, source.graph, tensors, source.training)


def _passes(frames: np.ndarray) -> list[np.ndarray]:
    return np.array_split(frames, min(len(frames), math.ceil(frames[..., 0].size / PASS_PIXELS)))


def _observe(
    source: Checkpoint, batches: list[np.ndarray], seed: int
) -> tuple[Histograms, dict[str, InputMoments]]:
    """What the float network's tensors hold."""
    keep_freed_memory()
    device, graph = best_device(), source.graph
    network, histograms = folded_network(source).to(device), Histograms(graph, source.card, seed)
    moments = {x.name: InputMoments(x, graph[x.inputs[0]], seed) for x in graph.convolutions}
    tensors: dict[str, Tensor] = {}

    def observe(layer: Layer, inputs: Sequence[Tensor]) -> Tensor:
        if layer.has_weights:
            moments[layer.name].add(inputs[0].detach())
        tensors[layer.name] = network.run_layer(layer, inputs)
        return tensors[layer.name]

    for batch in track(batches, "Calibrating"):
        histograms.add(tensors, graph.run(to_input(batch, device).requires_grad_(), observe))
    return histograms, moments


def run_qat(source: Checkpoint, start: Checkpoint, dataset: Dataset, run: Run) -> Checkpoint:
    """Returns `start`'s weights unless QAT's are nearer `source` on images that it never saw."""
    budget, card, device = run.budget, source.card, best_device()

    def with_record(weights: dict[str, np.ndarray], record: dict[str, Any]) -> Checkpoint:
        tensors = start.tensors | {k: weights[k] for k in weights.keys() & start.tensors.keys()}
        return replace(start, tensors=tensors, training=start.training | {"int8": record})

    if lead(lambda: budget.used(0, budget.seconds) >= 1):
        if budget.minutes:
            say("Calibration left no time for QAT. Allow more minutes.")
        return with_record({}, {"kept": "calibration", "step": 0, "seconds": budget.seconds})
    samples, unseen = _set_trial_aside(dataset.split("train"))
    samples = with_objects(samples, source)
    trial = object_frames(unseen, source, TRIAL_FRAMES, run.seed)
    teacher, student = folded_network(source).to(device), QuantNetwork(start).to(device)

    def distances(images: Tensor) -> dict[str, Tensor]:
        return distillation_loss(student(images), teacher(images), card)

    def objective(batch: Mapping[str, Tensor], passed: Tensor) -> dict[str, Tensor]:
        return distances(network_input(batch))

    @torch.no_grad()
    def trial_distance() -> float:
        terms = (term for x in trial for term in distances(to_input(x[None], device)).values())
        return sum(map(float, terms)) / len(trial)

    started = budget.seconds
    before = lead(trial_distance)
    budget.reserved_seconds += 1.25 * (budget.seconds - started)  # for the second trial
    optimiser = adam(student.parameters(), lr=_rate(source, before))
    pixels = min(batch_pixels(samples, card, run), MOST_PIXELS)
    sampler = CropSampler(samples, card, run.seed, run.cache_gb, wide=True, pixels=pixels)
    method = Method(sampler, [optimiser])
    trained = fit(
        "QAT", student, lambda x: {"frames": x.frames}, objective, method, with_record, run
    )
    record = trained.training["int8"]
    for name, parameter in student.convs.named_parameters():
        parameter.detach().copy_(torch.tensor(trained.tensors[name]))
    after = lead(trial_distance) if record["step"] else before
    record |= {"distance_calibrated": before, "distance_trained": after, "seconds": budget.seconds}
    if after < before:
        return with_record(trained.tensors, record | {"kept": "qat"})
    say("QAT came no nearer to the float network, so the calibrated weights are kept.")
    return with_record({}, record | {"kept": "calibration"})


def _rate(source: Checkpoint, distance: float) -> float:
    is_own = source.steps_here("default") >= OWN_AFTER_STEPS
    return (RATE if is_own else FOREIGN_RATE) * max(distance, 0) ** 0.5


def _set_trial_aside(samples: list[Sample]) -> tuple[list[Sample], list[Sample]]:
    """Images to learn from, and images with objects to judge by. One image must serve as both."""
    labelled = [index for index, sample in enumerate(samples) if len(sample.labels)]
    labelled = labelled or list(range(len(samples)))
    if len(labelled) < 2:
        return samples, samples
    aside = set(labelled[:: max(10, len(labelled) // TRIAL_IMAGES)])
    rest = [sample for index, sample in enumerate(samples) if index not in aside]
    return rest, [samples[index] for index in sorted(aside)]
