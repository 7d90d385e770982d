"""A YOLOv5 `.pt` file as a float checkpoint.

The graph comes from the saved modules and not from a table, so widths, depths, classes and anchors
may be anything. Layers get the names that our own tables give them.
"""

import math
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from aeroyolo import defaults
from aeroyolo.errors import UserError
from aeroyolo.ir.card import MAX_SIDE, ModelCard
from aeroyolo.ir.class_names import MAX_CLASSES, distinct_names
from aeroyolo.ir.graph import Graph, Layer
from aeroyolo.ir.heads import AnchorLayout
from aeroyolo.ir.ops import ACTIVATIONS, IMAGE_CHANNELS
from aeroyolo.ir.validation import MAX_LAYERS
from aeroyolo.model.blocks import up
from aeroyolo.model.checkpoint import NORM_EPSILON, Checkpoint, checked
from aeroyolo.model.pyramids import pooled
from aeroyolo.model.scope import Scope
from aeroyolo.model.torch_file import DAMAGE, Record, TorchFile
from aeroyolo.progress import say
from aeroyolo.stored import first_fault

ACTIVATION_MODULES = {rule.title: name for name, rule in ACTIVATIONS.items()}


class _Lacking(Exception):
    """The file has a module, or a form of one, that no layer of ours computes."""


class _OtherInput(Exception):
    """Its first convolution does not read RGB."""


def import_yolov5(path: Path) -> Checkpoint:
    try:
        if not zipfile.is_zipfile(path):
            raise ValueError("it is not the whole zip archive that PyTorch 1.6 and later write")
        with zipfile.ZipFile(path) as archive:
            return _Importer(TorchFile(archive)).read(path.stem)
    except _Lacking as error:
        titles = " or ".join(rule.title for key, rule in ACTIVATIONS.items() if key != "none")
        raise UserError(
            f"{path} has {error}, which aeroyolo lacks. It reads detectors made of "
            f"{', '.join(MODULES)} and Detect, with {titles}."
        ) from error
    except _OtherInput as error:
        raise UserError(
            f"{path} takes {error} as its input, and aeroyolo's networks take {IMAGE_CHANNELS}. "
            f"Train one on {IMAGE_CHANNELS} of the images' bands, which --bands chooses."
        ) from error
    except DAMAGE as error:
        raise UserError(
            f"{path} is not a YOLOv5 checkpoint of v5.0 to v7.0, or is damaged: "
            f"{first_fault(error)}."
        ) from error


