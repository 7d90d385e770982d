// The reset, two cycles later, from a register of its own for each of COUNT units.
module ay_resets #(
    parameter int COUNT = 1
) (
    input logic clk, rst,
    output logic [COUNT-1:0] resets
);
  localparam int BRANCH = 32;
  logic branches[(COUNT+BRANCH-1)/BRANCH];
  for (genvar i = 0; i < COUNT; i++) begin : units
    if (i % BRANCH == 0) begin : shared
      ay_copy #(1, 1) branch (.clk, .now(rst), .later(branches[i/BRANCH]));
    end
    ay_copy #(1, 1) leaf (.clk, .now(branches[i/BRANCH]), .later(resets[i]));
  end
endmodule
