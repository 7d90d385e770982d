"""One route of `cpu_routes.py`, in the peers' venv. It calls YOLOv5 as a black box.

It does what task.json in the working folder asks, and writes result.json.
"""

import json
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from aeroyolo import api
from aeroyolo.runtime.prefetch import parallel_map
from aeroyolo.runtime.runner import Runner

SIZE = 640
PREDICTING = {"conf": 0.25, "iou": 0.45, "multi_label": False, "max_detections": 300}
SCORING = {"conf": 0.001, "iou": 0.6, "multi_label": True, "max_detections": 500}
WARM_UP_FILES, NETWORK_CALLS = 10, 30


def onnx_runtime(model, threads, workers, outputs=None):
    """A function from float NCHW images to the first `outputs`, which any thread may call."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads // workers
    session = onnxruntime.InferenceSession(model, options)
    names = [output.name for output in session.get_outputs()[:outputs]]
    return lambda images: session.run(names, {"images": images})


def open_vino(model, threads, workers, outputs=None, from_frames=False):
    """As `onnx_runtime`. With `from_frames` it takes uint8 NHWC, which it converts faster."""
    import openvino

    network = openvino.Core().read_model(model)
    for unused in network.get_results()[outputs:] if outputs else ():
        network.remove_result(unused)
    if from_frames:
        steps = openvino.preprocess.PrePostProcessor(network)
        steps.input().tensor().set_element_type(openvino.Type.u8)
        steps.input().tensor().set_layout(openvino.Layout("NHWC"))
        steps.input().model().set_layout(openvino.Layout("NCHW"))
        steps.input().preprocess().convert_element_type(openvino.Type.f32).scale(255)
        network = steps.build()
    settings = {"INFERENCE_NUM_THREADS": threads, "NUM_STREAMS": workers}
    compiled, own = openvino.Core().compile_model(network, "CPU", settings), threading.local()

    def infer(images):
        if not hasattr(own, "request"):
            own.request = compiled.create_infer_request()
        # A worker of aeroyolo's Detector starts its next frame before the last one is decoded.
        shared = not from_frames or workers == 1
        return own.request.infer(images, share_inputs=True, share_outputs=shared).to_tuple()

    return infer


class OtherRunner(Runner):
    """aeroyolo's ONNX file, as it is, in another runtime."""

    def __init__(self, runtime, card, model, threads, workers):
        self.card, self.frames_in_flight = card, workers
        if runtime is open_vino:
            self._run = open_vino(model, threads, workers, from_frames=True)
        else:
            run = runtime(model, threads, workers)
            self._run = lambda frames: run(np.divide([cv2.split(frames[0])], 255, dtype=np.float32))

    def infer(self, frame):
        return [head[0].transpose(1, 2, 0) for head in self._run(frame[None])]

    def stream(self, frames):
        if self.frames_in_flight == 1:
            return super().stream(frames)
        return parallel_map(self.infer, frames, self.frames_in_flight)


class AeroyoloRoute:
    """With a `runtime`, that takes the place of aeroyolo's own runner."""

    def __init__(self, runtime, model, threads, workers, settings):
        self.detector = api.Detector(model, threads=threads, **settings)
        if runtime:
            self.detector.runner = OtherRunner(runtime, self.detector.card, model, threads, workers)

    def network_on(self, path):
        frame, _ = self.detector.preprocess(cv2.imread(path, cv2.IMREAD_COLOR_RGB))
        return partial(self.detector.runner, frame)

    def detect(self, paths):
        found = (result.detections for result in self.detector.predict(list(map(Path, paths))))
        return [np.column_stack([x.boxes, x.scores, x.labels]) for x in found]


