// One of WAYS words. The choice comes a cycle early, so that a wide word has copies of it.
module ay_select #(
    parameter int WIDTH = 8,
    parameter int WAYS = 2,
    localparam int BITS = WAYS > 1 ? $clog2(WAYS) : 1
) (
    input logic clk,
    input logic [BITS-1:0] next_choice,
    input logic [WAYS*WIDTH-1:0] words,
    output logic [WIDTH-1:0] word
);
  localparam int SLICE = WAYS <= 4 ? 128 : WAYS > 320 ? 1 : 320 / WAYS;
  if (WAYS == 1) begin : single
    assign word = words;
  end else begin : several
    for (genvar low = 0; low < WIDTH; low += SLICE) begin : slices
      localparam int OWN = WIDTH - low < SLICE ? WIDTH - low : SLICE;
      logic [BITS-1:0] choice;
      logic [OWN-1:0] ways[WAYS];
      ay_copy #(BITS) copy (.clk, .now(next_choice), .later(choice));
      for (genvar i = 0; i < WAYS; i++) begin : inputs
        assign ways[i] = words[i*WIDTH+low+:OWN];
      end
      assign word[low+:OWN] = ways[choice];
    end
  end
endmodule
