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
  logic [WIDTH-1:0] word;
  assign odat = {OUTPUTS{word}};
  assign irdy = (ovld & ~ordy) == 0;

  always_ff @(posedge clk) begin
    if (irdy) word <= idat;
    if (rst) ovld <= 0;
    else ovld <= irdy ? {OUTPUTS{ivld}} : ovld & ~ordy;
  end
endmodule
