"""Defaults that the command line shows and the Python API shares. Quick to import."""

MODEL = "el-yolov5s"
SIZE = 640
MINUTES = 30.0
CACHE_GB = 4.0
QAT_MINUTES = 3.0
DEMO_MINUTES = 2.0
BOARD = "U250"
BUDGET = "10MB"
CLOCK_MHZ = 250.0
DRAM_LATENCY = 100  # cycles, in plans and in the simulator
CONF = 0.25  # for a model whose card has none
IOU = 0.45
SAVE = "drawn,json"
BENCH_SECONDS = 5.0
