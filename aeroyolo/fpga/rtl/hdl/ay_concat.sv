// Joins streams along the channels: for each pixel, every input's words in turn.
module ay_concat #(
    parameter int INPUTS = 2,
    parameter int LANES = 1,
    parameter int BITS = 8,
    parameter bit [INPUTS-1:0][15:0] WORDS = {INPUTS{16'd1}},  // in a pixel of each input
    parameter bit [INPUTS-1:0] NARROW = 0,  // unsigned inputs, of a bit less than a signed output
    parameter int IN_WIDTH = INPUTS * LANES * BITS  // of all inputs
) (
    input logic clk, rst,
    input logic [IN_WIDTH-1:0] idat,  // the first input in the low bits
    input logic [INPUTS-1:0] ivld,
    output logic [INPUTS-1:0] irdy,
    output logic [LANES*BITS-1:0] odat,
    output logic ovld,
    input logic ordy
);
  function automatic int bits_before(int port);
    int bits = 0;
    for (int i = 0; i < port; i++) bits += LANES * (BITS - int'(NARROW[i]));
    return bits;
  endfunction

  function automatic int words_before(int port);
    int words = 0;
    for (int i = 0; i < port; i++) words += int'(WORDS[i]);
    return words;
  endfunction

  localparam int TOTAL = words_before(INPUTS);
  logic [LANES-1:0][BITS-1:0] widened[INPUTS];
  logic [(TOTAL > 1 ? $clog2(TOTAL) : 1)-1:0] word;
  logic [INPUTS-1:0] ends_next;
  for (genvar i = 0; i < INPUTS; i++) begin : inputs
    localparam int FIRST = bits_before(i), OWN_BITS = BITS - int'(NARROW[i]);
    localparam int BEFORE_LAST = (words_before(i + 1) + TOTAL - 2) % TOTAL;
    assign ends_next[i] = word == BEFORE_LAST;
    for (genvar lane = 0; lane < LANES; lane++) begin : lanes
      assign widened[i][lane] = BITS'(idat[FIRST+lane*OWN_BITS+:OWN_BITS]);
    end
  end

  logic [(INPUTS > 1 ? $clog2(INPUTS) : 1)-1:0] turn;
  logic ends_turn;
  wire advance = ordy || !ovld;
  wire step = advance && ivld[turn];
  assign irdy = INPUTS'(advance) << turn;
  ay_counter #(TOTAL) words (.clk, .rst, .step, .value(word), .last());
  ay_counter #(INPUTS) turns (.clk, .rst, .step(step && ends_turn), .value(turn), .last());

  always_ff @(posedge clk) begin
    if (advance) odat <= widened[turn];
    ovld <= !rst && (step || !advance);
    if (rst) ends_turn <= WORDS[0] == 1;
    else if (step) ends_turn <= ends_next != 0;
  end
endmodule
