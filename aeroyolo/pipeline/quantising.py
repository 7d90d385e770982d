"""From float to INT8: ReLU on request, weight bits for a board, PTQ, QAT and their scores."""

import math
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
from typing_extensions import NotRequired, TypedDict

from aeroyolo import defaults
from aeroyolo.data.dataset import Dataset
from aeroyolo.errors import UserError
from aeroyolo.extras import require
from aeroyolo.files import file_hash, value_hash
from aeroyolo.fpga.plan.limits import Limits
from aeroyolo.fpga.plan.shapes import network_shapes, with_bits
from aeroyolo.ir.card import Size, SizeLike
from aeroyolo.ir.graph import Graph
from aeroyolo.metrics.agreement import Agreement, measure_agreement
from aeroyolo.metrics.verdict import Accuracy, Verdict, judge, judge_agreement
from aeroyolo.model.checkpoint import LIFTED, Checkpoint
from aeroyolo.model.start import plan_start
from aeroyolo.pipeline import upgrading
from aeroyolo.pipeline.origin import open_trainable
from aeroyolo.pipeline.steps import CheckpointStep, Step, StepCache, refuse_replacing
from aeroyolo.pipeline.training import (
    Settings,
    Validation,
    accuracy,
    draw_curves,
    sampled_scores,
    train_into,
)
from aeroyolo.progress import say
from aeroyolo.quant.weights import BitsLike, layer_bits
from aeroyolo.runtime.backends import find_target
from aeroyolo.train.budget import Budget, check_amount
from aeroyolo.train.run import Run

CALIBRATED_FILE, INT8_FILE = "calibrated.safetensors", "int8.safetensors"
RELU_FILE = "relu.safetensors"
RELU_SHARE = 0.85  # of the minutes or epochs, when SiLU has to go
SENSITIVITY_BATCHES = 4


class QuantisingSummary(TypedDict):
    weight_bits: dict[str, int]
    kept: Literal["calibration", "qat"]
    steps: int
    seconds: float
    scores: dict[str, Accuracy]  # by stage


class QuantizeResult(QuantisingSummary):
    checkpoint: str
    calibrated: str
    verdict: Verdict
    agreement: NotRequired[Agreement]  # in place of scores, where the data has no labels


class LayerSensitivity(TypedDict):
    name: str
    weights: int
    distance: dict[str, float]  # by bits


class Sensitivities(TypedDict):
    basis: Literal["measured"]
    layers: list[LayerSensitivity]


@dataclass(frozen=True)
class FloatModel:
    path: Path
    checkpoint: Checkpoint
    silu_path: Path | None = None  # of the original, if its SiLU was replaced here

    @classmethod
    def open(cls, path: Path) -> "FloatModel":
        return cls(path, open_trainable(path))


@dataclass(frozen=True)
class WeightBits:
    wanted: dict[str, int]
    must_fit: tuple[Size, Limits] | None = None  # if they have to be lowered for that


def qat_budget(minutes: float | None, epochs: float | None) -> Budget:
    check_amount("minutes", minutes, zero=True)
    check_amount("epochs", epochs)
    return Budget(defaults.QAT_MINUTES if minutes is epochs is None else minutes, epochs)


def wants_relu(activation: str | None) -> bool:
    if activation and activation.lower() != "relu":
        raise UserError(f"A trained model can only be changed to relu, not to {activation[:40]}.")
    return bool(activation)


def open_source(path: Path, folder: Path, to_relu: bool) -> FloatModel:
    model = FloatModel.open(path)
    names = CALIBRATED_FILE, INT8_FILE, *[RELU_FILE] * to_relu
    refuse_replacing([path], [folder / name for name in names])
    return model


