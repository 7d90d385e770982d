// A FIFO that fills its blocks, with PACK words side by side. A word leaves only once its row is
// whole or its frame has ended.
module ay_long_fifo #(
    parameter int WIDTH = 7,
    parameter int WORDS = 16,  // in a frame
    parameter int PACK = 10,
    parameter int ROWS = 512,
    parameter int FIRST_BANK = ROWS,
    parameter STYLE = "block"
) (
    input logic clk, rst,
    input logic [WIDTH-1:0] idat,
    input logic ivld,
    output logic irdy,
    output logic [WIDTH-1:0] odat,
    output logic ovld,
    input logic ordy
);
  logic [WIDTH-1:0] coming, leaving;
  logic [PACK*WIDTH-1:0] gathered, stored;
  logic valid[4], ready[4];
  ay_skid #(WIDTH) entry (.odat(coming), .ovld(valid[0]), .ordy(ready[0]), .*);
  ay_gather #(WIDTH, PACK, WORDS) gather (
      .idat(coming), .ivld(valid[0]), .irdy(ready[0]), .odat(gathered), .ovld(valid[1]), .ordy(ready[1]), .*);
  ay_fifo #(PACK * WIDTH, ROWS, FIRST_BANK, STYLE) rows (
      .idat(gathered), .ivld(valid[1]), .irdy(ready[1]), .odat(stored), .ovld(valid[2]), .ordy(ready[2]), .*);
  ay_scatter #(WIDTH, PACK, WORDS) scatter (
      .idat(stored), .ivld(valid[2]), .irdy(ready[2]), .odat(leaving), .ovld(valid[3]), .ordy(ready[3]), .*);
  ay_skid #(WIDTH) exit (.idat(leaving), .ivld(valid[3]), .irdy(ready[3]), .*);
endmodule
