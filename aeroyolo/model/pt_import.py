"""A `.pt` file of YOLOv5, YOLOv5u or YOLOv8 as a float checkpoint.

The graph comes from the saved modules and not from a table, so widths, depths, classes and anchors
may be anything. Layers get the names that our own blocks give them.
"""

import zipfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from aeroyolo import defaults
from aeroyolo.errors import UserError
from aeroyolo.ir.card import MAX_SIDE, ModelCard
from aeroyolo.ir.graph import Layer
from aeroyolo.ir.validation import MAX_LAYERS
from aeroyolo.model.blocks import up
from aeroyolo.model.checkpoint import NORM_EPSILON, Checkpoint
from aeroyolo.model.importing import (
    ACTIVATION_MODULES,
    ATTENTION,
    Assembly,
    Branch,
    Convolution,
    Lacking,
    at,
    attention,
    class_names,
    pool_kernel,
    refusals,
    square,
    unknown_activation,
    unknown_head,
    unknown_module,
)
from aeroyolo.model.pyramids import pooled
from aeroyolo.model.scope import Scope
from aeroyolo.model.torch_file import DAMAGE, Record, TorchFile
from aeroyolo.stored import first_fault

TRY_ONNX = (
    "If that is made of convolutions, adds and concats, export the model to ONNX and give that "
    "file, which is read by its operators. docs/importing.md lists what can be read."
)


def import_pt(path: Path) -> Checkpoint:
    try:
        if not zipfile.is_zipfile(path):
            raise ValueError("it is not the whole zip archive that PyTorch 1.6 and later write")
        with zipfile.ZipFile(path) as archive, refusals(path):
            return _Importer(TorchFile(archive)).read(path.stem)
    except DAMAGE as error:
        raise UserError(
            f"{path} is not a checkpoint of YOLOv5 or YOLOv8, or is damaged: {first_fault(error)}."
        ) from error


