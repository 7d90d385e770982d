"""The builder of TensorRT 8.6, 10 and 11, which needs a GPU. TensorRT for RTX does its work."""

from dataclasses import dataclass, field

import onnx

from aeroyolo.jetson.precision import logged_layers
from tests.support.nvidia.runtime import Plan

CACHE_HEADER = b"timings"


class Builder:
    def __init__(self, machine, trt, logger):
        self.machine, self.trt, self.logger = machine, trt, logger
        self.real = machine.rtx.trt.Builder(machine.rtx.logger)

    def create_network(self, flags):
        chosen = [x.name for x in self.trt.NetworkDefinitionCreationFlag if flags >> x & 1]
        return INetworkDefinition(self.trt, self.real.create_network(0), chosen)

    def create_builder_config(self):
        return IBuilderConfig()

    def build_serialized_network(self, network, config):
        machine, rtx = self.machine, self.machine.rtx
        machine.builds.append((network, config))
        for text in machine.builder_warnings:
            self.logger.log(self.trt.ILogger.Severity.WARNING, text)
        real_config = self.real.create_builder_config()
        real_config.profiling_verbosity = rtx.trt.ProfilingVerbosity.DETAILED
        with rtx.recording() as log:
            plan = bytes(self.real.build_serialized_network(network.real, real_config))
        config.cache.content += b"+"
        is_detailed = config.profiling_verbosity == self.trt.ProfilingVerbosity.DETAILED
        layers = [self._inspected(layer, config) for layer in logged_layers(log)]
        layers = [x for x in layers if not machine.hidden_layers & set(x["Name"].split(" + "))]
        layers = layers if is_detailed else [layer["Name"] for layer in layers]
        machine.plans[plan] = Plan(network.model, layers=layers)
        return plan

    def _inspected(self, layer, config):
        """In the forms that NVIDIA documents for each version's engine inspector."""
        major = int(self.trt.__version__.split(".")[0])
        is_int8 = layer.input_type == "Int8" and not self.machine.float_layers & set(layer.nodes)
        is_int8 &= major > 8 or "INT8" in config.flags
        is_fused = self.machine.fused_layers & set(layer.nodes)

        def tensor(is_int8):
            if major > 8:
                key = "Format/Datatype" if major == 10 else "Datatype"
                return {key: "Int8" if is_int8 else "Float"}
            wide = "Thirty-two wide channel vectorized row major Int8 format"
            return {"Format/Datatype": wide if is_int8 else "Row major linear FP32"}

        return {
            "Name": " + ".join(layer.nodes),
            "LayerType": "CaskConvolution" if layer.kind == "correlation" else layer.kind,
            "Inputs": [tensor(is_int8)],
            "Outputs": [tensor(is_fused)],
            "Metadata": "\x1e".join(f"[ONNX Layer: {node}]" for node in layer.nodes),
        }


class OnnxParser:
    def __init__(self, machine, trt, network, logger):
        self.network, self.rtx = network, machine.rtx
        self.real = network.parser = self.rtx.trt.OnnxParser(network.real, self.rtx.logger)

    def parse(self, model):
        self.network.model = onnx.load_model_from_string(model)
        with self.rtx.recording():
            return self.real.parse(model)

    def get_error(self, index):
        return self.real.get_error(index)


class INetworkDefinition:
    def __init__(self, trt, real, flags):
        self.trt, self.real, self.flags, self.layers = trt, real, flags, {}

    @property
    def num_layers(self):
        return self.real.num_layers

    def get_layer(self, index):
        return self.layers.setdefault(index, ILayer(self.trt, self.real.get_layer(index)))


class ILayer:
    precision = output_type = None

    def __init__(self, trt, real):
        self.trt, self.real, self.name, self.num_inputs = trt, real, real.name, real.num_inputs

    def get_input(self, index):
        return self._tensor(self.real.get_input(index))

    def get_output(self, index):
        return self._tensor(self.real.get_output(index))

    def set_output_type(self, index, dtype):
        self.output_type = dtype

    def _tensor(self, real):
        return ITensor(self.trt.DataType[real.dtype.name.replace("INT64", "INT32")])


@dataclass
class ITensor:
    dtype: object


@dataclass
class ITimingCache:
    content: bytes

    def serialize(self):
        return self.content


@dataclass
class IBuilderConfig:
    flags: set = field(default_factory=lambda: {"TF32"})
    profiling_verbosity: object = None
    cache: ITimingCache | None = None

    def set_flag(self, flag):
        self.flags.add(flag.name)

    def clear_flag(self, flag):
        self.flags.discard(flag.name)

    def create_timing_cache(self, content):
        is_sound = not content or content.startswith(CACHE_HEADER)
        return ITimingCache(content or CACHE_HEADER) if is_sound else None

    def set_timing_cache(self, cache, ignore_mismatch):
        self.cache = cache
        return True
