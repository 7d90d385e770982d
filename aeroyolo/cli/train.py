from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from aeroyolo import defaults
from aeroyolo.cli import options
from aeroyolo.cli.shell import run, table

if TYPE_CHECKING:
    from aeroyolo.metrics.verdict import Accuracy, Verdict
    from aeroyolo.pipeline.quantising import QuantizeResult
    from aeroyolo.pipeline.training import TrainResult


@options.with_groups(options.TUNING, options.DATA_OPTIONS)
def command(
    model: Annotated[str, Argument(help="A name such as el-yolov5s, or a model to fine-tune.")],
    data: options.Data,
    out: options.OutFolder,
    minutes: Annotated[
        float | None, Option(help=f"Wall-clock time; {defaults.MINUTES:g} by default.")
    ] = None,
    epochs: options.Epochs = None,
    weights: options.Weights = None,
    activation: options.Activation = None,
    alpha: options.Alpha = None,
    size: options.Size = None,
    recipe: Annotated[str, Option(help="default, or paper for the papers' settings.")] = "default",
    cache_gb: options.Cache = defaults.CACHE_GB,
    seed: options.Seed = 0,
    json: options.Json = False,
    **shared: object,
) -> None:
    """Train a float network, from scratch or from weights. Resumable."""
    start = {"weights": weights, "activation": activation, "alpha": alpha, "size": size}
    running = {"minutes": minutes, "epochs": epochs, "cache_gb": cache_gb, "seed": seed}
    run("train", json, show, model, data, out, recipe=recipe, **start, **running, **shared)


def show(result: "TrainResult | QuantizeResult") -> Iterator[str]:
    yield from show_accuracy(result["verdict"], result["scores"])
    yield f"{result['checkpoint']}: {result['steps']:,} steps in {result['seconds']:.0f} s"


def show_accuracy(verdict: "Verdict", scores: Mapping[str, "Accuracy"]) -> Iterator[str]:
    yield verdict["summary"]
    if verdict["advice"]:
        yield verdict["advice"]
    if scores:
        heading = f"measured on {max(row['images'] for row in scores.values()):,} validation images"
        rows = [(stage, row["ap50"], row["ap"]) for stage, row in scores.items()]
        yield from table([(heading, "AP50", "AP"), *rows])
