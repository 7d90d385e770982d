// Between words of any two numbers of bytes, through rows that both divide, in frames of BYTES.
module ay_gearbox #(
    parameter int IN_BYTES = 16,
    parameter int OUT_BYTES = 3,
    parameter int BYTES = 48
) (
    input logic clk, rst,
    input logic [8*IN_BYTES-1:0] idat,
    input logic ivld,
    output logic irdy,
    output logic [8*OUT_BYTES-1:0] odat,
    output logic ovld,
    input logic ordy
);
  function automatic int row_bytes();
    int bytes = IN_BYTES;
    while (bytes % OUT_BYTES != 0) bytes += IN_BYTES;
    return bytes;
  endfunction
  localparam int ROW = row_bytes();
  logic [8*ROW-1:0] row;
  logic valid, ready;
  ay_gather #(8 * IN_BYTES, ROW / IN_BYTES, (BYTES + IN_BYTES - 1) / IN_BYTES) gather (
      .odat(row), .ovld(valid), .ordy(ready), .*);
  ay_scatter #(8 * OUT_BYTES, ROW / OUT_BYTES, (BYTES + OUT_BYTES - 1) / OUT_BYTES) scatter (
      .idat(row), .ivld(valid), .irdy(ready), .*);
endmodule
