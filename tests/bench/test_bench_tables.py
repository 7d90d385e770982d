"""Which rows are seeds of one experiment, what they are called, and the tables' files."""

import copy
import csv
import json
import re
import shutil
from dataclasses import replace

import pytest
from lxml import html
from markdown_it import MarkdownIt
from typer.testing import CliRunner

from aeroyolo import api
from aeroyolo.bench.groups import group_rows, merge
from aeroyolo.bench.table_files import write_table
from aeroyolo.cli import app
from aeroyolo.cli.bench import show
from aeroyolo.data.scenes import write_scenes
from aeroyolo.model.load import load_checkpoint
from aeroyolo.report import bench_plot
from tests.support import STORED

(OLD_ROW,) = json.loads((STORED / "bench-1.json").read_text())["results"]
TRAINING = {"budget": "30 epochs", "setup": "a", "recipe": "default", "alpha": 1.0}
AWKWARD = [
    "=HYPERLINK(1,2)",
    " @SUM(1)",
    r"a|b\|c `d` *e* _f_ [g](h) <i>j</i> &amp; ~~k~~ $l$",
    r"\input{x} 50% #1 ^2 --x 'y' " + '"z" é\\',
    "two\nlines\x1b[2J\0",
]


def run(seed=0, ap50=0.25, training=(), accuracy=(), **changes):
    row = copy.deepcopy(OLD_ROW) | {"model": f"seed{seed}/float.safetensors", "precision": "float"}
    row |= {"parameters": 1_900_000, "gflops": 5.25, "bands": None}
    row["training"] = {"seed": seed, "activation": "relu", **TRAINING, **dict(training)}
    row["accuracy"] |= {"ap50": ap50, "fingerprint_rule": 2, **dict(accuracy)}
    return row | changes


def members(*rows):
    return [group["rows"] for group in group_rows(rows)]


def names(*rows):
    return [group["name"] for group in group_rows(rows)]


def written(path, *rows):
    write_table(rows, path)
    return path.read_text("utf-8")


def test_seeds_are_one_line_with_their_mean_and_sample_deviation():
    result = merge([run(0, 0.2), run(0, network="yolov5n"), run(1, 0.3), run(2, 0.4)])
    seeds, alone = result["groups"]
    assert (seeds["name"], seeds["rows"]) == ("el-yolov5n", [0, 2, 3])
    assert seeds["ap50"] == pytest.approx({"mean": 0.3, "std": 0.1})
    assert alone["ap50"] == {"mean": 0.25, "std": None}
    lines = [" ".join(line.split()) for line in show(result)]
    assert lines[0].startswith("measured seeds M params GFLOPs AP50 AP AP small FPS")
    assert lines[1].startswith("1 el-yolov5n 3 1.90 5.25 0.3000 ± 0.1000 0.1193 ± 0.0000 0.0950")
    assert lines[2].startswith("2 yolov5n 1 1.90 5.25 0.2500 0.1193 0.0950 21.8")
    assert any(re.fullmatch(r"1: From .*\(seed 0\).*\(seed 1\).*\(seed 2\)\.", x) for x in lines)


@pytest.mark.parametrize(
    "change",
    [
        {"network": "yolov5n"},
        {"size": [640, 640]},
        {"precision": "int8"},
        {"backend": "PyTorch (cpu)"},
        {"bands": [4, 3, 2]},
        {"threads": 1},
        {"device": "Orin"},
        {"machine": OLD_ROW["machine"] | {"usable_cores": 2}},
        {"source": OLD_ROW["source"] | {"decoded": False}},
        {"accuracy": {"fingerprint": "other"}},
        {"training": {"budget": "31 epochs"}},
        {"training": {"setup": "other training images, or other first weights"}},
    ],
    ids=str,
)
def test_runs_that_differ_in_more_than_the_seed_are_not_averaged(change):
    assert members(run(0), run(1, **change)) == [[0], [1]]
    assert len(set(names(run(0), run(1, **change)))) == 2


