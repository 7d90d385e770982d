// Adds up the terms that come with `adds`. `total` includes the present one.
module ay_accumulator #(
    parameter int BITS = 20,
    parameter int TERMS = 2  // in a sum
) (
    input logic clk,
    input logic adds_next, clears_next,  // a cycle before the term
    input logic [BITS-1:0] term,
    output logic [BITS-1:0] total
);
  if (TERMS == 1) begin : single
    assign total = term;
  end else begin : several
    logic [BITS-1:0] sum;
    logic adds, clears;
    ay_copy #(2) copy (.clk, .now({adds_next, clears_next}), .later({adds, clears}));
    assign total = sum + term;
    always_ff @(posedge clk)
      if (clears) sum <= 0;
      else if (adds) sum <= total;
  end
endmodule
