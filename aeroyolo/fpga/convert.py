"""FINN's own transformations, from the integer graph to specialised hardware layers."""

import itertools
from collections.abc import Iterable
from typing import Any

import onnx
from finn.transformation.fpgadataflow.absorb_into_requant import AbsorbElementwiseOpsIntoRequant
from finn.transformation.fpgadataflow.convert_to_hw import (
    concat,
    conv_inp_gen,
    duplicate_streams,
    pool,
    requant,
    upsample,
    vector_vector_activation,
)
from finn.transformation.fpgadataflow.convert_to_hw import elementwise_binary_operation as binary
from finn.transformation.fpgadataflow.convert_to_hw import (
    quantized_matrix_vector_activation as matrix,
)
from finn.transformation.fpgadataflow.insert_dwc import InsertDWC
from finn.transformation.fpgadataflow.insert_fifo import InsertFIFO
from finn.transformation.fpgadataflow.specialize_layers import SpecializeLayers
from finn.util.fpgadataflow import is_fpgadataflow_node
from finn.util.logging import log
from qonnx.core.datatype import DataType
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.custom_op.registry import getCustomOp
from qonnx.transformation.general import GiveUniqueNodeNames, SortGraph
from qonnx.transformation.infer_datatypes import InferDataTypes
from qonnx.transformation.infer_shapes import InferShapes

from aeroyolo.export.limits import require_fpga_support, within_dsp_limits
from aeroyolo.export.requant import requantisers
from aeroyolo.fpga.boards import Board
from aeroyolo.fpga.finn_graph import sum_name, tensor_names, write_finn_graph
from aeroyolo.fpga.rtl import ops
from aeroyolo.fpga.stage import ADD, FIFO, FORK, MVAU, PAD, REQUANT, VVAU, Stage
from aeroyolo.ir.integer_graph import IntegerGraph

# FINN warns of each port that has no FIFO. Those belong to the DMA, which is not in this graph.
log.addFilter(lambda record: not record.getMessage().startswith(("Input FIFO", "Output FIFO")))


class _AnnotatedModel(ModelWrapper):
    """A model that is transformed in place, and is always sorted and annotated.

    FINN's passes end by copying the model and inferring all of it again, some after each node.
    That is nearly all of their time, and tells nothing new here.
    """

    def __init__(self, proto: onnx.ModelProto) -> None:
        super().__init__(proto, fix_missing_initializer_valueinfo=False)
        self._stream_numbers = itertools.count()

    def transform(self, transformation: Any) -> "_AnnotatedModel":
        changed = not isinstance(transformation, InferShapes | InferDataTypes | SortGraph)
        while changed:
            _, changed = transformation.apply(self)
        return self

    def make_new_valueinfo_name(self) -> str:
        """Counted, not random, so that the same network gives the same file."""
        return f"stream{next(self._stream_numbers)}"


