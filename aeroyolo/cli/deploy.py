from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from aeroyolo import defaults
from aeroyolo.cli import bench, export, options, train
from aeroyolo.cli.shell import run

if TYPE_CHECKING:
    from aeroyolo.metrics.verdict import Verdict
    from aeroyolo.pipeline.deploying import DeployResult

STAGES = ("silu", "float", "calibrated", "int8", "onnx", "reference")
AGREEMENTS = {
    "calibrated": "agreement_calibrated",
    "onnx": "agreement",
    "reference": "agreement_reference",
}
DATA = f"{options.DATASET} For a trained model, also a folder of images or a video."
MINUTES = f"For training and QAT: {defaults.MINUTES:g}, or {defaults.QAT_MINUTES:g} for QAT alone."


@options.with_groups(options.FPGA_LIMITS, options.TUNING, options.DATA_OPTIONS)
def command(
    data: Annotated[Path, Option(help=DATA)],
    out: options.OutFolder,
    model: Annotated[
        str | None, Option(help="A name, a .yaml or a trained model; chosen by default.")
    ] = None,
    minutes: Annotated[float | None, Option(help=MINUTES)] = None,
    weights: options.Weights = None,
    activation: options.Activation = None,
    alpha: options.Alpha = None,
    size: options.Size = None,
    seed: options.Seed = 0,
    score_all: Annotated[
        bool, Option("--score-all", help="Score every stage on all validation images.")
    ] = False,
    bits: options.Bits = None,
    board: Annotated[
        str | None, Option(help=f"The FPGA board, or a .toml file; {defaults.BOARD} by default.")
    ] = None,
    json: options.Json = False,
    **shared: object,
) -> None:
    """Train, quantise, export to every target, score, time and report. Resumable."""
    start = {"model": model, "weights": weights, "activation": activation, "alpha": alpha}
    form = {"bits": bits, "board": board, "size": size}
    running = {"minutes": minutes, "seed": seed, "score_all": score_all}
    run("deploy", json, show, data, out, **start, **form, **running, **shared)


def show(result: "DeployResult") -> Iterator[str]:
    steps, verdict = result["results"], result["verdict"]
    yield from (_show_agreement if "agreement" in steps else _show_scores)(dict(steps), verdict)
    yield ""
    yield from bench.show(steps["bench"])
    yield ""
    yield from _show_targets(result)
    if verdict["advice"]:  # the first lines may have scrolled away
        yield verdict["summary"]
    yield f"Report: {result['report']}"


def _show_scores(steps: dict[str, Any], verdict: "Verdict") -> Iterator[str]:
    scores = {name: steps[f"score_{name}"] for name in STAGES if f"score_{name}" in steps}
    if scores["int8"] == scores["onnx"]:
        del scores["int8"]  # it was not scored apart
    if sample := scores["onnx"].get("sample"):
        scores |= {"onnx": sample, f"onnx, on all {scores['onnx']['images']:,}": scores["onnx"]}
    yield from train.show_accuracy(verdict, scores)
    yield f"Protocol: {steps['score_float']['protocol']}."


def _show_agreement(steps: dict[str, Any], verdict: "Verdict") -> Iterator[str]:
    yield from train.show_accuracy(verdict, {})
    yield from train.show_agreement({k: steps[x] for k, x in AGREEMENTS.items() if x in steps})


def _show_targets(result: "DeployResult") -> Iterator[str]:
    from aeroyolo.runtime.backends import targets

    by_name: dict[str, Any] = dict(result["results"])
    for name in (target.name for target in targets()):
        if name in result["skipped"]:
            yield f"Skipped {name}. {result['skipped'][name]}"
        else:
            yield from export.show(by_name[name])
    if check := result["results"].get("fpga_check"):
        yield (
            f"FINN's layers differ from the reference by at most {check['max_step']}, "
            f"on at most {check['worst_fraction']:.3%} of a layer's values."
            if check["differing"]
            else "FINN's layers equal the reference."
        )
