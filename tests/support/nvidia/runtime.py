"""TensorRT's runtime on the fake GPU. A plan runs as the ONNX graph that it was built from."""

import json
import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import onnx
import onnxruntime

from tests.support.nvidia.driver import COMPUTE_SECONDS

ACTIVATION_BYTES = 1_000_000
TYPE_NAMES = {"uint8": "UINT8", "int32": "INT32", "float32": "FLOAT"}


def session(model):
    """Unoptimised, so that Q/DQ is computed as it is written, and a batch as its single frames."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


@dataclass
class Plan:
    model: onnx.ModelProto
    requires_user_allocation: bool = False
    capturable: bool = True
    layers: list = field(default_factory=list)  # as the inspector gives them
    batches_run: int = 0

    @cached_property
    def session(self):
        return session(self.model)


class Runtime:
    engine_host_code_allowed = None  # so that only an explicit refusal passes

    def __init__(self, machine, trt, logger):
        self.machine, self.trt, self.logger = machine, trt, logger

    def deserialize_cuda_engine(self, plan):
        assert self.engine_host_code_allowed is False
        if plan not in self.machine.plans:
            self.logger.log(self.trt.ILogger.Severity.ERROR, "Serialization assertion failed.")
            return None
        return ICudaEngine(self.machine.driver, self.trt, self.machine.plans[plan])


class ICudaEngine:
    device_memory_size = device_memory_size_v2 = ACTIVATION_BYTES

    def __init__(self, driver, trt, plan):
        self.driver, self.trt, self.plan = driver, trt, plan
        self.inputs = [port.name for port in plan.model.graph.input]
        self.ports = {}
        for port in (*plan.model.graph.input, *plan.model.graph.output):
            kind = port.type.tensor_type
            dtype = onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type)
            self.ports[port.name] = dtype, [side.dim_value for side in kind.shape.dim]
        self.num_io_tensors = len(self.ports)

    def get_tensor_name(self, index):
        return list(self.ports)[index]

    def get_tensor_shape(self, name):
        return self.ports[name][1]

    def get_tensor_dtype(self, name):
        return getattr(self.trt.DataType, TYPE_NAMES[self.ports[name][0].name])

    def create_runtime_config(self):
        return IRuntimeConfig()

    def create_execution_context(self, config=None):
        self.driver.require_context()
        is_user_managed = config is not None and config.strategy == "USER_MANAGED"
        if self.plan.requires_user_allocation and not is_user_managed:
            return None
        return IExecutionContext(self, is_user_managed)

    def create_engine_inspector(self):
        return EngineInspector(self.plan.layers)


class IRuntimeCache:
    pass


class IRuntimeConfig:
    strategy = "STATIC"

    def set_execution_context_allocation_strategy(self, strategy):
        self.strategy = strategy.name

    def create_runtime_cache(self):
        return IRuntimeCache()

    def set_runtime_cache(self, cache):
        return True


@dataclass
class EngineInspector:
    layers: list

    def get_engine_information(self, form):
        return json.dumps({"Layers": self.layers}).replace("\\u001e", "\x1e")


class IExecutionContext:
    def __init__(self, engine, lacks_memory):
        self.engine, self.addresses, self.stream = engine, {}, None
        self.lacks_memory = lacks_memory

    def set_device_memory(self, address, size):
        assert self.lacks_memory and size >= ACTIVATION_BYTES
        activations = self.engine.driver.memory(address, size)
        assert activations.all(), "two contexts cannot share their activations"
        activations[:], self.lacks_memory = 0, False

    def set_tensor_address(self, name, address):
        self.addresses[name] = address
        return name in self.engine.ports

    def is_stream_capturable(self, stream):
        return self.engine.plan.capturable

    def execute_async_v3(self, stream):
        engine, driver = self.engine, self.engine.driver
        driver.require_context()
        if self.lacks_memory:
            return False
        if driver.handles[stream].captured is not None:
            assert self.stream is not None, "the first run cannot be captured"
            if not engine.plan.capturable:
                return False
        assert self.stream in (None, stream), "one context's activations cannot serve two streams"
        self.stream, arrays = stream, {}
        for name, (dtype, shape) in engine.ports.items():
            memory = driver.memory(self.addresses[name], math.prod(shape) * dtype.itemsize)
            arrays[name] = memory.view(dtype).reshape(shape)

        def compute():
            engine.plan.batches_run += 1
            outputs = [name for name in arrays if name not in engine.inputs]
            results = engine.plan.session.run(outputs, {x: arrays[x] for x in engine.inputs})
            for name, result in zip(outputs, results, strict=True):
                np.copyto(arrays[name], result)

        driver.enqueue(stream, compute, COMPUTE_SECONDS)
        return True
