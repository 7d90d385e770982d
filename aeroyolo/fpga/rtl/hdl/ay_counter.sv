// Counts steps from 0 to COUNT - 1, and round again.
module ay_counter #(
    parameter int COUNT = 2,
    localparam int BITS = COUNT > 1 ? $clog2(COUNT) : 1
) (
    input logic clk, rst, step,
    output logic [BITS-1:0] value,
    output logic last
);
  if (COUNT == 1) begin : single
    assign {value, last} = 2'b01;
  end else begin : counting
    always_ff @(posedge clk)
      if (rst || (COUNT != 2 ** BITS && step && last)) {value, last} <= 0;
      else if (step) begin
        value <= value + 1'b1;
        last <= value == BITS'(COUNT - 2);
      end
  end
endmodule
