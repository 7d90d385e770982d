"""`bench`."""

import os
from collections.abc import Sequence
from pathlib import Path

from aeroyolo import defaults
from aeroyolo.bench.groups import merge
from aeroyolo.bench.measure import measure_models
from aeroyolo.bench.results import BenchResult, is_result_file, read_rows
from aeroyolo.data.class_map import ClassMapLike
from aeroyolo.data.formats import DataLike, scan_dataset
from aeroyolo.errors import UserError
from aeroyolo.files import PathLike
from aeroyolo.ir.card import SizeLike
from aeroyolo.report.bench_outputs import Outputs
from aeroyolo.runtime.bands import BandsLike
from aeroyolo.train.budget import check_amount


def bench(
    models: PathLike | Sequence[PathLike],
    *,
    source: PathLike | None = None,
    data: DataLike | None = None,
    bands: BandsLike | None = None,
    map_classes: ClassMapLike | None = None,
    threads: int | None = None,
    size: SizeLike | None = None,
    backend: str | None = None,
    seconds: float = defaults.BENCH_SECONDS,
    out: PathLike | None = None,
    table: PathLike | Sequence[PathLike] | None = None,
    plot: PathLike | None = None,
) -> BenchResult:
    """Time each model on `source` or on a generated scene, and score it on `data`.

    A `.json` file among the models is an earlier result, whose rows join this one's. `out` stores
    the result, `table` is one or more `.csv`, `.md` or `.tex` files, and `plot` is a `.png` or
    `.svg` file for accuracy against FPS.
    """
    check_amount("seconds", seconds)
    if not (paths := _paths(models)):
        raise UserError("Give a model or a result file.")
    stored = {path: read_rows(path) for path in paths if is_result_file(path)}
    to_run = [path for path in paths if path not in stored]
    if not to_run and (source, data, bands, map_classes, threads, size, backend) != (None,) * 7:
        raise UserError("Result files are not run again. Give a model, or only files to write.")
    if map_classes is not None and data is None:
        raise UserError("--map-classes changes a dataset's classes, so it goes with --data.")
    outputs = Outputs(out, _paths(table or ()), plot)
    outputs.check(data is not None or any(x["accuracy"] for rows in stored.values() for x in rows))
    dataset = None if data is None else scan_dataset(data, bands=bands, map_classes=map_classes)
    new = iter(
        measure_models(
            to_run,
            source=source,
            bands=bands,
            dataset=dataset,
            threads=threads,
            size=size,
            backend=backend,
            seconds=seconds,
        )["results"]
    )
    result = merge(row for path in paths for row in stored.get(path) or [next(new)])
    outputs.write(result)
    return result


def _paths(given: PathLike | Sequence[PathLike]) -> list[Path]:
    return [Path(x) for x in ([given] if isinstance(given, str | os.PathLike) else given)]
