"""Timing and scoring models, each into a row of a result."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import datetime, timezone
from pathlib import Path

from aeroyolo import defaults
from aeroyolo.bench.machine import describe_machine, loaded_versions, name_device
from aeroyolo.bench.memory import DetectorOptions, peak_memory
from aeroyolo.bench.results import BenchResult, Row, Timing, merge
from aeroyolo.bench.sensors import Sensors
from aeroyolo.bench.timing import FRAMES_FOR_P99, time_latency, time_stream
from aeroyolo.bench.workload import Workload
from aeroyolo.data.dataset import Dataset
from aeroyolo.errors import UserError
from aeroyolo.export.load import FOLDER_MODEL
from aeroyolo.files import PathLike, file_hash
from aeroyolo.ir.card import SizeLike, parse_size
from aeroyolo.progress import say
from aeroyolo.runtime.detector import Detector
from aeroyolo.runtime.starters import locate

# By how a back end's name starts. They show a target's accuracy, and nothing of its speed.
STAND_INS = {
    "integer reference": "The integer reference ran on the CPU: this is not an FPGA's speed.",
    "Brevitas": "Brevitas imitates INT8 in float: export the model to time real INT8.",
}


def measure_models(
    models: Sequence[PathLike],
    *,
    source: PathLike | None = None,
    bands: str | Sequence[int] | None = None,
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
    }
    return merge([_row(str(model), options, workload, dataset, seconds) for model in models])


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
        timing = time_detector(detector, workload, seconds)
    del detector  # a device may have no room for two copies of the model
    path = Path(locate(model))
    return {
        "model": model,
        "sha256": file_hash(path / FOLDER_MODEL if path.is_dir() else path),
        "threads": options["threads"],
        "peak_memory_bytes": peak_memory(model, options, workload.source, timing["backend"]),
        "accuracy": None,
        **timing,
    }


def time_detector(detector: Detector, workload: Workload, seconds: float) -> Timing:
    """Half the seconds go to latency, and half to sustained FPS, during which sensors are read."""
    runner, sensors = detector.runner, Sensors()
    latency = time_latency(detector, workload.frames, seconds / 2)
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
        "source": workload.describe(),
        **latency,
        **throughput,
        **readings,
        "device_memory_bytes": facts.get("device_memory_bytes"),
        "caveats": list(_caveats(runner.backend, latency["frames"], readings["throttled_by"])),
        "runner": dict(facts),
        "machine": machine,
        "versions": loaded_versions(),
        "date": datetime.now(timezone.utc).isoformat(timespec="seconds"),
    }


def _caveats(backend: str, frames: int, throttled_by: list[str] | None) -> Iterator[str]:
    yield from (caveat for start, caveat in STAND_INS.items() if backend.startswith(start))
    if frames < FRAMES_FOR_P99:
        yield f"p99 needs {FRAMES_FOR_P99} frames and had {frames}: give more --seconds."
    if throttled_by:
        yield f"Throttled during the run: {', '.join(throttled_by)}."
