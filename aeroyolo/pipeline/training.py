"""Float training as a cached step, and the scores that are taken as it goes."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import cast

from typing_extensions import TypedDict

from aeroyolo import defaults
from aeroyolo.data.dataset import Dataset
from aeroyolo.errors import unknown
from aeroyolo.files import PathLike, file_hash, value_hash
from aeroyolo.launch import rank
from aeroyolo.metrics.evaluation import Scores, evaluate_model
from aeroyolo.metrics.verdict import Accuracy, Verdict, judge
from aeroyolo.model.checkpoint import GRAPH_JSON, Checkpoint
from aeroyolo.model.load import load_checkpoint
from aeroyolo.model.start import Start
from aeroyolo.pipeline.choices import Choice
from aeroyolo.pipeline.origin import Origin
from aeroyolo.pipeline.steps import CheckpointStep, StepCache
from aeroyolo.progress import say
from aeroyolo.train.budget import Budget, check_amount
from aeroyolo.train.run import Run, Tuning

FLOAT_FILE = "float.safetensors"
CURVES_FILE = "curves.png"
PAPER_EPOCHS = 200
VALIDATION_IMAGES = 200


class TrainingSummary(TypedDict):
    steps: int
    epochs: float
    seconds: float
    layers: int
    layers_taken: int
    scores: dict[str, Accuracy]  # by stage


class TrainResult(TrainingSummary):
    checkpoint: str
    curves: str
    verdict: Verdict
    choices: list[Choice]


@dataclass(frozen=True)
class Settings:
    """What all the training in one command shares."""

    seed: int = 0
    cache_gb: float = defaults.CACHE_GB
    recipe: str = "default"
    tuning: Tuning = field(default_factory=Tuning)  # of float training alone

    def __post_init__(self) -> None:
        from aeroyolo.train.recipe import RECIPES

        check_amount("seed", self.seed, zero=True)
        check_amount("cache_gb", self.cache_gb)
        if self.recipe not in RECIPES:
            raise unknown("recipe", self.recipe, RECIPES)


class Validation:
    """Scores a run's checkpoints, and keeps the last scores so that nothing is scored twice."""

    def __init__(self, dataset: Dataset, ends_on_all_images: bool = False) -> None:
        self._dataset, self._ends_on_all_images = dataset, ends_on_all_images
        self.final: Scores | None = None  # stays None if the run was finished before

    def __call__(self, checkpoint: Path) -> dict[str, float]:
        is_final = load_checkpoint(checkpoint).training["float"]["passed"] >= 1
        whole = is_final and self._ends_on_all_images
        part = self._dataset if whole else validation_sample(self._dataset)
        # The card gets the best threshold, so these are the scores that `eval` will give.
        scores = (
            evaluate_model(checkpoint, part, at_best_conf=True).scores
            if _has_objects(part)
            else None
        )
        self.final = scores if is_final else None
        return cast(dict[str, float], accuracy(scores) or {})


def training_budget(minutes: float | None, epochs: float | None, recipe: str) -> Budget:
    check_amount("minutes", minutes)
    check_amount("epochs", epochs)
    if minutes is None and epochs is None:
        return Budget(epochs=PAPER_EPOCHS) if recipe == "paper" else Budget(defaults.MINUTES)
    return Budget(minutes, epochs)


def train_and_score(
    cache: StepCache, origin: Origin, dataset: Dataset, budget: Budget, settings: Settings
) -> TrainResult:
    """A finished run is scored again, as the validation images or their labels may have changed."""
    from aeroyolo.train.ranks import lead

    path, validation = cache.folder / FLOAT_FILE, Validation(dataset)
    start, files = origin.start(dataset), origin.files
    summary, run = train_into(path, cache, start, files, dataset, budget, settings, validation)
    found = lead(lambda: accuracy(validation.final or sampled_scores(path, dataset)))
    return {
        "verdict": judge(found, is_trained_here=True),
        "choices": origin.choices,
        **summary,
        "scores": {"float": found} if found else {},
        "checkpoint": str(path),
        "curves": str(run.curves_folder),
    }


