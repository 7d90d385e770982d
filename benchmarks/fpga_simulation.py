"""A full-size accelerator: export it, simulate it on real images, and hold it to its plan.

    python benchmarks/fpga_simulation.py INT8_MODEL IMAGES -o OUT --dsp 5077 --fps 150
    python benchmarks/fpga_simulation.py visdrone-n IMAGES -o OUT --board KV260 --size 640x384

With --yosys it maps layers instead, for the same comparison.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

from aeroyolo import api
from aeroyolo.files import write_json
from aeroyolo.runtime.images import read_image
from aeroyolo.runtime.sources import source_files

EXPORT_SECONDS, REFERENCE_SECONDS = 60, 1
MOST_LEVELS, MOST_LOADS = 5, 200
CYCLES_ERROR, RESOURCES_ERROR = 0.03, 0.1


def export_seconds(model: str, out: Path, options: list[str]) -> float:
    """Through the command line, so that importing FINN counts."""
    started = time.monotonic()
    command = ["export", model, "--to", "fpga", "--no-bitstream", "-o", out, *options]
    subprocess.run([sys.executable, "-m", "aeroyolo", *command], check=True)
    return time.monotonic() - started


def reference_seconds(folder: Path, images: Path) -> float:
    detector, image = api.Detector(folder, backend="reference"), read_image(source_files(images)[0])
    detector(image)
    started = time.monotonic()
    for _ in range(5):
        detector(image)
    return (time.monotonic() - started) / 5


def errors(found: dict, planned: dict, keys: tuple[str, ...], limit: float) -> list[tuple]:
    return [
        (
            f"{key}: {found[key]:,} against {planned[key]:,}",
            abs(planned[key] / found[key] - 1),
            limit,
        )
        for key in keys
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("images", type=Path)
    parser.add_argument("-o", "--out", type=Path, required=True)
    parser.add_argument("--frames", type=int)
    parser.add_argument("--yosys", metavar="LAYERS", help="such as '*'")
    arguments, export_options = parser.parse_known_args()
    out = arguments.out
    rows = [
        ("seconds to export", export_seconds(arguments.model, out, export_options), EXPORT_SECONDS),
        ("seconds a frame, reference", reference_seconds(out, arguments.images), REFERENCE_SECONDS),
    ]
    print(rows, flush=True)
    if arguments.yosys:
        result = api.synthesise(out, layers=arguments.yosys)
        write_json(out / "synthesised.json", result)
        print("Yosys:", result["synthesised"], "\nplanned:", result["planned"])
        print({key: result[key] for key in ("longest_path", "busiest_net", "flip_flops")})
        rows += [
            ("levels of LUTs", result["lut_levels"], MOST_LEVELS),
            ("loads of a net", result["fanout"], MOST_LOADS),
        ]
        keys = ("memory_bytes", "dsp", "lut")
        rows += errors(result["synthesised"], result["planned"], keys, RESOURCES_ERROR)
    else:
        result = api.simulate(out, source=arguments.images, frames=arguments.frames)
        write_json(out / "simulated.json", result)
        print({key: result[key] for key in ("frames", "simulated_cycles", "seconds")})
        rows += [
            (f"mismatches in {result['values']:,} values", result["mismatches"], 0),
            (f"differing layers of {result['layers']}", len(result["differing_layers"]), 0),
            *errors(
                result, result["planned"], ("cycles_per_frame", "latency_cycles"), CYCLES_ERROR
            ),
        ]
    for title, value, limit in rows:
        print(f"{title}: {value:.4g} (at most {limit}) {'met' if value <= limit else 'MISSED'}")
    return any(value > limit for _, value, limit in rows)


if __name__ == "__main__":
    sys.exit(main())
