"""Mapping the RTL with Yosys. Needs no FINN."""