def train_into(
    path: Path,
    cache: StepCache,
    start: Start,
    files: list[Path],
    dataset: Dataset,
    budget: Budget,
    settings: Settings,
    validation: Validation,
) -> tuple[TrainingSummary, Run]:
    """`files` are those that `start` came from."""
    from aeroyolo.train.ranks import lead
    from aeroyolo.train.recipe import train_float

    start.card.require_anchors()
    _describe(start, files)
    layers = GRAPH_JSON.dump_python(start.graph, by_alias=True)["layers"]
    network = (start.card.model_dump(), layers, start.alpha)
    hashes = lead(lambda: list(map(file_hash, files)))
    # Defaults stay out of the key, so that a new option does not outdate what users have trained.
    changes = [x for x in asdict(settings.tuning).items() if x not in asdict(Tuning()).items()]

    def key(fingerprint: str, seed: int | None = settings.seed) -> str:
        inputs = network, hashes, fingerprint
        return value_hash(inputs, budget.amount, settings.recipe, seed, *changes)

    def work(run: Run) -> Checkpoint:
        trained = train_float(start, dataset, settings.recipe, run)
        draw_curves(trained, "float", run)
        # By `setup`, `bench` knows the runs that differ only in their seeds.
        setup = key(dataset.fingerprint("train"), seed=None)
        record = trained.training["float"] | {"setup": setup}
        conf = validation.final["best_conf"] if validation.final else None
        card = trained.card.model_copy(update={"conf": conf})
        return replace(trained, card=card, training={"float": record})

    run = Run(budget, path, settings.seed, settings.cache_gb, validation, settings.tuning)
    trained, run = cache.checkpoint(CheckpointStep("float", path, dataset, key, work, run))
    record = trained.training["float"]
    summary = TrainingSummary(
        steps=record["step"],
        epochs=record["epochs"],
        seconds=record["seconds"],
        layers=len(start.graph.convolutions),
        layers_taken=len(start.taken),
        scores={},
    )
    return summary, run


def _describe(start: Start, files: list[Path]) -> None:
    if files:
        counts = f"{len(start.taken)} of {len(start.graph.convolutions)}"
        say(f"Taking over {counts} layers from {files[-1]}.")
    if start.original:
        say("The activation changes, so the network learns from its original as well.")
    elif start.reactivated:
        say(
            f"{start.reactivated} of them learned with another activation, so they speed training "
            "up but detect nothing at first. --activation chooses it."
        )


def draw_curves(checkpoint: Checkpoint, stage: str, run: Run) -> None:
    """Beside the run's `curves.csv`."""
    if rank() == 0:
        from aeroyolo.report.training_plots import write_curves

        write_curves({stage: checkpoint.training[stage]}, run.curves_folder / CURVES_FILE)


def sampled_scores(model: PathLike, dataset: Dataset, backend: str | None = None) -> Scores | None:
    """On evenly spaced validation images; None if those have no objects."""
    part = validation_sample(dataset)
    return evaluate_model(model, part, backend=backend).scores if _has_objects(part) else None


def _has_objects(dataset: Dataset) -> bool:
    return "val" in dataset.splits and any(len(x.labels) for x in dataset.splits["val"].samples)


def sampled_part(dataset: Dataset) -> slice:
    """Of the validation images: enough to follow training and to compare models by."""
    samples = dataset.splits["val"].samples
    part = slice(None, None, -(-len(samples) // VALIDATION_IMAGES) or 1)
    has_objects = [any(len(sample.labels) for sample in x) for x in (samples[part], samples)]
    return slice(None) if has_objects == [False, True] else part


def validation_sample(dataset: Dataset) -> Dataset:
    if not (split := dataset.splits.get("val")):
        return dataset
    part = replace(split, samples=split.samples[sampled_part(dataset)])
    return replace(dataset, splits={"val": part})


def accuracy(scores: Scores | None) -> Accuracy | None:
    if scores is None or scores["ap"] is None or scores["ap50"] is None:
        return None
    return Accuracy(ap50=scores["ap50"], ap=scores["ap"], images=scores["images"])
