// Streams a memory's words, round and round.
//
// With a FILE, the bitstream fills it. Without, the host does, while the network is in reset: its
// 32-bit words pass through all such memories in a chain, and each takes the first that no earlier
// one has taken, until it is full. FINN's own streamer would add a shift register to every bit.
module ay_weights #(
    parameter int WIDTH = 8,
    parameter int DEPTH = 2,
    parameter STYLE = "auto",
    parameter FILE = ""
) (
    input logic clk, rst,
    input logic [33:0] load_in,  // {valid, taken, word}
    output logic [33:0] load_out,
    output logic [WIDTH-1:0] odat,
    output logic ovld,
    input logic ordy
);
  localparam int BITS = DEPTH > 1 ? $clog2(DEPTH) : 1;
  logic [BITS-1:0] read_at;
  logic [WIDTH-1:0] fetched;
  logic fetched_valid;
  wire advance = ordy || !ovld;
  ay_counter #(DEPTH) reads (.clk, .rst, .step(advance), .value(read_at), .last());

  always_ff @(posedge clk) begin
    if (advance) odat <= fetched;
    if (rst) {ovld, fetched_valid} <= 0;
    else if (advance) {ovld, fetched_valid} <= {fetched_valid, 1'b1};
  end

  if (FILE != "") begin : fixed
    (* rom_style = STYLE *) logic [WIDTH-1:0] words[DEPTH];
    initial $readmemh(FILE, words);
    always_ff @(posedge clk) if (advance) fetched <= words[read_at];
    assign load_out = load_in;
  end else begin : loaded
    localparam int PARTS = (WIDTH + 31) / 32;
    (* ram_style = STYLE *) logic [WIDTH-1:0] words[DEPTH];
    logic [PARTS-1:0][31:0] parts;
    logic [(PARTS > 1 ? $clog2(PARTS) : 1)-1:0] part;
    logic [BITS-1:0] write_at;
    logic last_part, last_word, write, full;
    logic [33:0] passed_on = 0;
    assign load_out = passed_on;
    wire take = load_in[33] && !load_in[32] && !full;
    ay_counter #(PARTS) next_part (.clk, .rst(!rst), .step(take), .value(part), .last(last_part));
    ay_counter #(DEPTH) filled (.clk, .rst(!rst), .step(take && last_part), .value(), .last(last_word));
    ay_counter #(DEPTH) writes (.clk, .rst(!rst), .step(write), .value(write_at), .last());

    always_ff @(posedge clk) begin
      passed_on <= {load_in[33], load_in[32] || take, load_in[31:0]};
      if (take) parts[part] <= load_in[31:0];
      write <= rst && take && last_part;
      full <= rst && (full || (take && last_part && last_word));
    end

    always_ff @(posedge clk) begin
      if (write) words[write_at] <= WIDTH'(parts);
      if (advance) fetched <= words[read_at];
    end
  end
endmodule
