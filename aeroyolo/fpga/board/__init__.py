"""Running an FPGA folder on its board. Needs neither torch nor FINN."""
