"""The sizes that the planner counts with and the RTL is built with.

The HDL templates read them by these names, so the two cannot disagree.
"""

# The AXI masters.
BEAT_BYTES = 16
BEAT_BITS = 8 * BEAT_BYTES
BURST_BEATS = 16
BURST_BYTES = BEAT_BYTES * BURST_BEATS  # buffers are aligned to it, so no burst crosses 4 kB
DMA_BEATS = 64  # that a reader or a writer keeps in LUTs

# UltraScale+ memories, at their widest.
BRAM_ROWS, BRAM_BITS = 512, 36  # a BRAM18
URAM_ROWS, URAM_BITS = 4096, 72
HALF_URAM_ROWS = URAM_ROWS // 2  # for each of two layers that share one

# FINN's FIFO, which holds a few words beside its memory.
FIFO_REGISTER_WORDS = 1  # at its output
FIFO_URAM_QUEUE_WORDS = 16  # more, behind a URAM, which cannot be stalled at once
DEEPEST_SHIFT_FIFO = 33  # up to this it has no memory, but a shift register of one LUT a bit

# The MVAU's store of its input vector is in LUTs up to this many words, and else in BRAM.
DEEPEST_REPLAY_IN_LUTS = 256