@pytest.mark.parametrize("unknown", ["seed", "budget", "setup"])
def test_runs_whose_files_do_not_tell_are_not_averaged(unknown):
    assert members(*(run(seed, training={unknown: None}) for seed in (0, 1))) == [[0], [1]]
    assert members(OLD_ROW, OLD_ROW | {"model": "other.onnx"}) == [[0], [1]]


def test_a_seed_that_comes_again_does_not_count_twice():
    assert members(run(0), run(0, fps=9.0), run(1), run(1, fps=9.0)) == [[0, 2], [1, 3]]


def test_a_name_gains_only_the_details_that_tell_it_from_its_namesakes():
    int8 = {"precision": "int8", "model": "model.onnx"}
    rows = [run(network="yolov5n"), run(), run(training={"alpha": 3.0})]
    rows += [run(**int8), run(**int8, device="Orin")]
    assert names(*rows) == [
        "yolov5n",
        "el-yolov5n (float, alpha 1)",
        "el-yolov5n (float, alpha 3)",
        "el-yolov5n (int8, AMD EPYC)",
        "el-yolov5n (int8, Orin)",
    ]


def test_an_earlier_releases_scores_are_neither_matched_nor_called_another_datasets():
    text = "\n".join(show(merge([OLD_ROW, run(accuracy={"fingerprint": "new"})])))
    assert "\n1: An earlier aeroyolo" in text and "different datasets" not in text
    assert "An earlier aeroyolo" not in "\n".join(show(merge([OLD_ROW])))


@pytest.mark.slow
def test_checkpoints_go_to_every_kind_of_table(tmp_path, no_second_process):
    checkpoint, files = load_checkpoint(STORED / "float.safetensors"), []
    records = [{"seed": 0}, {"seed": 1}, {"seed": 2, "setup": "b"}, {"seed": [3]}]
    for number, record in enumerate(records):
        seeded = replace(checkpoint, training={"float": TRAINING | record})
        files.append(seeded.save(tmp_path / f"{number}.safetensors"))
    tables = [tmp_path / f"table.{suffix}" for suffix in ("csv", "md", "TEX")]
    words = ["bench", *files, STORED / "float.safetensors", STORED / "float.onnx", "--json"]
    words += ["--backend", "onnxruntime", "--seconds", 0.01, "--data", STORED / "dataset"]
    words += ["-o", tmp_path / "all.json", *(f"--table={path}" for path in tables)]
    printed = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).stdout
    result = api.bench(tmp_path / "all.json")
    assert result == json.loads(printed)
    assert [group["rows"] for group in result["groups"]] == [[0, 1], [2], [3], [4], [5]]
    seeds, *_, onnx_row = csv.DictReader(tables[0].read_text().splitlines())
    info, scores = api.info(files[0]), api.evaluate(files[0], STORED / "dataset")
    assert (seeds["name"].split()[0], seeds["seeds"]) == (info["network"], "2")
    assert int(seeds["parameters"]) == info["parameters"]
    assert float(seeds["gflops"]) == pytest.approx(2 * info["gmacs"])
    assert float(seeds["ap_small"]) == pytest.approx(scores["ap_small"])
    assert (onnx_row["parameters"], onnx_row["ap50_std"]) == (seeds["parameters"], "")
    assert all(f"{float(seeds['ap']):.4f}" in path.read_text("utf-8") for path in tables[1:])


def test_int8_checkpoints_are_not_grouped_by_their_float_training(tmp_path, no_second_process):
    checkpoint = load_checkpoint(STORED / "int8.safetensors")
    files = [
        replace(checkpoint, training={"float": TRAINING | {"seed": seed}}).save(
            tmp_path / f"{seed}.safetensors"
        )
        for seed in (0, 1)
    ]
    result = api.bench(files, backend="reference", seconds=0.01)
    assert [group["rows"] for group in result["groups"]] == [[0], [1]]
    assert result["results"][0]["parameters"] == api.info(files[0])["parameters"]


def awkward_rows():
    return [run(network=text, model=text, device=text, caveats=[text]) for text in AWKWARD]


