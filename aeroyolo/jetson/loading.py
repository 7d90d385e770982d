"""Loading a plan, or saying why it does not suit this machine and how to rebuild it."""

from pathlib import Path
from typing import Any

from aeroyolo.errors import UserError
from aeroyolo.ir.card import SizeLike
from aeroyolo.jetson.card import read_engine_files, rebuild_command
from aeroyolo.jetson.device import Device
from aeroyolo.jetson.gpu import Gpu, find_gpu
from aeroyolo.jetson.library import CLASSIC, RTX, TITLES, installed_libraries, open_library
from aeroyolo.jetson.log import pass_on_warnings, reasons
from aeroyolo.jetson.tensors import Tensor

OLDEST_FOR_RTX = (8, 0)  # Ampere


class EngineFile:
    """A plan that suits this machine by its card. Nothing here touches the GPU's memory."""

    def __init__(self, path: Path, size: SizeLike | None) -> None:
        self.path = path
        self.plan, self.card, self.build = read_engine_files(path)
        builder, installed = self.build.builder if self.build else RTX, installed_libraries()
        self._named_builder = builder if builder in installed[1:] else None
        if (wanted := self.card.resized(size)) != self.card:
            command = rebuild_command(path, wanted, self.build, self._named_builder)
            width, height = self.card.size
            raise UserError(f"{path} is fixed at {width}x{height}. For that size, run: {command}")
        self.library = open_library(builder if builder in installed else None)
        built_by = f"{TITLES[builder]} {self.build.version}" if self.build else TITLES[builder]
        if builder not in installed or (self.build and built_by != self.library.title):
            raise self.refusal(f"was built by {built_by}, and this is {self.library.title}.")
        self.gpu = self._suitable_gpu()

    def refusal(self, problem: str) -> UserError:
        command = rebuild_command(self.path, self.card, self.build, self._named_builder)
        return UserError(f"{self.path} {problem} To rebuild it here, run: {command}")

    def _suitable_gpu(self) -> Gpu:
        gpu = find_gpu()
        if self.build and self.build.gpu not in (None, gpu.title):
            raise self.refusal(f"was built for {self.build.gpu}, and this GPU is {gpu.title}.")
        if self.library.is_rtx and gpu.capability < OLDEST_FOR_RTX:
            self._named_builder = CLASSIC
            raise self.refusal(f"was built for Ampere and later, and this GPU is {gpu.title}.")
        return gpu


class LoadedEngine:
    """Must be made, used and released with the GPU's context current."""

    def __init__(self, file: EngineFile, device: Device) -> None:
        self._file, self._library, self._device = file, file.library, device
        self._contexts: list[Any] = []
        self._config = self._kernels = None
        with self._library.recording() as log:
            self._runtime, self._engine = self._library.deserialise(file.plan)
        if self._engine is None:
            raise file.refusal(f"does not load in {self._library.title}. {reasons(log)}")
        pass_on_warnings(log)
        if self._library.is_rtx:
            self._config = self._engine.create_runtime_config()
            # An engine built with REQUIRE_USER_ALLOCATION refuses any other strategy.
            strategies = self._library.trt.ExecutionContextAllocationStrategy
            self._config.set_execution_context_allocation_strategy(strategies.USER_MANAGED)
            # It compiles kernels for each context, unless they share these.
            self._kernels = self._config.create_runtime_cache()
            self._config.set_runtime_cache(self._kernels)

    def tensors(self) -> dict[str, Tensor]:
        engine, kinds = self._engine, self._library.trt.DataType
        types = {kinds.UINT8: "uint8", kinds.INT32: "int32", kinds.FLOAT: "float32"}
        names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
        return {
            name: Tensor(
                types.get(engine.get_tensor_dtype(name), "other"),
                tuple(engine.get_tensor_shape(name)),
            )
            for name in names
        }

    def add_context(self, addresses: dict[str, int]) -> int:
        """An execution context on those tensors. Only its number leaves, so `release` frees it."""
        with self._library.recording() as log:
            context = self._engine.create_execution_context(
                *([self._config] if self._library.is_rtx else [])
            )
            ready = context is not None and all(
                context.set_tensor_address(name, address) for name, address in addresses.items()
            )
        if not ready:
            raise UserError(f"{self._library.title} cannot run {self._file.path}. {reasons(log)}")
        pass_on_warnings(log)
        self._contexts.append(context)
        if self._library.is_rtx:
            size = max(self._activation_bytes(), 1)
            context.set_device_memory(self._device.allocate(size), size)
        return len(self._contexts) - 1

    def enqueue(self, context: int, stream: int) -> bool:
        return bool(self._contexts[context].execute_async_v3(stream))

    def can_capture(self, context: int, stream: int) -> bool:
        return not self._library.is_rtx or self._contexts[context].is_stream_capturable(stream)

    def memory_bytes(self) -> int:
        """What TensorRT allocates: the plan, which is mostly weights, and its own activations."""
        activations = 0 if self._library.is_rtx else self._activation_bytes()
        return len(self._file.plan) + len(self._contexts) * activations

    def release(self) -> None:
        """In the order that TensorRT requires."""
        self._contexts.clear()
        self._config = self._kernels = None
        self._engine = None
        self._runtime = None

    def _activation_bytes(self) -> int:
        engine = self._engine
        is_recent = hasattr(engine, "device_memory_size_v2")  # from 10.1
        return int(engine.device_memory_size_v2 if is_recent else engine.device_memory_size)
