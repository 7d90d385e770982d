// Counts steps from 0 to COUNT - 1, and round again.
module ay_counter #(
    parameter int COUNT = 2,
    localparam int BITS = COUNT > 1 ? $clog2(COUNT) : 1
) (
    input logic clk, rst, step,
    output logic [BITS-1:0] value,
    output logic last
);
  always_ff @(posedge clk)
    if (rst || (step && last)) begin
      value <= 0;
      last <= COUNT == 1;
    end else if (step) begin
      value <= value + 1;
      last <= value == BITS'(COUNT - 2);
    end
endmodule