class Yolov5Route:
    """YOLOv5's own export, preprocessing and NMS."""

    def __init__(self, runtime, model, threads, workers, settings):
        import torch

        torch.set_num_threads(1)
        cv2.setNumThreads(1)
        self.infer, self.settings = runtime(model, threads, workers, outputs=1), settings
        self.pool = ThreadPoolExecutor(workers)

    def network_on(self, path):
        return partial(self.infer, yolov5_input(cv2.imread(path)))

    def detect(self, paths):
        return list(self.pool.map(self._boxes, paths))

    def _boxes(self, path):
        import torch
        from yolov5.utils.general import non_max_suppression, scale_boxes

        image, own = cv2.imread(path), self.settings
        rows = torch.from_numpy(self.infer(yolov5_input(image))[0])
        limits = {"multi_label": own["multi_label"], "max_det": own["max_detections"]}
        [found] = non_max_suppression(rows, own["conf"], own["iou"], **limits)
        found[:, :4] = scale_boxes((SIZE, SIZE), found[:, :4], image.shape)
        return found


def yolov5_input(image):
    from yolov5.utils.augmentations import letterbox

    frame = letterbox(image, SIZE, auto=False)[0]
    return np.ascontiguousarray(frame.transpose(2, 0, 1)[::-1])[None] / np.float32(255)


ROUTES = {
    "aeroyolo": partial(AeroyoloRoute, None),
    "aeroyolo in OpenVINO": partial(AeroyoloRoute, open_vino),
    "aeroyolo in ONNX Runtime": partial(AeroyoloRoute, onnx_runtime),
    "YOLOv5 in OpenVINO": partial(Yolov5Route, open_vino),
    "YOLOv5 in ONNX Runtime": partial(Yolov5Route, onnx_runtime),
}


def seconds_of(function):
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


def speed(kind, model, threads, paths):
    """A peer gets the better of all threads on one frame, and a frame for each thread."""
    rates = []
    for workers in {1} if kind == "aeroyolo" else {1, threads}:
        route = ROUTES[kind](model, threads, workers, PREDICTING)
        route.detect(paths[:WARM_UP_FILES])
        rates.append(len(paths) / seconds_of(partial(route.detect, paths)))
        if workers == 1:
            network = route.network_on(paths[0])
            latency = statistics.median(seconds_of(network) for _ in range(NETWORK_CALLS))
    return {"fps": max(rates), "network_ms": 1000 * latency}


def detect(kind, model, threads, paths):
    """For each image, rows of x1, y1, x2, y2, score and class."""
    return [rows.tolist() for rows in ROUTES[kind](model, threads, 1, SCORING).detect(paths)]


def export(weights, paths, onnx, int8):
    import nncf
    import openvino
    import yolov5.export

    copy = Path(onnx).with_suffix(".pt")
    copy.write_bytes(Path(weights).read_bytes())
    yolov5.export.run(weights=copy, include=["onnx"], imgsz=[SIZE, SIZE], opset=18)
    frames = nncf.Dataset(paths, lambda path: yolov5_input(cv2.imread(path)))
    model = openvino.Core().read_model(onnx)
    for raw_head in model.get_results()[1:]:
        model.remove_result(raw_head)
    # Boxes and scores share one tensor, which 8 bits cannot hold: decoding stays in float.
    convolutions = [op for op in model.get_ordered_ops() if op.get_type_name() == "Convolution"]
    heads = [op for op in convolutions if op.get_output_shape(0)[1] % 85 == 0]
    ends = [model.get_result().input_value(0).get_node().get_friendly_name()]
    starts = [next(iter(op.output(0).get_target_inputs())).get_node() for op in heads]
    decoding = nncf.Subgraph([op.get_friendly_name() for op in starts], ends)
    ignored = nncf.IgnoredScope(subgraphs=[decoding])
    preset = nncf.QuantizationPreset.MIXED
    openvino.save_model(nncf.quantize(model, frames, preset=preset, ignored_scope=ignored), int8)


if __name__ == "__main__":
    name, arguments = json.loads(Path("task.json").read_text())
    task = {"speed": speed, "detect": detect, "export": export}[name]
    Path("result.json").write_text(json.dumps(task(**arguments)))
