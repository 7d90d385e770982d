"""The manual's commands and programs run, page by page, on tiny stand-ins for the user's files."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import cv2
import pytest
import torch
from typer.main import get_command
from typer.testing import CliRunner

from aeroyolo import api
from aeroyolo.cli import COMMANDS, app
from aeroyolo.pipeline import deploy_steps, deploying
from aeroyolo.runtime.images import read_image
from aeroyolo.train.budget import Budget
from tests.support import ROOT, STORED
from tests.support.nvidia.machine import Machine
from tests.support.torch_modules import custom_model

PAGES = [ROOT / "README.md", ROOT / "weights" / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
SCALE = re.compile(r"(?<=yolov5)[nsmlx]\b(?!\.pt)")
DATASETS = ["DATASET", "DIR", "OTHER", "visdrone", "VisDrone", "DIOR", "TinyPerson", "hit-uav"]
# Given last, so that they override the page's.
ECONOMIES = {
    "bench": "--seconds 0.05",
    "deploy": "--size 64",
    "install": "--dry-run",
    "quantize": "--minutes 0",
    "simulate": "--frames 2",
    "synthesise": "--layers stem",
    "train": "--size 64 --epochs 1",
}
NOT_RUN = ("demo", "rtsp://", 'backend="board"')  # too long, a camera, an FPGA; all are parsed


def name_of(page):
    return str(page.relative_to(ROOT))


def commands(block):
    """The arguments of each `aeroyolo` line, with loops unrolled by the shell."""
    if block.startswith("for "):
        script = f'aeroyolo() {{ echo aeroyolo "$@"; }}\n{block}'
        block = subprocess.check_output(["bash", "-c", script], text=True)
    lines = dict.fromkeys(SCALE.sub("p", block).splitlines())
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("aeroyolo ")]


def steps(page):
    for language, block in BLOCK.findall(page.read_text(encoding="utf-8")):
        yield from [block] if language == "python" else commands(block)


@pytest.fixture(scope="module")
def users_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    for name in DATASETS:
        shutil.copytree(STORED / "dataset", folder / name)
    for name in ("IMAGES", "images", "photos"):
        shutil.copytree(STORED / "dataset" / "val", folder / name)
    copies = {"model.onnx": "int8.onnx", "best.onnx": "float.onnx", "laptop.json": "bench-1.json"}
    for name, source in {**copies, "float.safetensors": "float.safetensors"}.items():
        shutil.copy(STORED / source, folder / name)
    for name in ("best.pt", "yolov5s.pt"):
        torch.save({"model": custom_model(("car", "boat"))}, folder / name)
    image = cv2.resize(cv2.imread(str(folder / "photos" / "val0.png")), (192, 128))
    for name in ("photo.jpg", "scene.tif"):
        cv2.imwrite(str(folder / name), image)
    codec = cv2.VideoWriter.fourcc(*"mp4v")
    video = cv2.VideoWriter(str(folder / "flight.mp4"), codec, 30, image.shape[1::-1])
    for _ in range(3):
        video.write(image)
    video.release()
    return folder


def least_budgets(minutes, trains):
    return Budget(epochs=1) if trains else None, Budget(minutes=0)


def with_tiny_network(arguments):
    """`deploy` takes long to carry a whole network to every target, and once is enough."""
    has_file = any(word.endswith((".pt", ".onnx", ".yaml")) for word in arguments)
    is_dear = arguments[0] == "deploy" and not has_file
    return [*arguments, "--model", "float.safetensors"] if is_dear else arguments


def run_command(arguments):
    name = arguments[0]
    get_command(app).commands[name].make_context(name, arguments[1:])
    if any(word in " ".join(arguments) for word in NOT_RUN):
        return
    words = " ".join(map(shlex.quote, arguments))
    words = re.sub(r"--minutes \S+", "", re.sub(r"--size \S+", "--size 64", words))
    words = words.replace("MODEL", "model.onnx")
    result = CliRunner().invoke(app, shlex.split(f"{words} {ECONOMIES.get(name, '')}"))
    assert result.exit_code == 0, (arguments, result.exception)
    if "-o" in arguments:
        assert Path(arguments[arguments.index("-o") + 1]).exists()


def run_program(block):
    program = compile(re.sub(r"minutes=\d+", "epochs=1", SCALE.sub("p", block)), "page", "exec")
    if not any(word in block for word in NOT_RUN):
        exec(program, {"image": read_image(Path("photo.jpg"))})


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if any(steps(page))], ids=name_of)
def test_a_page_runs_from_top_to_bottom(page, users_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(users_files, tmp_path / "user"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(deploy_steps, "TIMING_SECONDS", 0.05)
    monkeypatch.setattr(deploying, "share_minutes", least_budgets)
    Machine(monkeypatch)  # the real builder, and a fake GPU
    if page.name == "benchmarking.md":
        api.export("model.onnx", "tensorrt", "model.engine")
    for block in re.finditer(r"^```yaml\n# (\S+)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S):
        Path(block[1]).write_text(block[2])
    if page.name in ("quantisation.md", "training.md"):  # each goes on from the other's result
        Path("out").mkdir()
        if page.name == "training.md":
            shutil.copy(STORED / "int8.safetensors", "out")
        else:
            api.train("el-yolov5p", "DIR", "out", epochs=1, size=64)
    for step in steps(page):
        if isinstance(step, str):
            run_program(step)
        else:
            run_command(step if page.name == "README.md" else with_tiny_network(step))


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name_of)
def test_each_link_leads_to_a_file_and_a_heading(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
    ):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in headings]


def test_the_manual_names_every_command_function_page_and_script():
    readme, *_ = texts = [page.read_text("utf-8") for page in PAGES]
    commands, python = (
        (ROOT / "docs" / x).read_text("utf-8") for x in ("commands.md", "python.md")
    )
    assert [name for name in COMMANDS if f"`{name}" not in commands] == []
    assert [name for name in api.__all__ if f"`{name}" not in python] == []
    assert [page.name for page in PAGES[1:] if name_of(page) not in readme] == []
    scripts = set(re.findall(r"benchmarks/\w+\.py", "\n".join(texts)))
    assert [script for script in scripts if not (ROOT / script).exists()] == []
