"""`quantize`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from typing_extensions import Unpack

from aeroyolo import defaults
from aeroyolo.api.board_bits import lowered_bits, must_lower_bits
from aeroyolo.api.jobs import FILE_NAMES, Job, refuse_replacing, validation_scores
from aeroyolo.api.sensitivities import measure_distances
from aeroyolo.api.training import train_into
from aeroyolo.data.dataset import Dataset
from aeroyolo.data.formats import DataLike, open_dataset
from aeroyolo.errors import UserError
from aeroyolo.export.limits import require_fpga_support
from aeroyolo.extras import require
from aeroyolo.files import PathLike, file_hash, require_writable, value_hash
from aeroyolo.fpga.plan.limits import LimitOptions, read_limits
from aeroyolo.ir.card import SizeLike
from aeroyolo.model.checkpoint import LIFTED, Checkpoint
from aeroyolo.model.load import load_checkpoint
from aeroyolo.model.start import plan_start
from aeroyolo.quant.weights import BitsLike, layer_bits
from aeroyolo.runtime.starters import locate
from aeroyolo.train.budget import Budget, check_amount
from aeroyolo.train.run import Run

RELU_FILE = "relu.safetensors"
RELU_SHARE = 0.85  # of the minutes or epochs, when SiLU has to go


def quantize(
    model: PathLike,
    data: DataLike,
    out: PathLike,
    *,
    minutes: float | None = None,
    epochs: float | None = None,
    bits: BitsLike | None = None,
    board: str | None = None,
    size: SizeLike | None = None,
    score: bool = True,
    cache_gb: float = defaults.CACHE_GB,
    seed: int = 0,
    **limits: Unpack[LimitOptions],
) -> dict[str, Any]:
    """Calibrate into `out/calibrated.safetensors`, then run QAT into `out/int8.safetensors`.

    Calibration always finishes; `minutes=0` does no more. `bits` sets layers' weight bits.
    For a `board`, a SiLU network is first distilled into a ReLU one, and the planner lowers the
    bits if nothing else meets `limits` at `size`, as in `plan`. With `score`, each stage is then
    scored on validation images, which play no part in choosing the result.
    """
    require("train")
    check_amount("minutes", minutes, zero=True)
    check_amount("epochs", epochs)
    check_amount("cache_gb", cache_gb)
    check_amount("seed", seed, zero=True)
    budget = Budget(defaults.QAT_MINUTES if minutes is epochs is None else minutes, epochs)
    from aeroyolo.export.lift import load_trainable
    from aeroyolo.train.ranks import lead

    lead(partial(require_writable, out))
    stages = {"float": locate(model)}
    source, relu = lead(partial(load_trainable, stages["float"])), None
    written = (FILE_NAMES["calibrated"], FILE_NAMES["int8"], *[RELU_FILE] * (board is not None))
    refuse_replacing([stages["float"]], [Path(out, name) for name in written])
    chosen_bits = layer_bits(source.graph, source.training.get(LIFTED) if bits is None else bits)
    target = read_limits(board or defaults.BOARD, **limits)
    planned_size = source.card.resized(size).size
    if board is None and (size is not None or target != read_limits()):
        raise UserError("--size, --budget, --dsp, --fps, --clock and --on-chip go with --board.")
    lowers = False
    if board is not None:
        relu = plan_start(source, source.card.classes, activation="relu")
        require_fpga_support(relu.graph)
        lowers = must_lower_bits(relu.graph, planned_size, chosen_bits, target, bits is None)
    dataset = open_dataset(data, ["train", "val"][: 1 + score]).with_classes(source.card.classes)
    if relu and relu.reactivated:
        if minutes == 0:
            raise UserError("An FPGA needs ReLU, and replacing SiLU takes training. Give minutes.")
        stages = {"silu": stages["float"], "float": Path(out, RELU_FILE)}
        running = budget.share(RELU_SHARE), "default", cache_gb, seed
        train_into(Path(out, RELU_FILE), relu, [stages["silu"]], dataset, *running)
        source = lead(partial(load_checkpoint, stages["float"]))
        budget = budget.share(1 - RELU_SHARE, restart=True)

    inputs = lead(partial(file_hash, stages["float"])), dataset.fingerprint("train")
    if lowers:
        measure = partial(measure_distances, source, dataset, seed)
        network = source.graph, planned_size, chosen_bits
        chosen_bits = lead(
            partial(lowered_bits, *network, target, measure, (*inputs, seed), Path(out))
        )
    paths = {stage: Path(out, FILE_NAMES[stage]) for stage in ("calibrated", "int8")}
    key = value_hash(*inputs, chosen_bits, seed)
    record = _calibrate_and_train(source, dataset, chosen_bits, key, paths, budget, seed, cache_gb)
    if LIFTED in source.training:
        stages = {"source": stages["float"]}
    stages |= paths
    return {
        "checkpoint": str(paths["int8"]),
        "calibrated": str(paths["calibrated"]),
        "weight_bits": chosen_bits,
        "kept": record["kept"],
        "steps": record["step"],
        "seconds": record["seconds"],
        "scores": lead(partial(_scores, dataset, stages, record["kept"])) if score else {},
    }


def _calibrate_and_train(
    source: Checkpoint,
    dataset: Dataset,
    bits: dict[str, int],
    key: str,
    paths: dict[str, Path],
    budget: Budget,
    seed: int,
    cache_gb: float,
) -> dict[str, Any]:
    """Two jobs, so that more minutes reuse the calibration. Returns the record of the QAT."""
    from aeroyolo.quant.recipe import calibrated, run_qat

    first = Job("calibrated", key, paths["calibrated"], dataset)
    second = Job("int8", value_hash(key, budget.amount), paths["int8"], dataset)
    run = Run(budget, second.stem, seed, cache_gb)
    calibrate = partial(calibrated, source, dataset, bits, seed)
    start = first.complete(replace(run, stem=first.stem), calibrate)
    trained = second.complete(run, partial(run_qat, source, start, dataset, run))
    return dict(trained.training["int8"])


def _scores(dataset: Dataset, stages: dict[str, PathLike], kept: str) -> dict[str, Any]:
    """In ONNX Runtime, so that they are those of the exported file."""
    scores: dict[str, dict[str, float]] = {}
    for stage, path in stages.items():
        if stage == "int8" and kept == "calibration":
            scores[stage] = scores["calibrated"]
        else:
            scores[stage] = validation_scores(dataset, path, backend="onnxruntime")
    return scores if all(scores.values()) else {}
