"""Networks in YOLOv5's YAML form."""

import zipfile

import pytest
import yaml

from aeroyolo import api
from aeroyolo.errors import UserError
from aeroyolo.model.load import load_checkpoint
from aeroyolo.model.networks import build_network
from aeroyolo.model.torch_file import TorchFile
from aeroyolo.model.yaml_blocks import BLOCKS
from tests.support import STORED

SMALL = """\
nc: 2  # classes
width_multiple: 0.25
anchors:
  - [30, 61, 62, 45]
  - [10, 13, 16, 30, 33, 23]
backbone:
  [[-1, 1, Conv, [32, 6, 2, 2]],
   [-1, 1, Conv, [64, 3, 2]],
   [-1, 2, C3, [64]],
   [-1, 1, Conv, [128, 3, 2]],
  ]
head:
  - [-1, 1, nn.Upsample, [None, 2, 'nearest']]
  - [[-1, 2], 1, Concat, [1]]
  - [[3, -1], 1, Detect, [nc, anchors]]
"""
LAI = """
depth_multiple: 0.33
width_multiple: 0.5
anchors: [[5, 6, 8, 14, 15, 11], [10, 13, 16, 30, 33, 23], [30, 61, 62, 45, 59, 119]]
backbone: [
  [-1, 1, Focus, [64, 3]], [-1, 1, Conv, [128, 3, 2]], [-1, 3, VB, [128]],
  [-1, 1, Conv, [256, 3, 2]], [-1, 3, VB, [256]], [-1, 1, Conv, [512, 3, 2]], [-1, 3, VB, [512]],
  [-1, 1, Conv, [1024, 3, 2]], [-1, 3, VB, [1024]], [-1, 1, ESPP, [1024]]]
head: [
  [-1, 1, Conv, [512]], &up [-1, 1, nn.Upsample, [null, 2]], [[-1, 6], 1, Concat, [1]],
  [-1, 3, C3SFN, [512]], [-1, 1, Conv, [256]], *up, [[-1, 4], 1, Concat, [1]],
  [-1, 3, C3SFN, [256]], [-1, 1, Conv, [256, 3, 2]], [[-1, 14], 1, Concat, [1]],
  [-1, 3, C3SFN, [512]], *up, [[-1, 4], 1, Concat, [1]], [-1, 3, C3, [128, False]],
  *up, [[-1, 2], 1, Concat, [1]], [-1, 3, C3, [512, False]],
  [[26, 17, 20], 1, Detect, [nc, anchors]]]
"""


def written(folder, text, name="mine.yaml"):
    (folder / name).write_text(text, newline="")
    return str(folder / name)


@pytest.mark.parametrize("text", [SMALL, "\ufeff" + SMALL.replace("\n", "\r\n")])
def test_a_file_gives_its_layers_classes_and_anchors(text, tmp_path):
    graph, card = build_network(written(tmp_path, text), None)
    assert (card.network, card.classes, card.strides) == ("mine", ("0", "1"), (4, 8))
    assert card.anchors == (((10, 13), (16, 30), (33, 23)), ((30, 61), (62, 45)))
    assert [(graph[x.inputs[0]].channels, x.channels) for x in graph.heads] == [(48, 21), (32, 14)]
    assert graph["l2_b1_add"].channels == 8
    assert len(api.info(written(tmp_path, text), classes=5)["classes"]) == 5


def test_our_own_blocks_give_the_named_network(tmp_path):
    graph, card = build_network(written(tmp_path, LAI), ["a"])
    named, own = build_network("lai-yolov5s+espp", ["a"], activation="silu")
    assert (graph, card.anchors) == (named, own.anchors)


@pytest.mark.parametrize("block", BLOCKS)
def test_every_block_can_be_named_and_repeated(block, tmp_path):
    graph, _ = build_network(written(tmp_path, SMALL.replace("C3", block.lower())), None)
    assert graph["l5_cat"].channels == 48


@pytest.mark.parametrize(
    ("line", "option", "expected"),
    [
        ("", None, ("silu", 0.1)),
        ("activation: nn.LeakyReLU(0.2, inplace=True)", None, ("leaky_relu", 0.2)),
        ("activation: torch.nn.LeakyReLU()", None, ("leaky_relu", 0.01)),
        ("activation: nn.LeakyReLU(1e-1)", None, ("leaky_relu", 0.1)),
        ("activation: nn.ReLU()", None, ("relu", 0.1)),
        ("activation: nn.Mish()", "relu", ("relu", 0.1)),
    ],
)
def test_the_activation(line, option, expected, tmp_path):
    layer = build_network(written(tmp_path, SMALL + line), None, 64, option)[0]["l2_out"]
    assert (layer.activation, layer.slope) == expected