class _Importer:
    def __init__(self, file: TorchFile) -> None:
        self.file, self.assembly = file, Assembly()
        self.modules = 0

    def read(self, name: str) -> Checkpoint:
        root = self.file.root
        model = root if "_modules" in root else root.get("ema") or root.get("model")
        if not (isinstance(model, Record) and "_modules" in model):
            raise ValueError("it holds no model, and weights alone do not describe a network")
        model = model["_modules"].get("module", model)  # inside DataParallel
        scope = self.assembly.scope
        outputs: list[Layer] = []
        x = scope.image()
        *body, detect = _members(model["_modules"]["model"])
        for index, module in enumerate(body):
            sources = module["f"] if isinstance(module["f"], list | tuple) else [module["f"]]
            inputs = [x if source == -1 else outputs[source] for source in sources]
            with at(f"layer {index}"):
                x = self.module(scope.within(f"l{index}"), module, *inputs)
            outputs.append(x)
        with at(f"layer {len(body)}"):
            if detect.kind != "Detect":
                raise unknown_head(detect.kind)
            read = self._anchor_heads if "m" in detect["_modules"] else self._anchor_free_heads
            heads = read(scope.within(f"l{len(body)}"), detect, [outputs[n] for n in detect["f"]])
        # YOLOv5 has saved `opt` since v6.2.
        side = (root.get("opt") or root.get("train_args") or {}).get("imgsz")
        side = side if isinstance(side, int) and 0 < side <= MAX_SIDE else defaults.SIZE
        classes = class_names(model.get("names"), detect["nc"])
        card = ModelCard(network=name, classes=classes, size=(side, side), **heads)
        return self.assembly.checkpoint(card)

    def _anchor_heads(self, scope: Scope, detect: Record, inputs: list[Layer]) -> dict[str, Any]:
        """Adds the heads, finest first, and returns their fields of the card."""
        (convs,) = _parts(detect, "m")
        in_cells = self.file.array(detect["_buffers"]["anchors"])
        levels = zip(inputs, _members(convs), in_cells, strict=True)
        anchors = {}
        for x, conv, sizes in sorted(levels, key=lambda level: level[0].output_stride):
            self.assembly.head([(x, self._plain(conv))])
            anchors[x.output_stride] = (sizes * x.output_stride).tolist()
        return {"strides": tuple(anchors), "anchors": tuple(anchors.values())}

    def _anchor_free_heads(
        self, scope: Scope, detect: Record, inputs: list[Layer]
    ) -> dict[str, Any]:
        boxes, classes, dfl = _parts(detect, "cv2", "cv3", "dfl")
        bins = self._plain(_parts(dfl, "conv")[0]).weight.ravel() if dfl.kind == "DFL" else ()
        if len(bins) < 2 or not np.array_equal(bins, np.arange(len(bins))):
            raise Lacking("an anchor-free head without YOLOv8's DFL")

        def branch(name: str, sequence: Record, x: Layer) -> Branch:
            *hidden, last = _members(sequence)
            for index, module in enumerate(hidden):
                x = self.module(scope.within(f"{name}{x.output_stride}_{index}"), module, x)
            return x, self._plain(last)

        levels = zip(inputs, _members(boxes), _members(classes), strict=True)
        branches = [
            [branch("box", box, x), branch("class", scores, x)]
            for x, box, scores in sorted(levels, key=lambda level: level[0].output_stride)
        ]
        strides = tuple(self.assembly.head(pair).output_stride for pair in branches)
        return {"strides": strides, "anchors": ((),) * len(strides), "bins": len(bins)}

    def module(self, scope: Scope, module: Record, *inputs: Layer) -> Layer:
        if module.kind not in MODULES:
            raise unknown_module(module.kind, TRY_ONNX)
        self.modules += 1  # not the layers, as containers may be empty
        if self.modules > MAX_LAYERS:
            raise ValueError(f"it is over the limit of {MAX_LAYERS:,} layers")
        return MODULES[module.kind](self, scope, module, *inputs)

    def conv(self, scope: Scope, module: Record, x: Layer, name: str = "conv") -> Layer:
        return self.assembly.conv(scope, name, x, self._convolution(module))

    def focus(self, scope: Scope, module: Record, x: Layer) -> Layer:
        conv = self._convolution(_parts(module, "conv")[0])
        return self.assembly.conv(scope, "conv", x, conv.unfocused())

    def ghost_conv(self, scope: Scope, module: Record, x: Layer) -> Layer:
        first, second = _parts(module, "cv1", "cv2")
        y = self.conv(scope, first, x)
        return scope.concat([y, self.conv(scope, second, y, "ghost")])

    def ghost_bottleneck(self, scope: Scope, module: Record, x: Layer) -> Layer:
        paths = zip(("main", "skip"), _parts(module, "conv", "shortcut"), strict=True)
        return scope.emit("add", "add", [self.module(scope.within(k), y, x) for k, y in paths])

    def bottleneck(self, scope: Scope, module: Record, x: Layer) -> Layer:
        first, second = _parts(module, "cv1", "cv2")
        y = self.conv(scope, second, self.conv(scope, first, x, "conv1"), "conv3")
        return scope.emit("add", "add", [x, y]) if module["add"] else y

    def sequence(self, scope: Scope, module: Record, x: Layer) -> Layer:
        for index, member in enumerate(_members(module)):
            x = self.module(scope.within(f"b{index}"), member, x)
        return x

    def c3(self, scope: Scope, module: Record, x: Layer) -> Layer:
        main, bypass, out, repeated = _parts(module, "cv1", "cv2", "cv3", "m")
        y = self.module(scope, repeated, self.conv(scope, main, x, "main"))
        return self.conv(
            scope, out, scope.concat([y, self.conv(scope, bypass, x, "bypass")]), "out"
        )

    def csp(self, scope: Scope, module: Record, x: Layer) -> Layer:
        """The batch norm and the activation behind its concat go into the convolutions before."""
        names = "cv1", "cv2", "cv3", "cv4", "bn", "act", "m"
        main, bypass, end, out, norm, activation, repeated = _parts(module, *names)
        y = self.module(scope, repeated, self.conv(scope, main, x, "main"))
        paths, start = [], 0
        for name, source, conv in (
            ("end", y, self._plain(end)),
            ("bypass", x, self._plain(bypass)),
        ):
            own = slice(start, start := start + len(conv.weight))
            conv = _activated(self._normalised(conv, norm, own), activation)
            paths.append(self.assembly.conv(scope, name, source, conv))
        return self.conv(scope, out, scope.concat(paths), "out")

    def c2(self, scope: Scope, module: Record, x: Layer) -> Layer:
        opening, out, repeated = _parts(module, "cv1", "cv2", "m")
        main, bypass = self._halves(scope, opening, x, "main", "bypass")
        y = scope.concat([self.module(scope, repeated, main), bypass])
        return self.conv(scope, out, y, "out")

    def c2f(self, scope: Scope, module: Record, x: Layer) -> Layer:
        opening, out, repeated = _parts(module, "cv1", "cv2", "m")
        chain = self._halves(scope, opening, x, "bypass", "main")
        for index, member in enumerate(_members(repeated)):
            chain.append(self.module(scope.within(f"b{index}"), member, chain[-1]))
        return self.conv(scope, out, scope.concat(chain), "out")

    def spp(self, scope: Scope, module: Record, x: Layer) -> Layer:
        reduce, out, pools = _parts(module, "cv1", "cv2", "m")
        chained = module.kind == "SPPF"
        kernels = [_pool_kernel(pool) for pool in ([pools] if chained else _members(pools))]
        if chained:
            count = min(module.get("n", 3), MAX_LAYERS)
            kernels = [times * (kernels[0] - 1) + 1 for times in range(1, count + 1)]
        if kernels != sorted(kernels):
            raise Lacking(f"an {module.kind} whose pools do not rise in size")
        y = pooled(scope, self.conv(scope, reduce, x, "reduce"), kernels)
        y = self.conv(scope, out, y, "out")
        return scope.emit("add", "add", [y, x]) if module.get("add") else y

    def concat(self, scope: Scope, module: Record, *inputs: Layer) -> Layer:
        if module["d"] != 1 or module["_parameters"] or len({x.output_stride for x in inputs}) > 1:
            raise Lacking("a Concat that does more than join channels")
        return scope.concat(list(inputs))

    def upsample(self, scope: Scope, module: Record, x: Layer) -> Layer:
        if (module["mode"], module["scale_factor"]) != ("nearest", 2) or x.output_stride < 2:
            raise Lacking(f"a {module['mode']} Upsample by {module['scale_factor']}")
        return up(scope, x)

    def _halves(self, scope: Scope, module: Record, x: Layer, *names: str) -> list[Layer]:
        conv = self._convolution(module)
        half = (len(conv.weight) + 1) // 2
        cuts = conv.cut(0, half), conv.cut(half, 2 * half)
        return [self.assembly.conv(scope, k, x, y) for k, y in zip(names, cuts, strict=True)]

    def _convolution(self, module: Record) -> Convolution:
        if module.kind not in ("Conv", "DWConv"):
            raise Lacking(f"the module {module.kind} in place of a Conv", TRY_ONNX)
        has_norm = "bn" in module["_modules"]  # a fused model has none
        plain, activation, *norm = _parts(module, "conv", "act", *["bn"] * has_norm)
        conv = _activated(self._plain(plain), activation)
        return self._normalised(conv, norm[0]) if has_norm else conv

    def _plain(self, conv: Record) -> Convolution:
        if conv.kind != "Conv2d" or conv.get("padding_mode", "zeros") != "zeros":
            raise Lacking(f"the module {conv.kind} in place of a Conv2d with zero padding")
        weight, bias = self.file.array(conv["_parameters"]["weight"]), conv["_parameters"]["bias"]
        bias = np.zeros(len(weight), np.float32) if bias is None else self.file.array(bias)
        stride, padding, dilation = (square(conv[key]) for key in ("stride", "padding", "dilation"))
        parts = {"weight": weight, "bias": bias}
        return Convolution(parts, stride, padding, dilation, conv["groups"])

    def _normalised(
        self, conv: Convolution, norm: Record, channels: slice = slice(None)
    ) -> Convolution:
        if norm.kind not in ("BatchNorm2d", "SyncBatchNorm"):
            raise Lacking(f"the normalisation {norm.kind}")
        saved = norm["_parameters"] | norm["_buffers"]
        keys = ("weight", "bias", "running_mean", "running_var")
        parts = {f"norm.{key}": self.file.array(saved[key])[channels] for key in keys}
        parts["norm.running_mean"] -= conv.parts["bias"]
        parts["norm.running_var"] += norm["eps"] - NORM_EPSILON
        return replace(conv, parts={"weight": conv.weight, **parts})


