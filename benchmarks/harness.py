"""What `bench` itself adds to the times that it reports. The target is under 1% or 20 µs a frame.

python benchmarks/harness.py [MODEL]

The cost is found with a detector that does nothing, as a real one's noise would hide it.
"""

import itertools
import statistics
import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from aeroyolo import api
from aeroyolo.bench import sysfs
from aeroyolo.bench.sensors import PERIOD_SECONDS, Sensors
from aeroyolo.bench.timing import time_latency, time_stream
from aeroyolo.bench.workload import Workload
from aeroyolo.cli.shell import table

TARGET_SECONDS, TARGET_SHARE = 20e-6, 0.01
RAILS, ZONES, CLOCK_CAPS = 4, 9, 4  # about what an AGX Orin has
ROUNDS = 9


class Idle:
    """A detector, and its runner, that do nothing."""

    transfer_seconds = None

    def __init__(self) -> None:
        self.runner = self

    def __call__(self, *_: object) -> tuple[None, None]:
        return None, None

    preprocess = postprocess = __call__


def sensor_share() -> float:
    """Of one core. Made-up files stand in for sysfs, where the I2C bus does the waiting."""
    files = {}
    for n in range(RAILS):
        chip = {"name": "ina3221", "in1_label": f"RAIL{n}", "in1_input": "1", "curr1_input": "1"}
        files |= {f"hwmon/hwmon{n}/{name}": text for name, text in chip.items()}
    files |= {f"thermal/thermal_zone{n}/temp": "50000" for n in range(ZONES)}
    for n in range(CLOCK_CAPS):
        files[f"thermal/cooling_device{n}/type"] = f"cpufreq-cpu{n}"
        files[f"thermal/cooling_device{n}/cur_state"] = "0"
    with tempfile.TemporaryDirectory() as folder:
        real_root, sysfs.ROOT = sysfs.ROOT, Path(folder)
        for name, text in files.items():
            path = Path(folder, "sys/class", name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        sensors, seconds = Sensors(), 20 * PERIOD_SECONDS
        started = time.process_time()
        with sensors.watching():
            time.sleep(seconds)
        sysfs.ROOT = real_root
        return (time.process_time() - started) / seconds


def beside_a_bare_loop(model: str) -> tuple[float, float]:
    """The median latency in seconds, by `bench` and by a plain loop: each one's best round."""
    frames, reported, bare = Workload(None).frames(), [], []
    with api.Detector(model, threads=1) as detector:
        for _ in range(ROUNDS):
            timing, laps = time_latency(detector, frames, 0.1), []
            for _ in range(timing["frames"]):
                started = time.perf_counter()
                detector(frames[0])
                laps.append(time.perf_counter() - started)
            reported.append(timing["latency_ms"]["p50"] / 1000)
            bare.append(statistics.median(laps))
    return min(reported), min(bare)


def main(model: str = "visdrone-n") -> int:
    idle: Any = Idle()
    latency = time_latency(idle, [idle], 0.5)["latency_ms"]["p50"] / 1000
    stream = 1 / time_stream(itertools.repeat(None), 1, 0.5, nullcontext())["fps"]
    share = sensor_share()
    reported, bare = beside_a_bare_loop(model)
    rows = [
        ("measured", "", "target"),
        ("added to a frame's latency", f"{latency * 1e6:.2f} µs", "20 µs"),
        ("added to a frame of a stream", f"{stream * 1e6:.2f} µs", "20 µs"),
        ("reading the sensors, of one core", f"{share:.2%}", "1%"),
        (f"{model}: p50 by bench", f"{reported * 1000:.2f} ms", ""),
        (f"{model}: p50 by a bare loop", f"{bare * 1000:.2f} ms", ""),
    ]
    print("\n".join(table(rows)))
    return max(latency, stream) >= TARGET_SECONDS or share >= TARGET_SHARE


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
