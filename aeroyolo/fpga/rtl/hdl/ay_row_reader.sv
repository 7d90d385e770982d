// Steps through ROWS rows of a memory, round and round, each as PACK words. The memory and all
// registers here run freely: the word that `next` asks for is at `odat` exactly LATENCY cycles later.
module ay_row_reader #(
    parameter int WIDTH = 8,
    parameter int ROWS = 2,
    parameter int PACK = 1,
    parameter int LATENCY = 2,
    parameter int FETCH = 1,  // cycles from `address` to `fetched`
    parameter int STAGES = 1  // registers behind `fetched`; at least one to unpack a row
) (
    input logic clk, rst, next,
    output logic [(ROWS > 1 ? $clog2(ROWS) : 1)-1:0] address,
    input logic [PACK*WIDTH-1:0] fetched,
    output logic [WIDTH-1:0] odat
);
  localparam int COLUMN_BITS = PACK > 1 ? $clog2(PACK) : 1;
  logic [COLUMN_BITS-1:0] column;
  logic step, last_column;
  ay_delay #(1, LATENCY - FETCH - STAGES) early (.clk, .now(next), .later(step));
  ay_counter #(PACK) columns (.clk, .rst, .step, .value(column), .last(last_column));
  ay_counter #(ROWS) rows (.clk, .rst, .step(step && last_column), .value(address), .last());

  if (PACK == 1) begin : whole
    ay_delay #(WIDTH, STAGES) stages (.clk, .now(fetched), .later(odat));
  end else begin : packed_row
    logic [PACK*WIDTH-1:0] row;
    logic [COLUMN_BITS-1:0] next_choice;
    logic [WIDTH-1:0] word;
    ay_delay #(PACK * WIDTH, STAGES - 1) stages (.clk, .now(fetched), .later(row));
    ay_delay #(COLUMN_BITS, FETCH + STAGES - 2) choices (.clk, .now(column), .later(next_choice));
    ay_select #(WIDTH, PACK) select (.words(row), .*);
    always_ff @(posedge clk) odat <= word;
  end
endmodule
