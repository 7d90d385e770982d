"""What the report is made from. Quick to import, unlike the page and its plots."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from typing_extensions import NotRequired, TypedDict

from aeroyolo.bench.results import BenchResult
from aeroyolo.export.backend import ExportedFile
from aeroyolo.metrics.agreement import Agreement
from aeroyolo.metrics.evaluation import Scores
from aeroyolo.metrics.verdict import Verdict

if TYPE_CHECKING:  # their libraries may not be installed
    from aeroyolo.fpga.exporting import FpgaExport
    from aeroyolo.fpga.layer_check import LayerCheck
    from aeroyolo.jetson.export import ExportedEngine


class Measurements(TypedDict):
    """By the names of `deploy`'s steps. Without labels there is agreement, and no score."""

    score_silu: NotRequired[Scores]
    score_float: NotRequired[Scores]
    score_calibrated: NotRequired[Scores]
    score_int8: NotRequired[Scores]
    score_onnx: NotRequired[Scores]
    score_reference: NotRequired[Scores]
    agreement_calibrated: NotRequired[Agreement]
    agreement: NotRequired[Agreement]
    agreement_reference: NotRequired[Agreement]
    bench: BenchResult
    onnx: ExportedFile
    tensorrt: NotRequired["ExportedEngine"]
    fpga: NotRequired["FpgaExport"]
    fpga_check: NotRequired["LayerCheck"]


@dataclass(frozen=True)
class Findings:
    verdict: Verdict
    results: Measurements
    skipped: dict[str, str]  # by target, why
    failures: dict[str, str]  # by step
    does_not_fit: bool  # the planner refused the FPGA design; False if it was never asked
    choices: Sequence[Mapping[str, object]] = ()  # each has a setting, its value and the reason
