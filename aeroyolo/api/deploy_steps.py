"""The steps of `deploy`, each with the inputs that decide whether it runs again."""

from functools import partial
from pathlib import Path
from typing import Any

from aeroyolo.api.benchmarking import bench
from aeroyolo.api.evaluating import evaluate
from aeroyolo.api.exporting import export
from aeroyolo.api.jobs import FILE_NAMES, set_aside
from aeroyolo.api.origin import Origin
from aeroyolo.api.quantising import quantize
from aeroyolo.api.steps import Step, StepRunner
from aeroyolo.api.training import train
from aeroyolo.bench.machine import describe_machine
from aeroyolo.data.dataset import Dataset, Sample
from aeroyolo.errors import UserError
from aeroyolo.extras import is_installed
from aeroyolo.fpga.folder import DESIGN_FILE, GRAPH_FILE, WEIGHTS_FILE
from aeroyolo.ir.card import SizeLike
from aeroyolo.jetson.card import card_path
from aeroyolo.runtime.images import read_image
from aeroyolo.runtime.letterbox import resize

# Small, as FINN's Python execution is slow; large enough that one value is under 0.1% of any layer.
CHECK_CELLS = (8, 5)  # of the coarsest map
TIMING_SECONDS = 2.0  # for each model; `bench` goes on a while for enough frames
TENSORRT_LIBRARY = "tensorrt-rtx-cu12-libs" if is_installed("tensorrt_rtx_libs") else "tensorrt"
TARGET_LIBRARIES = {"tensorrt": [TENSORRT_LIBRARY], "fpga": ["finn-plus"]}
OUTPUT_NAMES = FILE_NAMES | {
    "onnx": "model.onnx",
    "qonnx": "model.qonnx.onnx",
    "engine": "model.engine",
    "fpga": "fpga",
    "report": "report.html",
}


def training_step(
    origin: Origin,
    dataset: Dataset,
    train_key: str,
    paths: dict[str, Path],
    minutes: float,
    seed: int,
) -> Step:
    options: dict[str, Any] = {"minutes": minutes, "size": origin.start().card.size, "seed": seed}
    options |= origin.choices | {"weights": origin.weights}
    work = partial(train, origin.model, dataset, paths["float"].parent, **options)
    model = Path(origin.model) if origin.trained else str(origin.model).lower()
    inputs = [model, train_key, *options.values()]
    title = f"Train {origin.model} for {minutes:.3g} minutes"
    return Step("train", title, work, inputs, [paths["float"]], trains=True)


def quantising_step(
    dataset: Dataset, train_key: str, paths: dict[str, Path], form: dict[str, Any]
) -> Step:
    """`form` is the options of `quantize`."""

    def work() -> dict[str, Any]:
        made = [paths[key] for key in OUTPUT_NAMES if key not in FILE_NAMES]
        for path in (*made, card_path(paths["engine"])):
            set_aside(path)  # it was made from another INT8 model, which is set aside too
        return quantize(paths["float"], dataset, paths["int8"].parent, score=False, **form)

    title = f"Calibrate and run QAT for {form['minutes']:.3g} minutes"
    inputs = [paths["float"], train_key, form]
    return Step("quantize", title, work, inputs, [paths["calibrated"], paths["int8"]], trains=True)


def export_steps(
    paths: dict[str, Path],
    size: SizeLike | None,
    fpga_options: dict[str, Any],
    sample: Sample,
    val_key: str,
    skipped: dict[str, str],
) -> list[Step]:
    """The checkpoint is lowered once, into the ONNX file; every other target starts from that."""
    from aeroyolo.export.load import FOLDER_MODEL

    def step(to: str, title: str, source: Path, outputs: list[Path], **options: Any) -> Step:
        work = partial(export, source, to, paths["fpga"] if to == "fpga" else outputs[0], **options)
        libraries = TARGET_LIBRARIES.get(to, ())
        return Step(to, title, work, [source, options], outputs, libraries, optional=to != "onnx")

    onnx, engine = paths["onnx"], paths["engine"]
    steps = [
        step("onnx", "Lower to the integer graph and write ONNX", paths["int8"], [onnx], size=size),
        step("qonnx", "Write QONNX", onnx, [paths["qonnx"]]),
    ]
    if "tensorrt" not in skipped:
        steps.append(
            step("tensorrt", "Build the TensorRT engine", onnx, [engine, card_path(engine)])
        )
    if "fpga" not in skipped:
        written = [
            paths["fpga"] / name for name in (FOLDER_MODEL, GRAPH_FILE, WEIGHTS_FILE, DESIGN_FILE)
        ]
        steps += [
            step("fpga", "Plan the accelerator and write its RTL", onnx, written, **fpga_options),
            Step(
                "fpga_check",
                "Check FINN's layers against the reference",
                partial(_check_finn_layers, onnx, sample),
                [onnx, val_key],
                libraries=TARGET_LIBRARIES["fpga"],
                optional=True,
            ),
        ]
    return steps


def _check_finn_layers(model: Path, sample: Sample) -> dict[str, Any]:
    from aeroyolo.export.load import load_integer_graph
    from aeroyolo.fpga.layer_check import check_layers

    ints = load_integer_graph(model)
    width, height = (side * ints.card.size_multiple for side in CHECK_CELLS)
    check = check_layers(ints, resize(read_image(sample.path), (width, height)))
    if not check["passed"]:
        raise UserError(
            f"values differ by up to {check['max_step']} steps, and {check['worst_fraction']:.3%} "
            f"of those in {check['worst_layer']} differ."
        )
    return check


def measuring_steps(
    paths: dict[str, Path],
    size: SizeLike | None,
    dataset: Dataset,
    val_key: str,
    has_reference: bool,
) -> list[Step]:
    scored = (
        ("silu", "SiLU original", paths.get("silu"), None),
        ("float", "float checkpoint", paths["float"], None),
        ("calibrated", "INT8 model before QAT", paths["calibrated"], "onnxruntime"),
        ("int8", "INT8 checkpoint", paths["int8"], None),
        ("onnx", "ONNX file", paths["onnx"], None),
        ("reference", "integer reference", paths["onnx"], "reference"),
    )
    steps = [
        Step(
            f"score_{name}",
            f"Score the {title}",
            partial(evaluate, path, dataset, size=size, backend=backend),
            [path, size, val_key],
        )
        for name, title, path, backend in scored
        if path and (has_reference or backend != "reference")
    ]

    def timing() -> dict[str, Any]:
        models, images = [paths["onnx"], paths["float"]], dataset.split("val")[0].path.parent
        result = bench(
            models, source=images, size=size, backend="onnxruntime", seconds=TIMING_SECONDS
        )
        for row, model in zip(result["results"], models, strict=True):
            row["model"] = model.name  # the folder may be moved
        return result

    inputs = [paths["onnx"], paths["float"], val_key, describe_machine()]
    title = "Time INT8 and float in ONNX Runtime"
    return [*steps, Step("bench", title, timing, inputs, libraries=["onnxruntime"])]


def report_step(
    paths: dict[str, Path],
    dataset: Dataset,
    val_key: str,
    runner: StepRunner,
    skipped: dict[str, str],
) -> Step:
    """Its inputs fill up as the runner does the steps before it."""

    def work() -> dict[str, Any]:
        from aeroyolo.report.page import write_report

        write_report(paths, dataset, runner.results, skipped, runner.failures)
        return {}

    inputs = [runner.results, skipped, runner.failures, paths["float"], paths["onnx"], val_key]
    return Step("report", "Write the report", work, inputs, [paths["report"]])
