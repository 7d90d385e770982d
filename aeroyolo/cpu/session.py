"""A graph opened in ONNX Runtime on the CPU."""

from collections.abc import Mapping

import onnx
from onnxruntime import InferenceSession, SessionOptions

from aeroyolo.ir.onnx_builder import GraphBuilder, port


def cpu_session(model: onnx.ModelProto, threads: int) -> InferenceSession:
    options = SessionOptions()
    options.intra_op_num_threads = threads
    # Idle workers would otherwise spin on the cores that pre- and post-processing need.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])


def operator_session(operator: str, inputs: Mapping[str, type], output: type) -> InferenceSession:
    """One ONNX operator as a function of arrays of these NumPy types."""
    graph = GraphBuilder()
    result = port(graph.add(operator, *inputs), output)
    ports = [port(name, kind) for name, kind in inputs.items()]
    return cpu_session(graph.model(operator, ports, [result]), threads=1)
