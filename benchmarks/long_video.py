"""Check that `predict` runs a long video in constant memory, on Linux.

    python benchmarks/long_video.py visdrone-n IMAGE [--minutes 60] [--size 160x96]

The video pans over IMAGE at 30 FPS. The frames are small so that an hour passes in minutes: what
could grow is what is kept for each frame and each detection. It fails if the last tenth of the run
holds 20 MB more than the second tenth.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import deque
from contextlib import closing
from pathlib import Path

import numpy as np

from aeroyolo.ir.card import parse_size
from aeroyolo.runtime.images import read_image
from aeroyolo.runtime.outputs.video_file import VideoFile

FPS = 30
MOST_GROWTH_MB = 20  # an MP4 file's index has an entry for each frame, read or written


def write_pan(path, image, size, frames):
    (width, height), top = size, (len(image) - size[1]) // 2
    room = image.shape[1] - width
    with closing(VideoFile(path, size, FPS)) as video:
        for frame in range(frames):
            left = abs(frame % (2 * room) - room)
            video.add(image[top : top + height, left : left + width])


def resident_mb(process):
    """One sample every fifth of a second, until the process ends."""
    while process.poll() is None:
        for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
            if line.startswith("VmRSS:"):
                yield int(line.split()[1]) / 1000
        time.sleep(0.2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("image", type=Path)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--size", default="160x96")
    arguments = parser.parse_args()
    frames = round(arguments.minutes * 60 * FPS)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_pan(
            folder / "pan.mp4", read_image(arguments.image), parse_size(arguments.size), frames
        )
        command = [sys.executable, "-m", "aeroyolo", "predict", arguments.model, folder / "pan.mp4"]
        command += ["--size", arguments.size, "--json", "-o", folder, "--save", "drawn,json,csv"]
        samples = list(resident_mb(subprocess.Popen(command, stdout=subprocess.DEVNULL)))
        with (folder / "detections.json").open() as file:
            ((lines, last),) = deque(enumerate(file), maxlen=1)
    summary = json.loads("{" + last.removeprefix("], "))
    tenths = [part.max() for part in np.array_split(samples, 10)]
    print(f"{summary['images']:,} of {frames:,} frames, {lines - 1:,} detections")
    print("Most resident MB in each tenth of the run:", *(f"{x:.0f}" for x in tenths))
    sys.exit(bool(summary["images"] != frames or tenths[-1] - tenths[1] > MOST_GROWTH_MB))


if __name__ == "__main__":
    main()
