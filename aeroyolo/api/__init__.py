"""One function for each command. Each returns the dictionary that `--json` prints.

Heavy libraries are imported inside the functions that use them.
"""

from aeroyolo.api.benchmarking import bench
from aeroyolo.api.checking import data
from aeroyolo.api.deploying import demo, deploy
from aeroyolo.api.describing import doctor, info
from aeroyolo.api.evaluating import evaluate
from aeroyolo.api.exporting import export
from aeroyolo.api.installing import install
from aeroyolo.api.planning import plan
from aeroyolo.api.predicting import predict
from aeroyolo.api.quantising import quantize, sensitivity
from aeroyolo.api.simulating import simulate
from aeroyolo.api.synthesising import synthesise
from aeroyolo.api.training import train
from aeroyolo.errors import UserError
from aeroyolo.runtime.detector import Detector

__all__ = [
    "Detector",
    "UserError",
    "bench",
    "data",
    "demo",
    "deploy",
    "doctor",
    "evaluate",
    "export",
    "info",
    "install",
    "plan",
    "predict",
    "quantize",
    "sensitivity",
    "simulate",
    "synthesise",
    "train",
]
