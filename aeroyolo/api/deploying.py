"""`deploy` and `demo`: the whole chain."""

from pathlib import Path
from typing import Any

from typing_extensions import Unpack

from aeroyolo import defaults
from aeroyolo.api import deploy_steps
from aeroyolo.api.board_bits import must_lower_bits
from aeroyolo.api.jobs import FILE_NAMES, refuse_replacing, set_aside
from aeroyolo.api.origin import Origin
from aeroyolo.api.steps import StepRunner
from aeroyolo.data.formats import DataLike, open_dataset
from aeroyolo.data.scenes import SCENE_SIZE, write_scenes
from aeroyolo.errors import UserError
from aeroyolo.export.limits import fpga_obstacle
from aeroyolo.extras import EXTRAS, require
from aeroyolo.files import PathLike, require_writable, writable_folder
from aeroyolo.fpga.folder import open_folder
from aeroyolo.fpga.plan.limits import LimitOptions, read_limits
from aeroyolo.fpga.vendor.bitstream import build_command
from aeroyolo.ir.card import SizeLike, parse_size
from aeroyolo.ir.graph import Graph
from aeroyolo.launch import world_size
from aeroyolo.progress import say
from aeroyolo.quant.weights import BitsLike, layer_bits
from aeroyolo.train.budget import check_amount

QAT_SHARE = 0.12  # of the minutes, when the network is trained here too
LEAST_QAT_MINUTES = 0.5  # calibration alone takes part of this
TARGET_OF_OUTPUT = {"engine": "tensorrt", "fpga": "fpga"}


def deploy(
    data: DataLike,
    out: PathLike,
    *,
    model: PathLike = defaults.MODEL,
    minutes: float = defaults.MINUTES,
    weights: PathLike | None = None,
    activation: str | None = None,
    alpha: float | None = None,
    bits: BitsLike | None = None,
    board: str | None = None,
    size: SizeLike | None = None,
    seed: int = 0,
    **limits: Unpack[LimitOptions],
) -> dict[str, Any]:
    """Train, quantise, export to every target, score, time and write `out/report.html`.

    `model` is a network name or a trained model. That is fine-tuned if it is INT8, lacks some of
    the dataset's classes or has SiLU where `board` is given, or if `weights`, `activation` or
    `alpha` is given. `minutes` bounds training and QAT together. A second call continues, and
    redoes only the steps whose inputs have changed. If a target fails, the other steps
    still run and the error is raised after the report. `limits` are as for `plan`; only for a given
    `board` are weight bits lowered, and the bitstream built where AMD's tools are installed.
    """
    require("train")
    if world_size() > 1:
        raise UserError("Under torchrun, run `train` and `quantize`. `deploy` is one process.")
    check_amount("minutes", minutes, zero=True)
    check_amount("seed", seed, zero=True)
    require_writable(out)
    target = read_limits(board or defaults.BOARD, **limits)
    size = None if size is None else parse_size(size)
    origin = Origin(model, weights, size, activation, alpha, needs_relu=board is not None)
    start = origin.start()
    chosen_bits = layer_bits(start.graph, origin.own_bits if bits is None else bits)
    skipped = _unavailable_targets(start.graph, needs_fpga=board is not None)

    dataset = open_dataset(data)
    knows, trains = origin.knows(dataset.classes), origin.needs_training(dataset.classes)
    if origin.trained and (not trains or not minutes):
        dataset = dataset.with_classes(origin.trained.card.classes)
    if trains and not minutes:
        why = "its SiLU must become ReLU" if start.reactivated else "it must be trained first"
        raise UserError(f"{model} needs minutes above 0, as {why}.")
    qat_minutes = _qat_share(minutes) if trains else minutes
    form: dict[str, Any] = {"bits": chosen_bits, "seed": seed, "minutes": qat_minutes}
    if "fpga" not in skipped:
        final, may_lower = origin.start(dataset.classes), board is not None and bits is None
        try:
            if must_lower_bits(final.graph, final.card.size, chosen_bits, target, may_lower):
                form |= {"bits": None, "size": final.card.size, **target.options()}
        except UserError as refusal:
            if board is not None:
                raise
            skipped["fpga"] = str(refusal)
            say(f"Skipping fpga. {refusal}")

    train_key, val_key = dataset.fingerprint("train"), dataset.fingerprint("val")
    folder = writable_folder(out)
    absent = [key for key, name in TARGET_OF_OUTPUT.items() if name in skipped]
    paths = _claim_paths(folder, origin, trains, absent)
    if knows and start.reactivated:
        paths["silu"] = Path(origin.model)
    runner, steps = StepRunner(folder), []
    if trains:
        float_minutes = minutes - qat_minutes
        steps = [deploy_steps.training_step(origin, dataset, train_key, paths, float_minutes, seed)]
    fpga_options = target.options() | {"bitstream": board is not None}
    sample, has_reference = dataset.split("val")[0], not fpga_obstacle(start.graph)
    steps += [
        deploy_steps.quantising_step(dataset, train_key, paths, form),
        *deploy_steps.export_steps(paths, size, fpga_options, sample, val_key, skipped),
        *deploy_steps.measuring_steps(paths, size, dataset, val_key, has_reference),
        deploy_steps.report_step(paths, dataset, val_key, runner, skipped),
    ]
    runner.run(steps)
    if failures := runner.failures:
        raise UserError("\n".join([*failures.values(), f"The rest is in {paths['report']}."]))
    command = None if "fpga" in absent else build_command(open_folder(paths["fpga"]))
    return {
        **{key: None if key in absent else str(path) for key, path in paths.items()},
        "bitstream_command": command,
        "skipped": skipped,
        "steps_run": runner.ran,
        "results": runner.results,
    }


def demo(out: PathLike = "demo", *, minutes: float = defaults.DEMO_MINUTES) -> dict[str, Any]:
    """`deploy` on generated scenes."""
    require("train")
    say("Generating aerial scenes")
    scenes = write_scenes(Path(out, "scenes"))
    return deploy(scenes, out, model="el-yolov5n", minutes=minutes, size=SCENE_SIZE)


def _unavailable_targets(graph: Graph, needs_fpga: bool) -> dict[str, str]:
    """By target, why. They are named before any time is spent."""
    obstacle = fpga_obstacle(graph)
    if obstacle and needs_fpga:
        raise UserError(f"{obstacle} Without --board, the other targets are still built.")
    skipped = {name: EXTRAS[name].advice for name in ("tensorrt", "fpga") if EXTRAS[name].missing}
    skipped |= {"fpga": obstacle} if obstacle else {}
    for name, advice in skipped.items():
        say(f"Skipping {name}. {advice}")
    return skipped


def _qat_share(minutes: float) -> float:
    return max(minutes * QAT_SHARE, min(LEAST_QAT_MINUTES, minutes / 3))


def _claim_paths(folder: Path, origin: Origin, trains: bool, absent: list[str]) -> dict[str, Path]:
    paths = {key: folder / name for key, name in deploy_steps.OUTPUT_NAMES.items()}
    checkpoints = [paths[key] for key in FILE_NAMES if trains or key != "float"]
    refuse_replacing((origin.model, origin.weights), checkpoints)
    for key in absent:
        set_aside(paths[key])  # it may be another model's
    return paths if trains else paths | {"float": Path(origin.model)}
