"""Opening any kind of file that holds weights."""

from pathlib import Path
from pkgutil import resolve_name

from aeroyolo.errors import UserError
from aeroyolo.files import PathLike, require_file
from aeroyolo.model.checkpoint import Checkpoint
from aeroyolo.model.networks import find_network, is_network_name, is_yaml
from aeroyolo.stored import refuse_lfs_pointer

READERS = {  # each is imported on first use
    ".safetensors": "aeroyolo.model.checkpoint:read_checkpoint",
    ".pt": "aeroyolo.model.pt_import:import_pt",
    ".onnx": "aeroyolo.model.onnx_import:import_onnx",
}
MAX_MODEL_BYTES = 2_000_000_000  # nearly the most that an ONNX file can hold


def require_model_file(path: Path) -> Path:
    if is_yaml(path):
        require_file(path, MAX_MODEL_BYTES)
        raise UserError(f"{path} is a YAML file. A network has no weights until it is trained.")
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
        raise UserError(f"{path} is not a checkpoint, which would end in {', '.join(READERS)}.")
    checkpoint: Checkpoint = resolve_name(READERS[path.suffix.lower()])(path)
    return checkpoint
