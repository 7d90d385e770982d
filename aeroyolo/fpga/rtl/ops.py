"""Our RTL modules as FINN operations.

Each keeps the attributes, shapes and Python model of FINN's generic operation. qonnx finds a class
here by a node's domain, which is this module's name. Every stored `finn.onnx` holds that name and
these classes' names, so neither may change.
"""

import math
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from finn.custom_op.fpgadataflow.concat import StreamingConcat
from finn.custom_op.fpgadataflow.convolutioninputgenerator import ConvolutionInputGenerator
from finn.custom_op.fpgadataflow.duplicatestreams import DuplicateStreams
from finn.custom_op.fpgadataflow.elementwise_binary import ElementwiseAdd
from finn.custom_op.fpgadataflow.fmpadding import FMPadding
from finn.custom_op.fpgadataflow.matrixvectoractivation import MVAU
from finn.custom_op.fpgadataflow.pool import Pool
from finn.custom_op.fpgadataflow.rtl import requant_rtl
from finn.custom_op.fpgadataflow.rtlbackend import RTLBackend
from finn.custom_op.fpgadataflow.streamingdatawidthconverter import StreamingDataWidthConverter
from finn.custom_op.fpgadataflow.streamingfifo import StreamingFIFO
from finn.custom_op.fpgadataflow.upsampler import UpsampleNearestNeighbour
from finn.custom_op.fpgadataflow.vectorvectoractivation import VVAU

from aeroyolo.fpga.rtl.table_op import ActivationTable
from aeroyolo.fpga.rtl.templates import HDL_FOLDER, module_file, render

Parameters = dict[str, int | str]  # of a module, as HDL
AttributeTypes = dict[str, tuple[object, ...]]  # FINN's: (type, required, default)
NUMBER, STYLE = ("i", False, 0), ("s", False, "distributed")


class _Module(RTLBackend):
    """Its HDL is a wrapper with FINN's names for its streams around one parameterised module."""

    module: ClassVar[str]
    streams: ClassVar[int | None] = None  # how many of its inputs are streams, if not all
    attributes: ClassVar[AttributeTypes] = {}  # beyond the generic operation's

    def parameters(self, model: Any, part: str) -> Parameters:
        raise NotImplementedError

    def constant_bits(self, model: Any, part: str) -> int:
        """Of the word of weights or constants that it asks a memory for."""
        return 0

    def get_nodeattr_types(self) -> AttributeTypes:
        return {**super().get_nodeattr_types(), **self.attributes}

    def execute_node(self, context: dict[str, np.ndarray], graph: Any) -> None:
        """In the generic operation's Python model, where FINN would call AMD's simulator."""
        generic: Any = next(x for x in type(self).__mro__ if not issubclass(x, RTLBackend))
        generic.execute_node(self, context, graph)

    def generate_hdl(self, model: Any, fpgapart: str, clk: float) -> None:
        node = self.onnx_node
        text = render(
            HDL_FOLDER / "wrapper.v.jinja",
            name=node.name,
            module=self.module,
            parameters=self.parameters(model, fpgapart),
            constant_bits=self.constant_bits(model, fpgapart),
            inputs=[self.get_instream_width(x) for x in range(self.streams or len(node.input))],
            outputs=[self.get_outstream_width(port) for port in range(len(node.output))],
        )
        Path(self.get_rtl_file_list(abspath=True)[-1]).write_text(text)

    def get_rtl_file_list(self, abspath: bool = False) -> list[str]:
        wrapper = Path(self.get_nodeattr("code_gen_dir_ipgen"), f"{self.onnx_node.name}.v")
        return [str(path) if abspath else path.name for path in (module_file(self.module), wrapper)]

    def code_generation_ipi(self) -> list[str]:
        raise NotImplementedError("aeroyolo joins the layers itself, without a block design.")

    def _input(self, port: int = 0, prefix: str = "") -> Parameters:
        datatype = self.get_input_datatype(port)
        return {f"{prefix}BITS": datatype.bitwidth(), f"{prefix}SIGNED": int(datatype.signed())}

    def _as_set(self, **attributes: str) -> Parameters:
        """Parameters that are attributes under another name."""
        values = {name: self.get_nodeattr(attribute) for name, attribute in attributes.items()}
        return {name: f'"{x}"' if isinstance(x, str) else x for name, x in values.items()}


