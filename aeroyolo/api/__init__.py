"""One function for each command. Each returns the dictionary that `--json` prints.

A name is imported on first use, so that `predict` on a small board does not wait for the rest.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from aeroyolo.api.benchmarking import bench as bench
    from aeroyolo.api.checking import data as data
    from aeroyolo.api.deploying import demo as demo
    from aeroyolo.api.deploying import deploy as deploy
    from aeroyolo.api.describing import doctor as doctor
    from aeroyolo.api.describing import info as info
    from aeroyolo.api.evaluating import evaluate as evaluate
    from aeroyolo.api.exporting import export as export
    from aeroyolo.api.installing import install as install
    from aeroyolo.api.planning import plan as plan
    from aeroyolo.api.predicting import predict as predict
    from aeroyolo.api.quantising import quantize as quantize
    from aeroyolo.api.quantising import sensitivity as sensitivity
    from aeroyolo.api.simulating import simulate as simulate
    from aeroyolo.api.synthesising import synthesise as synthesise
    from aeroyolo.api.training import train as train
    from aeroyolo.errors import UserError as UserError
    from aeroyolo.runtime.detector import Detector as Detector

_MODULES = {
    "Detector": "aeroyolo.runtime.detector",
    "UserError": "aeroyolo.errors",
    "bench": "aeroyolo.api.benchmarking",
    "data": "aeroyolo.api.checking",
    "demo": "aeroyolo.api.deploying",
    "deploy": "aeroyolo.api.deploying",
    "doctor": "aeroyolo.api.describing",
    "evaluate": "aeroyolo.api.evaluating",
    "export": "aeroyolo.api.exporting",
    "info": "aeroyolo.api.describing",
    "install": "aeroyolo.api.installing",
    "plan": "aeroyolo.api.planning",
    "predict": "aeroyolo.api.predicting",
    "quantize": "aeroyolo.api.quantising",
    "sensitivity": "aeroyolo.api.quantising",
    "simulate": "aeroyolo.api.simulating",
    "synthesise": "aeroyolo.api.synthesising",
    "train": "aeroyolo.api.training",
}
__all__ = list(_MODULES)

if not TYPE_CHECKING:  # or a type checker would pass any name

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_MODULES[name]), name)

    def __dir__() -> list[str]:
        return __all__
