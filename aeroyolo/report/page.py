"""One self-contained HTML page with a deployment's figures."""

from pathlib import Path
from typing import Any

from aeroyolo.data.dataset import Dataset
from aeroyolo.files import write_atomically
from aeroyolo.model.load import load_checkpoint
from aeroyolo.report.figures import loss_curves, photo, photo_sized, score_plots
from aeroyolo.report.plan_page import plan_figures
from aeroyolo.report.templates import templates
from aeroyolo.runtime.detector import Detector
from aeroyolo.runtime.draw import draw
from aeroyolo.runtime.images import read_image

SAMPLE_IMAGES = 4
CURVE_TITLES = {"float": "Training loss", "int8": "QAT: distance from the float network"}


def write_report(
    paths: dict[str, Path],
    dataset: Dataset,
    results: dict[str, Any],
    skipped: dict[str, str],
    failures: dict[str, str],
) -> None:
    int8_detector = Detector(paths["onnx"])
    card = int8_detector.card
    detectors = {"Float": Detector(paths["float"], size=card.size), "INT8 ONNX": int8_detector}
    validation = dataset.split("val")
    samples = []
    for sample in validation[:: max(1, len(validation) // SAMPLE_IMAGES)][:SAMPLE_IMAGES]:
        image = read_image(sample.path)
        shown = photo_sized(image)
        for title, detector in detectors.items():
            found = detector(image).scaled(shown.shape[1] / image.shape[1])
            caption = (
                f"{title}: {len(found)} found, {len(sample.labels)} labelled. {sample.path.name}"
            )
            samples.append((caption, photo(draw(shown, found, card.classes))))
    training = load_checkpoint(paths["int8"]).training
    curves = {
        title: loss_curves(training[stage]["losses"], title)
        for stage, title in CURVE_TITLES.items()
        if training.get(stage, {}).get("losses")
    }
    page = (
        templates()
        .get_template("report.html")
        .render(
            card=card,
            conf=int8_detector.conf,
            dataset=dataset,
            dataset_name=dataset.root.resolve().name,
            results=results,
            skipped=skipped,
            failures=failures,
            training=training,
            curves=curves,
            score_plots=score_plots(results["score_onnx"]),
            samples=samples,
            plan_figures=plan_figures(results["fpga"]) if "fpga" in results else {},
        )
    )
    write_atomically(paths["report"], page)
