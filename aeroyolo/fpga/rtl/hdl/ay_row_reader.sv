// Streams ROWS rows of a memory, round and round, each as PACK words. The memory has one cycle of
// latency and holds its output while `fetch` is low. FINN's own streamer never stops its memory,
// and so needs a shift register behind every bit.
module ay_row_reader #(
    parameter int WIDTH = 8,
    parameter int ROWS = 2,
    parameter int PACK = 1
) (
    input logic clk, rst,
    output logic fetch,
    output logic [(ROWS > 1 ? $clog2(ROWS) : 1)-1:0] address,
    input logic [PACK*WIDTH-1:0] fetched,
    output logic [WIDTH-1:0] odat,
    output logic ovld,
    input logic ordy
);
  logic [PACK-1:0][WIDTH-1:0] row;
  logic [(PACK > 1 ? $clog2(PACK) : 1)-1:0] column;
  logic fetched_valid, last_column;
  assign fetch = !ovld || (ordy && last_column);
  assign odat = row[PACK > 1 ? column : 0];
  ay_counter #(ROWS) rows (.clk, .rst, .step(fetch), .value(address), .last());
  ay_counter #(PACK) columns (.clk, .rst, .step(ovld && ordy), .value(column), .last(last_column));

  always_ff @(posedge clk) begin
    if (fetch) row <= fetched;
    if (rst) {ovld, fetched_valid} <= 0;
    else if (fetch) {ovld, fetched_valid} <= {fetched_valid, 1'b1};
  end
endmodule
