"""Files with one fault each, made from the stored ones. A key is the name in the test's folder."""

import io
import json
import os
import shutil
import struct
import zipfile
import zlib
from pathlib import Path

import numpy as np
import onnx
import safetensors.numpy
import torch
from safetensors import safe_open

from tests.support import STORED
from tests.support.layouts import LAYOUTS, write
from tests.support.torch_modules import custom_model

RESUME = next((STORED / "unfinished").iterdir()).name
CARD, GRAPH = "aeroyolo.card", "aeroyolo.graph"


def holding(content):
    return lambda path: write(path, content)


def copy(name, end=None):
    return lambda path: write(path, (STORED / name).read_bytes()[:end])


def sparse(size):
    """Zeros that take no room on the disk."""
    return lambda path: os.truncate(write(path, b""), size)


def tensor_file(name, card=(), layer=(), tensors=(), metadata=()):
    """`layer` changes the graph's third. A tensor of None is left out."""

    def make(path):
        with safe_open(STORED / name, "numpy") as file:
            texts = file.metadata() | dict(metadata)
        if card:
            texts[CARD] = json.dumps(json.loads(texts[CARD]) | card)
        if layer:
            graph = json.loads(texts[GRAPH])
            graph["layers"][2] |= layer
            texts[GRAPH] = json.dumps(graph)
        arrays = safetensors.numpy.load_file(STORED / name) | dict(tensors)
        kept = {key: np.asarray(x, "f4") for key, x in arrays.items() if x is not None}
        write(path, safetensors.numpy.save(kept, texts))

    return make


def checkpoint(**changes):
    return tensor_file("int8.safetensors", **changes)


def onnx_file(name, card=(), edit=None):
    """`edit` changes the stem's weights. A card of None is left out."""

    def make(path):
        model = onnx.load(STORED / name)
        stored = model.metadata_props.pop()
        if card is not None:
            model.metadata_props.add(
                key=CARD, value=json.dumps(json.loads(stored.value) | dict(card))
            )
        if edit:
            edit(next(x for x in model.graph.initializer if x.name == "stem.weight"))
        write(path, model.SerializeToString())

    return make


def declare_huge(tensor):
    tensor.dims[0] = 2**40


def keep_outside(tensor):
    tensor.data_location = onnx.TensorProto.EXTERNAL


def spoil(tensor):
    tensor.raw_data = np.float32("nan").tobytes() + tensor.raw_data[4:]


def torch_file(make_content, end=None):
    def make(path):
        torch.save(make_content(), content := io.BytesIO())
        write(path, content.getvalue()[:end])

    return make


class Trap:
    def __reduce__(self):
        return os.mkdir, ("code-was-run",)


def with_classes(count):
    model = custom_model()
    model.model[-1].nc = count
    return {"model": model}


def zipped_pickle(stream):
    def make(path):
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("best/data.pkl", stream)

    return make


def design(end=None, **changes):
    def make(path):
        file = shutil.copytree(STORED / "fpga-2", path) / "design.json"
        write(file, json.dumps(json.loads(file.read_text()) | changes)[:end])

    return make


def folder(name, make_file):
    return lambda path: make_file(path / name)


def dataset(layout, name, make_file):
    return lambda path: make_file(LAYOUTS[layout](path) / name)


def png_declaring(side):
    def chunk(content):
        return (
            struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))
        )

    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, (header, b"IDAT", b"IEND")))


def tenfold(first, step):
    """Ten lines, each of which names the one before ten times."""
    return first + "".join(step(n) for n in range(1, 11))


YAML_ALIASES = tenfold("a0: &a0 [x]\n", lambda n: f"a{n}: &a{n} [{f'*a{n - 1}, ' * 10}]\n")
XML_ENTITIES = tenfold('<!ENTITY a0 "x">', lambda n: f'<!ENTITY a{n} "{f"&a{n - 1};" * 10}">')
HUGE_TENSOR = json.dumps({"x": {"dtype": "F32", "shape": [2**38], "data_offsets": [0, 2**40]}})
PNG = "dataset/val/val0.png"
NEWER = {"format_version": 99}

