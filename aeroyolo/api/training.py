"""`train`."""

from functools import partial
from pathlib import Path
from typing import Any

from aeroyolo import defaults
from aeroyolo.api.jobs import FILE_NAMES, Job, validation_scores
from aeroyolo.data.dataset import Dataset
from aeroyolo.data.formats import DataLike, open_dataset
from aeroyolo.errors import unknown
from aeroyolo.extras import require
from aeroyolo.files import PathLike, file_hash, require_writable, value_hash
from aeroyolo.ir.card import SizeLike
from aeroyolo.model.checkpoint import GRAPH_JSON, Checkpoint
from aeroyolo.model.networks import is_network_name
from aeroyolo.model.start import Start, plan_start
from aeroyolo.progress import say
from aeroyolo.runtime.starters import locate
from aeroyolo.train.budget import Budget, check_amount
from aeroyolo.train.run import Run

PAPER_EPOCHS = 200


def train(
    model: PathLike,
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
    cache_gb: float = defaults.CACHE_GB,
    seed: int = 0,
) -> dict[str, Any]:
    """Train into `out/float.safetensors`, alone or under `torchrun`.

    `model` is a network's name, or a float or INT8 model to fine-tune. The layers of `weights`
    that match are taken over. `cache_gb` caps the decoded images that each rank holds.
    """
    require("train")
    for name, amount in (("minutes", minutes), ("epochs", epochs), ("cache_gb", cache_gb)):
        check_amount(name, amount)
    check_amount("seed", seed, zero=True)
    recipe = recipe.lower()
    if minutes is None and epochs is None:
        minutes, epochs = (None, PAPER_EPOCHS) if recipe == "paper" else (defaults.MINUTES, None)
    budget = Budget(minutes, epochs)
    from aeroyolo.train.ranks import lead
    from aeroyolo.train.recipe import RECIPES

    lead(partial(require_writable, out))
    if recipe not in RECIPES:
        raise unknown("recipe", recipe, RECIPES)
    model, weights = locate(model), weights and locate(weights)
    if recipe == "paper" and is_network_name(model):
        activation = activation or "silu"
    given = open_models(model, weights)
    dataset = open_dataset(data)
    choices: dict[str, Any] = {"size": size, "activation": activation, "alpha": alpha}
    start = plan_start(given[0], dataset.classes, weights=given[1], **choices)
    files = [x for x in (None if is_network_name(model) else model, weights) if x is not None]
    counts = {"layers": len(start.graph.convolutions), "layers_taken": len(start.taken)}
    if files:
        say(f"Taking over {counts['layers_taken']} of {counts['layers']} layers from {files[-1]}.")
    path = Path(out, FILE_NAMES["float"])
    return train_into(path, start, files, dataset, budget, recipe, cache_gb, seed) | counts


def open_models(
    model: PathLike, weights: PathLike | None
) -> tuple[str | Checkpoint, Checkpoint | None]:
    """As `plan_start` takes them. Only rank 0 needs the files."""
    from aeroyolo.export.lift import load_trainable
    from aeroyolo.train.ranks import lead

    network = str(model) if is_network_name(model) else lead(partial(load_trainable, model))
    return network, None if weights is None else lead(partial(load_trainable, weights))


def train_into(
    path: Path,
    start: Start,
    files: list[PathLike],
    dataset: Dataset,
    budget: Budget,
    recipe: str,
    cache_gb: float,
    seed: int,
) -> dict[str, Any]:
    """`files` are those that `start` came from."""
    from aeroyolo.train.ranks import lead
    from aeroyolo.train.recipe import train_float

    if start.original:
        say("The activation changes, so the network learns from its original as well.")
    elif start.reactivated:
        say(
            f"{start.reactivated} of them learned with another activation, so they speed training "
            "up but detect nothing at first. --activation chooses it; an FPGA needs relu."
        )
    layers = GRAPH_JSON.dump_python(start.graph, by_alias=True)["layers"]
    network = (start.card.model_dump(), layers, start.alpha)
    inputs = network, lead(lambda: list(map(file_hash, files))), dataset.fingerprint("train")
    job = Job("float", value_hash(inputs, budget.amount, recipe, seed), path, dataset)
    run = Run(budget, job.stem, seed, cache_gb, partial(validation_scores, dataset))
    trained = job.complete(run, partial(train_float, start, dataset, recipe, run))
    record = trained.training["float"]
    last: dict[str, Any] = next(
        (row for row in record["validations"] if row["step"] == record["step"]), {}
    )
    return {
        "checkpoint": str(path),
        "curves": str(run.curves_folder),
        "steps": record["step"],
        "epochs": record["epochs"],
        "seconds": record["seconds"],
        "scores": {"float": {k: v for k, v in last.items() if k != "step"}} if last else {},
    }
