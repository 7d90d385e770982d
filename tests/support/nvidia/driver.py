"""`cuda.bindings.driver` with no GPU. Work waits in its stream until the host waits for it.

So a missing wait reads stale memory, and a buffer refilled too soon uploads the wrong frame.
"""

import ctypes
import inspect
import re
import threading
from collections import Counter, deque
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from cuda.bindings import driver as real

BYTES_PER_SECOND = 1e9  # of the simulated clock
COMPUTE_SECONDS = 1.0  # so long that it cannot hide in a transfer time
GARBAGE = 0x7F


class Failure(Exception):
    """Becomes the call's status."""


@dataclass
class Stream:
    queue: deque = field(default_factory=deque)
    captured: list | None = None
    seconds: float = 0.0


@dataclass
class Event:
    stream: Stream | None = None
    record: object = None
    seconds: float | None = None


class FakeDriver:
    def __init__(self, name="Orin", capability=(8, 7)):
        self.name, self.capability, self.version = name, capability, real.CUDA_VERSION
        self.free_bytes = 1 << 30
        self.device, self.pinned, self.handles = {}, {}, {}
        self.retained = self.downloaded_bytes = self.most_busy_streams = 0
        self.calls = Counter()
        self._thread = threading.local()

    def __getattr__(self, name):
        """The real constants; and our functions, held to the real arguments and results."""
        original = getattr(real, name)
        if not name.startswith("cu"):
            return original
        fake = object.__getattribute__(self, f"_{name}")

        def call(*args):
            _check_arguments(name, args)
            self.calls[name] += 1
            if not re.match("cu(Init|Driver|Device|CtxPush)", name):
                self.require_context()
            try:
                value = fake(*args)
            except Failure as failure:
                return getattr(real.CUresult, str(failure)), *[None] * _count_results(name)
            assert (value is not None) == _count_results(name), name
            return real.CUresult.CUDA_SUCCESS, *[value] * _count_results(name)

        return call

    @property
    def is_clean(self):
        return not (self.device or self.pinned or self.handles or self.retained)

    def require_context(self):
        assert self._thread.__dict__.get("depth"), "no context is current in this thread"

    def memory(self, address, size, pinned=False):
        for start, block in (self.pinned if pinned else self.device).items():
            if start <= address and address + size <= start + len(block):
                return block[address - start : address - start + size]
        raise AssertionError(f"{size} bytes at {address:#x} are not allocated, or not pinned")

    def enqueue(self, handle, work, seconds=0.0):
        stream = self.handles[int(handle)]
        (stream.queue if stream.captured is None else stream.captured).append((work, seconds))
        self.most_busy_streams = max(self.most_busy_streams, len(self._busy_streams()))

    def _busy_streams(self):
        return [x for x in self.handles.values() if isinstance(x, Stream) and x.queue]

    def _run(self, stream, until=lambda: False):
        while stream.queue and not until():
            work, seconds = stream.queue.popleft()
            stream.seconds += seconds
            work()

    def _handle(self, kind, thing):
        self.handles[id(thing)] = thing
        return kind(id(thing))

    def _destroy(self, handle):
        assert not self._busy_streams(), "freed under work in flight"
        del self.handles[int(handle)]

    _cuStreamDestroy = _cuEventDestroy = _cuGraphDestroy = _cuGraphExecDestroy = _destroy

    def _cuInit(self, flags):
        if self.name is None:
            raise Failure("CUDA_ERROR_NO_DEVICE")

    def _cuDriverGetVersion(self):
        return self.version

    def _cuDeviceGet(self, ordinal):
        return real.CUdevice(ordinal)

    def _cuDeviceGetName(self, length, device):
        return (self.name.encode() + b"\0").ljust(length)

    def _cuDeviceGetAttribute(self, attribute, device):
        return self.capability[["MAJOR", "MINOR"].index(attribute.name.rpartition("_")[2])]

    def _cuDevicePrimaryCtxRetain(self, device):
        self.retained += 1
        return real.CUcontext(1)

    def _cuDevicePrimaryCtxRelease(self, device):
        self.retained -= 1

    def _cuCtxPushCurrent(self, context):
        assert self.retained
        self._thread.depth = self._thread.__dict__.get("depth", 0) + 1

    def _cuCtxPopCurrent(self):
        self._thread.depth -= 1
        return real.CUcontext(1)

    def _cuCtxSynchronize(self):
        for stream in self._busy_streams():
            self._run(stream)

    def _allocate(self, blocks, size):
        if size > self.free_bytes:
            raise Failure("CUDA_ERROR_OUT_OF_MEMORY")
        self.free_bytes -= size
        block = np.full(size, GARBAGE, np.uint8)
        blocks[block.ctypes.data] = block
        return block.ctypes.data

    def _cuMemAlloc(self, size):
        return real.CUdeviceptr(self._allocate(self.device, size))

    def _cuMemHostAlloc(self, size, flags):
        return self._allocate(self.pinned, size)

    def _cuMemFree(self, address):
        assert not self._busy_streams(), "freed under work in flight"
        del self.device[int(address)]

    def _cuMemFreeHost(self, address):
        assert not self._busy_streams(), "freed under work in flight"
        self.pinned.pop(address)[:] = GARBAGE

    def _copy(self, target, source, stream):
        self.enqueue(stream, lambda: np.copyto(target, source), len(source) / BYTES_PER_SECOND)

    def _cuMemcpyHtoDAsync(self, target, source, size, stream):
        self._copy(self.memory(target, size), self.memory(source, size, pinned=True), stream)

    def _cuMemcpyDtoHAsync(self, target, source, size, stream):
        self.downloaded_bytes += size
        self._copy(self.memory(target, size, pinned=True), self.memory(source, size), stream)

    def _cuStreamCreate(self, flags):
        return self._handle(real.CUstream, Stream())

    def _cuEventCreate(self, flags):
        return self._handle(real.CUevent, Event())

    def _cuEventRecord(self, handle, stream):
        event, record = self.handles[int(handle)], object()
        event.stream, event.record, event.seconds = self.handles[int(stream)], record, None

        def reached():
            if event.record is record:
                event.seconds = event.stream.seconds

        self.enqueue(stream, reached)

    def _cuEventSynchronize(self, handle):
        event = self.handles[int(handle)]
        if event.stream is not None:
            self._run(event.stream, until=lambda: event.seconds is not None)

    def _cuEventElapsedTime(self, start, end):
        times = [self.handles[int(event)].seconds for event in (start, end)]
        if None in times:
            raise Failure("CUDA_ERROR_NOT_READY")
        return 1000 * (times[1] - times[0])

    def _cuStreamBeginCapture(self, stream, mode):
        self.handles[int(stream)].captured = []

    def _cuStreamEndCapture(self, handle):
        stream = self.handles[int(handle)]
        work, stream.captured = stream.captured, None
        if not work:
            raise Failure("CUDA_ERROR_STREAM_CAPTURE_INVALIDATED")
        return self._handle(real.CUgraph, work)

    def _cuGraphInstantiate(self, graph, flags):
        return self._handle(real.CUgraphExec, list(self.handles[int(graph)]))

    def _cuGraphLaunch(self, graph, stream):
        for work, seconds in self.handles[int(graph)]:
            self.enqueue(stream, work, seconds)


_converted = set()


def _check_arguments(name, args):
    """Where there is no driver, the real function converts its arguments and then gives up."""
    key = name, *map(type, args)
    if key not in _converted:
        inspect.signature(getattr(real, name)).bind(*args)
        if not _has_driver():
            with suppress(RuntimeError):
                getattr(real, name)(*args)
        _converted.add(key)


@cache
def _has_driver():
    with suppress(OSError):
        return bool(ctypes.CDLL("libcuda.so.1"))
    return False


@cache
def _count_results(name):
    """Those that the real docstring lists behind the status."""
    results = getattr(real, name).__doc__.split("Returns\n")[-1].split("See Also")[0]
    return len(re.findall(r"^\s*\w+ : ", results, re.MULTILINE))