class _Convolution(_Module):
    streams = 1
    attributes: ClassVar[AttributeTypes] = {
        "chain": NUMBER,  # of DSPs that add along their cascade
        "queue_depth": NUMBER,
        "replay_style": STYLE,
    }

    def constant_bits(self, model: Any, part: str) -> int:
        products = self.get_nodeattr("PE") * self.get_nodeattr("SIMD")
        return int(products * self.get_input_datatype(1).bitwidth())

    def _arithmetic(self) -> Parameters:
        return {
            **self._input(),
            "WEIGHT_BITS": self.get_input_datatype(1).bitwidth(),
            "SUM_BITS": self.get_output_datatype().bitwidth(),
            **self._as_set(QUEUE="queue_depth"),
        }


class MVAU_rtl(_Convolution, MVAU):
    module = "ay_mvau"

    def parameters(self, model: Any, part: str) -> Parameters:
        return {
            "WORDS": self.get_nodeattr("MW") // self.get_nodeattr("SIMD"),
            "GROUPS": self.get_nodeattr("MH") // self.get_nodeattr("PE"),
            **self._as_set(PE="PE", SIMD="SIMD", CHAIN="chain", STYLE="replay_style"),
            **self._arithmetic(),
        }


class VVAU_rtl(_Convolution, VVAU):
    module = "ay_depthwise"

    def parameters(self, model: Any, part: str) -> Parameters:
        taps = math.prod(self.get_nodeattr("Kernel"))
        return {**self._as_set(LANES="PE"), "TAPS": taps, **self._arithmetic()}


class Requant_rtl(_Module, requant_rtl.Requant_rtl):
    """With the integers that FINN derives for its own RTL."""

    module, streams = "ay_requant", 1

    def parameters(self, model: Any, part: str) -> Parameters:
        layout, output = self._derive_decoupled_widths(model, part), self.get_output_datatype()
        return {
            **self._as_set(LANES="PE"),
            "SUM_BITS": layout["x_width"],
            "MULTIPLIER_BITS": layout["s_width"],
            "LEAST_SHIFT": layout["shift_min"],
            "GREATEST_SHIFT": layout["shift_max"],
            "BITS": output.bitwidth(),
            "SIGNED": int(output.signed()),
        }

    def constant_bits(self, model: Any, part: str) -> int:
        lane = self._derive_decoupled_widths(model, part)["params_lane_width"]
        return int(lane * self.get_nodeattr("PE"))


class ActivationTable_rtl(_Module, ActivationTable):
    module, streams = "ay_table", 1

    def parameters(self, model: Any, part: str) -> Parameters:
        entries = model.get_initializer(self.onnx_node.input[1]).astype(np.int16).astype(np.uint8)
        return {
            **self._as_set(LANES="PE"),
            "INDEX_BITS": self.get_input_datatype().bitwidth(),
            "ENTRIES": f"{8 * len(entries)}'h{entries[::-1].tobytes().hex()}",
        }


class FMPadding_rtl(_Module, FMPadding):
    """FINN's pads with zeros alone."""

    module = "ay_pad"
    attributes: ClassVar[AttributeTypes] = {"pad_value": NUMBER}

    def parameters(self, model: Any, part: str) -> Parameters:
        rows, columns = self.get_nodeattr("ImgDim")
        return {
            **self._as_set(LANES="SIMD", VALUE="pad_value"),
            "BITS": self.get_input_datatype().bitwidth(),
            "WORDS": self.get_folded_input_shape()[-2],
            "ROWS": rows,
            "COLUMNS": columns,
            "PADDING": self.get_nodeattr("Padding")[0],
        }

    def execute_node(self, context: dict[str, np.ndarray], graph: Any) -> None:
        (source,), (output,) = self.onnx_node.input, self.onnx_node.output
        value = self.get_nodeattr("pad_value")
        shifted = {source: context[source] - value, output: context[output]}
        super().execute_node(shifted, graph)
        context[output] = shifted[output] + value