class _Importer:
    def __init__(self, file: TorchFile) -> None:
        self.file = file
        self.tensors: dict[str, np.ndarray] = {}
        self.modules = 0

    def read(self, name: str) -> Checkpoint:
        root = self.file.root
        model = root if "_modules" in root else root.get("ema") or root.get("model")
        if not (isinstance(model, Record) and "_modules" in model):
            raise ValueError("it holds no model, and weights alone do not describe a network")
        model = model["_modules"].get("module", model)  # inside DataParallel
        scope = Scope()
        outputs: list[Layer] = []
        x = scope.image()
        *body, detect = model["_modules"]["model"]["_modules"].values()
        for index, module in enumerate(body):
            sources = module["f"] if isinstance(module["f"], list | tuple) else [module["f"]]
            inputs = [x if source == -1 else outputs[source] for source in sources]
            x = self.module(scope.within(f"l{index}"), module, *inputs)
            outputs.append(x)
        if detect.kind != "Detect":
            raise _Lacking(f"the head {detect.kind}")
        classes = _class_names(model.get("names"), detect["nc"])
        anchors = self._heads(scope, detect, [outputs[row] for row in detect["f"]], len(classes))
        card = ModelCard(
            network=name,
            classes=classes,
            size=(defaults.SIZE, defaults.SIZE),
            strides=tuple(anchors),
            anchors=tuple(anchors.values()),
        )
        multiple = card.size_multiple
        if any(multiple % layer.output_stride for layer in scope.layers):
            raise _Lacking(f"a layer whose stride does not divide {multiple}")
        side = (root.get("opt") or {}).get("imgsz")  # saved since v6.2
        side = side if isinstance(side, int) and 0 < side <= MAX_SIDE else defaults.SIZE
        card = card.resized(math.ceil(side / multiple) * multiple)
        return checked(Checkpoint(card, Graph(tuple(scope.layers)), self.tensors))

    def _heads(
        self, scope: Scope, detect: Record, inputs: list[Layer], classes: int
    ) -> dict[int, Any]:
        """Add the heads, finest first, and return their anchors in pixels, by stride."""
        (convs,) = _parts(detect, "m")
        in_cells = self.file.array(detect["_buffers"]["anchors"])
        levels = zip(inputs, convs["_modules"].values(), in_cells, strict=True)
        anchors = {}
        for x, conv, sizes in sorted(levels, key=lambda level: level[0].output_stride):
            if x.output_stride in anchors:
                raise _Lacking(f"a second head at stride {x.output_stride}")
            head = scope.head(x, AnchorLayout(classes).channels(len(sizes)))
            self._store(head, x, self._parameters(conv))
            anchors[x.output_stride] = (sizes * x.output_stride).tolist()
        return anchors

    def module(self, scope: Scope, module: Record, *inputs: Layer) -> Layer:
        if module.kind not in MODULES:
            raise _Lacking(f"the module {module.kind} in layer {scope.prefix[1:].split('_')[0]}")
        self.modules += 1  # not the layers, as containers may be empty
        if self.modules > MAX_LAYERS:
            raise ValueError(f"it is over the limit of {MAX_LAYERS:,} layers")
        return MODULES[module.kind](self, scope, module, *inputs)

    def conv(
        self, scope: Scope, module: Record, x: Layer, name: str = "conv", focus: bool = False
    ) -> Layer:
        if module.kind not in ("Conv", "DWConv"):
            raise _Lacking(f"the module {module.kind} in place of a Conv")
        has_norm = "bn" in module["_modules"]  # a fused model has none
        conv, activation, *norm = _parts(module, "conv", "act", *["bn"] * has_norm)
        if activation.kind not in ACTIVATION_MODULES:
            raise _Lacking(f"the activation {activation.kind}")
        parts = self._parameters(conv)
        kernel, stride, padding, dilation = (
            _square(conv[key]) for key in ("kernel_size", "stride", "padding", "dilation")
        )
        if x.is_input:
            bands = parts["weight"].shape[1] * conv["groups"] // (4 if focus else 1)
            if bands != IMAGE_CHANNELS:
                raise _OtherInput(f"{bands} channel{'s' * (bands != 1)}")
        if focus:
            parts["weight"] = _unfocused(parts["weight"])
            kernel, stride, padding = 2 * kernel, 2 * stride, 2 * padding
        channels, depthwise = len(parts["weight"]), conv["groups"] > 1
        if depthwise and not conv["groups"] == channels == x.channels:
            raise _Lacking(f"a convolution of {conv['groups']} groups")
        if not 0 <= dilation * (kernel - 1) - 2 * padding < stride:
            raise _Lacking(f"a {kernel}x{kernel} convolution with a padding of {padding}")
        if has_norm:
            parts |= self._norm(norm[0], bias=parts.pop("bias"))
        window = {"stride": stride, "padding": padding, "dilation": dilation}
        kind = {"activation": ACTIVATION_MODULES[activation.kind], "depthwise": depthwise}
        if activation.kind == "LeakyReLU":
            kind["slope"] = float(activation["negative_slope"])
        layer = scope.conv(name, x, channels, kernel, norm=has_norm, **window, **kind)
        self._store(layer, x, parts)
        return layer

    def focus(self, scope: Scope, module: Record, x: Layer) -> Layer:
        return self.conv(scope, _parts(module, "conv")[0], x, focus=True)

    def bottleneck(self, scope: Scope, module: Record, x: Layer) -> Layer:
        first, second = _parts(module, "cv1", "cv2")
        y = self.conv(scope, second, self.conv(scope, first, x, "conv1"), "conv3")
        return scope.emit("add", "add", [x, y]) if module["add"] else y

    def sequence(self, scope: Scope, module: Record, x: Layer) -> Layer:
        for index, member in enumerate(module["_modules"].values()):
            x = self.module(scope.within(f"b{index}"), member, x)
        return x

    def c3(self, scope: Scope, module: Record, x: Layer) -> Layer:
        main, bypass, out, repeated = _parts(module, "cv1", "cv2", "cv3", "m")
        y = self.module(scope, repeated, self.conv(scope, main, x, "main"))
        return self.conv(
            scope, out, scope.concat([y, self.conv(scope, bypass, x, "bypass")]), "out"
        )

    def spp(self, scope: Scope, module: Record, x: Layer) -> Layer:
        reduce, out, pools = _parts(module, "cv1", "cv2", "m")
        chained = module.kind == "SPPF"
        members = [pools] if chained else pools["_modules"].values()
        kernels = [_pool_kernel(pool) for pool in members]
        if chained:
            kernels = [times * (kernels[0] - 1) + 1 for times in (1, 2, 3)]
        if kernels != sorted(kernels):
            raise _Lacking(f"an {module.kind} whose pools do not rise in size")
        y = pooled(scope, self.conv(scope, reduce, x, "reduce"), kernels)
        return self.conv(scope, out, y, "out")

    def concat(self, scope: Scope, module: Record, *inputs: Layer) -> Layer:
        if module["d"] != 1 or module["_parameters"] or len({x.output_stride for x in inputs}) > 1:
            raise _Lacking("a Concat that does more than join channels")
        return scope.concat(list(inputs))

    def upsample(self, scope: Scope, module: Record, x: Layer) -> Layer:
        if (module["mode"], module["scale_factor"]) != ("nearest", 2) or x.output_stride < 2:
            raise _Lacking(f"a {module['mode']} Upsample by {module['scale_factor']}")
        return up(scope, x)

    def _parameters(self, conv: Record) -> dict[str, np.ndarray]:
        if conv.kind != "Conv2d" or conv.get("padding_mode", "zeros") != "zeros":
            raise _Lacking(f"the module {conv.kind} in place of a Conv2d with zero padding")
        weight, bias = self.file.array(conv["_parameters"]["weight"]), conv["_parameters"]["bias"]
        zeros = np.zeros(len(weight), np.float32)
        return {"weight": weight, "bias": zeros if bias is None else self.file.array(bias)}

    def _norm(self, norm: Record, bias: np.ndarray) -> dict[str, np.ndarray]:
        if norm.kind not in ("BatchNorm2d", "SyncBatchNorm"):
            raise _Lacking(f"the normalisation {norm.kind}")
        saved = norm["_parameters"] | norm["_buffers"]
        keys = ("weight", "bias", "running_mean", "running_var")
        parts = {f"norm.{key}": self.file.array(saved[key]) for key in keys}
        parts["norm.running_mean"] -= bias
        parts["norm.running_var"] += norm["eps"] - NORM_EPSILON
        return parts

    def _store(self, layer: Layer, x: Layer, parts: dict[str, np.ndarray]) -> None:
        for part, values in parts.items():
            shape = layer.weight_shape(x) if part == "weight" else (layer.channels,)
            if values.shape != shape:
                raise _Lacking(f"{layer.name}.{part} of the shape {values.shape}, not {shape}")
            self.tensors[f"{layer.name}.{part}"] = values


