"""The HDL of each stage, and the modules that it is made of."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

from aeroyolo.fpga import stage as kinds
from aeroyolo.fpga.convert import Dataflow
from aeroyolo.fpga.rtl.templates import HDL_FOLDER, render

MODULE_FILES = sorted(HDL_FOLDER.glob("ay_*"))


def generate_sources(dataflow: Dataflow, clock_mhz: float) -> dict[str, str]:
    """By file name."""
    with tempfile.TemporaryDirectory() as scratch:
        paths = list(MODULE_FILES)
        for stage in dataflow.stages:
            if stage.kind == kinds.DRAM_FIFO:
                continue
            before = len(stage.op.onnx_node.attribute)
            stage.set(code_gen_dir_ipgen=scratch)
            stage.op.generate_hdl(dataflow.model, dataflow.board.part, 1000 / clock_mhz)
            paths += map(Path, stage.op.get_rtl_file_list(abspath=True))
            del stage.op.onnx_node.attribute[before:]  # it names the scratch folder
        return read_sources(dict.fromkeys(paths))


def read_sources(paths: Iterable[Path]) -> dict[str, str]:
    """By file name, with the templates filled in."""
    return {
        path.name.removesuffix(".jinja"): (
            render(path) if path.suffix == ".jinja" else path.read_text(encoding="utf-8")
        )
        for path in paths
    }
