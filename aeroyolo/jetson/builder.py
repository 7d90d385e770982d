"""One builder for TensorRT 8.6, 10 and 11 and TensorRT for RTX. It targets the GPU alone."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path
from typing import Any

import onnx

from aeroyolo.errors import UserError
from aeroyolo.files import write_atomically
from aeroyolo.jetson.backend import CACHE_SUFFIX
from aeroyolo.jetson.graph import DECODE_PREFIX
from aeroyolo.jetson.library import Library
from aeroyolo.jetson.log import pass_on_warnings, reasons, refuse_changed_results
from aeroyolo.jetson.precision import EngineLayer, inspected_layers, logged_layers
from aeroyolo.progress import say


@dataclass(frozen=True)
class Engine:
    plan: bytes
    layers: list[EngineLayer]


def build_engine(
    library: Library,
    model: onnx.ModelProto,
    precision: str,
    timing_cache: Path | None = None,
    compute_capability: int | None = None,
) -> Engine:
    """TensorRT builds for the GPU that is present.

    TensorRT for RTX needs none, and builds for every RTX GPU from Ampere on; with a
    `compute_capability` of 86, for SM 8.6 alone.
    """
    trt = library.trt
    builder = library.start(trt.Builder)
    flags = trt.NetworkDefinitionCreationFlag
    flag = flags.STRONGLY_TYPED if library.is_strongly_typed else flags.EXPLICIT_BATCH
    network = builder.create_network(1 << int(flag))
    parser = trt.OnnxParser(network, library.logger)  # it holds the weights until the build ends
    with library.recording() as parsing:
        if not parser.parse(model.SerializeToString()):
            raise UserError(f"{library.title} cannot read the model: {parser.get_error(0)}")
    refuse_changed_results(parsing)

    config = builder.create_builder_config()
    config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED  # reports each layer's types
    config.clear_flag(trt.BuilderFlag.TF32)  # or FP32 would multiply with 10 bits
    if library.interrupts.monitor is not None:
        config.progress_monitor = library.interrupts.monitor
    if library.is_rtx:
        _configure_rtx(trt, config, compute_capability)
    if not library.is_strongly_typed:
        _allow_precision(trt, network, config, precision)
    with library.recording() as building, _timing_cache(library, config, timing_cache):
        built = builder.build_serialized_network(network, config)
    if built is None:
        raise UserError(f"{library.title} could not build the engine. {reasons(building)}")
    refuse_changed_results(building)
    pass_on_warnings(parsing + building)
    plan = bytes(built)
    return Engine(
        plan, list(logged_layers(building)) if library.is_rtx else _inspect(library, plan)
    )


def _configure_rtx(trt: Any, config: Any, compute_capability: int | None) -> None:
    config.set_flag(trt.BuilderFlag.REQUIRE_USER_ALLOCATION)  # or no CUDA graph can be captured
    if compute_capability is not None:
        config.num_compute_capabilities = 1
        config.set_compute_capability(trt.ComputeCapability(compute_capability), 0)


def _inspect(library: Library, plan: bytes) -> list[EngineLayer]:
    with library.recording() as log:
        _runtime, engine = library.deserialise(plan)
    if engine is None:
        raise UserError(f"{library.title} cannot load the engine that it built. {reasons(log)}")
    as_json = library.trt.LayerInformationFormat.JSON
    information = engine.create_engine_inspector().get_engine_information(as_json)
    del engine  # before its runtime
    return list(inspected_layers(information))


def _allow_precision(trt: Any, network: Any, config: Any, precision: str) -> None:
    """TensorRT 8.6 chooses each layer's type itself, from those that flags allow."""
    if precision == "int8":
        config.set_flag(trt.BuilderFlag.INT8)
    if precision == "fp16":
        config.set_flag(trt.BuilderFlag.FP16)
        config.set_flag(trt.BuilderFlag.OBEY_PRECISION_CONSTRAINTS)
        _keep_decoding_in_fp32(trt, network)


def _keep_decoding_in_fp32(trt: Any, network: Any) -> None:
    """Layers come in the order of the nodes, with unnamed ones from the parser in between."""
    layers = (network.get_layer(index) for index in range(network.num_layers))
    for layer in dropwhile(lambda layer: not layer.name.startswith(DECODE_PREFIX), layers):
        if layer.get_output(0).dtype != trt.DataType.FLOAT:
            continue
        layer.set_output_type(0, trt.DataType.FLOAT)
        if not layer.num_inputs or layer.get_input(0).dtype == trt.DataType.FLOAT:
            layer.precision = trt.DataType.FLOAT


@contextmanager
def _timing_cache(library: Library, config: Any, path: Path | None) -> Iterator[None]:
    """Kernel timings of earlier builds. They only save time, so they never fail a build."""
    if library.is_rtx:  # it times no kernels
        yield
        return
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    own = folder / "aeroyolo" / f"tensorrt-{library.version}{CACHE_SUFFIX}"
    path, may_replace = path or own, True
    cache = config.create_timing_cache(_read_cache(path))
    if cache is None or not config.set_timing_cache(cache, False):
        may_replace = path == own  # INT8 calibrations end in .cache too
        fate = "replaced" if may_replace else "left as it is"
        say(f"{path} is no timing cache of this GPU and TensorRT, and is {fate}.")
        cache = config.create_timing_cache(b"")
        config.set_timing_cache(cache, False)
    yield
    try:
        if may_replace:
            write_atomically(path, bytes(cache.serialize()))
    except OSError as error:
        say(f"The timing cache {path} was not saved: {error.strerror}.")


def _read_cache(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""
