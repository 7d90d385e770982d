"""This process's place among those that `torchrun` started, and the cores it may use."""

import os


def _setting(name: str, alone: int) -> int:
    return int(os.environ.get(name, alone)) if "MASTER_ADDR" in os.environ else alone


def world_size() -> int:
    return _setting("WORLD_SIZE", 1)


def rank() -> int:
    return _setting("RANK", 0)


def local_rank() -> int:
    return _setting("LOCAL_RANK", 0)


def local_world_size() -> int:
    return _setting("LOCAL_WORLD_SIZE", 1)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
