from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, cast

from typer import Argument, Option

from aeroyolo import defaults
from aeroyolo.cli import options
from aeroyolo.cli.shell import run, table

if TYPE_CHECKING:
    from aeroyolo.metrics.agreement import Agreement
    from aeroyolo.metrics.verdict import Accuracy, Verdict
    from aeroyolo.pipeline.quantising import QuantizeResult
    from aeroyolo.pipeline.training import TrainResult

MODEL = "A name such as el-yolov5s, a .yaml, or a model to fine-tune; chosen by default."


@options.with_groups(options.TUNING, options.DATA_OPTIONS)
def command(
    data: options.Data,
    out: options.OutFolder,
    model: Annotated[str | None, Argument(help=MODEL)] = None,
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
    if agreement := cast("Agreement | None", result.get("agreement")):
        yield from show_agreement({"int8": agreement})
    yield f"{result['checkpoint']}: {result['steps']:,} steps in {result['seconds']:.0f} s"


def show_accuracy(verdict: "Verdict", scores: Mapping[str, "Accuracy"]) -> Iterator[str]:
    yield verdict["summary"]
    if verdict["advice"]:
        yield verdict["advice"]
    if scores:
        heading = f"measured on {min(row['images'] for row in scores.values()):,} validation images"
        rows = [(stage, row["ap50"], row["ap"]) for stage, row in scores.items()]
        yield from table([(heading, "AP50", "AP"), *rows])


def show_agreement(stages: Mapping[str, "Agreement"]) -> Iterator[str]:
    keys, first = ("float_boxes", "int8_boxes", "shared", "agreement"), next(iter(stages.values()))
    heading = f"measured on {first['images']:,} held-out images"
    rows = [(stage, *map(row.get, keys)) for stage, row in stages.items()]
    yield from table([(heading, "float boxes", "INT8 boxes", "shared", "agreement"), *rows])
    yield f"Boxes score {first['conf']:g} or more. A shared one has the same class, at IoU 0.5."
