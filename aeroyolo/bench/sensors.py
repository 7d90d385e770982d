"""Power, temperature and throttling during a run."""

import math
import re
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from aeroyolo.bench import sysfs
from aeroyolo.bench.results import Power, Readings

PERIOD_SECONDS = 0.25
# The other cooling devices are fans and alerts, which slow nothing.
CAPS_A_CLOCK = re.compile("cpufreq|devfreq")
ABSENT_MILLIDEGREES = -100_000  # a zone that is off may read -256 °C
# The first set of rails that a board has in full is its total. The others are parts of these.
TOTALS = (
    ("VDD_IN",),  # Orin Nano and NX
    ("VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0"),  # AGX Orin; the last includes VDDQ_VDD2_1V8AO
    ("VIN",),  # Thor with its carrier board
    ("VDD_GPU", "VDD_CPU_SOC_MSS", "VIN_SYS_5V0"),  # Thor on a carrier that has no monitor
)
INA3221_CHANNELS = (1, 2, 3)  # the higher numbers are shunt voltages and their sum
NOT_CONNECTED = "NC"


@dataclass(frozen=True)
class Rail:
    factors: tuple[Path, ...]  # of microwatts: millivolts and milliamperes, or the power itself

    def watts(self) -> float | None:
        values = [value for value in map(sysfs.read_number, self.factors) if value is not None]
        return math.prod(values) / 1e6 if len(values) == len(self.factors) else None


def find_rails() -> dict[str, Rail]:
    """By name, as hwmon's numbers change from boot to boot."""
    rails = {}
    for chip in sysfs.find("sys/class/hwmon/hwmon*"):
        driver = sysfs.read_text(chip / "name")
        if driver == "ina238":
            rails[sysfs.read_text(chip / "label") or "VIN"] = Rail((chip / "power1_input",))
        for n in INA3221_CHANNELS if driver == "ina3221" else ():
            label = sysfs.read_text(chip / f"in{n}_label")
            if label and label != NOT_CONNECTED:
                rails[label] = Rail((chip / f"in{n}_input", chip / f"curr{n}_input"))
    return rails


class Sensors:
    def __init__(self) -> None:
        self._rails = find_rails()
        self._zones = sysfs.find("sys/class/thermal/thermal_zone*/temp")
        self._clock_caps = {
            kind: device / "cur_state"
            for device in sysfs.find("sys/class/thermal/cooling_device*")
            if CAPS_A_CLOCK.search(kind := sysfs.read_text(device / "type") or "")
        }
        self._over_current = sysfs.find("sys/class/hwmon/hwmon*/oc?_event_cnt")
        self._watts: dict[str, list[float]] = defaultdict(list)
        self._millidegrees: list[int] = []
        self._throttled_by: set[str] = set()

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Sample in a thread, which waits for the slow I2C reads in the timed thread's place."""
        done = threading.Event()

        def watch() -> None:
            self.sample()
            while not done.wait(PERIOD_SECONDS):
                self.sample()

        before, thread = self._count_events(), threading.Thread(target=watch, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
        risen = [path for path, count in self._count_events().items() if count > before[path]]
        self._throttled_by |= {f"over-current ({path.name.split('_')[0]})" for path in risen}

    def sample(self) -> None:
        for name, rail in self._rails.items():
            if (watts := rail.watts()) is not None:
                self._watts[name].append(watts)
        for value in map(sysfs.read_number, self._zones):
            if value is not None and value > ABSENT_MILLIDEGREES:
                self._millidegrees.append(value)
        self._throttled_by |= {k for k, path in self._clock_caps.items() if sysfs.read_number(path)}

    def summary(self, fps: float) -> Readings:
        can_tell = self._clock_caps or self._over_current
        return {
            "power": self._power(fps),
            "temperature_c": max(self._millidegrees) / 1000 if self._millidegrees else None,
            "throttled_by": sorted(self._throttled_by) if can_tell else None,
        }

    def _power(self, fps: float) -> Power | None:
        rails = {name: fmean(values) for name, values in self._watts.items()}
        if not rails:
            return None
        # An unknown board has no total, as a sum could count a rail twice.
        summed = next((total for total in TOTALS if set(total) <= set(rails)), ())
        watts = sum(rails[name] for name in summed) if summed else None
        return {
            "watts": watts,
            "joules_per_frame": None if watts is None else watts / fps,
            "sum_of": list(summed),
            "rails": rails,
            "samples": min(map(len, self._watts.values())),
        }

    def _count_events(self) -> dict[Path, int]:
        return {path: sysfs.read_number(path) or 0 for path in self._over_current}
