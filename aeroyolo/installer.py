"""Adding extras to the environment that aeroyolo runs in, from PyPI and conda-forge.

aeroyolo is not on PyPI, where its name would fetch a stranger's package, and there may be no
checkout. So no command names aeroyolo: they list what its installed metadata requires.
"""

import json
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from importlib import invalidate_caches, metadata
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.requirements import Requirement
from typing_extensions import TypedDict

from aeroyolo.errors import UserError
from aeroyolo.extras import TOOLS_PREFIX, Extra
from aeroyolo.progress import say

FINN = "finn-plus==1.6.1"
FINN_PYTHON = (3, 11)
TOOLS = ("verilator>=5.052", "yosys>=0.69")
STANDARD_ERROR = 2  # standard output is for the result


class InstallResult(TypedDict):
    commands: list[str]
    installed: list[str]


def install_extras(extras: Sequence[Extra], dry_run: bool) -> InstallResult:
    commands = _commands(extras)
    lines = [shlex.join(command) for command in commands]
    if dry_run:
        return {"commands": lines, "installed": []}
    for command, line in zip(commands, lines, strict=True):
        say(line)
        if subprocess.run(command, stdout=STANDARD_ERROR).returncode:
            raise UserError("The install failed, for the reason above. It is safe to run it again.")
    invalidate_caches()
    for extra in extras:
        if extra.missing:
            lacking = ", ".join(extra.missing)
            raise UserError(f"{extra.purpose} still lacks {lacking}: no build for this system.")
    return {"commands": lines, "installed": [extra.name for extra in extras]}


def _commands(extras: Sequence[Extra]) -> list[list[str]]:
    """Whatever stands in the way is raised here, before anything is changed."""
    for extra in extras:
        if extra.by_hand:
            raise UserError(f"{extra.purpose} comes with the system. Run: {extra.by_hand}")
    modules = {module for extra in extras for module in extra.modules}
    if "finn" in modules and sys.version_info < FINN_PYTHON:
        raise UserError("FINN needs Python 3.11 or later. Install aeroyolo there for this target.")
    commands = []
    if wanted := _requirements({group for extra in extras for group in extra.groups}):
        commands.append(_pip(*_keeping_torch(wanted)))
    if "finn" in modules:  # its own pins would replace torch, onnx and brevitas
        commands.append(_pip("--no-deps", FINN))
    if "aeroyolo_weights" in modules:
        commands.append(_pip(_weights_source()))
    if any(extra.programs for extra in extras):
        commands.append([sys.executable, "-m", "aeroyolo.conda_forge", str(TOOLS_PREFIX), *TOOLS])
    return commands


def _requirements(groups: Iterable[str]) -> list[Requirement]:
    """With the base install's own, so that pip keeps within their bounds too."""
    listed = [Requirement(line) for line in metadata.requires("aeroyolo") or ()]
    places = [{"extra": group} for group in groups]
    return [r for r in listed if any(not r.marker or r.marker.evaluate(p) for p in places)]


def _keeping_torch(wanted: Iterable[Requirement]) -> list[str]:
    """A torch that is there was chosen for this machine's GPU, or for having none."""
    specifiers = {f"{r.name}{r.specifier}": r for r in wanted}
    version = _version("torch")
    if version is None:
        return list(specifiers)
    for text, requirement in specifiers.items():
        if requirement.name == "torch" and not requirement.specifier.contains(version, True):
            raise UserError(
                f"This needs {text}, and {version} is installed. Upgrade it to the build for "
                "your GPU or CPU first: https://pytorch.org/get-started"
            )
    return [*(text for text, r in specifiers.items() if r.name != "torch"), f"torch=={version}"]


def _weights_source() -> str:
    """The starter weights are a package of their own, found where aeroyolo came from."""
    origin = json.loads(metadata.distribution("aeroyolo").read_text("direct_url.json") or "{}")
    if vcs := origin.get("vcs_info"):
        return f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}#subdirectory=weights"
    if origin.get("url", "").startswith("file:"):
        source = Path(unquote(urlsplit(origin["url"]).path))
        if (source / "weights" / "pyproject.toml").is_file():
            return str(source / "weights")
        if wheels := sorted(source.parent.glob("aeroyolo_weights-*.whl")):
            return str(wheels[-1])
    raise UserError(
        "The starter weights are not where aeroyolo was installed from. "
        "In a clone of aeroyolo, run: pip install ./weights"
    )


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _pip(*arguments: str) -> list[str]:
    if _version("pip"):
        return [sys.executable, "-m", "pip", "install", *arguments]
    if shutil.which("uv"):  # whose environments have no pip
        return ["uv", "pip", "install", "--python", sys.executable, *arguments]
    raise UserError(f"This environment has no pip. Run: {sys.executable} -m ensurepip")
