"""Time `aeroyolo data --no-decode` on 10,000 images in each format. The target is 5 seconds.

    python benchmarks/scanning.py [--images N] [--boxes N]

Each format runs with small images and with large ones, which must take no more memory.
The default of 54 boxes an image is VisDrone's. The files are in the page cache.
The last table gives the rates of the two passes that read every byte: decoding and hashing.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from aeroyolo.cli.shell import table
from aeroyolo.data.checks import with_images_decoded
from aeroyolo.data.formats import scan_dataset

TARGET_SECONDS = 5
RUNS = 3
SIDE = 1000
Boxes = list[list[int]]  # x, y, width, height, class


def visdrone(boxes: Boxes) -> str:
    return "".join(f"{x},{y},{w},{h},1,{label + 1},0,0\n" for x, y, w, h, label in boxes)


def yolo(boxes: Boxes) -> str:
    return "".join(
        f"{label} {(x + w / 2) / SIDE:.6f} {(y + h / 2) / SIDE:.6f} {w / SIDE:.6f} {h / SIDE:.6f}\n"
        for x, y, w, h, label in boxes
    )


def voc(boxes: Boxes) -> str:
    objects = "".join(
        f"<object><name>class {label}</name><pose>Unspecified</pose><bndbox><xmin>{x}</xmin>"
        f"<ymin>{y}</ymin><xmax>{x + w}</xmax><ymax>{y + h}</ymax></bndbox></object>\n"
        for x, y, w, h, label in boxes
    )
    return f"<annotation>\n{objects}</annotation>"


def coco(images: list[Boxes]) -> str:
    annotations = [
        {"image_id": image, "category_id": box[4], "bbox": box[:4], "iscrowd": 0}
        for image, boxes in enumerate(images)
        for box in boxes
    ]
    listed = [{"id": n, "file_name": f"{n}.jpg"} for n in range(len(images))]
    categories = [{"id": label, "name": f"class {label}"} for label in range(10)]
    return json.dumps({"images": listed, "categories": categories, "annotations": annotations})


def write_dataset(root: Path, form: str, images: list[Boxes], picture: Path) -> None:
    for folder in ("images", "annotations"):
        (root / folder).mkdir(parents=True)
    for index, boxes in enumerate(images):
        (root / "images" / f"{index}.jpg").symlink_to(picture)
        if form != "coco":
            text = {"visdrone": visdrone, "voc": voc, "yolo": yolo}[form](boxes)
            (root / "annotations" / f"{index}.{'xml' if form == 'voc' else 'txt'}").write_text(text)
    if form == "coco":
        (root / "annotations" / "train.json").write_text(coco(images))


def scan(root: Path) -> tuple[dict, float, float]:
    """The report, the seconds and the peak megabytes of a new process."""
    # Linux carries a parent's peak across exec, so the child reads its own.
    script = (
        "import atexit, sys; from aeroyolo.cli import main\n"
        "peak = lambda: open('/proc/self/status').read().split('VmHWM:')[1].split()[0]\n"
        "atexit.register(lambda: print(peak(), file=sys.stderr)); main()"
    )
    os.sync()
    started = time.perf_counter()
    command = [sys.executable, "-c", script, "data", root, "--no-decode", "--json"]
    run = subprocess.run(command, capture_output=True, check=True)
    return json.loads(run.stdout), time.perf_counter() - started, int(run.stderr) / 1000


def passes(picture: Path, count: int) -> list[tuple[str, int, int]]:
    """Each pass's images and megabytes a second."""
    with tempfile.TemporaryDirectory() as scratch:
        write_dataset(Path(scratch, "train"), "yolo", [[]] * count, picture)
        dataset, rows = scan_dataset(scratch), []
        for name, run in (
            ("decoding", lambda: with_images_decoded(dataset, ["train"])),
            ("hashing", lambda: dataset.fingerprint("train")),
        ):
            started = time.perf_counter()
            run()
            rate = count / (time.perf_counter() - started)
            rows.append((name, round(rate), round(rate * picture.stat().st_size / 1e6)))
    return rows


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=10_000)
    parser.add_argument("--boxes", type=int, default=54)
    arguments = parser.parse_args()
    rng, rows = np.random.default_rng(0), []
    shape = (arguments.images, arguments.boxes, 5)
    images = rng.integers((0, 0, 4, 4, 0), (900, 900, 99, 99, 10), shape).tolist()
    for form in ("visdrone", "voc", "coco", "yolo"):
        with tempfile.TemporaryDirectory() as scratch:
            root, picture = Path(scratch, "train"), Path(scratch, "picture.jpg")
            write_dataset(root, form, images, picture)
            for noise in (0, 90):
                Image.effect_noise((SIDE, SIDE), noise).save(picture)
                runs = sorted((scan(root) for _ in range(RUNS)), key=lambda run: run[1])
                report, seconds, peak = runs[RUNS // 2]
                assert (report["format"], report["boxes"]) == (form, shape[0] * shape[1])
                rows.append((form, picture.stat().st_size, seconds, round(peak)))
            rates = passes(picture, arguments.images // 10) if form == "yolo" else []
    print("\n".join(table([("format", "bytes an image", "median seconds", "peak MB"), *rows])))
    print("\n".join(table([("pass", "images a second", "MB a second"), *rates])))
    return max(row[2] for row in rows) > TARGET_SECONDS * arguments.images / 10_000


if __name__ == "__main__":
    sys.exit(main())
