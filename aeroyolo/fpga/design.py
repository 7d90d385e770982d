"""The FPGA step: carry a plan out in FINN, generate the RTL, and write the folder."""

import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from aeroyolo.errors import UserError
from aeroyolo.export.load import FOLDER_MODEL
from aeroyolo.export.onnx_files import Int8FileBuilder
from aeroyolo.files import file_hash, writable_folder, write_json
from aeroyolo.fpga.apply_plan import apply_plan
from aeroyolo.fpga.convert import Dataflow
from aeroyolo.fpga.folder import (
    DESIGN_FILE,
    FORMAT_VERSION,
    GRAPH_FILE,
    RTL_FOLDER,
    WEIGHTS_FILE,
    Design,
    Folder,
    open_folder,
)
from aeroyolo.fpga.kernel import TOP, FrameInput
from aeroyolo.fpga.plan.memory import Memory
from aeroyolo.fpga.plan.plan import Plan
from aeroyolo.fpga.plan.summary import summarise
from aeroyolo.fpga.probes import Fifo, Probes, Tap
from aeroyolo.fpga.rtl.top import Rtl, generate_rtl
from aeroyolo.fpga.stage import Stage
from aeroyolo.fpga.vendor.writer import write_build_files
from aeroyolo.ir.integer_graph import IntegerGraph


def write_design(
    ints: IntegerGraph, plan: Plan, folder: Path, ip: bool = False, input: FrameInput = "memory"
) -> Design:
    """No shell has a camera, so a design that takes a stream is always an IP."""
    limits = plan.limits
    dataflow = Dataflow(ints, limits.board)
    fifos = apply_plan(dataflow, plan)
    rtl = generate_rtl(dataflow, plan, video=input == "stream")
    probes = _probes(dataflow, plan, fifos, rtl)
    design: Design = {
        "format_version": FORMAT_VERSION,
        **summarise(plan, ints.card),
        "ip": ip or rtl.kernel.video,
        "input": input,
        "hardware_layers": len(dataflow.stages),
        "outputs": [
            {
                "tensor": dataflow.tensors[head.name],
                "stride": head.output_stride,
                "scales": dataflow.requantisers[head.name].output_scale.tolist(),
            }
            for head in ints.graph.heads
        ],
        "layers": [{"name": x.name, "kind": x.kind, "layer": x.layer} for x in rtl.parts],
        "kernel": rtl.kernel.model_dump(mode="json"),
        "probes": probes.model_dump(mode="json"),
        "hashes": {},
    }
    if not limits.board.is_built_in:
        design["board_definition"] = limits.board.definition()
    files = {f"{RTL_FOLDER}/{name}": content for name, content in rtl.files.items()} | {
        WEIGHTS_FILE: rtl.weights,
        GRAPH_FILE: dataflow.model.model.SerializeToString(),
        FOLDER_MODEL: Int8FileBuilder(dataflow.ints).build().SerializeToString(),
    }
    with tempfile.TemporaryDirectory(prefix=".partial", dir=writable_folder(folder)) as scratch:
        staging = Path(scratch)
        (staging / RTL_FOLDER).mkdir()
        for name, content in files.items():
            (staging / name).write_bytes(content)
        design["hashes"] = {x: file_hash(staging / x) for x in (WEIGHTS_FILE, FOLDER_MODEL)}
        write_build_files(Folder(staging, design, rtl.kernel, probes))
        _move_in(staging, folder)
    write_json(folder / DESIGN_FILE, design)
    return design


def _move_in(staging: Path, folder: Path) -> None:
    """File by file, so that whatever a user has added stays."""
    top = Path(RTL_FOLDER, f"{TOP}.v")  # it goes first, and marks the folder as ours from then on
    names = [path.relative_to(staging) for path in staging.rglob("*") if path.is_file()]
    if not (folder / top).exists():
        is_design = all((folder / name).exists() for name in (GRAPH_FILE, FOLDER_MODEL))
        replaceable = {GRAPH_FILE, FOLDER_MODEL, DESIGN_FILE} if is_design else set()
        for name in (*names, Path(DESIGN_FILE)):
            if (folder / name).exists() and str(name) not in replaceable:
                raise UserError(f"{folder / name} is not aeroyolo's. Choose another folder.")
    outdated: set[Path] = set()
    with suppress(UserError):
        kernel = open_folder(folder).kernel
        outdated = {Path(RTL_FOLDER, name) for name in (*kernel.sources, *kernel.memories)}
    # The description goes first and comes back last, so it never describes other files.
    for name in (Path(DESIGN_FILE), *outdated.difference(names)):
        (folder / name).unlink(missing_ok=True)
    for name in sorted(names, key=lambda name: name != top):
        (folder / name).parent.mkdir(exist_ok=True)
        (staging / name).replace(folder / name)


def _probes(
    dataflow: Dataflow, plan: Plan, fifos: Sequence[tuple[Stage, Memory]], rtl: Rtl
) -> Probes:
    return Probes(
        parts=rtl.parts,
        tables=rtl.tables,
        fifos=[
            Fifo(
                name=stage.name,
                source=stage.layer.inputs[memory.port] if memory.role == "input" else memory.layer,
                reader=memory.layer,
                depth=memory.depth,
                style=memory.style,
                input=stage.inputs[0],
                output=stage.outputs[0],
            )
            for stage, memory in fifos
        ],
        taps=[
            Tap(
                layer=name,
                stream=dataflow.tensors[name],
                lanes=plan.foldings[name].out_lanes,
                bits=shape.output.bits,
            )
            for name, shape in plan.shapes.items()
        ],
    )
