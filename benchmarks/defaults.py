"""The table of docs/defaults.md: the chosen defaults beside six settings chosen by hand.

    python benchmarks/defaults.py DATA -o runs

DATA holds the datasets, under the names in SETS. Each setting trains on one thread, by the
process's CPU time, so a busy machine gives it about as many steps. Run it again to continue.
"""

import argparse
import json
import os
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace

import cv2
import torch

from aeroyolo import api
from aeroyolo.data.dataset import Dataset
from aeroyolo.data.formats import open_dataset
from aeroyolo.files import write_json
from aeroyolo.pipeline.choices import SCRATCH
from aeroyolo.pipeline.origin import Origin
from aeroyolo.train import budget

MINUTES, SCORED_IMAGES, TARGET = 3.0, 150, 0.85
NANO, SMALL, STOCK = "el-yolov5n", "el-yolov5s", "yolov5n"
ROW_FILE = "row.json"

Setting = tuple[str, str, str | None]  # the network, the size and any first weights


@dataclass(frozen=True)
class Trial:
    sizes: str  # four for NANO
    likeliest: str  # for SMALL and STOCK
    own_starter: str | None = None  # trained on this very data, so it must not be used
    holds_out_a_third: bool = False  # as a tenth would be too few images to score on

    @property
    def by_hand(self) -> list[Setting]:
        others = [(network, self.likeliest, None) for network in (SMALL, STOCK)]
        return [(NANO, size, None) for size in self.sizes.split()] + others


SETS = {
    "maritime-voc": Trial("256x192 384x288 128x96 640x480", "256x192"),
    "hit-uav": Trial("640x512 480x384 800x640 320x256", "640x512", "thermal-n"),
    "visdrone": Trial("896x672 640x480 1280x960 896x512", "896x672"),
    "raccoon": Trial("320x320 192x192 128x128 448x448", "192x192", holds_out_a_third=True),
}


def prepared(folder: Path, trial: Trial) -> Dataset:
    """Test images are scored too, as some validation splits are small."""
    dataset = open_dataset(folder)
    train = dataset.split("train")
    scored = [s for name, x in dataset.splits.items() if name != "train" for s in x.samples]
    if trial.holds_out_a_third:
        images = sorted(train + scored, key=lambda sample: sample.path)
        train, scored = [s for n, s in enumerate(images) if n % 3], images[::3]
    parts = {"train": train, "val": scored[:: -(-len(scored) // SCORED_IMAGES)]}
    splits = {name: replace(dataset.splits[name], samples=x) for name, x in parts.items()}
    return replace(dataset, splits=splits)


def ap50(dataset: Dataset, setting: Setting, folder: Path, may_train: bool) -> float | None:
    out = folder / "-".join(filter(None, setting))
    if may_train and not (out / ROW_FILE).exists():
        network, size, weights = setting
        result = api.train(network, dataset, out, minutes=MINUTES, size=size, weights=weights)
        write_json(out / ROW_FILE, {"steps": result["steps"], **result["scores"]["float"]})
    return json.loads((out / ROW_FILE).read_text())["ap50"] if (out / ROW_FILE).exists() else None


def default_setting(dataset: Dataset, trial: Trial) -> Setting:
    network, size, start = (x["value"] for x in Origin(None).proposals(dataset, MINUTES, None))
    return network, size, None if start in (SCRATCH, trial.own_starter) else start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("-o", "--out", type=Path, required=True)
    parser.add_argument("--sets", nargs="*", default=SETS, choices=SETS)
    parser.add_argument("--no-train", action="store_true", help="show the runs that are finished")
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"  # the choices count the cores by it
    torch.set_num_threads(1)
    cv2.setNumThreads(0)
    budget.time = SimpleNamespace(monotonic=time.process_time)
    met = []
    for name in arguments.sets:
        trial, folder = SETS[name], arguments.out / name
        dataset = prepared(arguments.data / name, trial)
        default = default_setting(dataset, trial)
        scores = {
            setting: ap50(dataset, setting, folder, not arguments.no_train)
            for setting in dict.fromkeys([default, *trial.by_hand])
        }
        print(f"\n{name}, scored on {len(dataset.split('val'))} images")
        for setting, score in scores.items():
            shown = "not run" if score is None else f"{score:.3f}"
            print(" ", *filter(None, setting), shown, "(the default)" * (setting == default))
        best = max(scores[setting] or 0 for setting in trial.by_hand)
        share = (scores[default] or 0) / best if best else 0
        met.append(share >= TARGET and None not in scores.values())
        print(f"  The default has {share:.0%} of the best by hand; the target is {TARGET:.0%}.")
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
