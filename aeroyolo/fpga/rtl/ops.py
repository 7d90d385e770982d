"""Our RTL modules as FINN operations, for the layers that FINN has only as HLS.

Each keeps the attributes, shapes and Python model of FINN's generic operation. qonnx finds a class
here by a node's domain, which is this module's name. Every stored `finn.onnx` holds that name and
these classes' names, so neither may change.
"""

import math
from pathlib import Path
from typing import Any, ClassVar

from finn.custom_op.fpgadataflow.concat import StreamingConcat
from finn.custom_op.fpgadataflow.duplicatestreams import DuplicateStreams
from finn.custom_op.fpgadataflow.elementwise_binary import ElementwiseAdd
from finn.custom_op.fpgadataflow.pool import Pool
from finn.custom_op.fpgadataflow.rtlbackend import RTLBackend
from finn.custom_op.fpgadataflow.streamingfifo import StreamingFIFO
from finn.custom_op.fpgadataflow.upsampler import UpsampleNearestNeighbour
from finn.custom_op.fpgadataflow.vectorvectoractivation import VVAU

from aeroyolo.fpga.rtl.templates import HDL_FOLDER, module_file, render

Parameters = dict[str, int | str]  # of a module, as HDL
AttributeTypes = dict[str, tuple[object, ...]]  # FINN's: (type, required, default)


class _Module(RTLBackend):
    """Its HDL is a wrapper with FINN's port names around one parameterised module."""

    module: ClassVar[str]

    def parameters(self) -> Parameters:
        raise NotImplementedError

    def generate_hdl(self, model: Any, fpgapart: str, clk: float) -> None:
        node = self.onnx_node
        text = render(
            HDL_FOLDER / "wrapper.v.jinja",
            name=node.name,
            module=self.module,
            parameters=self.parameters(),
            inputs=[self.get_instream_width(port) for port in range(len(node.input))],
            outputs=[self.get_outstream_width(port) for port in range(len(node.output))],
        )
        Path(self.get_rtl_file_list(abspath=True)[-1]).write_text(text)

    def get_rtl_file_list(self, abspath: bool = False) -> list[str]:
        wrapper = Path(self.get_nodeattr("code_gen_dir_ipgen"), f"{self.onnx_node.name}.v")
        paths = [module_file("ay_counter"), module_file(self.module), wrapper]
        return [str(path) if abspath else path.name for path in paths]

    def code_generation_ipi(self) -> list[str]:
        raise NotImplementedError("aeroyolo joins the layers itself, without a block design.")

    def _input(self, port: int = 0) -> tuple[int, int]:
        """Its bits, and 1 if it is signed."""
        datatype = self.get_input_datatype(port)
        return datatype.bitwidth(), int(datatype.signed())


class DuplicateStreams_rtl(DuplicateStreams, _Module):
    module = "ay_fork"

    def parameters(self) -> Parameters:
        return {"WIDTH": self.get_instream_width(), "OUTPUTS": len(self.onnx_node.output)}


class ElementwiseAdd_rtl(ElementwiseAdd, _Module):
    module = "ay_add"

    def parameters(self) -> Parameters:
        names = "A_BITS", "A_SIGNED", "B_BITS", "B_SIGNED"
        return {
            "LANES": self.get_nodeattr("PE"),
            **dict(zip(names, (*self._input(0), *self._input(1)), strict=True)),
            "SUM_BITS": self.get_output_datatype().bitwidth(),
        }


class StreamingConcat_rtl(StreamingConcat, _Module):
    module = "ay_concat"

    def parameters(self) -> Parameters:
        lanes, bits = self.get_nodeattr("SIMD"), self.get_output_datatype().bitwidth()
        channels = self.get_nodeattr("ChannelsPerStream")
        narrow = [self._input(port)[0] < bits for port in range(len(channels))]
        return {
            "INPUTS": len(channels),
            "LANES": lanes,
            "BITS": bits,
            "WORDS": "{" + ", ".join(f"16'd{count // lanes}" for count in channels[::-1]) + "}",
            "NARROW": sum(flag << port for port, flag in enumerate(narrow)),
        }


class Pool_rtl(Pool, _Module):
    module = "ay_pool"

    def parameters(self) -> Parameters:
        taps = math.prod(self.get_nodeattr("KernelSize"))
        return {"LANES": self.get_nodeattr("PE"), "BITS": self._input()[0], "TAPS": taps}


class VVAU_rtl(VVAU, _Module):
    module = "ay_depthwise"

    def parameters(self) -> Parameters:
        return {
            "LANES": self.get_nodeattr("PE"),
            "TAPS": math.prod(self.get_nodeattr("Kernel")),
            **dict(zip(("BITS", "SIGNED"), self._input(), strict=True)),
            "WEIGHT_BITS": self._input(1)[0],
            "SUM_BITS": self.get_output_datatype().bitwidth(),
        }


class UpsampleNearestNeighbour_rtl(UpsampleNearestNeighbour, _Module):
    module = "ay_upsample"

    def get_nodeattr_types(self) -> AttributeTypes:
        return {**super().get_nodeattr_types(), "ram_style": ("s", False, "auto")}

    def parameters(self) -> Parameters:
        return {
            "WIDTH": self.get_instream_width(),
            "WORDS": self.get_nodeattr("NumChannels") // self.get_nodeattr("SIMD"),
            "COLUMNS": self.get_nodeattr("WI"),
            "STYLE": f'"{self.get_nodeattr("ram_style")}"',
        }


class LongFIFO_rtl(StreamingFIFO, _Module):
    module = "ay_long_fifo"

    def get_nodeattr_types(self) -> AttributeTypes:
        return {**super().get_nodeattr_types(), "pack": ("i", False, 0), "blocks": ("i", False, 0)}

    def parameters(self) -> Parameters:
        return {
            "WIDTH": self.get_instream_width(),
            "WORDS": math.prod(self.get_folded_input_shape()[:-1]),
            "PACK": self.get_nodeattr("pack"),
            "BLOCKS": self.get_nodeattr("blocks"),
            "STYLE": f'"{self.get_nodeattr("ram_style")}"',
        }


class DramFIFO_rtl(StreamingFIFO):
    """It has an AXI master, so the top level instantiates its module itself."""

    def get_nodeattr_types(self) -> AttributeTypes:
        return {**super().get_nodeattr_types(), "cells": ("i", False, 0)}