BAD_FILES = {
    "empty.safetensors": holding(""),
    "empty.onnx": holding(""),
    "empty.pt": holding(""),
    "empty.json": holding(""),
    "cut.safetensors": copy("int8.safetensors", -9),
    "cut.onnx": copy("int8.onnx", 5000),
    "cut.pt": torch_file(lambda: {"model": custom_model()}, 9000),
    "cut.json": copy("predictions.json", 500),
    "image.safetensors": copy(PNG),
    "image.onnx": copy(PNG),
    "image.pt": copy(PNG),
    "image.json": copy(PNG),
    "notes.txt": holding("the user's"),
    "folder.onnx": Path.mkdir,
    "pipe.json": os.mkfifo,
    "trap.pt": torch_file(Trap),
    "foreign.onnx": holding(onnx.ModelProto(ir_version=8, producer_name="x").SerializeToString()),
    "newer.safetensors": checkpoint(card=NEWER),
    "newer.onnx": onnx_file("int8.onnx", NEWER),
    "newer-design": design(**NEWER),
    "newer-steps": folder("steps.json", holding(json.dumps(NEWER))),
    "newer-run": folder(
        RESUME, tensor_file(f"unfinished/{RESUME}", metadata={"format_version": "99"})
    ),
    "cut-run": folder(RESUME, copy(f"unfinished/{RESUME}", -9)),
    "cut-steps": folder("steps.json", copy("steps.json", 500)),
    "odd-steps": folder("steps.json", holding('{"format_version": 1, "steps": {"onnx": 1}}')),
    "cut-design": design(500),
    "stopped-design": design(cycles_per_frame=0),
    "boardless-design": design(board="U255"),
    "planless-design": design(plan=[]),
    "strides.safetensors": checkpoint(card={"strides": [8, 4]}),
    "strides.onnx": onnx_file("float.onnx", {"strides": [8, 16]}),
    "anchors.safetensors": checkpoint(card={"anchors": [[[5, 6]]]}),
    "anchors.onnx": onnx_file("int8.onnx", {"anchors": [[[5, 6]], [[7, 8]]]}),
    "classes.safetensors": checkpoint(card={"classes": ["car"]}),
    "size.safetensors": checkpoint(card={"size": [100, 64]}),
    "size.onnx": onnx_file("float.onnx", {"size": [96, 64]}),
    "loop.safetensors": checkpoint(layer={"inputs": ["down2"]}),
    "name.safetensors": checkpoint(layer={"name": "a b;"}),
    "lacking.safetensors": checkpoint(tensors={"stem.bias": None}),
    "shape.safetensors": checkpoint(tensors={"stem.bias": [0.0]}),
    "nan.safetensors": checkpoint(tensors={"stem.bias": [np.nan] * 4}),
    "nan.onnx": onnx_file("float.onnx", edit=spoil),
    "scale.safetensors": checkpoint(tensors={"stem.scale": [0.0]}),
    "bits.safetensors": checkpoint(tensors={"stem.weight_bits": [32.0]}),
    "outside.onnx": onnx_file("int8.onnx", edit=keep_outside),
    "huge.safetensors": sparse(2_000_000_001),
    "huge.onnx": sparse(2_000_000_001),
    "huge.json": sparse(4_000_000_001),
    "large.json": sparse(3 * 10**9),
    "header.safetensors": holding(struct.pack("<Q", 2**40) + b"{}"),
    "tensor.safetensors": holding(struct.pack("<Q", len(HUGE_TENSOR)) + HUGE_TENSOR.encode()),
    "tensor.onnx": onnx_file("int8.onnx", edit=declare_huge),
    "float-tensor.onnx": onnx_file("float.onnx", edit=declare_huge),
    "side.safetensors": checkpoint(card={"size": [2**20, 2**20]}),
    "channels.safetensors": checkpoint(layer={"channels": 2**40}),
    "window.safetensors": checkpoint(layer={"dilation": 10**6, "padding": 10**6}),
    "many.safetensors": checkpoint(card={"classes": list(map(str, range(10_001)))}),
    "many.pt": torch_file(lambda: with_classes(10**10)),
    "objects.pt": zipped_pickle(b"N" * 20_000_001),
    "bytes.pt": zipped_pickle(b"\x80\x05\x96" + struct.pack("<Q", 2**40) + b"."),
    "empty-data": Path.mkdir,
    "other-classes": LAYOUTS["yolo"],
    "cut-image": dataset("yolo", "images/val/c.jpg", copy(PNG, -30)),
    "cut-labels": dataset(
        "coco", "annotations/instances_val2017.json", holding('{"images": [{"file_name"')
    ),
    "image-as-labels": dataset("yolo", "labels/val/c.txt", copy(PNG)),
    "huge-image": dataset("yolo", "images/val/c.jpg", holding(png_declaring(100_000))),
    "huge-labels": dataset("voc roboflow", "valid/c.XML", sparse(20_000_001)),
    "huge-class": dataset("yolo roboflow", "data.yaml", holding("names: {99999999999: car}")),
    "huge-count": dataset("yolo roboflow", "data.yaml", holding("nc: 99999999999")),
    "yaml-aliases": dataset("yolo roboflow", "data.yaml", holding(YAML_ALIASES + "train: *a10")),
    "yaml-depth": dataset("yolo roboflow", "data.yaml", holding("names: " + "[\n" * 2000)),
    "xml-entities": dataset(
        "voc roboflow",
        "valid/c.XML",
        holding(f"<!DOCTYPE a [{XML_ENTITIES}]><annotation><object>&a10;</object></annotation>"),
    ),
    "taken-scores": folder("scores.json", holding("the user's")),
    "taken-predictions": folder("predictions.json", holding("the user's")),
    "taken-sensitivity": folder("sensitivity.json", holding("the user's")),
    "taken-plan": folder("plan.html", holding("<!doctype html>the user's")),
    "taken-scenes": folder("scenes/train/images/0000.jpg", copy(PNG)),
    "results.json": copy("predictions.json"),
    "far.json": holding('[{"image_id": 0, "category_id": 0, "bbox": [1e308, 0, 1e308, 1]}]'),
    "bits.json": holding('{"stem": 3}'),
}
