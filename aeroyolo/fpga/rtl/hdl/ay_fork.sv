// Gives every word to each of several readers, which may take it at different times.
module ay_fork #(
    parameter int WIDTH = 8,
    parameter int OUTPUTS = 2
) (
    input logic clk, rst,
    input logic [WIDTH-1:0] idat,
    input logic ivld,
    output logic irdy,
    output logic [OUTPUTS-1:0][WIDTH-1:0] odat,
    output logic [OUTPUTS-1:0] ovld,
    input logic [OUTPUTS-1:0] ordy
);
  logic [WIDTH-1:0] offered, word;
  logic valid;
  wire all_taken = (ovld & ~ordy) == 0;
  assign odat = {OUTPUTS{word}};
  ay_skid #(WIDTH) skid (.odat(offered), .ovld(valid), .ordy(all_taken), .*);

  always_ff @(posedge clk) begin
    if (all_taken) word <= offered;
    if (rst) ovld <= 0;
    else ovld <= all_taken ? {OUTPUTS{valid}} : ovld & ~ordy;
  end
endmodule
