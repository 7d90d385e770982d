"""One self-contained HTML page with a deployment's figures."""

from collections.abc import Mapping
from pathlib import Path

from aeroyolo.data.dataset import Dataset
from aeroyolo.files import write_atomically
from aeroyolo.model.load import load_checkpoint
from aeroyolo.report.canvas import data_uri, svg_uri
from aeroyolo.report.findings import Findings, Measurements
from aeroyolo.report.latency_plot import latency_plot
from aeroyolo.report.plan_page import plan_figures
from aeroyolo.report.samples import sample_detections
from aeroyolo.report.score_plots import confusion_matrix, png, pr_curves
from aeroyolo.report.templates import templates
from aeroyolo.report.training_plots import training_plots
from aeroyolo.runtime.detector import Detector


def write_report(paths: Mapping[str, Path], dataset: Dataset, findings: Findings) -> None:
    """`paths` are by their keys in `deploy`'s result."""
    results = findings.results
    with Detector(paths["onnx"]) as int8, Detector(paths["float"], size=int8.card.size) as original:
        samples = list(sample_detections(dataset.split("val"), {"Float": original, "INT8": int8}))
    training, fpga = load_checkpoint(paths["int8"]).training, results.get("fpga")
    timings = dict(zip(("INT8", "Float"), results["bench"]["results"], strict=False))
    contents = {
        "card": int8.card,
        "conf": int8.conf,
        "dataset": dataset,
        "dataset_name": dataset.root.resolve().name,
        **vars(findings),
        "agreement": results.get("agreement"),
        **({} if "agreement" in results else _accuracy(results)),
        "timings": timings,
        "fpga": fpga,
        "engine": results.get("tensorrt"),
        "training": training,
        "samples": samples,
        "training_plots": training_plots(training),
        "latency_plot": latency_plot(timings, fpga),
        "plan_figures": plan_figures(fpga) if fpga else {},
    }
    write_atomically(paths["report"], templates().get_template("report.html").render(contents))


def _accuracy(results: Measurements) -> dict[str, object]:
    """`before` and `after` are on the same images."""
    shipped = results["score_onnx"]
    scores = {"Float": results["score_float"], "INT8": shipped.get("sample", shipped)}
    return {
        "shipped": shipped,
        "before": scores["Float"],
        "after": scores["INT8"],
        "pr_plots": {name: svg_uri(pr_curves(result)) for name, result in scores.items()},
        "confusion_plot": data_uri("png", png(confusion_matrix(shipped))),
    }
