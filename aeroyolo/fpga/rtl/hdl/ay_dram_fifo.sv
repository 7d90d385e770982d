// A FIFO that keeps its words in a ring of CELLS bursts in DRAM. A word leaves only once its burst
// is whole or its frame has ended, so this suits words that wait long.
module ay_dram_fifo #(
    parameter int WIDTH = 8,  // at most 128
    parameter int WORDS = 16,  // in a frame
    parameter int CELLS = 2
) (
    input logic clk, rst,
    input logic [63:0] base,
    output logic refused,
    output logic awvalid, wvalid, wlast, arvalid, rready,
    input logic awready, wready, bvalid, arready, rvalid, rlast,
    output logic [63:0] awaddr, araddr,
    output logic [7:0] awlen, arlen,
    output logic [127:0] wdata,
    input logic [127:0] rdata,
    input logic [1:0] bresp, rresp,
    input logic [WIDTH-1:0] idat,
    input logic ivld,
    output logic irdy,
    output logic [WIDTH-1:0] odat,
    output logic ovld,
    input logic ordy
);
  localparam int WORD_BYTES = 2 ** $clog2((WIDTH + 7) / 8);  // so that words divide a beat
  // A cell is read only after its write is answered, and written only after its read has arrived.
  logic [$clog2(CELLS+1)-1:0] free, readable;
  logic starts, stored, asks, received, write_refused, read_refused;
  logic [8*WORD_BYTES-1:0] word;
  assign odat = word[WIDTH-1:0];
  assign refused = write_refused || read_refused;

  ay_writer #(WORD_BYTES, WORDS, CELLS) writer (
      .slots(8'd1), .allowed(free != 0), .stored_last(), .refused(write_refused),
      .idat((8 * WORD_BYTES)'(idat)), .*);
  ay_reader #(WORD_BYTES, WORDS, CELLS) reader (
      .slots(8'd1), .allowed(readable != 0), .asks_last(), .refused(read_refused), .odat(word), .*);

  always_ff @(posedge clk)
    if (rst) begin
      free <= CELLS;
      readable <= 0;
    end else begin
      free <= free - starts + received;
      readable <= readable + stored - asks;
    end
endmodule