def plan_source_bits(
    source: Checkpoint,
    bits: BitsLike | None,
    size: SizeLike | None,
    limits: Limits | None,
    to_relu: bool,
) -> WeightBits:
    """For the network as a board would run it. Bits that the user gave are never lowered."""
    wanted = layer_bits(source.graph, source.training.get(LIFTED) if bits is None else bits)
    if limits is None:
        return WeightBits(wanted)
    graph = source.graph.with_relu() if to_relu else source.graph
    if obstacle := find_target("fpga").obstacle(graph):
        raise UserError(obstacle)
    return plan_bits(graph, source.card.resized(size).size, wanted, limits, may_lower=bits is None)


def plan_bits(
    graph: Graph, size: Size, wanted: dict[str, int], limits: Limits, may_lower: bool
) -> WeightBits:
    """What cannot fit either way is refused, before any time is spent on training."""
    require("plan")
    from aeroyolo.fpga.plan.fitting import fit, fits, likely_losses

    shapes = with_bits(network_shapes(graph, size), wanted)
    if fits(shapes, limits):
        return WeightBits(wanted)
    fit(shapes, limits, partial(likely_losses, shapes) if may_lower else None)
    return WeightBits(wanted, (size, limits))


def replace_silu(
    cache: StepCache, model: FloatModel, dataset: Dataset, budget: Budget, settings: Settings
) -> tuple[FloatModel, Budget]:
    """By distillation, if it has any. Also returns what is left of the budget."""
    if not model.checkpoint.graph.non_relu_activations:
        return model, budget
    if budget.minutes == 0:
        raise UserError("Changing to ReLU takes training. Give minutes.")
    if not dataset.is_labelled:
        raise UserError(f"Changing to ReLU takes training, and {dataset.root} has no labels.")
    start = plan_start(model.checkpoint, model.checkpoint.card.classes, activation="relu")
    path, share = cache.folder / RELU_FILE, budget.share(RELU_SHARE)
    train_into(path, cache, start, [model.path], dataset, share, settings, Validation(dataset))
    rest = budget.share(1 - RELU_SHARE, restart=True)
    return replace(FloatModel.open(path), silu_path=model.path), rest


def fit_bits(
    cache: StepCache, model: FloatModel, dataset: Dataset, bits: WeightBits, seed: int
) -> dict[str, int]:
    """Cached, as a second measurement might differ a little, and so restart the QAT."""
    if bits.must_fit is None:
        return bits.wanted
    from aeroyolo.fpga.plan.fitting import fit, measured_losses
    from aeroyolo.train.ranks import lead

    size, limits = bits.must_fit

    def old_key(fingerprint: str) -> str:
        return value_hash((file_hash(model.path), fingerprint, seed), bits.wanted, repr(limits))

    def work() -> dict[str, int]:
        if planned := upgrading.old_planned_bits(cache.folder, dataset, old_key):
            return planned
        shapes = with_bits(network_shapes(model.checkpoint.graph, size), bits.wanted)
        measure = partial(_measure_distances, model.checkpoint, dataset, seed)
        return fit(shapes, limits, lambda: measured_losses(shapes, measure())).weight_bits

    inputs = [model.path, dataset.fingerprint("train"), seed, bits.wanted, size, limits.options()]
    step = Step("bits", "Choose weight bits that fit the board", work, inputs, is_costly=True)
    chosen: dict[str, int] = lead(partial(cache.run, step))
    lowered = sum(chosen[name] < count for name, count in bits.wanted.items())
    say(f"To fit the {limits.board.name}, {lowered} layers get fewer weight bits.")
    return chosen


