"""What the real TensorRT bindings offer, and a proxy that allows a fake nothing else.

TensorRT for RTX is installed, so it is asked. The other versions are in `signatures.json`, which
this file writes from their bindings' wheels when run with the wheels as arguments. That needs
gcc, binutils and the Python that the wheels are for, but no GPU and no TensorRT.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

RECORDED = Path(__file__).with_name("signatures.json")
ENUMS = (
    "BuilderFlag DataType LayerInformationFormat NetworkDefinitionCreationFlag ProfilingVerbosity"
)
MEMBERS = {
    "Builder": "__init__ build_serialized_network create_builder_config create_network",
    "EngineInspector": "get_engine_information",
    "IBuilderConfig": "clear_flag create_timing_cache profiling_verbosity progress_monitor "
    "set_flag set_timing_cache",
    "ICudaEngine": "create_engine_inspector create_execution_context create_runtime_config "
    "device_memory_size device_memory_size_v2 get_tensor_dtype get_tensor_name get_tensor_shape "
    "num_io_tensors",
    "IExecutionContext": "execute_async_v3 is_stream_capturable set_device_memory "
    "set_tensor_address",
    "ILayer": "get_input get_output name num_inputs precision set_output_type",
    "INetworkDefinition": "get_layer num_layers",
    "IRuntimeConfig": "create_runtime_cache set_execution_context_allocation_strategy "
    "set_runtime_cache",
    "ITensor": "dtype",
    "ITimingCache": "serialize",
    "OnnxParser": "__init__ get_error parse",
    "Runtime": "__init__ deserialize_cuda_engine engine_host_code_allowed",
}
PLAIN_TYPES = {"int": int, "SupportsInt": int, "bool": bool, "str": str}
PLAIN_TYPES |= {"buffer": bytes, "Buffer": bytes}


def read_surface(trt):
    """An enum's members, a property's access, or a method's overloads as `name: type` lists."""
    surface = {name: " ".join(getattr(trt, name).__members__) for name in ENUMS.split()}
    for owner, members in MEMBERS.items():
        for name in members.split():
            member = getattr(getattr(trt, owner, None), name, None)
            if isinstance(member, property):
                surface[f"{owner}.{name}"] = "writable" if member.fset else "readable"
            elif member is not None:
                lists = re.findall(rf"{name}\(self: [^,)]+(?:, )?(.*)\) ->", member.__doc__)
                lists = [re.sub(r" = (<.*?>|[^,]+)", "?", text) for text in lists]
                surface[f"{owner}.{name}"] = " | ".join(
                    re.sub(r"\w+(\.|::)", "", text) for text in lists
                )
    return surface


class Held:
    """A fake, whose class has the real one's name, as far as one version has its members."""

    def __init__(self, fake, surface):
        self.__dict__.update(fake=fake, surface=surface)

    def __getattr__(self, name):
        key = f"{type(self.fake).__name__}.{name}"
        if key not in self.surface:
            raise AttributeError(f"This TensorRT has no {key}")
        member = getattr(self.fake, name)
        if self.surface[key] in ("readable", "writable"):
            return member
        return held_call(member, key, self.surface)

    def __setattr__(self, name, value):
        assert self.surface.get(f"{type(self.fake).__name__}.{name}") == "writable", name
        setattr(self.fake, name, value)


def held_call(function, key, surface):
    def call(*args):
        args = [x.fake if isinstance(x, Held) else x for x in args]
        if not any(_fits(args, overload) for overload in surface[key].split(" | ")):
            raise AssertionError(f"{key}({surface[key]}) was given {list(map(type, args))}")
        result = function(*args)
        return Held(result, surface) if type(result).__name__ in MEMBERS else result

    return call


def _fits(args, overload):
    types = [parameter.split(": ")[1] for parameter in overload.split(", ") if parameter]
    return sum(not name.endswith("?") for name in types) <= len(args) <= len(types) and all(
        _is_a(value, name.rstrip("?")) for value, name in zip(args, types, strict=False)
    )


def _is_a(value, name):
    if name in PLAIN_TYPES:
        return isinstance(value, PLAIN_TYPES[name])
    return name in (kind.__name__ for kind in type(value).__mro__)


def _record(wheel):
    """The bindings import once empty libraries stand in for those that they link to."""

    def run(*command, **options):
        return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout

    with tempfile.TemporaryDirectory() as folder:
        zipfile.ZipFile(wheel).extractall(folder)
        binary = next(Path(folder).rglob("tensorrt.so"))
        wanted = re.findall(r" U (\w+)$", run("nm", "-D", binary), re.MULTILINE)
        source = "".join(f"void {x}(){{}}" for x in wanted if not re.match("_?Py|dl", x))
        for library in re.findall(r"\[(libnv.*)\]", run("readelf", "-d", binary)):
            run("gcc", "-shared", "-xc", "-", "-o", Path(folder, library), input=source)
        script = (
            "import json, signatures, tensorrt_bindings as trt;"
            "print(json.dumps({trt.__version__: signatures.read_surface(trt)}))"
        )
        paths = {"LD_LIBRARY_PATH": folder, "PYTHONPATH": f"{folder}:{RECORDED.parent}"}
        return json.loads(run(sys.executable, "-c", script, env=os.environ | paths))


if __name__ == "__main__":
    surfaces = {version: x for wheel in sys.argv[1:] for version, x in _record(wheel).items()}
    RECORDED.write_text(json.dumps(surfaces, indent=1) + "\n")
