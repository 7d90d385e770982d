"""The TensorRT libraries: which is installed, what it logs, and Ctrl-C while it works."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module
from typing import Any, Literal, NamedTuple

from aeroyolo.errors import UserError, unknown
from aeroyolo.extras import EXTRAS, RTX_MODULES, TENSORRT_INSTALL, TENSORRT_MODULES, is_installed
from aeroyolo.progress import say

Builder = Literal["rtx", "tensorrt"]
RTX: Builder = "rtx"
CLASSIC: Builder = "tensorrt"
TITLES = {RTX: "TensorRT for RTX", CLASSIC: "TensorRT"}
MODULES = {RTX: RTX_MODULES, CLASSIC: TENSORRT_MODULES}  # the bindings come last
OLDEST_CLASSIC = (8, 6)
STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Message(NamedTuple):
    text: str
    is_warning: bool  # or worse


class Interrupts:
    """Python raises Ctrl-C in the logger, where TensorRT would drop it."""

    def __init__(self, trt: Any) -> None:
        self._held: list[int] = []
        self.monitor = _monitor(trt, self._held) if hasattr(trt, "IProgressMonitor") else None

    @contextmanager
    def held(self) -> Iterator[None]:
        """Until the block ends, which `monitor` makes a build do early. TensorRT 8.6 has none."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        with ExitStack() as at_end:
            at_end.callback(self._deliver)
            for number in STOPS:
                if callable(handler := signal.getsignal(number)):
                    at_end.callback(signal.signal, number, handler)
                    signal.signal(number, lambda caught, _: self._held.append(caught))
            yield

    def _deliver(self) -> None:
        numbers = set(self._held)
        self._held.clear()
        for number in numbers:
            signal.raise_signal(number)


def _monitor(trt: Any, held: list[int]) -> Any:
    class Monitor(trt.IProgressMonitor):
        def phase_start(self, phase: str, parent: str | None, steps: int) -> None: ...

        def phase_finish(self, phase: str) -> None: ...

        def step_complete(self, phase: str, step: int) -> bool:
            """Whether the build goes on."""
            return not held

    return Monitor()


class Library:
    def __init__(self, name: Builder, trt: Any) -> None:
        self.name, self.trt, self.version = name, trt, str(trt.__version__)
        self.title = f"{TITLES[name]} {self.version}"
        self.is_rtx = name == RTX
        release = tuple(int(part) for part in self.version.split(".")[:2])
        if not self.is_rtx and release < OLDEST_CLASSIC:
            raise UserError(f"{self.title} is too old: aeroyolo needs 8.6, as in JetPack 6.")
        self.is_strongly_typed = self.is_rtx or release >= (10, 0)
        self.interrupts = Interrupts(trt)
        self._recordings: list[list[Message]] = []
        receive = self._receive

        class Logger(trt.ILogger):
            def log(self, severity: Any, message: str) -> None:
                receive(Message(message, int(severity) <= int(trt.ILogger.Severity.WARNING)))

        # One for the process: TensorRT ignores a second logger while the first is in use.
        self.logger = Logger()

    @contextmanager
    def recording(self) -> Iterator[list[Message]]:
        """Collect the log, which otherwise is dropped but for its warnings."""
        messages: list[Message] = []
        self._recordings.append(messages)
        try:
            with self.interrupts.held():
                yield messages
        finally:
            self._recordings = [x for x in self._recordings if x is not messages]

    def start(self, factory: Any) -> Any:
        """A Builder or a Runtime."""
        try:
            return factory(self.logger)
        except TypeError as error:  # how the bindings report that the library gave them nothing
            raise UserError(
                f"{self.title} cannot start. Is it made for this GPU and this driver's CUDA?"
            ) from error

    def deserialise(self, plan: bytes) -> tuple[Any, Any]:
        """The runtime, which must outlive the engine, and the engine, or None if it is refused."""
        runtime = self.start(self.trt.Runtime)
        runtime.engine_host_code_allowed = False  # a plan can carry a shared library
        return runtime, runtime.deserialize_cuda_engine(plan)

    def _receive(self, message: Message) -> None:
        for messages in self._recordings:
            messages.append(message)
        if message.is_warning and not self._recordings:
            say(f"TensorRT: {message.text}")


def installed_libraries() -> list[Builder]:
    """The default first. aeroyolo's own extra brings RTX, so it is there on purpose."""
    return [name for name, modules in MODULES.items() if all(map(is_installed, modules))]


def open_library(name: str | None = None) -> Library:
    installed = installed_libraries()
    if name is None:
        if not installed:
            raise UserError(EXTRAS["tensorrt"].advice)
        name = installed[0]
    if name not in MODULES:
        raise unknown("builder", name, MODULES)
    if name not in installed:
        raise UserError(f"{TITLES[name]} is not installed. Run: {TENSORRT_INSTALL[name]}")
    try:
        modules = [import_module(module) for module in MODULES[name]]
    except (ImportError, OSError) as error:
        raise UserError(f"{TITLES[name]} is installed, but does not load: {error}") from error
    return _only_library(name, modules[-1])


_only_library = cache(Library)
