"""What would stop training, beyond the problems that a scan finds."""

from contextlib import closing
from dataclasses import replace

from aeroyolo.data.dataset import Dataset, Sample
from aeroyolo.data.problems import Problem
from aeroyolo.data.splits import CannotTrain, for_training
from aeroyolo.data.tree import UNSPLIT
from aeroyolo.launch import usable_cores
from aeroyolo.progress import track
from aeroyolo.runtime.images import BadImage, check_image
from aeroyolo.runtime.prefetch import parallel_map

MOST_DECODERS = 8  # each holds a whole image


def with_images_decoded(dataset: Dataset, names: list[str]) -> Dataset:
    """An image of these splits whose pixels cannot be read becomes an error."""
    samples = list({s.path: s for name in names for s in dataset.splits[name].samples}.values())
    with closing(parallel_map(_decode, samples, min(usable_cores(), MOST_DECODERS))) as results:
        tracked = zip(track(samples, "Decoding images"), results, strict=True)
        errors = {sample.path: error for sample, error in tracked if error}
    splits = {
        name: replace(
            split,
            samples=[sample for sample in split.samples if sample.path not in errors],
            problems=split.problems + [errors[s.path] for s in split.samples if s.path in errors],
        )
        for name, split in dataset.splits.items()
    }
    return replace(dataset, splits=splits)


def _decode(sample: Sample) -> Problem | None:
    try:
        check_image(sample.path, sample.bands)
    except BadImage as error:
        return Problem(sample.path, None, error.cause, "error")
    return None


def training_problems(dataset: Dataset) -> list[Problem]:
    """A note for each change that training makes to the splits, and an error if it cannot start."""
    try:
        trained = for_training(dataset)
        remarks, obstacle = trained.remarks, _obstacle(trained)
    except CannotTrain as error:
        remarks, obstacle = [], error.cause
    problems = [Problem(dataset.root, None, remark) for remark in remarks]
    # An error in the labels or the images is the cause, and this would be only its effect.
    is_explained = any(x.effect == "error" for x in dataset.problems(["train", "val", UNSPLIT]))
    if obstacle and not is_explained:
        problems.append(Problem(dataset.root, None, obstacle, "error"))
    return problems


def _obstacle(dataset: Dataset) -> str | None:
    samples = {name: split.samples for name, split in dataset.splits.items()}
    if not any(samples.values()):
        return "has no image that can be used"
    for name, use in (("train", "train"), ("val", "validate")):
        if not samples.get(name):
            return f"has no image to {use} on, so training cannot start"
    if not any(len(sample.labels) for sample in samples["train"]):
        return "has no box in the images to train on, so training cannot start"
    return None