MODULES: dict[str, Callable[..., Layer]] = {
    **dict.fromkeys(("Conv", "DWConv"), _Importer.conv),
    "Focus": _Importer.focus,
    "GhostConv": _Importer.ghost_conv,
    "GhostBottleneck": _Importer.ghost_bottleneck,
    "Bottleneck": _Importer.bottleneck,
    "BottleneckCSP": _Importer.csp,
    **dict.fromkeys(("C3", "C3Ghost", "C3k"), _Importer.c3),
    "C2": _Importer.c2,
    **dict.fromkeys(("C2f", "C3k2"), _Importer.c2f),
    **dict.fromkeys(("SPP", "SPPF"), _Importer.spp),
    "Concat": _Importer.concat,
    "Upsample": _Importer.upsample,
    **dict.fromkeys(("Sequential", "Identity"), _Importer.sequence),
}


def _members(container: Record) -> list[Record]:
    return list(container["_modules"].values())


def _parts(module: Record, *names: str) -> list[Record]:
    """The named submodules. Another one would mean that someone has changed the class."""
    children = module["_modules"]
    for name in (*children, *module["_parameters"]):
        if name not in names:
            kind = children[name].kind if name in children else "parameter"
            if ATTENTION.search(kind):
                raise attention(kind)
            raise Lacking(f"a {module.kind} with the added part {name} ({kind})", TRY_ONNX)
    return [children[name] for name in names]


def _activated(conv: Convolution, activation: Record) -> Convolution:
    if activation.kind not in ACTIVATION_MODULES:
        raise unknown_activation(activation.kind)
    slope = float(activation.get("negative_slope", conv.slope))
    return replace(conv, activation=ACTIVATION_MODULES[activation.kind], slope=slope)


def _pool_kernel(pool: Record) -> int:
    if pool.kind != "MaxPool2d":
        raise Lacking(f"the module {pool.kind} in place of a MaxPool2d")
    return pool_kernel(*(pool[key] for key in ("kernel_size", "stride", "padding", "dilation")))
