"""Timing and scoring models, each into a row of a result."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from aeroyolo import defaults
from aeroyolo.bench.groups import merge
from aeroyolo.bench.machine import describe_machine, loaded_versions, name_device
from aeroyolo.bench.memory import DetectorOptions, peak_memory
from aeroyolo.bench.results import FINGERPRINT_RULE, Accuracy, BenchResult, Row, Timing, Training
from aeroyolo.bench.sensors import Sensors
from aeroyolo.bench.timing import FRAMES_FOR_P99, time_latency, time_stream
from aeroyolo.bench.workload import Files, Workload
from aeroyolo.data.dataset import Dataset, Split
from aeroyolo.errors import UserError
from aeroyolo.export.load import FOLDER_MODEL
from aeroyolo.export.summary import open_network
from aeroyolo.files import PathLike, file_hash, value_hash
from aeroyolo.ir.card import SizeLike, parse_size
from aeroyolo.metrics.evaluation import Evaluation, evaluate_model
from aeroyolo.model.load import READERS, load_checkpoint
from aeroyolo.progress import say
from aeroyolo.runtime.bands import BandsLike, parse_bands
from aeroyolo.runtime.detector import Detector
from aeroyolo.runtime.runner import Runner
from aeroyolo.runtime.starters import locate


def measure_models(
    models: Sequence[PathLike],
    *,
    source: Files | None = None,
    bands: BandsLike | None = None,
    dataset: Dataset | None = None,
    threads: int | None = None,
    size: SizeLike | None = None,
    backend: str | None = None,
    seconds: float = defaults.BENCH_SECONDS,
) -> BenchResult:
    """A row for each model: timed on `source` or on a generated scene, and scored on `dataset`."""
    if missing := [model for model in models if not Path(locate(model)).exists()]:
        raise UserError(f"{missing[0]} does not exist. Give a trained model's file.")
    workload = Workload(source)
    options: DetectorOptions = {
        "threads": threads,
        "size": None if size is None else parse_size(size),
        "backend": backend,
        "bands": parse_bands(bands) or (dataset.bands if dataset else None),
    }
    rows = [_row(str(model), options, workload, dataset, seconds) for model in models]
    if dataset:  # last, so that its heat slows no timing
        dataset = dataset.with_bands(options["bands"])
        for row in rows:
            evaluation = evaluate_model(row["model"], dataset, size=size, backend=backend)
            row["accuracy"] = _accuracy(evaluation, dataset)
    return merge(rows)


def _row(
    model: str,
    options: DetectorOptions,
    workload: Workload,
    dataset: Dataset | None,
    seconds: float,
) -> Row:
    with Detector(model, **options) as detector:
        if dataset:
            dataset.with_classes(detector.card.classes)  # refuses other classes before the wait
        say(f"Timing {model}")
        timing, bands = time_detector(detector, workload, seconds), detector.bands
    del detector  # a device may have no room for two copies of the model
    path = Path(locate(model))
    parameters, gflops = _cost(path, options["size"])
    return {
        "model": model,
        "sha256": file_hash(path / FOLDER_MODEL if path.is_dir() else path),
        "parameters": parameters,
        "gflops": gflops,
        "training": _training(path),
        "bands": list(bands) if bands else None,
        "threads": options["threads"],
        "peak_memory_bytes": peak_memory(model, options, workload.source, timing["backend"]),
        "accuracy": None,
        **timing,
    }


def time_detector(detector: Detector, workload: Workload, seconds: float) -> Timing:
    """Half the seconds go to latency, and half to sustained FPS, during which sensors are read."""
    runner, sensors, frames = detector.runner, Sensors(), workload.frames(detector.bands)
    latency = time_latency(detector, frames, seconds / 2)
    with closing(workload.endless(detector)) as results:
        throughput = time_stream(results, runner.frames_in_flight, seconds / 2, sensors.watching())
    readings = sensors.summary(throughput["fps"])
    facts, machine = runner.describe(), describe_machine()
    return {
        "device": name_device(machine, facts.get("gpu")),
        "backend": runner.backend,
        "network": detector.card.network,
        "precision": facts.get("precision", detector.card.precision),
        "size": list(detector.card.size),
        "source": workload.describe(frames[0]),
        **latency,
        **throughput,
        **readings,
        "device_memory_bytes": facts.get("device_memory_bytes"),
        "caveats": list(_caveats(runner, latency["frames"], readings["throttled_by"])),
        "runner": dict(facts),
        "machine": machine,
        "versions": loaded_versions(),
        "date": datetime.now(timezone.utc).isoformat(timespec="seconds"),
    }


def _caveats(runner: Runner, frames: int, throttled_by: list[str] | None) -> Iterator[str]:
    if runner.speed_caveat:
        yield runner.speed_caveat
    if frames < FRAMES_FOR_P99:
        yield f"p99 needs {FRAMES_FOR_P99} frames, and had fewer: give more --seconds."
    if throttled_by:
        yield f"Throttled during the run: {', '.join(throttled_by)}."


def _cost(path: Path, size: SizeLike | None) -> tuple[int | None, float | None]:
    """Parameters and GFLOPs, at two operations for each multiply-accumulate."""
    try:
        graph, card, _ = open_network(path, None, size)
    except UserError:  # an engine runs, but does not give its layers
        return None, None
    return graph.parameters, 2 * graph.macs(card.size) / 1e9


def _training(path: Path) -> Training | None:
    """Of a float checkpoint. An INT8 one also depends on how it was quantised."""
    if path.suffix.lower() not in READERS.keys() - {".onnx"} or path.is_dir():
        return None
    checkpoint = load_checkpoint(path)
    if checkpoint.card.precision != "float":
        return None
    record = checkpoint.training.get("float", {})
    told = {key: record.get(key) for key in Training.__annotations__}
    told["activation"] = "+".join(sorted({x.activation for x in checkpoint.graph} - {"none"}))
    try:
        return TypeAdapter(Training).validate_python(told, strict=True)
    except ValidationError:  # the record is free-form, and the model runs whatever it holds
        return None


def _accuracy(evaluation: Evaluation, dataset: Dataset) -> Accuracy:
    scores = evaluation.scores
    split, images, protocol = scores["split"], scores["images"], scores["protocol"]
    return {
        "ap": scores["ap"],
        "ap50": scores["ap50"],
        "ap75": scores["ap75"],
        "ap_small": scores["ap_small"],
        "ap_medium": scores["ap_medium"],
        "ap_large": scores["ap_large"],
        "protocol": protocol,
        "split": split,
        "images": images,
        "scored_on": f"{dataset.root.resolve().name} {split}, {images:,} images ({protocol})",
        "fingerprint": value_hash(_fingerprint(evaluation, dataset), protocol)[:16],
        "fingerprint_rule": FINGERPRINT_RULE,
    }


def _fingerprint(evaluation: Evaluation, dataset: Dataset) -> str:
    """Of the scored images, as `dataset` labels them: a model's own class order is no part of it.

    Nor are its bands, as models that see other bands of the same images can be compared.
    """
    name = evaluation.scores["split"]
    # A split that training held out is on disk only as a part of the others.
    splits = [*dataset.splits.values(), dataset.splits.get(name, Split())]
    by_path = {sample.path: sample for split in splits for sample in split.samples}
    scored = Split([by_path[sample.path] for sample in evaluation.dataset.split(name)])
    return replace(dataset, splits={name: scored}, bands=None).fingerprint(name)
