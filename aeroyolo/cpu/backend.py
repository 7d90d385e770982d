"""The ONNX Runtime back end."""

from pathlib import Path

from aeroyolo.runtime.backends import Runtime
from aeroyolo.runtime.runner import Runner, RunOptions


class OnnxRuntime(Runtime):
    runs = (".onnx",)

    def open_runner(self, path: Path, options: RunOptions) -> Runner:
        from aeroyolo.cpu.runner import open_runner

        return open_runner(path, options)
