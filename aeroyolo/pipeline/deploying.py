"""What `deploy` decides before it starts, and what it returns. `deploy_steps` does the work."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

from typing_extensions import NotRequired, TypedDict

from aeroyolo import defaults
from aeroyolo.data.dataset import Dataset
from aeroyolo.data.formats import DataLike, DataOptions, NoLabels
from aeroyolo.errors import UserError
from aeroyolo.export.backend import ExportedFile
from aeroyolo.fpga.folder import open_folder
from aeroyolo.fpga.plan.limits import DoesNotFit, Limits
from aeroyolo.fpga.vendor.bitstream import build_command
from aeroyolo.ir.card import Size
from aeroyolo.ir.graph import Graph
from aeroyolo.metrics.verdict import Verdict, judge, judge_agreement
from aeroyolo.model.start import Start
from aeroyolo.pipeline.choices import Choice
from aeroyolo.pipeline.origin import Origin
from aeroyolo.pipeline.quantising import (
    CALIBRATED_FILE,
    INT8_FILE,
    QuantisingSummary,
    WeightBits,
    plan_bits,
)
from aeroyolo.pipeline.steps import StepCache, refuse_replacing, set_aside
from aeroyolo.pipeline.training import FLOAT_FILE, Settings, TrainingSummary, accuracy
from aeroyolo.progress import say
from aeroyolo.quant.weights import BitsLike, layer_bits
from aeroyolo.report.findings import Measurements
from aeroyolo.runtime.backends import Exported, targets
from aeroyolo.train.budget import Budget
from aeroyolo.train.run import Tuning

QAT_SHARE = 0.12  # of the minutes, when the network is trained here too
LEAST_QAT_MINUTES = 0.5  # calibration alone takes part of this
CHECKPOINT_FILES = {"float": FLOAT_FILE, "calibrated": CALIBRATED_FILE, "int8": INT8_FILE}
REPORT_FILE = "report.html"
FPGA = "fpga"  # the target that `--board` and its limits are for


class StepResults(Measurements):
    train: NotRequired[TrainingSummary]
    quantize: QuantisingSummary
    qonnx: ExportedFile


class DeployResult(TypedDict):
    verdict: Verdict
    choices: list[Choice]
    silu: NotRequired[str]
    float: str
    calibrated: str
    int8: str
    onnx: str
    qonnx: str
    engine: str | None  # None if its target was skipped
    fpga: str | None
    report: str
    bitstream_command: str | None
    skipped: dict[str, str]  # by target, why
    steps_run: list[str]
    results: StepResults


@dataclass
class Targets:
    """Which of the registry's targets are built. The others are named as early as can be."""

    limits: Limits
    has_board: bool  # the user chose one, and so the design may not be skipped for want of room
    skipped: dict[str, str] = field(default_factory=dict)
    does_not_fit: bool = False

    def skip_unavailable(self, graph: Graph) -> None:
        obstacles = {target.name: target.obstacle(graph) for target in targets()}
        if self.has_board and obstacles[FPGA]:
            advice = "Without --board, the other targets are still built."
            raise UserError(f"{obstacles[FPGA]} {advice}")
        for target in targets():
            if reason := obstacles[target.name] or target.lacks():
                self._skip(target.name, reason)

    def plan_bits(self, start: Start, wanted: dict[str, int], may_lower: bool) -> WeightBits:
        if FPGA not in self.skipped:
            may_lower &= self.has_board
            try:
                return plan_bits(start.graph, start.card.size, wanted, self.limits, may_lower)
            except UserError as refusal:
                if self.has_board:
                    raise
                self.does_not_fit = isinstance(refusal, DoesNotFit)
                self._skip(FPGA, str(refusal))
        return WeightBits(wanted)

    def _skip(self, name: str, reason: str) -> None:
        if name not in self.skipped:
            self.skipped[name] = reason
            say(f"Skipping {name}. {reason}")


