// Each column of such a ROM, as one wide LUT. Yosys then makes that of LUT6, MUXF7 and MUXF8.
module \$__ROM_ (PORT_R_ADDR, PORT_R_RD_DATA);
  parameter OPTION_ABITS = 6;
  parameter [2**OPTION_ABITS-1:0] INIT = 0;
  input [OPTION_ABITS-1:0] PORT_R_ADDR;
  output PORT_R_RD_DATA;
  \$lut #(.WIDTH(OPTION_ABITS), .LUT(INIT)) _TECHMAP_REPLACE_ (.A(PORT_R_ADDR), .Y(PORT_R_RD_DATA));
endmodule
