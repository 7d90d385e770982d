"""`train`."""

from aeroyolo import defaults
from aeroyolo.data.class_map import ClassMapLike
from aeroyolo.data.formats import DataLike
from aeroyolo.extras import require
from aeroyolo.files import PathLike
from aeroyolo.ir.card import SizeLike
from aeroyolo.model.networks import is_network_name
from aeroyolo.pipeline.origin import Origin
from aeroyolo.pipeline.steps import open_cache
from aeroyolo.pipeline.training import Settings, TrainResult, train_and_score, training_budget
from aeroyolo.runtime.bands import BandsLike
from aeroyolo.runtime.starters import locate
from aeroyolo.train.run import Tuning


def train(
    model: PathLike | None,
    data: DataLike,
    out: PathLike,
    *,
    minutes: float | None = None,
    epochs: float | None = None,
    weights: PathLike | None = None,
    activation: str | None = None,
    alpha: float | None = None,
    size: SizeLike | None = None,
    recipe: str = "default",
    lr: float | None = None,
    batch: int | None = None,
    freeze: int = 0,
    augment: float = 1.0,
    bands: BandsLike | None = None,
    map_classes: ClassMapLike | None = None,
    cache_gb: float = defaults.CACHE_GB,
    seed: int = 0,
) -> TrainResult:
    """Train into `out/float.safetensors`, alone or under `torchrun`.

    `model` is a network's name, or a float or INT8 model to fine-tune. If it or `size` is None, it
    is chosen from the data, the time and the machine. The layers of `weights` that match are taken
    over. `lr`, `batch`, `freeze` and `augment` change the recipe. `bands` are by default those of a
    trained model. `cache_gb` caps the decoded images that each rank holds.
    """
    require("train")
    budget = training_budget(minutes, epochs, recipe.lower())
    settings = Settings(seed, cache_gb, recipe.lower(), Tuning(lr, batch, freeze, augment))
    if settings.recipe == "paper" and (model is None or is_network_name(locate(model))):
        activation = activation or "silu"
    with open_cache(out) as cache:
        origin = Origin(model, weights, size, activation, alpha)
        dataset = origin.open_dataset(data, {"bands": bands, "map_classes": map_classes})
        if settings.recipe != "paper":  # which has its own network and size
            origin.choose(cache, dataset, budget.minutes)
        return train_and_score(cache, origin, dataset, budget, settings)
