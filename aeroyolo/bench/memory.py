"""A model's peak memory, from a new process that does nothing but run it.

A process's peak never falls, and freed memory stays with it, so one that has run another model, or
that trained this one, cannot tell.
"""

import itertools
import json
import os
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from typing_extensions import TypedDict

from aeroyolo.bench.sysfs import read_text
from aeroyolo.bench.workload import Workload
from aeroyolo.ir.card import Size
from aeroyolo.progress import say
from aeroyolo.runtime.bands import Bands
from aeroyolo.runtime.detector import Detector

LEAST_FRAMES = 8  # enough to fill the queues between decoding, the network and post-processing
# Not multiprocessing, which would run the caller's script again.
CHILD = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


class DetectorOptions(TypedDict):
    """As values that JSON can carry to the new process."""

    threads: int | None
    size: Size | None
    backend: str | None
    bands: Bands | None


def peak_memory(
    model: str, options: DetectorOptions, source: str | list[str] | None, backend: str
) -> int | None:
    """Resident bytes, with Python and its libraries, if the model runs in `backend` there too."""
    if _own_peak() is None:
        return None
    request = json.dumps({"options": {"model": model, **options}, "source": source})
    command = [sys.executable, "-c", CHILD, *map(str, sys.path)]
    done = subprocess.run(command, input=request, capture_output=True, text=True, errors="replace")
    if done.returncode:
        reason = done.stderr.strip().rpartition("\n")[2] or f"It ended with code {done.returncode}."
    else:
        answer = json.loads(done.stdout.splitlines()[-1])
        if answer["backend"] == backend:
            return int(answer["bytes"])
        reason = f"It ran in {answer['backend']}."
    say(f"No peak memory: a second process could not run the model in {backend}. {reason}")
    return None


def serve() -> None:
    request, answer = json.load(sys.stdin), os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a library prints must not spoil the answer
    workload = Workload(request["source"])
    with Detector(**request["options"]) as detector, closing(workload.endless(detector)) as results:
        for _ in itertools.islice(results, max(LEAST_FRAMES, 2 * detector.runner.frames_in_flight)):
            pass
    with answer:
        answer.write("\n" + json.dumps({"bytes": _own_peak(), "backend": detector.runner.backend}))


def _own_peak() -> int | None:
    """On Linux only. getrusage's figure would start from the parent's."""
    found = re.search(r"VmHWM:\s*(\d+) kB", read_text(Path("/proc/self/status")) or "")
    return int(found[1]) * 1024 if found else None
