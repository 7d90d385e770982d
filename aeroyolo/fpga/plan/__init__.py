"""Choosing what to build: parallelism, memories and FIFO depths. Needs no FINN."""
