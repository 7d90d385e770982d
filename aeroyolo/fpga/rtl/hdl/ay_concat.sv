// Joins streams along the channels: for each pixel, every input's words in turn.
module ay_concat #(
    parameter int INPUTS = 2,
    parameter int LANES = 1,
    parameter int BITS = 8,
    parameter bit [INPUTS-1:0][15:0] WORDS = {INPUTS{16'd1}},  // in a pixel of each input
    parameter bit [INPUTS-1:0] NARROW = 0,  // unsigned inputs, of a bit less than a signed output
    localparam int IN_WIDTH = LANES * (INPUTS * BITS - $countones(NARROW))
) (
    input logic clk, rst,
    input logic [IN_WIDTH-1:0] idat,  // the first input in the low bits
    input logic [INPUTS-1:0] ivld,
    output logic [INPUTS-1:0] irdy,
    output logic [LANES*BITS-1:0] odat,
    output logic ovld,
    input logic ordy
);
  logic [LANES-1:0][BITS-1:0] widened[INPUTS];
  for (genvar i = 0; i < INPUTS; i++) begin : inputs
    localparam bit [INPUTS-1:0] EARLIER = NARROW & ((1 << i) - 1);
    localparam int FIRST = LANES * (i * BITS - $countones(EARLIER));
    localparam int OWN_BITS = BITS - NARROW[i];
    for (genvar lane = 0; lane < LANES; lane++) begin : lanes
      assign widened[i][lane] = BITS'(idat[FIRST+lane*OWN_BITS+:OWN_BITS]);
    end
  end

  logic [$clog2(INPUTS)-1:0] turn;
  logic [15:0] word;
  wire advance = ordy || !ovld;
  wire last_word = word == WORDS[turn] - 1;
  assign irdy = INPUTS'(advance) << turn;

  always_ff @(posedge clk) begin
    if (advance) odat <= widened[turn];
    if (rst) begin
      ovld <= 0;
      turn <= 0;
      word <= 0;
    end else if (advance) begin
      ovld <= ivld[turn];
      if (ivld[turn]) begin
        word <= last_word ? 0 : word + 1;
        if (last_word) turn <= turn == INPUTS - 1 ? 0 : turn + 1;
      end
    end
  end
endmodule
