"""From a network in ONNX to a checked engine and its card on disk."""

from pathlib import Path
from typing import cast

import onnx

from aeroyolo.errors import UserError
from aeroyolo.ir.card import ModelCard
from aeroyolo.jetson import builder
from aeroyolo.jetson.backend import EngineOptions
from aeroyolo.jetson.card import (
    Build,
    Precision,
    plan_hash,
    require_engine_replaceable,
    write_engine_files,
)
from aeroyolo.jetson.gpu import find_gpu
from aeroyolo.jetson.graph import engine_graph, in_half_precision
from aeroyolo.jetson.library import Library, open_library
from aeroyolo.jetson.precision import runs_in_int8, writes_int8
from aeroyolo.jetson.qdq import check_qdq
from aeroyolo.jetson.tensors import count_kept
from aeroyolo.progress import say
from aeroyolo.runtime.backends import Exported


class ExportedEngine(Exported):
    precision: Precision
    batch: int
    kept: int
    gpu: str | None
    builder: str
    bytes: int
    convolutions: int
    int8_convolutions: int  # that read INT8
    fused_convolutions: int  # that also write it, with no other kernel to requantise


def write_engine(
    network: onnx.ModelProto, card: ModelCard, source: str, path: Path, options: EngineOptions
) -> ExportedEngine:
    precision = _precision(card, source, options.precision and options.precision.lower())
    library = open_library(options.builder)
    gpu = None if library.is_rtx else find_gpu().title
    require_engine_replaceable(path)
    if precision == "int8":
        check_qdq(network)
    if precision == "fp16":
        network = in_half_precision(network)
    if gpu:
        say(f"{library.title} is timing its kernels on {gpu}. A first build takes minutes.")
    kept = count_kept(card)
    model = engine_graph(network, card, options.batch, kept)
    cache = Path(options.timing_cache) if options.timing_cache else None
    engine = builder.build_engine(library, model, precision, cache)
    convolutions = [node.name for node in network.graph.node if node.op_type == "Conv"]
    int8 = count_int8(library, engine, convolutions) if precision == "int8" else 0
    fused = writes_int8(engine.layers)
    build = Build(
        sha256=plan_hash(engine.plan),
        source=source,
        builder=library.name,
        version=library.version,
        gpu=gpu,
        precision=precision,
        batch=options.batch,
        kept=kept,
    )
    write_engine_files(path, engine.plan, card, build)
    return ExportedEngine(
        kind="tensorrt",
        path=str(path),
        precision=precision,
        batch=options.batch,
        kept=kept,
        gpu=gpu,
        builder=library.title,
        bytes=len(engine.plan),
        convolutions=len(convolutions),
        int8_convolutions=int8,
        fused_convolutions=sum(fused.get(name, False) for name in convolutions),
    )


def count_int8(library: Library, engine: builder.Engine, convolutions: list[str]) -> int:
    """Raises UserError if one runs in float."""
    verdicts = runs_in_int8(engine.layers)
    if floats := [name for name in convolutions if verdicts.get(name) is False]:
        raise UserError(
            f"{library.title} would run {len(floats)} of {len(convolutions)} "
            f"convolutions in float, not INT8: {', '.join(floats)}."
        )
    if hidden := [name for name in convolutions if name not in verdicts]:
        doubt = f"{library.title} does not report the precision of {', '.join(hidden)}."
        if library.is_rtx:  # it reports every layer, unless another program has taken its log
            raise UserError(f"{doubt} Build the engine in a process of its own.")
        say(f"{doubt} They are not counted as INT8.")  # a fused block may hide its layers
    return len(convolutions) - len(hidden)


def _precision(card: ModelCard, source: str, asked: str | None) -> Precision:
    is_int8 = card.precision == "int8"
    if asked == "int8" and not is_int8:
        raise UserError(
            f"{source} is float, and this needs INT8. Run `aeroyolo quantize` on its checkpoint."
        )
    if is_int8 and asked not in (None, "int8"):
        raise UserError(f"{source} is INT8. For an {asked} engine, export the float model.")
    return cast(Precision, asked or ("int8" if is_int8 else "fp16"))
