"""The steps of `deploy`, each with the inputs that decide whether it runs again."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from aeroyolo.bench.machine import describe_machine
from aeroyolo.bench.measure import measure_models
from aeroyolo.bench.results import BenchResult
from aeroyolo.data.dataset import Sample
from aeroyolo.errors import UserError
from aeroyolo.fpga.plan.limits import DoesNotFit
from aeroyolo.metrics.agreement import measure_agreement
from aeroyolo.metrics.evaluation import Scores, evaluate_model, score_part
from aeroyolo.pipeline.deploying import FPGA, Deployment
from aeroyolo.pipeline.quantising import (
    FloatModel,
    QuantisingSummary,
    calibrate_and_train,
    fit_bits,
)
from aeroyolo.pipeline.steps import Step
from aeroyolo.pipeline.training import (
    TrainingSummary,
    Validation,
    sampled_part,
    train_into,
    validation_sample,
)
from aeroyolo.report.findings import Findings
from aeroyolo.runtime.backends import export_model, find_runtime, targets
from aeroyolo.runtime.letterbox import resize

# Small, as FINN's Python execution is slow; large enough that one value is under 0.1% of any layer.
CHECK_CELLS = (8, 5)  # of the coarsest map
TIMING_SECONDS = 2.0  # for each model; `bench` goes on a while for enough frames
PATH_KEYS = ("path", "command")  # of an export; they are not kept, as the folder may be moved
SCORING_LIBRARIES = ("torch", "onnxruntime", "hotcoco")


def training_steps(plan: Deployment, validation: Validation) -> Iterator[Step]:
    if (budget := plan.float_budget) is None:
        return
    path, files = plan.paths["float"], plan.origin.files

    def work() -> TrainingSummary:
        timed = budget.share(1, restart=True)
        return train_into(
            path, plan.cache, plan.start, files, plan.dataset, timed, plan.settings, validation
        )[0]

    title = f"Train {plan.origin.path or plan.start.card.network} for {budget.amount}"
    yield Step("train", title, work, None, [path])


def quantising_step(plan: Deployment) -> Step:
    def work() -> QuantisingSummary:
        budget, model = plan.qat_budget.share(1, restart=True), FloatModel.open(plan.paths["float"])
        dataset = plan.dataset.for_model(model.checkpoint.card)
        bits = fit_bits(plan.cache, model, dataset, plan.bits, plan.settings.seed)
        return calibrate_and_train(plan.cache, model, dataset, bits, budget, plan.settings)

    exports = ((target, plan.paths[target.output_key]) for target in targets())
    made = [path for target, out in exports for path in (out, *target.files(out))]
    title = f"Calibrate and run QAT for {plan.qat_budget.amount}"
    outputs = [plan.paths["calibrated"], plan.paths["int8"]]
    return Step("quantize", title, work, None, outputs, outdates=[*made, plan.paths["report"]])


def export_steps(plan: Deployment) -> Iterator[Step]:
    """The checkpoint is lowered once, into the ONNX file; every other target starts from that."""
    chosen, onnx = plan.targets, plan.paths["onnx"]
    for target in (target for target in targets() if target.name not in chosen.skipped):
        out, is_fpga = plan.paths[target.output_key], target.name == FPGA
        source, size = (plan.paths["int8"], plan.size) if out == onnx else (onnx, None)
        options = {**chosen.limits.options(), "bitstream": chosen.has_board} if is_fpga else {}
        yield Step(
            target.name,
            target.title,
            partial(_export, source, target.name, out, size=size, **options),
            [source, size, options],
            target.files(out),
            target.libraries(),
            is_optional=out != onnx,
        )
        if is_fpga:
            yield Step(
                "fpga_check",
                "Check FINN's layers against the reference",
                partial(_check_finn_layers, onnx, plan.dataset.split("val")[0]),
                [onnx, plan.dataset.fingerprint("val")],
                libraries=target.libraries(),
                is_optional=True,
            )


def _export(source: Path, to: str, out: Path, **options: Any) -> Mapping[str, object]:
    result = export_model(source, to, out, **options)
    return {key: value for key, value in result.items() if key not in PATH_KEYS}


def _check_finn_layers(model: Path, sample: Sample) -> Mapping[str, object]:
    from aeroyolo.export.load import load_integer_graph
    from aeroyolo.fpga.layer_check import check_layers

    ints = load_integer_graph(model)
    width, height = (side * ints.card.size_multiple for side in CHECK_CELLS)
    check = check_layers(ints, resize(sample.read(), (width, height)))
    if not check["passed"]:
        raise UserError(
            f"values differ by up to {check['max_step']} steps, and {check['worst_fraction']:.3%} "
            f"of those in {check['worst_layer']} differ."
        )
    return check


def scoring_steps(plan: Deployment, validation: Validation, score_all: bool) -> Iterator[Step]:
    """By default only what is shipped, and on a sample of the images what went in."""
    paths, dataset = plan.paths, plan.dataset
    has_reference = score_all and not find_runtime("reference").obstacle(plan.start.graph)
    if not dataset.is_labelled:
        yield from _agreement_steps(plan, score_all, has_reference)
        return
    stages = (
        ("silu", "SiLU original", "silu", None, "silu" in paths),
        ("float", "float checkpoint", "float", None, True),
        ("calibrated", "INT8 model before QAT", "calibrated", "onnxruntime", score_all),
        ("int8", "INT8 checkpoint", "int8", None, score_all),
        ("onnx", "ONNX file", "onnx", None, True),
        ("reference", "integer reference", "onnx", "reference", has_reference),
    )

    sample = dataset if score_all else validation_sample(dataset)

    def score(key: str, backend: str | None) -> Scores:
        if key == "float" and validation.final:  # training has just ended with this
            return validation.final
        images = dataset if key == "onnx" else sample
        done = evaluate_model(paths[key], images, size=plan.size, backend=backend)
        if done.scores["images"] == len(sample.split("val")):
            return done.scores
        return {**done.scores, "sample": score_part(done, sampled_part(dataset))}

    for name, title, key, backend, is_wanted in stages:
        if is_wanted:
            images = [x.fingerprint("val") for x in (dataset, sample)]
            inputs = [paths[key], plan.size, *images, dataset.protocol]
            work = partial(score, key, backend)
            yield Step(f"score_{name}", f"Score the {title}", work, inputs, (), SCORING_LIBRARIES)


def _agreement_steps(plan: Deployment, score_all: bool, has_reference: bool) -> Iterator[Step]:
    original, dataset = plan.paths["float"], plan.dataset
    stages = (
        ("agreement_calibrated", "INT8 model before QAT", "calibrated", "onnxruntime", score_all),
        ("agreement", "ONNX file", "onnx", None, True),
        ("agreement_reference", "integer reference", "onnx", "reference", has_reference),
    )
    for name, title, key, backend, is_wanted in stages:
        if is_wanted:
            work = partial(
                measure_agreement, original, plan.paths[key], dataset, plan.size, backend
            )
            inputs = [original, plan.paths[key], plan.size, dataset.fingerprint("val")]
            title = f"Compare the {title} with the float model"
            yield Step(name, title, work, inputs, (), SCORING_LIBRARIES)


def timing_step(plan: Deployment) -> Step:
    models, dataset = [plan.paths["onnx"], plan.paths["float"]], plan.dataset

    def work() -> BenchResult:
        result = measure_models(
            models,
            source=[sample.path for sample in dataset.split("val")],
            bands=dataset.bands,
            size=plan.size,
            backend="onnxruntime",
            seconds=TIMING_SECONDS,
        )
        for row, model in zip(result["results"], models, strict=True):
            row["model"] = model.name  # the folder may be moved
        return result

    inputs = [*models, dataset.fingerprint("val"), describe_machine()]
    return Step("bench", "Time INT8 and float in ONNX Runtime", work, inputs, (), ["onnxruntime"])


def report_step(plan: Deployment) -> Step:
    """Its inputs fill up as the cache does the steps before it."""
    paths, cache, chosen = plan.paths, plan.cache, plan.targets

    def work() -> dict[str, object]:
        from aeroyolo.report.page import write_report

        does_not_fit = chosen.does_not_fit or isinstance(cache.errors.get(FPGA), DoesNotFit)
        found = Findings(
            plan.verdict(),
            plan.results,
            chosen.skipped,
            cache.failures,
            does_not_fit,
            plan.origin.choices,
        )
        write_report(paths, plan.dataset, found)
        return {}

    models = [paths[key] for key in ("float", "int8", "onnx")]
    data = [plan.dataset.root.resolve().name, *map(plan.dataset.fingerprint, ("train", "val"))]
    inputs = [cache.results, chosen.skipped, cache.failures, plan.origin.choices, *models, *data]
    return Step("report", "Write the report", work, inputs, [paths["report"]])
