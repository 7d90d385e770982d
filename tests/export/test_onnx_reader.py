"""An INT8 file that computes anything other than its integer graph would is refused."""

from functools import cache
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from aeroyolo.errors import UserError
from aeroyolo.export.load import load_integer_graph
from aeroyolo.export.onnx_files import Int8FileBuilder
from aeroyolo.export.onnx_reader import read_integer_graph
from tests.support import STORED
from tests.support.synthetic import tiny_graph

tiny = cache(tiny_graph)


def find(model, name):
    return next(node for node in model.graph.node if node.name == name)


def attribute(model, name, key, value):
    """None leaves it out."""
    node = find(model, name)
    kept = [entry for entry in node.attribute if entry.name != key]
    del node.attribute[:]
    node.attribute.extend(kept + ([] if value is None else [helper.make_attribute(key, value)]))


def constant(model, name, value):
    tensor = next(x for x in model.graph.initializer if x.name == name)
    tensor.CopyFrom(numpy_helper.from_array(np.asarray(value), name))


def field(model, name, key, value):
    node = find(model, name)
    node.ClearField(key)
    node.MergeFrom(onnx.NodeProto(**{key: value}))


def insert(model, op, source, *others):
    """Between the node `source` and all that read it."""
    for node in model.graph.node:
        node.input[:] = ["new" if name == source else name for name in node.input]
    for output in model.graph.output:
        output.name = "new" if output.name == source else output.name
    place = list(model.graph.node).index(find(model, source))
    model.graph.node.insert(place + 1, helper.make_node(op, [source, *others], ["new"], "new"))


def quantise_twice(model):
    node = helper.make_node("QuantizeLinear", ["stem", "stem.scale", "zero"], ["again"], "again")
    model.graph.node.append(node)


def old_opset(model):
    model.opset_import[0].version = 10


def edited(edit, *arguments):
    model = Int8FileBuilder(tiny()).build()
    edit(model, *arguments)
    return model


REFUSED = [
    (attribute, ("up", "mode", "linear"), "up has mode = linear"),
    (attribute, ("up", "nearest_mode", "ceil"), "nearest_mode = ceil"),
    (attribute, ("up", "coordinate_transformation_mode", None), "mode = half_pixel"),
    (attribute, ("up", "axes", [2, 3]), "the attribute axes"),
    (constant, ("up.factors", np.float32([1, 1, 2, 4])), "scales 1, 1, 2, 2"),
    (field, ("up", "input", ["reduce.real", "", "", "up.factors"]), "scales 1, 1, 2, 2"),
    (attribute, ("down1", "strides", [2, 1]), r"down1 has strides = \[2, 1\]"),
    (attribute, ("down1", "pads", [1, 1, 0, 0]), "pads = "),
    (attribute, ("dilated", "dilations", [2, 1]), "dilations = "),
    (attribute, ("down1", "kernel_shape", [3, 5]), "kernel_shape = "),
    (attribute, ("down1", "auto_pad", "SAME_UPPER"), "auto_pad = SAME_UPPER"),
    (attribute, ("down1", "group", 2), "group = 2"),
    (attribute, ("depthwise", "group", 1), "depthwise.weight has the shape"),
    (attribute, ("head4", "strides", [2, 2]), "head4 do not go together"),
    (attribute, ("pool", "ceil_mode", 1), "ceil_mode = 1"),
    (attribute, ("pool", "strides", [2, 2]), "pool do not go together"),
    (attribute, ("pool", "dilations", [1, 2]), "dilations = "),
    (field, ("pool", "output", ["pool", "indices"]), "2 outputs"),
    (attribute, ("cat", "axis", 2), "axis = 2"),
    (attribute, ("stem.relu", "alpha", 0.1), "the attribute alpha"),
    (attribute, ("stem.weight_real", "axis", None), "axis = 1"),
    (attribute, ("stem.weight_real", "block_size", 2), "block_size = 2"),
    (constant, ("stem.scale", np.ones(4, np.float32)), "more than one scale"),
    (constant, ("stem.scale", np.float16(0.5)), "float16"),
    (constant, ("image.scale", np.float32(1 / 255)), "not 1/127"),
    (constant, ("zero", np.uint8(0)), "image cannot have a zero point"),
    (constant, ("zero", np.int8(3)), "not signed"),
    (constant, ("stem.bias", np.full(4, 1e30, np.float32)), "bias too large"),
    (field, ("stem.levels", "input", ["stem.relu", "stem.scale"]), "2 inputs"),
    (field, ("stem.real", "input", ["stem.levels", "add.scale", "zero"]), "two scales"),
    (field, ("stem", "domain", "com.microsoft"), "a com.microsoft.Conv node"),
    (field, ("stem", "name", "down1"), "two layers are named down1"),
    (field, ("stem.relu", "op_type", "Sigmoid"), "the activation Sigmoid"),
    (field, ("stem.relu", "op_type", "Tanh"), "a Tanh node"),
    (field, ("add", "input", ["down2.real", "stem.bias"]), "the constant stem.bias"),
    (field, ("add", "input", ["down2.real", "depthwise"]), "depthwise, which is unrounded"),
    (field, ("down1", "input", ["stem.real", "down1.weight"]), "no INT8 weights"),
    (field, ("cat", "input", ["up.levels", "down1.real"]), "dequantised and not quantised"),
    (insert, ("Relu", "depthwise.real"), "dequantised and not unrounded"),
    (insert, ("Relu", "stem.relu"), "no part of an activation"),
    (insert, ("Mul", "stem", "stem"), "no part of an activation"),
    (insert, ("Relu", "pool"), "ReLU cannot follow pool"),
    (insert, ("Relu", "head4"), "straight from a Conv"),
    (insert, ("QuantizeLinear", "head4", "add.scale", "zero"), "straight from a Conv"),
    (insert, ("Expand", "stem.real", "up.factors"), "one cell"),
    (quantise_twice, (), "before and after its activation"),
    (old_opset, (), "opset is 10"),
]


@pytest.mark.parametrize(("edit", "arguments", "message"), REFUSED, ids=[x[2] for x in REFUSED])
def test_what_is_not_implemented_is_refused(edit, arguments, message):
    with pytest.raises(UserError, match=message):
        read_integer_graph(edited(edit, *arguments), tiny().card, Path())


@pytest.mark.parametrize(
    "arguments",
    [
        ("down1", "kernel_shape", None),
        ("down1", "auto_pad", "NOTSET"),
        ("reduce", "strides", None),
        ("pool", "ceil_mode", 0),
        ("up", "mode", None),
        ("stem.levels", "axis", 0),
    ],
)
def test_a_default_may_be_stated_or_left_out(arguments):
    ints = read_integer_graph(edited(attribute, *arguments), tiny().card, Path())
    assert ints.graph == read_integer_graph(edited(lambda _: None), tiny().card, Path()).graph


def test_a_second_input_and_another_type_of_output_are_refused(tmp_path):
    second, half = onnx.load(STORED / "float.onnx"), onnx.load(STORED / "int8.onnx")
    second.graph.input.append(helper.make_tensor_value_info("mask", onnx.TensorProto.FLOAT, [1]))
    half.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT16
    for model, message in (second, "its input is not"), (half, "not all float32"):
        onnx.save(model, tmp_path / "a.onnx")
        with pytest.raises(UserError, match=message):
            load_integer_graph(tmp_path / "a.onnx")