@pytest.mark.parametrize(
    ("name", "line", "channels"),
    [("yolov8s-mine.yaml", "", 40), ("mine.yml", "", 32), ("yolov8n.yaml", "scale: s", 40)],
)
def test_a_scale_is_chosen_by_key_or_by_file_name(name, line, channels, tmp_path):
    text = f"{SMALL}scales: {{n: [1, 0.25, 1024], s: [1, 0.5, 80]}}\n{line}"
    assert build_network(written(tmp_path, text, name), None)[0]["l3_conv"].channels == channels


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("C3", "C3TR", r"attention \(C3TR\) in layer 2, on line 9"),
        ("C3", "C4", "the module C4 in layer 2, on line 9.*may name Conv"),
        ("Detect", "Segment", r"segmentation head \(Segment\) in layer 6, on line 15"),
        ("C3, [64]", "C3, [64, True, 2]", "2 groups in layer 2"),
        ("C3, [64]", "ESPP, [64, 5]", r"line 9: ESPP takes the arguments \[channels\]"),
        ("[64, 3, 2]", "[64, three]", "line 8: the kernel of Conv cannot be 'three'"),
        ("[64, 3, 2]", "[64, 3, 0]", "line 8: the stride of Conv cannot be 0"),
        ("[64, 3, 2]", "[64, 4]", "a 4x4 convolution with a padding of 2 in layer 1"),
        ("[-1, 2, C3", "[7, 2, C3", r"line 9: it reads \[7\], which must be rows before it"),
        ("[-1, 2, C3", "[-1, C3", r"line 9: a row is \[from, repeats"),
        ("[-1, 2, C3", "[-1, 999999999, C3", "line 9: .* the limit is 100"),
        ("[-1, 2], 1", "[-1, 3], 1", r"line 14: Concat joins maps of the strides \[4, 8\]"),
        ("'nearest'", "bilinear", "an Upsample with .*bilinear.* on line 13"),
        ("  - [30, 61, 62, 45]\n", "", "line 14: `anchors` needs 2 rows"),
        ("nc: 2", "ch: 4", "takes 4 channels"),
        ("nc: 2", "nc: many", "line 1: nc: Input should be a valid integer"),
        ("nc: 2", "activation: nn.Mish()", r"the activation nn.Mish\(\)"),
        ("nc: 2", "nc: !!python/name:os.system", "is not YAML"),
        ("  ]\n", "", "is not YAML at line 12"),
        ("width_multiple", "width_multiplier", "line 2: .* Did you mean width_multiple"),
        (SMALL, "train: images\nnames: [a]", "A dataset's file goes with --data"),
    ],
)
def test_a_fault_is_named_with_its_line(old, new, message, tmp_path):
    with pytest.raises(UserError, match=message):
        api.info(written(tmp_path, SMALL.replace(old, new)))


def test_it_has_no_weights(tmp_path):
    with pytest.raises(UserError, match="no weights until it is trained"):
        api.export(written(tmp_path, SMALL), "onnx", tmp_path / "a.onnx")


@pytest.mark.slow
def test_it_is_planned_and_trained(tmp_path):
    path = written(tmp_path, SMALL)
    assert api.plan(path, size=64)["network"] == "mine"
    result = api.train(path, STORED / "dataset", tmp_path / "out", epochs=1, size=64)
    trained = load_checkpoint(result["checkpoint"])
    assert trained.graph == build_network(path, trained.card.classes)[0]


@pytest.mark.parametrize("name", ["yolov5n/yolov5n.pt", "yolov8n/car-makes.pt"])
def test_the_description_inside_a_real_file_gives_that_files_graph(name, real_data, tmp_path):
    with zipfile.ZipFile(real_data / name) as archive:
        text = yaml.safe_dump(TorchFile(archive).root["model"]["yaml"])
    graph, card = build_network(written(tmp_path, text), None)
    source = load_checkpoint(real_data / name)
    assert (graph, card.anchors, card.bins) == (source.graph, source.card.anchors, source.card.bins)