def calibrate_and_train(
    cache: StepCache,
    model: FloatModel,
    dataset: Dataset,
    bits: dict[str, int],
    budget: Budget,
    settings: Settings,
) -> QuantisingSummary:
    """PTQ and QAT are two steps, so that more minutes reuse the calibration."""
    from aeroyolo.quant.recipe import calibrated, run_qat
    from aeroyolo.train.ranks import lead

    source, source_hash = model.checkpoint, lead(partial(file_hash, model.path))
    run = Run(budget, cache.folder, settings.seed, settings.cache_gb)

    def ptq_key(fingerprint: str) -> str:
        return value_hash(source_hash, fingerprint, bits, settings.seed)

    def ptq(run: Run) -> Checkpoint:
        return calibrated(source, dataset, bits, run.seed)

    def qat_key(fingerprint: str) -> str:
        return value_hash(ptq_key(fingerprint), budget.amount)

    def qat(run: Run) -> Checkpoint:
        trained = run_qat(source, start, dataset, run)
        draw_curves(trained, "int8", run)
        return trained

    first, second = cache.folder / CALIBRATED_FILE, cache.folder / INT8_FILE
    start, _ = cache.checkpoint(CheckpointStep("calibrated", first, dataset, ptq_key, ptq, run))
    trained, _ = cache.checkpoint(CheckpointStep("int8", second, dataset, qat_key, qat, run))
    record = trained.training["int8"]
    return QuantisingSummary(
        weight_bits=bits,
        kept=record["kept"],
        steps=record["step"],
        seconds=record["seconds"],
        scores={},
    )


def judged(
    folder: Path, model: FloatModel, dataset: Dataset | None, summary: QuantisingSummary
) -> QuantizeResult:
    """By the dataset's validation images, if one is given."""
    from aeroyolo.train.ranks import lead

    least_bits, int8 = min(summary["weight_bits"].values()), folder / INT8_FILE
    scores = (
        _score_stages(folder, model, dataset, summary) if dataset and dataset.is_labelled else {}
    )
    verdict = judge(
        scores.get("float") or scores.get("source"),
        scores.get("int8"),
        silu=scores.get("silu"),
        is_trained_here=False,
        least_bits=least_bits,
    )
    result: QuantizeResult = {
        "verdict": verdict,
        **summary,
        "scores": scores,
        "checkpoint": str(int8),
        "calibrated": str(folder / CALIBRATED_FILE),
    }
    if dataset and not dataset.is_labelled:
        found = lead(partial(measure_agreement, model.path, int8, dataset, backend="onnxruntime"))
        result["agreement"], result["verdict"] = found, judge_agreement(found, least_bits)
    return result


def _score_stages(
    folder: Path, model: FloatModel, dataset: Dataset, summary: QuantisingSummary
) -> dict[str, Accuracy]:
    """In ONNX Runtime, so that they are those of the exported file."""
    from aeroyolo.train.ranks import lead

    is_lifted = LIFTED in model.checkpoint.training
    paths = {
        "silu": model.silu_path,
        "source" if is_lifted else "float": model.path,
        "calibrated": folder / CALIBRATED_FILE,
        "int8": folder / (INT8_FILE if summary["kept"] == "qat" else CALIBRATED_FILE),
    }

    def score(path: Path) -> Accuracy | None:
        return accuracy(sampled_scores(path, dataset, "onnxruntime"))

    found = {path: lead(partial(score, path)) for path in dict.fromkeys(paths.values()) if path}
    return {stage: scores for stage, path in paths.items() if path and (scores := found[path])}


def measure_sensitivities(source: Checkpoint, dataset: Dataset, seed: int) -> Sensitivities:
    distances = _measure_distances(source, dataset, seed)
    layers = [
        LayerSensitivity(
            name=layer.name,
            weights=math.prod(source.graph.weight_shape(layer)),
            distance={str(bits): value for bits, value in distances[layer.name].items()},
        )
        for layer in source.graph.convolutions
    ]
    return Sensitivities(basis="measured", layers=layers)


def _measure_distances(
    source: Checkpoint, dataset: Dataset, seed: int
) -> dict[str, dict[int, float]]:
    from aeroyolo.quant.frames import with_objects
    from aeroyolo.quant.sensitivity import measure_sensitivity
    from aeroyolo.train.crops import wide_batches

    samples = with_objects(dataset.split("train"), source, 2 * SENSITIVITY_BATCHES)
    batches = wide_batches(samples, source.card, seed, SENSITIVITY_BATCHES)
    return measure_sensitivity(source, np.concatenate(batches))