@dataclass(frozen=True)
class Deployment:
    cache: StepCache
    origin: Origin
    dataset: Dataset
    start: Start
    size: Size | None  # in place of a trained model's own
    settings: Settings
    float_budget: Budget | None  # None for a model that is ready to be quantised
    qat_budget: Budget
    bits: WeightBits
    targets: Targets
    paths: dict[str, Path]  # by their keys in the result

    @property
    def results(self) -> StepResults:
        """They fill up as the steps run."""
        return cast(StepResults, self.cache.results)

    def verdict(self) -> Verdict:
        least_bits = min(self.results["quantize"]["weight_bits"].values())
        if not self.dataset.is_labelled:
            return judge_agreement(self.results["agreement"], least_bits)
        shipped = self.results["score_onnx"]
        return judge(
            accuracy(self.results["score_float"]),
            accuracy(shipped.get("sample", shipped)),
            int8_on_all=accuracy(shipped),
            silu=accuracy(self.results.get("score_silu")),
            is_trained_here=self.float_budget is not None,
            least_bits=least_bits,
        )

    def result(self) -> DeployResult:
        """If a target failed, its error."""
        if failures := self.cache.failures.values():
            raise UserError("\n".join([*failures, f"The rest is in {self.paths['report']}."]))
        results, skipped = self.results.copy(), self.targets.skipped
        if "score_onnx" in results:  # the same weights, in ONNX Runtime
            results.setdefault("score_int8", results["score_onnx"])
        if "train" in results and (scores := accuracy(results["score_float"])):
            results["train"] = {**results["train"], "scores": {"float": scores}}
        absent = [target.output_key for target in targets() if target.name in skipped]
        command = None if FPGA in skipped else build_command(open_folder(self.paths[FPGA]))
        exports = cast(dict[str, Exported], results)
        for target in (target for target in targets() if target.name not in skipped):
            path = str(self.paths[target.output_key])  # the cache keeps no path
            exports[target.name] = {**exports[target.name], "path": path}
        if command:
            results["fpga"]["command"] = command
        result = {
            "verdict": self.verdict(),
            "choices": self.origin.choices,
            **{key: None if key in absent else str(path) for key, path in self.paths.items()},
            "bitstream_command": command,
            "skipped": skipped,
            "steps_run": self.cache.ran,
            "results": results,
        }
        return cast(DeployResult, result)  # the registry gives the paths' keys


def choose_targets(
    origin: Origin, bits: BitsLike | None, limits: Limits, has_board: bool
) -> Targets:
    """Before the dataset is read, so that a mistake or a missing library is named at once."""
    graph, chosen = origin.draft().graph, Targets(limits, has_board)
    layer_bits(graph, bits)
    chosen.skip_unavailable(graph)
    return chosen


def open_data(
    origin: Origin, data: DataLike, options: DataOptions, settings: Settings, folder: Path
) -> Dataset:
    """It needs labels only if the model is to be trained."""
    stays = origin.trained and not origin.is_changed and settings.tuning == Tuning()
    try:
        return origin.open_dataset(data, options, folder if stays else None)
    except NoLabels as error:
        advice = "Without labels, give a trained --model and no option that trains it."
        raise UserError(f"{error} {advice}") from error


def plan_deployment(
    cache: StepCache,
    origin: Origin,
    dataset: Dataset,
    chosen: Targets,
    minutes: float | None,
    bits: BitsLike | None,
    settings: Settings,
) -> Deployment:
    """Whatever cannot be done is refused here, before any time is spent on training."""
    is_asked = origin.needs_training(dataset.classes) or settings.tuning != Tuning()
    trains = is_asked and dataset.is_labelled  # without labels, an INT8 model is calibrated again
    if trains:
        origin.draft().card.require_anchors()
    if minutes is None:
        minutes = defaults.MINUTES if trains else defaults.QAT_MINUTES
    was_known = origin.knows(dataset.classes)
    if origin.trained and (not trains or not minutes):
        dataset = dataset.for_model(origin.trained.card)
    if not trains:
        origin.trim_padding(dataset)
    elif minutes:
        origin.choose(cache, dataset, minutes, chosen.limits if chosen.has_board else None, bits)
    start = origin.start(dataset)
    if trains and not minutes:
        why = "its activation must change" if start.reactivated else "it must be trained first"
        raise UserError(f"{origin.path or start.card.network} needs minutes above 0, as {why}.")
    wanted = layer_bits(start.graph, origin.own_bits if bits is None else bits)
    planned = chosen.plan_bits(start, wanted, may_lower=bits is None)
    paths = _claim_paths(cache.folder, origin, trains, chosen)
    if origin.path and was_known and start.reactivated:
        paths["silu"] = origin.path
    size = None if origin.size is None else start.card.size
    budgets = share_minutes(minutes, trains)
    return Deployment(
        cache, origin, dataset, start, size, settings, *budgets, planned, chosen, paths
    )


def share_minutes(minutes: float, trains: bool) -> tuple[Budget | None, Budget]:
    """Between float training and QAT."""
    if not trains:
        return None, Budget(minutes)
    qat_minutes = max(minutes * QAT_SHARE, min(LEAST_QAT_MINUTES, minutes / 3))
    return Budget(minutes - qat_minutes), Budget(qat_minutes)


def _claim_paths(folder: Path, origin: Origin, trains: bool, chosen: Targets) -> dict[str, Path]:
    paths = {key: folder / name for key, name in CHECKPOINT_FILES.items()}
    written = [x for key, x in paths.items() if trains or key != "float"]
    refuse_replacing(origin.files, [*written, *(folder / x.output_name for x in targets())])
    if origin.path and not trains:
        paths["float"] = origin.path
    for target in targets():
        paths[target.output_key] = out = folder / target.output_name
        if target.name in chosen.skipped:
            for path in (out, *target.files(out)):
                set_aside(path)  # it may be another model's
    return paths | {"report": folder / REPORT_FILE}
