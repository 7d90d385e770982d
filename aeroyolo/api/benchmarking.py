"""`bench`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from aeroyolo import defaults
from aeroyolo.api.evaluating import evaluate
from aeroyolo.bench import results
from aeroyolo.bench.measure import measure_models
from aeroyolo.bench.results import Accuracy, BenchResult
from aeroyolo.data.dataset import Dataset
from aeroyolo.data.formats import DataLike, scan_dataset
from aeroyolo.errors import UserError
from aeroyolo.extras import require
from aeroyolo.files import PathLike, value_hash, write_json
from aeroyolo.ir.card import SizeLike
from aeroyolo.train.budget import check_amount

SCORES = ("ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large", "protocol", "split", "images")


def bench(
    models: PathLike | Sequence[PathLike],
    *,
    source: PathLike | None = None,
    data: DataLike | None = None,
    threads: int | None = None,
    size: SizeLike | None = None,
    backend: str | None = None,
    seconds: float = defaults.BENCH_SECONDS,
    out: PathLike | None = None,
    plot: PathLike | None = None,
) -> BenchResult:
    """Time each model on `source` or on a generated scene, and score it on `data`.

    A `.json` file among the models is an earlier result, whose rows join this one's. `out` stores
    the result, and `plot` is a `.png` or `.svg` file for accuracy against FPS.
    """
    check_amount("seconds", seconds)
    paths = [Path(x) for x in ([models] if isinstance(models, str | os.PathLike) else models)]
    if not paths:
        raise UserError("Give a model or a result file.")
    stored = {path: results.read_rows(path) for path in paths if results.is_result_file(path)}
    to_time = [path for path in paths if path not in stored]
    if not to_time and (source, data, threads, size, backend) != (None,) * 5:
        raise UserError("Result files are not run again. Give a model, or only -o and --plot.")
    if out is not None:
        results.prepare_output(Path(out))
    if plot is not None:
        has_scores = any(row["accuracy"] for rows in stored.values() for row in rows)
        _prepare_plot(Path(plot), has_scores or data is not None)
    dataset = None if data is None else scan_dataset(data)
    running: dict[str, Any] = {"size": size, "backend": backend}
    timed = []
    if to_time:
        how = {"source": source, "dataset": dataset, "threads": threads, **running}
        timed = measure_models(to_time, seconds=seconds, **how)["results"]
    if data is not None and dataset:  # last, so that its heat slows no timing
        for row in timed:
            row["accuracy"] = _accuracy(evaluate(row["model"], data, **running), dataset)
    new = iter(timed)
    result = results.merge(row for path in paths for row in stored.get(path) or [next(new)])
    if out is not None:
        write_json(out, result)
    if plot is not None:
        from aeroyolo.report.bench_plot import write_plot

        write_plot(result["results"], Path(plot))
    return result


def _prepare_plot(path: Path, has_scores: bool) -> None:
    require("plot")
    from aeroyolo.report.bench_plot import prepare_output

    if not has_scores:
        raise UserError("--plot draws accuracy against FPS. Run `bench` on the models with --data.")
    prepare_output(path)


def _accuracy(scores: dict[str, Any], dataset: Dataset) -> Accuracy:
    """Two scores can be compared if their fingerprints are equal, wherever the dataset lay."""
    split, images, protocol = scores["split"], scores["images"], scores["protocol"]
    # A split that training held out is on disk only as a part of the others.
    on_disk = [split] if split in dataset.splits else sorted(dataset.splits)
    labels = [dataset.fingerprint(name) for name in on_disk if dataset.splits[name].samples]
    return {
        **{key: scores[key] for key in SCORES},
        "scored_on": f"{dataset.root.resolve().name} {split}, {images:,} images ({protocol})",
        "fingerprint": value_hash(labels, images, protocol)[:16],
    }