class Dataflow:
    """The whole network as FINN's hardware layers, not yet folded."""

    def __init__(self, ints: IntegerGraph, board: Board) -> None:
        require_fpga_support(ints.graph)
        ints = within_dsp_limits(ints)
        self.ints, self.board = ints, board
        self.requantisers = requantisers(ints)
        self.tensors = tensor_names(ints.graph)
        self.model = _AnnotatedModel(write_finn_graph(ints, self.requantisers))
        self.model.transform(pool.InferPool())
        for node in self.model.get_nodes_by_op_type("Im2Col"):
            # FINN refuses any other, so the value is set once the padding is a node of its own.
            getCustomOp(node).set_nodeattr("pad_value", 0)
        for transformation in (
            conv_inp_gen.InferConvInpGen(),
            matrix.InferQuantizedMatrixVectorActivation(),
            vector_vector_activation.InferVectorVectorActivation(),
            upsample.InferUpsample(),
            concat.InferConcatLayer(),
            requant.InferRequantLayer(),
            binary.InferElementwiseBinaryOperation(),
        ):
            self.model.transform(transformation)
        self._narrow_sums()
        self.model.transform(AbsorbElementwiseOpsIntoRequant())
        self._drop_unused_tensors()
        self.model.transform(duplicate_streams.InferDuplicateStreamsLayer())
        self.stages = self._specialise()
        for stage in self.stages:
            self._configure(stage)

    def use_our_modules(self) -> None:
        """FINN has some layers only as HLS, and its RTL for the others has long paths."""
        for node in self.model.graph.node:
            if hasattr(ops, f"{node.op_type}_rtl"):
                node.op_type, node.domain = f"{node.op_type}_rtl", ops.__name__

    def insert_width_converters(self) -> None:
        """Join the stages whose folding gives them streams of different widths."""
        self.model.transform(InsertDWC())
        self.stages = self._specialise()

    def insert_fifos(self) -> dict[tuple[str, int], Stage]:
        """Make the FIFOs that stages ask for, and return them by their reader's output and port."""
        self.model.transform(InsertFIFO())
        self.stages = self._specialise()
        fifos = {s.op.onnx_node.output[0]: s for s in self.stages if s.kind == FIFO}
        return {
            (stage.outputs[0], port): fifos[stream]
            for stage in self.stages
            for port, stream in enumerate(stage.op.onnx_node.input)
            if stream in fifos
        }

    def replace_fifo(self, fifo: Stage, kind: str, **attributes: Any) -> Stage:
        """With one of ours."""
        node = fifo.op.onnx_node
        node.op_type, node.domain = f"{kind}_rtl", ops.__name__
        node.name = node.name.replace(FIFO, kind)
        self.stages = self._find_stages()
        moved = next(stage for stage in self.stages if stage.name == node.name)
        moved.set(**attributes)
        return moved

    def _narrow_sums(self) -> None:
        """FINN has made every add 32 bits wide, and the requantiser's constants suit one width."""
        for name, constants in self.requantisers.items():
            datatype = DataType[f"INT{constants.sum_bits}"]
            self.model.set_tensor_datatype(sum_name(self.tensors[name]), datatype)

    def _configure(self, stage: Stage) -> None:
        if stage.kind == REQUANT:
            stage.set(mem_mode="internal_decoupled")
        elif stage.kind == PAD and (border := self.ints.border(stage.layer)):
            stage.set(pad_value=border)
        elif stage.kind in (MVAU, VVAU, ADD):
            attribute = "out_dtype" if stage.kind == ADD else "accDataType"
            stage.set(**{attribute: f"INT{self.requantisers[stage.layer.name].sum_bits}"})

    def _drop_unused_tensors(self) -> None:
        graph = self.model.graph
        used = {tensor for node in graph.node for tensor in (*node.input, *node.output)}
        for entries, key in (
            (graph.initializer, "name"),
            (graph.value_info, "name"),
            (graph.quantization_annotation, "tensor_name"),
        ):
            for index in reversed(range(len(entries))):
                if getattr(entries[index], key) not in used:
                    del entries[index]

    def _specialise(self) -> list[Stage]:
        # FINN puts a new node at its count among the generic ones, ahead of those that feed it.
        order = {node.output[0]: index for index, node in enumerate(self.model.graph.node)}
        self.use_our_modules()
        self.model.transform(SpecializeLayers(self.board.part))
        self.model.graph.node.sort(key=lambda node: order[node.output[0]])
        self.model.transform(GiveUniqueNodeNames())
        if left := {x.op_type for x in self.model.graph.node if not is_fpgadataflow_node(x)}:
            kinds = ", ".join(sorted(left))
            raise RuntimeError(f"FINN left nodes that are not hardware layers: {kinds}.")
        self._import_domains(node.domain for node in self.model.graph.node)
        self._type_new_streams()
        return self._find_stages()

    def _import_domains(self, domains: Iterable[str]) -> None:
        imports = self.model.model.opset_import
        for domain in sorted(set(domains) - {entry.domain for entry in imports}):
            imports.add(domain=domain, version=1)

    def _type_new_streams(self) -> None:
        """Forks, FIFOs and width converters pass their input's datatype on."""
        typed = {note.tensor_name for note in self.model.graph.quantization_annotation}
        for node in self.model.graph.node:
            for output in node.output:
                if output not in typed:
                    self.model.set_tensor_datatype(output, getCustomOp(node).get_output_datatype())

    def _find_stages(self) -> list[Stage]:
        """A fork belongs to the layer that it copies; any other stage to the layer it leads to."""
        layers = {self.tensors[layer.name]: layer for layer in self.ints.graph}
        nodes, stages = self.model.graph.node, []
        producers = {output: node for node in nodes for output in node.output}
        for node in reversed(nodes):
            tensor = node.output[0]
            if node.op_type.startswith(FORK):
                tensor = node.input[0]
                while tensor not in layers:
                    tensor = producers[tensor].input[0]
            stages.append(Stage(getCustomOp(node), layers[tensor]))
            for source in node.input:
                layers.setdefault(source, layers[tensor])
        return stages[::-1]
