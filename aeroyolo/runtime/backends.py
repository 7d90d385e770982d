"""The back-end contract, and the registry that `export`, `deploy`, `doctor` and `open_runner` read.

A back end is a class that writes a model for its hardware (a `Target`), runs one (a `Runtime`), or
does both. `doctor` imports every one, so its module imports libraries only inside its methods.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from typing_extensions import NotRequired, TypedDict

from aeroyolo.errors import UserError, unknown
from aeroyolo.extras import EXTRAS, Extra
from aeroyolo.files import PathLike
from aeroyolo.ir.card import SizeLike
from aeroyolo.runtime.starters import locate

if TYPE_CHECKING:
    from aeroyolo.ir.graph import Graph
    from aeroyolo.runtime.runner import Runner, RunOptions

# By the name that `--to` or `--backend` takes. `deploy` writes the targets in this order.
BACKENDS = {
    "onnxruntime": "aeroyolo.cpu.backend:OnnxRuntime",
    "torch": "aeroyolo.quant.backend:Torch",
    "onnx": "aeroyolo.export.backend:Onnx",
    "qonnx": "aeroyolo.export.backend:Qonnx",
    "reference": "aeroyolo.export.backend:Reference",
    "tensorrt": "aeroyolo.jetson.backend:TensorRt",
    "fpga": "aeroyolo.fpga.backend:Fpga",
    "board": "aeroyolo.fpga.backend:OnBoard",
}
FOLDER = "/"  # in place of a suffix


class Readiness(TypedDict):
    """A row of `doctor`."""

    purpose: str
    ready: bool
    missing: list[str]
    install: str
    found: NotRequired[str]
    problem: NotRequired[str]


class Exported(TypedDict):
    """What every result of `export` holds. A target adds its own keys in a subclass."""

    kind: str  # the target's name, unless it has several kinds of result
    path: str


@dataclass(frozen=True)
class NoOptions:
    pass


@dataclass(frozen=True)
class Backend:
    name: str

    def obstacle(self, graph: "Graph") -> str | None:
        """What it cannot run of this network and why, as a message."""
        return None

    def diagnose(self) -> dict[str, Readiness]:
        """Rows of `doctor`, where there is more to say than whether an extra is installed."""
        return {}


class Runtime(Backend, ABC):
    runs: ClassVar[tuple[str, ...]] = ()  # the suffixes of the models for which it is the default

    def is_default_for(self, suffix: str) -> bool:
        """The first in `BACKENDS` that says so runs the model."""
        return suffix in self.runs

    @abstractmethod
    def open_runner(self, path: Path, options: "RunOptions") -> "Runner": ...


Options = TypeVar("Options")


class Target(Backend, ABC, Generic[Options]):
    options: type[Options]  # a dataclass of `export`'s keywords and their defaults; it checks them
    writes: ClassVar[tuple[str, ...]]  # the suffixes that its output may have
    extra: ClassVar[str | None] = None  # of EXTRAS

    # In `deploy`: the step's title, and the output's key in the result and name in the folder.
    title: ClassVar[str]
    output_key: ClassVar[str]
    output_name: ClassVar[str]

    @abstractmethod
    def export(
        self, model: PathLike, out: Path, size: SizeLike | None, options: Options
    ) -> Exported:
        """`model` is as the user gave it. No file may be replaced unless aeroyolo wrote it."""

    def lacks(self) -> str | None:
        """What this machine lacks for `export`, and the command that installs it."""
        extra = EXTRAS[self.extra] if self.extra else None
        return extra.advice if extra and extra.missing else None

    def files(self, out: Path) -> list[Path]:
        """Those of an export whose change makes it stale."""
        return [out]

    def libraries(self) -> list[str]:
        """The distributions whose versions decide what is written."""
        return []


def backends() -> Iterator[Backend]:
    """Each is imported only when it is reached."""
    return map(_load, BACKENDS)


def targets() -> list[Target[Any]]:
    return [backend for backend in backends() if isinstance(backend, Target)]


def find_target(name: str) -> Target[Any]:
    if name.lower() in BACKENDS and isinstance(backend := _load(name.lower()), Target):
        return backend
    raise unknown("target", name, (target.name for target in targets()))


def find_runtime(name: str) -> Runtime:
    if name.lower() in BACKENDS and isinstance(backend := _load(name.lower()), Runtime):
        return backend
    raise unknown("back end", name, (runtime.name for runtime in _runtimes()))


def default_runtime(model: Path) -> Runtime:
    suffix = FOLDER if model.is_dir() else model.suffix.lower()
    for runtime in _runtimes():
        if runtime.is_default_for(suffix):
            return runtime
    known = {own: None for runtime in _runtimes() for own in runtime.runs if own != FOLDER}
    raise UserError(
        f"{model} cannot be run. Give an FPGA folder, or a file that ends in {', '.join(known)}."
    )


def export_model(
    model: PathLike, to: str, out: PathLike, size: SizeLike | None = None, **options: Any
) -> Exported:
    target, path = find_target(to), Path(out)
    chosen = _read_options(target, options)
    if FOLDER not in target.writes:
        if path.suffix.lower() not in target.writes:
            raise UserError(f"{path} should end in {' or '.join(target.writes)}.")
        if path.resolve() == Path(locate(model)).resolve():
            raise UserError(f"{path} is the model itself. Choose another output file.")
    return target.export(model, path, size, chosen)


def diagnose() -> dict[str, Readiness]:
    rows = {name: readiness(extra) for name, extra in EXTRAS.items()}
    for backend in backends():
        rows |= backend.diagnose()
    return rows


def readiness(extra: Extra, find: Callable[[], str | None] | None = None) -> Readiness:
    """Where being installed is not enough, `find` raises UserError, or may name what it found."""
    missing = extra.missing
    row = Readiness(
        purpose=extra.purpose, ready=not missing, missing=missing, install=extra.install
    )
    if find and not missing:
        try:
            if found := find():
                row["found"] = found
        except UserError as error:
            row["ready"], row["problem"] = False, str(error)
    return row


def _load(name: str) -> Backend:
    backend: Backend = resolve_name(BACKENDS[name])(name)
    return backend


def _runtimes() -> Iterator[Runtime]:
    return (backend for backend in backends() if isinstance(backend, Runtime))


def _read_options(target: Target[Any], given: Mapping[str, Any]) -> Any:
    """Another target's option may be there at its default, as the command line gives them all."""
    own = {field.name for field in fields(target.options)}
    for name in (name for name in given if name not in own):
        defaults = {other.name: asdict(other.options()) for other in targets()}
        owners = [other for other, known in defaults.items() if name in known]
        if not owners:
            raise unknown("option", name, (x for known in defaults.values() for x in known))
        if given[name] != defaults[owners[0]][name]:
            shared = (x for x in defaults[owners[0]] if all(x in defaults[y] for y in owners))
            flags = ", ".join(f"--{x.replace('_', '-')}" for x in shared)
            raise UserError(f"These options go with --to {' or '.join(owners)}: {flags}.")
    return target.options(**{name: given[name] for name in own & given.keys()})
