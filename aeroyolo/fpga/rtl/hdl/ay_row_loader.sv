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
  logic [32*PARTS-1:0] parts;
  logic [33:0] passed_on = 0;
  logic last_part, last_row, full;
  assign load_out = passed_on;
  assign row = parts[WIDTH-1:0];
  wire take = load_in[33] && !load_in[32] && !full;
  ay_counter #(PARTS) part (.clk, .rst(!rst), .step(take), .value(), .last(last_part));
  ay_counter #(ROWS) filled (.clk, .rst(!rst), .step(take && last_part), .value(), .last(last_row));
  ay_counter #(ROWS) written (.clk, .rst(!rst), .step(write), .value(address), .last());

  always_ff @(posedge clk) begin
    passed_on <= {load_in[33], load_in[32] || take, load_in[31:0]};
    if (take) parts <= (32 * PARTS)'({load_in[31:0], parts} >> 32);
    write <= rst && take && last_part;
    full <= rst && (full || (take && last_part && last_row));
  end
endmodule
