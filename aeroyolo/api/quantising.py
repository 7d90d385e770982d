"""`quantize` and `sensitivity`."""

from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from typing_extensions import Unpack

from aeroyolo import defaults
from aeroyolo.data.class_map import ClassMapLike
from aeroyolo.data.formats import DataLike, DataOptions
from aeroyolo.errors import UserError
from aeroyolo.extras import require
from aeroyolo.files import PathLike, locked_folder, require_replaceable, write_json
from aeroyolo.fpga.plan.limits import LimitOptions, read_limits
from aeroyolo.ir.card import SizeLike
from aeroyolo.pipeline import quantising
from aeroyolo.pipeline.origin import open_dataset_for, open_trainable
from aeroyolo.pipeline.quantising import QuantizeResult, Sensitivities
from aeroyolo.pipeline.steps import open_cache
from aeroyolo.pipeline.training import Settings
from aeroyolo.quant.weights import BitsLike
from aeroyolo.runtime.bands import BandsLike
from aeroyolo.runtime.starters import locate
from aeroyolo.train.budget import check_amount

SENSITIVITY_FILE = "sensitivity.json"


def quantize(
    model: PathLike,
    data: DataLike,
    out: PathLike,
    *,
    minutes: float | None = None,
    epochs: float | None = None,
    bits: BitsLike | None = None,
    activation: str | None = None,
    board: str | None = None,
    size: SizeLike | None = None,
    score: bool = True,
    bands: BandsLike | None = None,
    map_classes: ClassMapLike | None = None,
    cache_gb: float = defaults.CACHE_GB,
    seed: int = 0,
    **limits: Unpack[LimitOptions],
) -> QuantizeResult:
    """Calibrate into `out/calibrated.safetensors`, then run QAT into `out/int8.safetensors`.

    Calibration (PTQ) always finishes; `minutes=0` does no more. `bits` sets layers' weight bits.
    For a `board`, the planner lowers the bits if nothing else meets `limits` at `size`, as in
    `plan`. With `activation="relu"`, a network with another is first distilled into a ReLU one.

    `data` may be a folder of images, or a video, without labels. With `score`, each stage is then
    scored on validation images, which play no part in choosing the result; without labels, the
    result has its `agreement` with the float model instead.
    """
    require("train")
    budget, settings = quantising.qat_budget(minutes, epochs), Settings(seed, cache_gb)
    to_relu = quantising.wants_relu(activation)
    target = read_limits(board or defaults.BOARD, **limits)
    if not board and (size is not None or target != read_limits()):
        raise UserError("--size, --budget, --dsp, --fps, --clock and --on-chip go with --board.")
    options = DataOptions(bands=bands, map_classes=map_classes)
    splits = ["train", "val"] if score else ["train"]
    with open_cache(out) as cache:
        source = quantising.open_source(Path(locate(model)), cache.folder, to_relu)
        given = source.checkpoint
        planned = quantising.plan_source_bits(given, bits, size, target if board else None, to_relu)
        dataset = open_dataset_for(given, data, splits, options, cache.folder)
        dataset = dataset.for_model(given.card)
        if to_relu:
            source, budget = quantising.replace_silu(cache, source, dataset, budget, settings)
        chosen = quantising.fit_bits(cache, source, dataset, planned, seed)
        summary = quantising.calibrate_and_train(cache, source, dataset, chosen, budget, settings)
        return quantising.judged(cache.folder, source, dataset if score else None, summary)


def sensitivity(
    model: PathLike,
    data: DataLike,
    *,
    out: PathLike | None = None,
    seed: int = 0,
    **options: Unpack[DataOptions],
) -> Sensitivities:
    """For each layer and each of 4 to 8 bits, how far rounding its weights moves the detections.

    The distance is QAT's loss, on crops of the training images. `out` is a folder for the JSON.
    `options` are `bands`, by default the model's, and `map_classes`.
    """
    require("train")
    check_amount("seed", seed, zero=True)
    source = open_trainable(locate(model))
    with locked_folder(out) if out else nullcontext(), TemporaryDirectory() as frames:
        if out:
            require_replaceable(Path(out, SENSITIVITY_FILE), "sensitivities", b'{\n "basis"')
        dataset = open_dataset_for(source, data, ["train"], options, Path(frames))
        result = quantising.measure_sensitivities(source, dataset, seed)
        if out:
            write_json(Path(out, SENSITIVITY_FILE), result)
    return result
