"""`data`."""

from aeroyolo.data.checks import training_problems, with_images_decoded
from aeroyolo.data.class_map import ClassMapLike
from aeroyolo.data.formats import scan_dataset
from aeroyolo.data.splits import find_split
from aeroyolo.files import PathLike
from aeroyolo.metrics.description import Description, describe
from aeroyolo.runtime.bands import BandsLike


def data(
    folder: PathLike,
    *,
    split: str | None = None,
    decode: bool = True,
    bands: BandsLike | None = None,
    map_classes: ClassMapLike | None = None,
) -> Description:
    """Check and describe a dataset: all its splits and whether it can be trained on, or one split.

    Without `decode`, only the images' headers are read. Sizes are square roots of areas.
    """
    dataset = scan_dataset(folder, bands=bands, map_classes=map_classes)
    dataset.notes += [x for x in training_problems(dataset) if split is None or x.effect != "error"]
    if split is not None:
        dataset, split = find_split(dataset, split)
        dataset.require_split(split)
    names = list(dataset.splits) if split is None else [split]
    return describe(with_images_decoded(dataset, names) if decode else dataset, names)
