"""Hold a finished `aeroyolo deploy` or `aeroyolo demo` folder against the chain's targets.

aeroyolo deploy --data DIR --score-all -o out && python benchmarks/chain.py out
python benchmarks/chain.py demo --ap50 0.5 --minutes 6

Without `--score-all`, the stages between the float model and the ONNX file go unchecked.
"""

import argparse
import json
import operator
import sys
from pathlib import Path

from aeroyolo.cli.shell import table

COMPARISONS = {">=": operator.ge, "<=": operator.le, "<": operator.lt}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--ap50", type=float, default=0.10, help="the least float AP50")
    parser.add_argument("--minutes", type=float, default=60, help="the most for all steps")
    arguments = parser.parse_args()
    steps = json.loads((arguments.folder / "steps.json").read_text())["steps"]
    results = {name: step["result"] for name, step in steps.items()}
    ap50 = {
        name.removeprefix("score_"): row["ap50"]
        for name, row in results.items()
        if name.startswith("score_")
    }
    engine, check = results["tensorrt"], results["fpga_check"]
    targets = [
        ("minutes", sum(step["seconds"] for step in steps.values()) / 60, "<", arguments.minutes),
        ("float AP50", ap50["float"], ">=", arguments.ap50),
        ("float AP50 less ONNX", ap50["float"] - ap50["onnx"], "<=", 0.01),
        *(
            (f"{name} AP50 from INT8", abs(ap50[name] - ap50["int8"]), "<=", 0.003)
            for name in ("onnx", "reference")
            if "int8" in ap50
        ),
        ("INT8 convolutions", engine["int8_convolutions"], ">=", engine["convolutions"]),
        ("FINN's largest difference", check["max_step"], "<=", 1),
        ("% differing in FINN's worst layer", 100 * check["worst_fraction"], "<", 0.1),
    ]
    rows = [
        (name, value, f"{sign} {limit:g}", "met" if COMPARISONS[sign](value, limit) else "MISSED")
        for name, value, sign, limit in targets
    ]
    print("\n".join(table([("", "figure", "target", ""), *rows])))
    return any(row[-1] == "MISSED" for row in rows)


if __name__ == "__main__":
    sys.exit(main())