def test_no_csv_cell_is_a_formula(tmp_path):
    text = written(tmp_path / "t.csv", *awkward_rows(), run(temperature_c=-5.0))
    *lines, cold = csv.DictReader(text.splitlines())
    expected = [f"'{AWKWARD[0]}", f"'{AWKWARD[1]}", *AWKWARD[2:4], "two lines [2J "]
    for column in ("name", "network", "models", "device", "caveats"):
        assert [line[column] for line in lines] == expected
    assert cold["temperature_c"] == "-5.0"


def test_markdown_shows_names_as_they_are(tmp_path):
    text = written(tmp_path / "t.md", *awkward_rows())
    page = html.fromstring(MarkdownIt().enable(["table", "strikethrough"]).render(text))
    lines = [[cell.text for cell in line] for line in page.iterfind(".//tbody/tr")]
    assert [line[0] for line in lines[:4]] == [f"{n} {x}" for n, x in enumerate(AWKWARD[:4], 1)]
    assert [line[1] for line in lines] == ["1.90"] * len(AWKWARD)
    assert f"3: {AWKWARD[2]}" in [note.text for note in page.iter("li")]
    assert not page.xpath("//td/* | //li/*")


def test_latex_has_no_bare_special_character(tmp_path):
    text = written(tmp_path / "t.tex", run(network=r"a_b&c% \x{$#} --^~"), run(0), run(1))
    name = r"a\_b\&c\% \textbackslash{}x\{\$\#\} -{}-\textasciicircum{}\textasciitilde{}"
    assert f"\n1 {name} & 1 & 1.90 &" in text
    assert r"2 el-yolov5n & 2 & 1.90 & 5.25 & 0.2500 $\pm$ 0.0000 &" in text


def test_the_terminal_gets_no_control_codes():
    assert all(line.isprintable() for line in show(merge(awkward_rows())))


@pytest.mark.parametrize("name", ["t.csv", "t.md", "t.tex"])
def test_a_table_replaces_only_one_that_is_as_it_was_written(tmp_path, name):
    path = tmp_path / name
    first = written(path, run(network="aeroyolo bench 0123456789ab"))
    path.write_bytes(first.replace("\n", "\r\n").encode())  # as git checks it out on Windows
    second = written(path, run(ap50=0.5))
    assert second != first
    for own in ("my notes\n", second + "the paper,0.31\n", second.replace("0.5", "0.6")):
        path.write_text(own, "utf-8")
        with pytest.raises(api.UserError, match="not a table as `bench` wrote it"):
            write_table([run()], path)
        assert path.read_text("utf-8") == own


def test_the_plot_has_a_point_with_error_bars_for_the_seeds(tmp_path, monkeypatch):
    drawn, draw = [], bench_plot._draw
    monkeypatch.setattr(bench_plot, "_draw", lambda *args: (drawn.append(args[0]), draw(*args)))
    rows = [run(seed, 0.2 + seed / 10, fps=20.0) for seed in range(3)]
    bench_plot.write_plot(rows, tmp_path / "plot.svg")
    (point,) = drawn[0].lines
    assert point.get_xydata()[0] == pytest.approx([20, 0.3])
    assert drawn[0].collections[-1].get_segments()[0][:, 1] == pytest.approx([0.2, 0.4])


@pytest.mark.slow
def test_real_runs_are_grouped_only_with_their_other_seeds(tmp_path, no_second_process):
    data = write_scenes(tmp_path / "scenes", train=12, val=1)
    shutil.rmtree(data / "val")  # so that the scored images are those that training holds out
    first = tmp_path / "0" / "float.safetensors"
    runs = [{"seed": 0}, {"seed": 1}, {"seed": 2, "weights": first}]
    files = [
        api.train("yolov5p", data, tmp_path / str(n), epochs=1, size=64, **options)["checkpoint"]
        for n, options in enumerate(runs)
    ]
    result = api.bench(files, data=data, seconds=0.01)
    assert [group["rows"] for group in result["groups"]] == [[0, 1], [2]]
    assert len({row["accuracy"]["fingerprint"] for row in result["results"]}) == 1
    assert result["results"][0]["accuracy"]["images"] < 12
    assert "Trained for 1 epochs." in show(result)
