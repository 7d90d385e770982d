"""Stand-ins for AMD's tools and run-time libraries."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from aeroyolo.fpga.folder import BUILD_FOLDER, DESIGN_FILE, Folder, open_folder
from aeroyolo.fpga.vendor.writer import write_build_files

HERE = Path(__file__).parent


def retarget(source: Path, path: Path, board: str | None = None, **changes) -> Folder:
    """A copy of an exported folder. For another board or budget it keeps its RTL."""
    shutil.copytree(source, path, ignore=shutil.ignore_patterns(BUILD_FOLDER))
    if board or changes:
        edit_design(path, board=board or open_folder(path).design["board"], **changes)
        write_build_files(open_folder(path))
    return open_folder(path)


def edit_design(path: Path, **changes) -> Folder:
    design = json.loads((path / DESIGN_FILE).read_text())
    (path / DESIGN_FILE).write_text(json.dumps(design | changes))
    return open_folder(path)


def tool_environment(calls: Path) -> dict[str, str]:
    return {"PATH": f"{HERE / 'bin'}{os.pathsep}{os.environ['PATH']}", "CALLS": str(calls)}


def build(folder: Folder) -> Folder:
    environment = os.environ | tool_environment(folder.path / "calls")
    subprocess.run(["bash", folder.path / "build.sh"], env=environment, check=True)
    return folder
