"""The step cache alone."""

import json
import shutil

import pytest

from aeroyolo.pipeline.steps import Step, StepCache
from tests.support import STORED


def writing(path, text):
    return Step("page", "Write", lambda: {"bytes": path.write_text(text)}, [text], [path])


def run(folder, *steps):
    cache = StepCache(folder)
    cache.run_all(*steps)
    return cache


def earlier(folder):
    return [path.read_text() for path in sorted((folder / "earlier").iterdir())]


def recorded(folder):
    return json.loads((folder / "steps.json").read_text())["steps"]


def test_a_step_sets_aside_a_file_that_it_did_not_write(tmp_path):
    page = tmp_path / "report.html"
    page.write_text("the user's")
    run(tmp_path, writing(page, "first"))
    run(tmp_path, writing(page, "second"))
    assert page.read_text() == "second"
    assert earlier(tmp_path) == ["the user's"]


def test_a_change_of_an_inputs_or_an_outputs_content_counts_though_the_length_stays(tmp_path):
    source, copy = tmp_path / "source", tmp_path / "copy"
    work = lambda: {"bytes": copy.write_text(source.read_text())}  # noqa: E731
    step = Step("copy", "Copy", work, [source], [copy])
    source.write_text("one")
    assert [run(tmp_path, step).ran for _ in range(2)] == [["copy"], []]
    for changed in (source, copy):
        changed.write_text(changed.read_text()[::-1])
        assert run(tmp_path, step).ran == ["copy"]
        assert copy.read_text() == "eno"


def test_a_step_that_fails_leaves_no_old_result_in_its_place(tmp_path):
    def broken():
        raise OSError("no builder")

    engine = tmp_path / "model.engine"
    run(tmp_path, writing(engine, "of the first model"))
    cache = run(tmp_path, Step("page", "Build", broken, ["other"], [engine], is_optional=True))
    assert cache.failures == {"page": "Build: no builder"}
    assert not engine.exists() and recorded(tmp_path) == {}
    assert earlier(tmp_path) == ["of the first model"]


def test_what_was_made_from_an_output_is_set_aside_only_if_that_changes(tmp_path):
    model, design = tmp_path / "model", tmp_path / "design"

    def step(text):
        work = lambda: {"bytes": model.write_text(text)}  # noqa: E731
        return Step("quantize", "Quantise", work, None, [model], outdates=[design])

    run(tmp_path, step("first"))
    design.write_text("hours in Vivado")
    assert run(tmp_path, step("first")).ran == [] and design.exists()
    assert run(tmp_path, step("second")).ran == ["quantize"]
    assert not design.exists() and earlier(tmp_path) == ["hours in Vivado"]


def test_the_record_keeps_only_the_last_runs_results_and_the_costly_ones(
    tmp_path,
):
    score, bits = Step("score", "Score", dict, []), Step("bits", "Plan", dict, [], is_costly=True)
    run(tmp_path, score, bits)
    run(tmp_path, Step("other", "Other", dict, []))
    assert list(recorded(tmp_path)) == ["bits", "other"]


def test_a_stored_record_of_steps_keeps_its_results_when_another_is_added(tmp_path):
    shutil.copy(STORED / "steps.json", tmp_path)
    StepCache(tmp_path).run(Step("new", "A new step", dict, []))
    steps = recorded(tmp_path)
    assert steps.pop("new")["result"] == {}
    assert steps == recorded(STORED)
    assert steps["score_onnx"]["result"]["ap"] == pytest.approx(0.66678, abs=1e-4)
