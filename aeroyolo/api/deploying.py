"""`deploy` and `demo`: the whole chain."""

from typing_extensions import Unpack

from aeroyolo import defaults
from aeroyolo.data.class_map import ClassMapLike
from aeroyolo.data.formats import DataLike, DataOptions
from aeroyolo.data.scenes import SCENE_SIZE, write_scenes
from aeroyolo.errors import UserError
from aeroyolo.extras import require
from aeroyolo.files import PathLike, locked_folder
from aeroyolo.fpga.plan.limits import LimitOptions, read_limits
from aeroyolo.ir.card import SizeLike, parse_size
from aeroyolo.launch import world_size
from aeroyolo.pipeline import deploy_steps
from aeroyolo.pipeline.deploying import DeployResult, choose_targets, open_data, plan_deployment
from aeroyolo.pipeline.origin import Origin
from aeroyolo.pipeline.steps import open_cache
from aeroyolo.pipeline.training import Settings, Validation
from aeroyolo.progress import say
from aeroyolo.quant.weights import BitsLike
from aeroyolo.runtime.bands import BandsLike
from aeroyolo.train.budget import check_amount
from aeroyolo.train.run import Tuning


def deploy(
    data: DataLike,
    out: PathLike,
    *,
    model: PathLike | None = None,
    minutes: float | None = None,
    weights: PathLike | None = None,
    activation: str | None = None,
    alpha: float | None = None,
    lr: float | None = None,
    batch: int | None = None,
    freeze: int = 0,
    augment: float = 1.0,
    bits: BitsLike | None = None,
    board: str | None = None,
    size: SizeLike | None = None,
    bands: BandsLike | None = None,
    map_classes: ClassMapLike | None = None,
    score_all: bool = False,
    seed: int = 0,
    **limits: Unpack[LimitOptions],
) -> DeployResult:
    """Train, quantise, export to every target, score, time and write `out/report.html`.

    `model` is a network name or a trained model. That is fine-tuned if it is INT8 or lacks some of
    the dataset's classes, or if an option of training asks for it. A `model` or `size` of None is
    chosen from the data. `minutes` bounds training and QAT together: 30 by default, or 3 for QAT
    alone. `limits` are as for `plan`; only for a given `board` are weight bits lowered, and the
    bitstream built where AMD's tools are installed. The ONNX file is scored on all validation
    images, and compared with the float model on up to 200. `score_all` scores every stage on all of
    them, and the integer reference too.

    A trained model needs no labels: `data` may be a folder of images or a video. The result then
    gives its agreement with the float model, and no scores.

    A second call continues, and redoes only the steps whose inputs have changed. If a target
    fails, the other steps still run and the error is raised after the report.
    """
    require("train")
    if world_size() > 1:
        raise UserError("Under torchrun, run `train` and `quantize`. `deploy` is one process.")
    check_amount("minutes", minutes, zero=True)
    settings = Settings(seed, tuning=Tuning(lr, batch, freeze, augment))
    fpga_limits = read_limits(board or defaults.BOARD, **limits)
    size = None if size is None else parse_size(size)
    options = DataOptions(bands=bands, map_classes=map_classes)
    with open_cache(out) as cache:
        origin = Origin(model, weights, size, activation, alpha)
        targets = choose_targets(origin, bits, fpga_limits, has_board=board is not None)
        dataset = open_data(origin, data, options, settings, cache.folder)
        plan = plan_deployment(cache, origin, dataset, targets, minutes, bits, settings)
        validation = Validation(plan.dataset, ends_on_all_images=score_all)
        cache.run_all(
            *deploy_steps.training_steps(plan, validation),
            deploy_steps.quantising_step(plan),
            *deploy_steps.export_steps(plan),
            *deploy_steps.scoring_steps(plan, validation, score_all),
            deploy_steps.timing_step(plan),
            deploy_steps.report_step(plan),
        )
        return plan.result()


def demo(out: PathLike = "demo", *, minutes: float = defaults.DEMO_MINUTES) -> DeployResult:
    """`deploy` on generated scenes."""
    require("train")
    with locked_folder(out) as folder:
        say("Generating aerial scenes")
        scenes = write_scenes(folder / "scenes")
        return deploy(scenes, out, model="el-yolov5n", minutes=minutes, size=SCENE_SIZE)
