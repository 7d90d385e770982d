// Fills a memory from the host's 32-bit words, while the network is in reset. The words pass
// through all loaders in a chain, and each takes those that no earlier one has, until it is full.
module ay_row_loader #(
    parameter int WIDTH = 8,
    parameter int ROWS = 2
) (
    input logic clk, rst,
    input logic [33:0] load_in,  // {valid, taken, word}
    output logic [33:0] load_out,
    output logic write,
    output logic [(ROWS > 1 ? $clog2(ROWS) : 1)-1:0] address,
    output logic [WIDTH-1:0] row
);
  localparam int PARTS = (WIDTH + 31) / 32;
  logic [PARTS-1:0][31:0] parts;
  logic [PARTS-1:0] place, filling;  // one bit is set, and the same a cycle later
  logic [33:0] passed_on = 0;
  logic [$bits(address)-1:0] filled;
  logic last_row, full, row_ends;
  assign load_out = passed_on;
  assign row = WIDTH'(parts);
  wire take = load_in[33] && !load_in[32] && !full;
  wire takes_last = take && place[PARTS-1];
  ay_counter #(ROWS) rows (.clk, .rst(!rst), .step(takes_last), .value(filled), .last(last_row));
  ay_delay #($bits(address), 2) addresses (.clk, .now(filled), .later(address));

  always_ff @(posedge clk) begin
    passed_on <= {load_in[33], load_in[32] || take, load_in[31:0]};
    if (!rst) place <= 1;
    else if (take) place <= PARTS'({place, place[PARTS-1]});
    filling <= place;
    for (int i = 0; i < PARTS; i++) if (filling[i]) parts[i] <= passed_on[31:0];
    row_ends <= rst && takes_last;
    write <= row_ends;
    full <= rst && (full || (takes_last && last_row));
  end
endmodule
