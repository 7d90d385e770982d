"""An engine and its card: what is refused, with which command, and what an interruption leaves."""

import json
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

from aeroyolo import api
from aeroyolo.cli import app
from aeroyolo.errors import UserError
from aeroyolo.jetson import card as engine_card
from aeroyolo.jetson.card import card_path, read_engine_files
from aeroyolo.runtime.runner import RunOptions, open_runner
from tests.support.nvidia.machine import Machine, write_tiny_onnx


@pytest.fixture
def machine(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    machine = Machine(monkeypatch, "10.3.0")
    yield machine
    assert machine.driver.is_clean


@pytest.fixture
def engine(machine, tmp_path):
    folder = tmp_path / "my models"
    folder.mkdir()
    api.export(write_tiny_onnx(folder), "tensorrt", folder / "a.engine", batch=2, size="96x32")
    return folder / "a.engine"


def edit_card(engine, **changes):
    card = json.loads(card_path(engine).read_text())
    card["engine"] |= changes
    card_path(engine).write_text(json.dumps(card))


SPOILERS = {
    "truncated or damaged": lambda _, engine: engine.write_bytes(engine.read_bytes()[:-1]),
    "10.3.0, and this is TensorRT 11": lambda machine, _: machine.use_classic("11.4.0.106"),
    "built by TensorRT for RTX": lambda _, engine: edit_card(engine, builder="rtx"),
    "this GPU is Thor": lambda machine, _: setattr(machine.driver, "name", "Thor"),
    "Serialization assertion": lambda machine, _: machine.plans.clear(),
    "inputs and outputs": lambda _, engine: edit_card(engine, kept=7),
}


@pytest.mark.parametrize("message", SPOILERS)
def test_an_unsuitable_engine_gets_a_command_that_repairs_it(message, machine, engine):
    SPOILERS[message](machine, engine)
    with pytest.raises(UserError, match=message) as refusal:
        open_runner(engine, RunOptions())
    program, *words = shlex.split(str(refusal.value).rpartition("run: ")[2])
    assert (program, CliRunner().invoke(app, words).exit_code) == ("aeroyolo", 0)
    runner = open_runner(engine, RunOptions())
    assert (runner.card.size, runner.describe()["batch"]) == ((96, 32), 2)
    runner.close()


def test_other_mistakes_name_the_command_too(engine):
    with pytest.raises(UserError, match=r"fixed at 96x32.*export .* --size 64x64"):
        open_runner(engine, RunOptions(size=64))
    edit_card(engine, batch=0)
    with pytest.raises(UserError, match=r"(?s)damaged model card.*aeroyolo export"):
        open_runner(engine, RunOptions())
    card_path(engine).unlink()
    with pytest.raises(UserError, match=r"needs its card, a\.engine\.json.*aeroyolo export"):
        open_runner(engine, RunOptions())


def test_an_rtx_engine_is_refused_before_ampere(monkeypatch, tmp_path):
    Machine(monkeypatch).driver.capability = (7, 5)
    api.export(write_tiny_onnx(tmp_path), "tensorrt", tmp_path / "a.plan")
    with pytest.raises(UserError, match=r"Ampere and later.*--builder tensorrt"):
        open_runner(tmp_path / "a.plan", RunOptions())


@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.parametrize("renames", [0, 1, 2])
def test_an_interruption_leaves_the_old_pair_or_the_new(renames, killed, engine, monkeypatch):
    def export():
        api.export(engine.with_name("int8.onnx"), "tensorrt", engine, batch=3)

    def interrupting(self, target):
        done.extend([target] if target.parent == engine.parent else [])
        if len(done) != renames + 1:
            return replace(self, target)
        if killed:  # nothing tidies up
            patch.setattr(engine_card, "_settle", lambda _: None)
        raise KeyboardInterrupt

    done, replace = [], Path.replace
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", interrupting)
        export()
    assert read_engine_files(engine)[2].batch == (3 if renames == 2 else 2)
    export()
    assert sorted(x.name for x in engine.parent.iterdir()) == [
        "a.engine",
        "a.engine.json",
        "int8.onnx",
    ]
