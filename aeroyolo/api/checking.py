"""`data`."""

from typing_extensions import Unpack

from aeroyolo import defaults
from aeroyolo.data.checks import training_problems, with_images_decoded
from aeroyolo.data.class_map import ClassMapLike
from aeroyolo.data.formats import scan_dataset
from aeroyolo.data.splits import find_split, for_training
from aeroyolo.files import PathLike
from aeroyolo.fpga.plan.limits import LimitOptions, read_limits
from aeroyolo.metrics.description import Description, describe
from aeroyolo.pipeline.choices import Choice
from aeroyolo.pipeline.origin import Origin
from aeroyolo.runtime.bands import BandsLike
from aeroyolo.train.budget import check_amount


class DataResult(Description):
    choices: list[Choice]  # none for one split, or if an error would stop training


def data(
    folder: PathLike,
    *,
    split: str | None = None,
    decode: bool = True,
    minutes: float = defaults.MINUTES,
    board: str | None = None,
    bands: BandsLike | None = None,
    map_classes: ClassMapLike | None = None,
    **limits: Unpack[LimitOptions],
) -> DataResult:
    """Check and describe a dataset: all its splits and whether it can be trained on, or one split.

    Without `decode`, only the images' headers are read. Sizes are square roots of areas. The
    result's `choices` are those that `deploy` would make here, given `minutes`, `board` and
    `limits`.
    """
    check_amount("minutes", minutes)
    fpga_limits = read_limits(board or defaults.BOARD, **limits)
    dataset = scan_dataset(folder, bands=bands, map_classes=map_classes)
    dataset.notes += [x for x in training_problems(dataset) if split is None or x.effect != "error"]
    if split is not None:
        dataset, split = find_split(dataset, split)
        dataset.require_split(split)
    names = list(dataset.splits) if split is None else [split]
    found = describe(with_images_decoded(dataset, names) if decode else dataset, names)
    if split is not None or any(problem["effect"] == "error" for problem in found["problems"]):
        return {**found, "choices": []}
    must_fit = fpga_limits if board else None
    return {**found, "choices": Origin(None).proposals(for_training(dataset), minutes, must_fit)}
