"""The files that `bench` writes: the result, its tables and its plot."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from aeroyolo.bench import results, table_files
from aeroyolo.bench.results import BenchResult
from aeroyolo.errors import UserError
from aeroyolo.extras import require
from aeroyolo.files import PathLike


@dataclass(frozen=True)
class Outputs:
    result: PathLike | None
    tables: Sequence[Path]
    plot: PathLike | None

    def check(self, has_scores: bool) -> None:
        """Before anything is timed. Each writer checks again, as a file may appear meanwhile."""
        if self.result is not None:
            results.prepare_output(Path(self.result))
        for path in self.tables:
            table_files.prepare_output(path)
        if self.plot is not None:
            require("plot")
            from aeroyolo.report import bench_plot

            if not has_scores:
                raise UserError(
                    "--plot draws accuracy against FPS. Run `bench` on the models with --data."
                )
            bench_plot.prepare_output(Path(self.plot))

    def write(self, result: BenchResult) -> None:
        if self.result is not None:
            results.write_result(result, Path(self.result))
        for path in self.tables:
            table_files.write_table(result["results"], path)
        if self.plot is not None:
            from aeroyolo.report import bench_plot

            bench_plot.write_plot(result["results"], Path(self.plot))
