// The sum of COUNT signed terms, log2(COUNT) cycles later.
module ay_adder_tree #(
    parameter int COUNT = 2,
    parameter int BITS = 19,
    parameter int SUM_BITS = 20
) (
    input logic clk,
    input logic [BITS-1:0] terms[COUNT],
    output logic [SUM_BITS-1:0] sum
);
  localparam int LEVELS = $clog2(COUNT);
  for (genvar level = 0; level <= LEVELS; level++) begin : levels
    for (genvar i = 0; i << level < COUNT; i++) begin : nodes
      logic signed [BITS+level-1:0] value;
      if (level == 0) begin : leaf
        assign value = terms[i];
      end else if ((2 * i + 1) << (level - 1) < COUNT) begin : pair
        always_ff @(posedge clk) value <= levels[level-1].nodes[2*i].value + levels[level-1].nodes[2*i+1].value;
      end else begin : odd
        always_ff @(posedge clk) value <= levels[level-1].nodes[2*i].value;
      end
    end
  end
  assign sum = SUM_BITS'(levels[LEVELS].nodes[0].value);
endmodule
