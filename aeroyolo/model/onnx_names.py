"""Names for the layers of another program's ONNX file: those that its `.pt` would get.

So `--weights`, `--freeze` and `--bits` work alike on both. The names come from the weights', such
as `model.2.m.0.cv1.conv.weight`. Other blocks keep the exporter's names, and a file that
has lost those gets numbered layers.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from aeroyolo.model.onnx_trunk import Map

WEIGHT_NAME = re.compile(r"model\.\d+\.([\w.]{0,80}?)\.?(?:conv\.)*weight", re.ASCII)
BOTTLENECK = re.compile(r"m\.(\d+)\.cv([12])")
BRANCH = re.compile(r"cv([23])\.\d+\.(\d+)")
# By the block's own convolutions. A second name is of the second half of one that is split.
BLOCKS = {
    ("",): {"": ["conv"]},
    ("cv1", "cv2"): {"cv1": ["reduce"], "cv2": ["out"]},
    ("cv1", "cv1", "cv2"): {"cv1": ["bypass", "main"], "cv2": ["out"]},
    ("cv1", "cv2", "cv3", "cv4"): {
        "cv1": ["main"],
        "cv2": ["bypass"],
        "cv3": ["end"],
        "cv4": ["out"],
    },
    ("cv1", "cv2", "cv3"): {"cv1": ["main"], "cv2": ["bypass"], "cv3": ["out"]},
}
SHORT_NAMES = {"concat": "cat", "upsample": "up"}


def layer_names(maps: Sequence[Map]) -> list[str]:
    paths = {x: path for x in maps if x.conv and (path := _path(x)) is not None}
    own_convs = defaultdict[int | None, list[str]](list)
    for x, path in paths.items():
        own_convs[x.row] += [] if "." in path else [path]

    def within_row(x: Map) -> str:
        if (path := paths.get(x)) is None:
            return SHORT_NAMES.get(x.layer.op, x.layer.op)
        if match := BOTTLENECK.fullmatch(path):
            return f"b{match[1]}_conv{1 if match[2] == '1' else 3}"
        if match := BRANCH.fullmatch(path):
            return f"{'box' if match[1] == '2' else 'class'}{x.layer.output_stride}_{match[2]}_conv"
        known = BLOCKS.get(tuple(sorted(own_convs[x.row])), {}).get(path)
        return known[-1 if x.first_filter else 0] if known else path.replace(".", "_")

    names, seen = [], Counter[str]()
    for x in maps:
        name = within_row(x) if x.row is None else f"l{x.row}_{within_row(x)}"
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name}_n{seen[name]}")
    return names


def _path(x: Map) -> str | None:
    """Of a convolution within its block. If the exporter renamed its weight, its node tells."""
    from_node = re.sub(r"/([\w.]+)(?=/\1\.)", "", x.layer.name[:200]).removesuffix("/Conv")
    for name in (x.weight_name, f"{from_node.strip('/').replace('/', '.')}.weight"):
        if match := WEIGHT_NAME.fullmatch(name):
            return match[1]
    return None
