"""`synthesise`."""

from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

from aeroyolo.errors import UserError
from aeroyolo.extras import require
from aeroyolo.files import PathLike
from aeroyolo.fpga.folder import Folder, open_folder
from aeroyolo.fpga.plan.cost import CHIP_RESOURCES, whole


def synthesise(folder: PathLike, *, layers: str | None = None) -> dict[str, Any]:
    """Map layers of an FPGA folder with Yosys, and put the counts beside the planner's.

    `layers` is patterns such as `"l8_*,head*"`. By default, a few that have every kind of module.
    """
    design = open_folder(folder)
    require("synthesise")
    from aeroyolo.fpga.synthesis import synthesise_parts

    chosen = _covering(design) if layers is None else _matching(design, layers.split(","))
    parts = [part for part in design.probes.parts if any(map(part.share, chosen))]
    counts = list(synthesise_parts(design, parts))
    rows = [
        {
            "layer": row["layer"],
            "planned": {key: row[key] for key in CHIP_RESOURCES},
            "synthesised": {
                key: whole(
                    sum(x[key] * p.share(row["layer"]) for p, x in zip(parts, counts, strict=True))
                )
                for key in CHIP_RESOURCES
            },
        }
        for row in design.design["plan"]
        if row["layer"] in chosen
    ]
    return {
        "basis": "synthesised",
        **{
            side: {key: sum(row[side][key] for row in rows) for key in CHIP_RESOURCES}
            for side in ("planned", "synthesised")
        },
        "layers": rows,
        "parts": [
            part.model_dump(include={"name", "kind", "layer"})
            | {key: x[key] for key in CHIP_RESOURCES}
            for part, x in zip(parts, counts, strict=True)
        ],
    }


def _matching(design: Folder, patterns: Sequence[str]) -> set[str]:
    names, chosen = {part.layer for part in design.probes.parts}, set()
    for pattern in patterns:
        found = {name for name in names if fnmatchcase(name, pattern.strip().lower())}
        if not found:
            raise UserError(f"No layer matches '{pattern}'. The folder's plan.html lists them.")
        chosen |= found
    return chosen


def _covering(design: Folder) -> set[str]:
    """For each kind of part, the rarest first, the layer with the fewest LUTs that has one."""
    parts, luts = design.probes.parts, {row["layer"]: row["lut"] for row in design.design["plan"]}
    chosen: set[str] = set()
    for kind, _ in reversed(Counter(part.kind for part in parts).most_common()):
        having = [part.layer for part in parts if part.kind == kind]
        if chosen.isdisjoint(having):
            chosen.add(min(having, key=luts.__getitem__))
    return chosen
