"""`aeroyolo install`: the commands that it gives, wherever aeroyolo was installed from."""

import json
import shlex
import sys
from dataclasses import replace
from importlib import metadata

import pytest
from packaging.requirements import Requirement
from typer.testing import CliRunner

from aeroyolo import api, installer
from aeroyolo.cli import app
from aeroyolo.extras import EXTRAS, TOOLS_PREFIX
from aeroyolo.installer import TOOLS

REQUIRES = """\
Requires-Dist: numpy>=1.24
Requires-Dist: torch>=2.13; extra == 'train'
Requires-Dist: scipy>=1.11; extra == 'plan'
Requires-Dist: elsewhere; sys_platform == 'other' and extra == 'plan'
"""


def commands(*names):
    return [shlex.split(line) for line in api.install(*names, dry_run=True)["commands"]]


@pytest.fixture
def pretend(tmp_path, monkeypatch):
    """Puts a package's metadata in front of the real one."""
    monkeypatch.syspath_prepend(tmp_path)

    def write(name, version, origin=None):
        folder = tmp_path / f"{name}-{version}.dist-info"
        folder.mkdir()
        (folder / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n{REQUIRES}")
        if origin:
            (folder / "direct_url.json").write_text(json.dumps(origin))

    return write


def test_finn_goes_in_without_its_pins_beside_the_torch_that_is_there():
    libraries, finn = commands("fpga")
    assert libraries[:4] == finn[:4] == [sys.executable, "-m", "pip", "install"]
    assert f"torch=={metadata.version('torch')}" in libraries
    assert {"qonnx", "brevitas"} <= {Requirement(word).name for word in libraries[4:]}
    assert finn[4:] == ["--no-deps", f"finn-plus=={metadata.version('finn-plus')}"]


def test_only_what_the_metadata_lists_for_this_system_is_asked_for(pretend):
    pretend("aeroyolo", "1")
    pretend("torch", "2.5.0")
    assert commands("plan")[0][4:] == ["numpy>=1.24", "scipy>=1.11", "torch==2.5.0"]
    with pytest.raises(api.UserError, match=r"needs torch>=2.13, and 2.5.0 is installed"):
        commands("train")


def test_the_systems_older_matplotlib_does_not_count(pretend):
    assert not EXTRAS["plot"].missing
    pretend("matplotlib", "3.5.1")
    assert EXTRAS["plot"].missing == ["matplotlib"]


def test_the_weights_come_from_the_same_commit(pretend):
    vcs = {"vcs": "git", "commit_id": "abc123"}
    pretend("aeroyolo", "1", {"url": "https://example.org/a.git", "vcs_info": vcs})
    assert commands("weights")[0][4:] == [
        "git+https://example.org/a.git@abc123#subdirectory=weights"
    ]


@pytest.mark.parametrize(
    ("origin", "file", "source"),
    [
        ("a clone", "a clone/weights/pyproject.toml", "a clone/weights"),
        ("dist/aeroyolo-1.whl", "dist/aeroyolo_weights-1.whl", "dist/aeroyolo_weights-1.whl"),
    ],
)
def test_the_weights_come_from_the_same_folder(pretend, tmp_path, origin, file, source):
    pretend("aeroyolo", "1", {"url": (tmp_path / origin).as_uri()})
    with pytest.raises(api.UserError, match=r"pip install \./weights"):
        commands("weights")
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).touch()
    assert commands("weights")[0][4:] == [str(tmp_path / source)]


def test_an_environment_without_pip_is_served_by_uv(monkeypatch, tmp_path):
    monkeypatch.setattr(installer, "_version", lambda package: None)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(api.UserError, match="ensurepip"):
        commands("plan")
    (tmp_path / "uv").touch(0o755)
    assert commands("plan")[0][:5] == ["uv", "pip", "install", "--python", sys.executable]


@pytest.mark.parametrize("name", ["simulate", "synthesise"])
def test_the_fpga_tools_need_no_program_but_python(name, monkeypatch):
    monkeypatch.setenv("PATH", "")
    libraries, tools = commands(name)
    assert "py-rattler" in {Requirement(word).name for word in libraries[4:]}
    assert tools == [sys.executable, "-m", "aeroyolo.conda_forge", str(TOOLS_PREFIX), *TOOLS]


def test_what_cannot_work_is_refused_first(monkeypatch):
    monkeypatch.setattr(installer, "FINN_PYTHON", (4, 0))
    monkeypatch.setitem(EXTRAS, "tensorrt", replace(EXTRAS["tensorrt"], by_hand="apt"))
    for name, message in {
        "fgpa": "Did you mean fpga?",
        "fpga": "needs Python",
        "tensorrt": "Run: apt",
    }.items():
        with pytest.raises(api.UserError, match=message):
            commands(name)


@pytest.mark.parametrize(
    ("script", "status", "message"),
    [
        ("open('arrived.py', 'w')", 0, "Installed: plot"),
        ("pass", 1, "still lacks arrived"),
        ("raise SystemExit(1)", 1, "The install failed"),
    ],
)
def test_success_is_claimed_only_once_the_module_is_there(
    monkeypatch, tmp_path, script, status, message
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(EXTRAS, "plot", replace(EXTRAS["plot"], modules=("arrived",)))
    monkeypatch.setattr(installer, "_pip", lambda *words: [sys.executable, "-c", script])
    result = CliRunner().invoke(app, ["install", "plot"])
    assert result.exit_code == status
    assert message in result.output
