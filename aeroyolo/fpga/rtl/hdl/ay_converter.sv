// Changes a stream's width. One of the two widths divides the other.
module ay_converter #(
    parameter int IN_WIDTH = 8,
    parameter int OUT_WIDTH = 16
) (
    input logic clk, rst,
    input logic [IN_WIDTH-1:0] idat,
    input logic ivld,
    output logic irdy,
    output logic [OUT_WIDTH-1:0] odat,
    output logic ovld,
    input logic ordy
);
  if (IN_WIDTH > OUT_WIDTH) begin : narrowing
    ay_scatter #(OUT_WIDTH, IN_WIDTH / OUT_WIDTH) scatter (.*);
  end else begin : widening
    logic [IN_WIDTH-1:0] word;
    logic valid, ready;
    ay_skid #(IN_WIDTH) skid (.odat(word), .ovld(valid), .ordy(ready), .*);
    ay_gather #(IN_WIDTH, OUT_WIDTH / IN_WIDTH) gather (.idat(word), .ivld(valid), .irdy(ready), .*);
  end
endmodule
