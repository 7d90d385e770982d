"""Opening either kind of file that holds weights."""

from pathlib import Path

from aeroyolo.errors import UserError
from aeroyolo.files import PathLike, require_file
from aeroyolo.model.checkpoint import Checkpoint, read_checkpoint
from aeroyolo.model.networks import find_network, is_network_name
from aeroyolo.model.yolov5_import import import_yolov5
from aeroyolo.stored import refuse_lfs_pointer

READERS = {".safetensors": read_checkpoint, ".pt": import_yolov5}
MAX_MODEL_BYTES = 2_000_000_000  # nearly the most that an ONNX file can hold


def require_model_file(path: Path) -> Path:
    if is_network_name(path) and not path.is_file():
        find_network(str(path))  # a slip in the name comes first
        raise UserError(
            f"{path} is not a file. A network's name has no weights until it is trained."
        )
    if not require_file(path, MAX_MODEL_BYTES).stat().st_size:
        raise UserError(f"{path} is empty.")
    refuse_lfs_pointer(path)
    return path


def load_checkpoint(path: PathLike) -> Checkpoint:
    path = require_model_file(Path(path))
    if path.suffix.lower() not in READERS:
        raise UserError(f"{path} is not a checkpoint, which would end in {' or '.join(READERS)}.")
    return READERS[path.suffix.lower()](path)
