"""Trained models that are known by name. They are a package of their own, with their own terms."""

from dataclasses import dataclass
from difflib import get_close_matches
from importlib.resources import files
from pathlib import Path

from aeroyolo.errors import UserError, unknown
from aeroyolo.extras import EXTRAS, require
from aeroyolo.files import PathLike


@dataclass(frozen=True)
class Starter:
    """All were trained on small objects, seen from a drone."""

    name: str
    network: str
    is_thermal: bool  # trained on grey images, not on colour ones
    licence: str  # which passes to a model trained from it
    allows_any_use: bool

    @property
    def path(self) -> Path | None:
        """None unless it is installed."""
        if EXTRAS["weights"].missing:
            return None
        path = Path(str(files("aeroyolo_weights") / f"{self.name}.onnx"))
        return path if path.is_file() else None


_VISDRONE = "for non-commercial research only"
_HIT_UAV = "for any use, with credit to the HIT-UAV dataset under CC BY 4.0"
_TABLE = (
    Starter("visdrone-n", "el-yolov5n", False, _VISDRONE, allows_any_use=False),
    Starter("thermal-n", "el-yolov5n", True, _HIT_UAV, allows_any_use=True),
)
STARTERS = {starter.name: starter for starter in _TABLE}


def obtainable() -> list[Starter]:
    """Those in the installed package, or all if that is still to be installed."""
    return [starter for starter in _TABLE if starter.path or EXTRAS["weights"].missing]


def locate(model: PathLike) -> PathLike:
    """A starter's file. Anything else is returned as it is, and so is a file of the same name."""
    name = str(model).lower()
    if name not in STARTERS or Path(model).is_file():
        is_word = name == Path(name).stem and not Path(model).exists()
        if is_word and get_close_matches(name, STARTERS):
            raise unknown("starter", str(model), [starter.name for starter in obtainable()])
        return model
    require("weights")
    if path := STARTERS[name].path:
        return path
    raise UserError(f"The installed aeroyolo-weights has no {name}. Upgrade that package.")
