"""Running the RTL in Verilator. Needs no FINN."""