class ConvolutionInputGenerator_rtl(_Module, ConvolutionInputGenerator):
    attributes: ClassVar[AttributeTypes] = {
        "parallel_window": NUMBER,
        "depth": NUMBER,  # of its ring, in words
        "first_bank": NUMBER,
    }

    @property
    def module(self) -> str:  # type: ignore[override]
        return "ay_whole_window" if self.use_parallel_window_output() else "ay_window"

    def use_parallel_window_output(self) -> bool:
        return bool(self.get_nodeattr("parallel_window"))

    def parameters(self, model: Any, part: str) -> Parameters:
        (rows, columns), words = self.get_nodeattr("IFMDim"), self.get_folded_input_shape()[-2]
        window = {"KERNEL": "ConvKernelDim", "STRIDE": "Stride", "DILATION": "Dilation"}
        common: Parameters = {
            "WIDTH": self.get_instream_width(),
            "ROWS": rows,
            "COLUMNS": columns,
            **{name: self.get_nodeattr(attribute)[0] for name, attribute in window.items()},
            **self._as_set(STYLE="ram_style"),
        }
        if self.use_parallel_window_output():
            return common
        ring = self._as_set(DEPTHWISE="depthwise", FIRST_BANK="first_bank")
        return {**common, **ring, "WORDS": words, "PIXELS": self.get_nodeattr("depth") // words}


class StreamingDataWidthConverter_rtl(_Module, StreamingDataWidthConverter):
    module = "ay_converter"

    def parameters(self, model: Any, part: str) -> Parameters:
        return self._as_set(IN_WIDTH="inWidth", OUT_WIDTH="outWidth")


class DuplicateStreams_rtl(_Module, DuplicateStreams):
    module = "ay_fork"

    def parameters(self, model: Any, part: str) -> Parameters:
        return {"WIDTH": self.get_instream_width(), "OUTPUTS": len(self.onnx_node.output)}


class ElementwiseAdd_rtl(_Module, ElementwiseAdd):
    module = "ay_add"

    def parameters(self, model: Any, part: str) -> Parameters:
        return {
            **self._as_set(LANES="PE"),
            **self._input(0, "A_"),
            **self._input(1, "B_"),
            "SUM_BITS": self.get_output_datatype().bitwidth(),
        }


class StreamingConcat_rtl(_Module, StreamingConcat):
    module = "ay_concat"

    def parameters(self, model: Any, part: str) -> Parameters:
        lanes, bits = self.get_nodeattr("SIMD"), self.get_output_datatype().bitwidth()
        channels = self.get_nodeattr("ChannelsPerStream")
        widths = [self.get_input_datatype(port).bitwidth() for port in range(len(channels))]
        return {
            "INPUTS": len(channels),
            "LANES": lanes,
            "BITS": bits,
            "WORDS": "{" + ", ".join(f"16'd{count // lanes}" for count in channels[::-1]) + "}",
            "NARROW": sum((own < bits) << port for port, own in enumerate(widths)),
            "IN_WIDTH": lanes * sum(widths),
        }


class Pool_rtl(_Module, Pool):
    module = "ay_pool"

    def parameters(self, model: Any, part: str) -> Parameters:
        taps = math.prod(self.get_nodeattr("KernelSize"))
        return {**self._as_set(LANES="PE"), **self._input(), "TAPS": taps}


class UpsampleNearestNeighbour_rtl(_Module, UpsampleNearestNeighbour):
    module = "ay_upsample"
    attributes: ClassVar[AttributeTypes] = {"ram_style": STYLE}

    def parameters(self, model: Any, part: str) -> Parameters:
        return {
            "WIDTH": self.get_instream_width(),
            "WORDS": self.get_nodeattr("NumChannels") // self.get_nodeattr("SIMD"),
            **self._as_set(COLUMNS="WI", STYLE="ram_style"),
        }


class StreamingFIFO_rtl(_Module, StreamingFIFO):
    module = "ay_fifo"
    attributes: ClassVar[AttributeTypes] = {"rows": NUMBER, "first_bank": NUMBER, "pack": NUMBER}

    def parameters(self, model: Any, part: str) -> Parameters:
        memory = self._as_set(ROWS="rows", FIRST_BANK="first_bank", STYLE="ram_style")
        return {"WIDTH": self.get_instream_width(), **memory}


class LongFIFO_rtl(StreamingFIFO_rtl):
    module = "ay_long_fifo"

    def parameters(self, model: Any, part: str) -> Parameters:
        words = math.prod(self.get_folded_input_shape()[:-1])
        return {**super().parameters(model, part), "WORDS": words, **self._as_set(PACK="pack")}


class DramFIFO_rtl(StreamingFIFO):
    """It is a client of the AXI master, so the top level instantiates its module itself."""

    def get_nodeattr_types(self) -> AttributeTypes:
        return {**super().get_nodeattr_types(), "cells": NUMBER}
