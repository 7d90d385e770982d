"""Power, temperature and throttling, on made-up sysfs trees."""

import pytest

from aeroyolo.bench import sysfs
from aeroyolo.bench.machine import describe_machine, name_device
from aeroyolo.bench.sensors import Sensors

HWMON, THERMAL = "sys/class/hwmon/hwmon", "sys/class/thermal"


def ina3221(number, **watts):
    """At 5 V, and with the shunt channels that the driver lists after the rails."""
    files = {"name": "ina3221", "in4_input": 9, "in7_label": "sum of shunt voltages"}
    files |= {"in7_input": 900, "curr4_input": 900}
    for n, (label, value) in enumerate(watts.items(), 1):
        files |= {f"in{n}_label": label, f"in{n}_input": 5000, f"curr{n}_input": 200 * value}
    return {f"{HWMON}{number}/{name}": value for name, value in files.items()}


ORIN_NANO = ina3221(1, VDD_IN=10, VDD_CPU_GPU_CV=4, VDD_SOC=3)
AGX_ORIN = ina3221(3, VDD_GPU_SOC=20, VDD_CPU_CV=4, VIN_SYS_5V0=6)
AGX_ORIN |= ina3221(4, NC=0, VDDQ_VDD2_1V8AO=2)
THOR = ina3221(6, VDD_GPU=30, VDD_CPU_SOC_MSS=12, VIN_SYS_5V0=8)
INA238 = {f"{HWMON}0/name": "ina238", f"{HWMON}0/power1_input": 62_500_000}


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setattr(sysfs, "ROOT", tmp_path)

    def write(files):
        for name, value in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{value}\n")

    return write


def watch(meanwhile=lambda sensors: None):
    sensors = Sensors()
    with sensors.watching():
        meanwhile(sensors)
    return sensors.summary(fps=50)


@pytest.mark.parametrize(
    ("tree", "watts", "rails"),
    [
        (ORIN_NANO, 10, 3),
        (ORIN_NANO | INA238, 10, 4),  # a drone's carrier, whose monitor sees the payload too
        (AGX_ORIN, 30, 4),
        (THOR | INA238, 62.5, 4),
        (THOR, 50, 3),
    ],
)
def test_no_rail_counts_twice(write, tree, watts, rails):
    write(tree)
    power = watch()["power"]
    assert (power["watts"], power["joules_per_frame"]) == pytest.approx((watts, watts / 50))
    assert len(power["rails"]) == rails


def test_an_unknown_or_unreadable_rail_gives_no_total(write):
    write(AGX_ORIN | {f"{HWMON}3/curr1_input": ""})
    power = watch()["power"]
    assert power["watts"] is power["joules_per_frame"] is None
    assert power["rails"]["VDD_CPU_CV"] == 4


def test_power_is_the_mean_and_temperature_the_highest(write, tmp_path):
    write(ORIN_NANO | {f"{THERMAL}/thermal_zone0/temp": 71500})
    (tmp_path / THERMAL / "thermal_zone1/temp").mkdir(parents=True)  # refuses to be read
    sensors = Sensors()
    sensors.sample()
    write(ina3221(1, VDD_IN=20) | {f"{THERMAL}/thermal_zone0/temp": 60000})
    sensors.sample()
    summary = sensors.summary(fps=30)
    assert (summary["power"]["watts"], summary["power"]["samples"]) == (15, 2)
    assert summary["temperature_c"] == 71.5


def test_only_a_capped_clock_or_a_new_over_current_event_is_throttling(write):
    devices = {"pwm-fan": 3, "gpu-throttle-alert": 1, "cpufreq-cpu0": 0, "devfreq-17000000.gpu": 0}
    for n, (kind, state) in enumerate(devices.items()):
        folder = f"{THERMAL}/cooling_device{n}"
        write({f"{folder}/type": kind, f"{folder}/cur_state": state})
    write({f"{HWMON}2/oc1_event_cnt": 40, f"{HWMON}2/oc3_event_cnt": 7})
    assert watch()["throttled_by"] == []

    def overheat_for_a_moment(sensors):
        write({f"{THERMAL}/cooling_device3/cur_state": 2, f"{HWMON}2/oc3_event_cnt": 8})
        sensors.sample()
        write({f"{THERMAL}/cooling_device3/cur_state": 0})

    causes = ["devfreq-17000000.gpu", "over-current (oc3)"]
    assert watch(overheat_for_a_moment)["throttled_by"] == causes


def test_a_machine_without_sensors_claims_nothing(write):
    write({f"{THERMAL}/thermal_zone0/temp": -256000})
    assert watch() == {"power": None, "temperature_c": None, "throttled_by": None}
    assert describe_machine()["power_mode"] is None


@pytest.mark.parametrize(("mode", "name"), [(0, "15W"), (2, "MAXN_SUPER"), (7, "mode 7")])
def test_a_jetson_is_named_with_its_power_mode(write, mode, name):
    modes = ["# < POWER_MODEL ID=2 NAME=OLD >", "< POWER_MODEL ID=0 NAME=15W >"]
    modes += ["< POWER_MODEL ID=20 NAME=OTHER >", "< POWER_MODEL ID=2 NAME=MAXN_SUPER >"]
    write(
        {
            "proc/device-tree/model": "NVIDIA Jetson Orin Nano\0",
            "etc/nv_tegra_release": "# R36 (release), REVISION: 4.3, GCID: 1, BOARD: generic",
            "etc/nvpmodel.conf": "\n".join(modes),
            "var/lib/nvpmodel/status": f"pmode:{mode:04} fmode:quiet",
        }
    )
    machine = describe_machine()
    assert name_device(machine, "Orin") == f"NVIDIA Jetson Orin Nano, {name}"
    assert machine["jetson_linux"] == "36.4.3"
