"""Each stage's HDL from FINN's generators, and the library files that it needs."""

import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import finn
from finn.util import settings

from aeroyolo.fpga import stage as kinds
from aeroyolo.fpga.constants import DEEPEST_REPLAY_IN_LUTS
from aeroyolo.fpga.convert import Dataflow
from aeroyolo.fpga.rtl.templates import HDL_FOLDER, render

FINN_LIBRARY = Path(finn.__path__[0], "finn-rtllib")
SHELL_FILES = [
    FINN_LIBRARY / "fifo/hdl/fifo.sv",
    FINN_LIBRARY / "dwc/hdl/vpc.sv",
    *sorted(HDL_FOLDER.glob("ay_*")),
]
UNUSED = ("fifo_gauge.sv", "mvu_vvu_8sx9_dsp58.sv")  # for FINN's own simulator, and for Versal

# Changes to our copies of FINN's files. Only the first alters what they compute.
PATCHES: dict[str, list[tuple[str, str]]] = {
    # With a sum in every cycle, up to two more are under way than the queue holds when the reader
    # stalls, and they would be lost.
    "mvu_vvu_axi.sv": [(r"(MAX_IN_FLIGHT = CORE_PIPELINE_DEPTH);", r"\1 + 2;")],
    # Verilator evaluates no constant function that makes an unpacked struct, or is under `if`.
    "fifo.sv": [
        (r"typedef struct \{", "typedef struct packed {"),
        (r"\(\* RAM_STYLE", "(* ram_style"),  # Vivado takes either case, and Yosys only this
    ],
    "add_multi.sv": [
        (
            r"(localparam int unsigned  L = .*?)(typedef int unsigned  leaf.*?_leaf_loads\n)",
            r"\2\t\1",
        )
    ],
    "mvu.sv": [(r"Dirty <= 0", "Dirty = 0")],  # a warning's timer, which Yosys cannot read
    # These selects run backwards at the ends of the range of shifts, in branches not taken there.
    "requant_decoupled.sv": [
        (r"\|P3\[\$left\(P3\)-1:SHIFT_MAX\+N\]", "|(P3 >> (SHIFT_MAX+N))"),
        (r"\|shifted\[\$left\(shifted\):N\]", "|(shifted >> N)"),
        (r"\|\(P3\[.*?\{neg\}\}\)", "|((P3 ^ {$bits(P3){neg}}) >> (SHIFT_MAX+N-1))"),
    ],
    # So that every synthesiser uses the kind of memory that was counted.
    "replay_buffer.sv": [
        (
            r"(data_t\s+Mem\[)",
            f'localparam STYLE = LEN <= {DEEPEST_REPLAY_IN_LUTS} ? "distributed" : "block";\n'
            r"\t\t(* ram_style = STYLE *) \1",
        )
    ],
}


def generate_sources(dataflow: Dataflow, clock_mhz: float) -> dict[str, str]:
    """By file name, packages first."""
    with _library_setting(), tempfile.TemporaryDirectory() as scratch:
        paths = list(SHELL_FILES)
        for stage in dataflow.stages:
            if stage.kind == kinds.DRAM_FIFO:
                continue
            before = list(stage.op.onnx_node.attribute)
            stage.set(code_gen_dir_ipgen=scratch)
            if stage.kind == kinds.MVAU:  # `streamers` packs the weights, for our own memories
                stage.op.generate_params = lambda *_: None
            stage.op.generate_hdl(dataflow.model, dataflow.board.part, 1000 / clock_mhz)
            if stage.kind == kinds.FIFO:
                _drop_padding(Path(scratch, f"{stage.name}.v"), stage.op.get_instream_width())
            paths += map(Path, stage.op.get_rtl_file_list(abspath=True))
            del stage.op.onnx_node.attribute[len(before) :]  # they name the scratch folder
        used = [path for path in dict.fromkeys(paths) if path.name not in UNUSED]
        return read_sources(sorted(used, key=lambda path: not path.name.endswith("_pkg.sv")))


def read_sources(paths: Iterable[Path]) -> dict[str, str]:
    """By file name, with our templates filled in and FINN's files patched."""
    return {path.name.removesuffix(".jinja"): _read_source(path) for path in paths}


@contextmanager
def _library_setting() -> Iterator[None]:
    """FINN's generators ask its global settings only where its library is.

    It has no setter for them, and making real ones would write to the home folder.
    """
    before = settings._SETTINGS
    settings._SETTINGS = SimpleNamespace(finn_rtllib=str(FINN_LIBRARY))
    try:
        yield
    finally:
        settings._SETTINGS = before


def _drop_padding(wrapper: Path, bits: int) -> None:
    """FINN's FIFO would store the bits that pad a stream to whole bytes."""
    changes = [
        (r"DATA_WIDTH\(\d+\)", f"DATA_WIDTH({bits})"),
        (r"(dat\((in|out)0_V_TDATA)\)", rf"\1[{bits - 1}:0])"),
    ]
    if bits % 8:
        changes.append((r"endmodule", f"assign out0_V_TDATA[{bits | 7}:{bits}] = 0;\nendmodule"))
    wrapper.write_text(_changed(wrapper, wrapper.read_text(), changes))


def _read_source(path: Path) -> str:
    if path.suffix == ".jinja":
        return render(path)
    # The standard allows this directive only outside modules, and Yosys insists.
    text = re.sub(r"`default_nettype \w+", "", path.read_text(encoding="utf-8"))
    return _changed(path, text, PATCHES.get(path.name, []))


def _changed(path: Path, text: str, changes: list[tuple[str, str]]) -> str:
    for pattern, replacement in changes:
        text, count = re.subn(pattern, replacement, text, flags=re.DOTALL)
        if not count:
            raise RuntimeError(f"{path} is not as in the finn-plus that aeroyolo was made for.")
    return text
