"""INT8 by post-training quantisation (PTQ), and quantisation-aware training (QAT) in Brevitas."""
