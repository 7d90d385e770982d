"""The sizes that the planner counts with and the RTL is built with.

The HDL templates read them by these names, so the two cannot disagree.
"""

# The AXI master.
BEAT_BYTES = 16
BEAT_BITS = 8 * BEAT_BYTES
BURST_BEATS = 16
BURST_BYTES = BEAT_BYTES * BURST_BEATS  # buffers are aligned to it, so no burst crosses 4 kB
REQUEST_BITS = 60  # a burst's address without its 8 zeros, and its length
OUTSTANDING_BURSTS = 32  # of reads, and of writes
DMA_BEATS = 64  # that a reader or a writer keeps in LUTs

# UltraScale+ memories, at their widest.
BRAM_ROWS, BRAM_BITS = 512, 36  # a BRAM18
URAM_ROWS, URAM_BITS = 4096, 72
HALF_URAM_ROWS = URAM_ROWS // 2  # for each of two layers that share one

# Cycles through pipelines that never stall.
WEIGHT_LATENCY, CONSTANT_LATENCY, DSP_LATENCY = 4, 2, 4
REQUANTISER_QUEUE = 16  # words, for all that it has under way
LONGEST_FLIP_FLOP_DELAY = 4  # a longer one is a shift register of one LUT a bit
WIDEST_SLICE = 144  # bits under one enable or address; wider words are split
