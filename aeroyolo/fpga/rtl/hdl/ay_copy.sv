// A register that synthesis must not merge with its twins: each drives its own share of a load.
module ay_copy #(
    parameter int WIDTH = 1,
    parameter bit FIRST = 0  // its bits when the chip is configured
) (
    input logic clk,
    input logic [WIDTH-1:0] now,
    output logic [WIDTH-1:0] later
);
  (* keep = "true", shreg_extract = "no" *) logic [WIDTH-1:0] kept = {WIDTH{FIRST}};
  always_ff @(posedge clk) kept <= now;
  assign later = kept;
endmodule