MODULES: dict[str, Callable[..., Layer]] = {
    "Conv": _Importer.conv,
    "DWConv": _Importer.conv,
    "Focus": _Importer.focus,
    "Bottleneck": _Importer.bottleneck,
    "C3": _Importer.c3,
    "SPP": _Importer.spp,
    "SPPF": _Importer.spp,
    "Concat": _Importer.concat,
    "Upsample": _Importer.upsample,
    "Sequential": _Importer.sequence,
}


def _parts(module: Record, *names: str) -> list[Record]:
    """The named submodules. Another one would mean that someone has changed the class."""
    children = module["_modules"]
    for name in (*children, *module["_parameters"]):
        if name not in names:
            kind = children[name].kind if name in children else "parameter"
            raise _Lacking(f"a {module.kind} with the added part {name} ({kind})")
    return [children[name] for name in names]


def _square(sides: Any) -> int:
    if len(set(np.ravel(sides))) != 1:
        raise _Lacking(f"a window of {sides} that is not square")
    return int(np.ravel(sides)[0])


def _pool_kernel(pool: Record) -> int:
    if pool.kind != "MaxPool2d":
        raise _Lacking(f"the module {pool.kind} in place of a MaxPool2d")
    kernel, *rest = (_square(pool[key]) for key in ("kernel_size", "stride", "padding", "dilation"))
    if rest != [1, kernel // 2, 1]:
        raise _Lacking("a max-pool with a stride, a dilation or an unusual padding")
    return kernel


def _unfocused(weight: np.ndarray) -> np.ndarray:
    """Focus's weights for four stacked half-size slices, as one kernel of twice the size."""
    out, _, side, _ = weight.shape
    by_slice = weight.reshape(out, 2, 2, -1, side, side)  # the column offset, then the row offset
    return by_slice.transpose(0, 3, 4, 2, 5, 1).reshape(out, -1, 2 * side, 2 * side)


def _class_names(names: Any, count: int) -> tuple[str, ...]:
    """A list until v6.1 and a dictionary since. `--single-cls` can leave too many."""
    if not 0 < count <= MAX_CLASSES:
        raise ValueError(f"it has {count:,} classes, and the limit is {MAX_CLASSES:,}")
    names = list(names.values() if isinstance(names, dict) else names or ())
    if len(names) == count and all(isinstance(name, str | int) for name in names):
        return distinct_names(list(map(str, names)))
    say(f"The file has no list of {count} class names as text, so its classes are numbered.")
    return tuple(map(str, range(count)))
