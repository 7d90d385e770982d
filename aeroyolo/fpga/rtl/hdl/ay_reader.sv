// Reads frames of WORDS words from memory into a stream. It asks only for what it has room for.
module ay_reader #(
    parameter int WORD_BYTES = 1,
    parameter int WORDS = 16,
    parameter int CELLS = 1
) (
    input logic clk, rst,
    input logic [63:0] base,
    input logic [7:0] slots,
    input logic allowed,  // the next burst is in memory
    output logic asks, asks_last,  // for a burst now, and that one ends its frame
    output logic received,  // a burst's last beat
    output logic refused,
    output logic arvalid,
    input logic arready,
    output logic [63:0] araddr,
    output logic [7:0] arlen,
    input logic rvalid,
    output logic rready,
    input logic [127:0] rdata,
    input logic rlast,
    input logic [1:0] rresp,
    output logic [8*WORD_BYTES-1:0] odat,
    output logic ovld,
    input logic ordy
);
  localparam int BYTES = WORD_BYTES * WORDS, ROOM = 64;
  logic [63:0] address;
  logic [4:0] beats;
  logic [6:0] room;
  logic [127:0] beat;
  logic beat_valid, beat_ready;
  assign asks = allowed && !arvalid && room >= 16;
  assign received = rvalid && rready && rlast;
  assign refused = rvalid && rresp[1];

  ay_bursts #((BYTES + 15) / 16, CELLS) bursts (
      .clk, .rst, .step(asks), .base, .slots, .address, .beats, .ends_frame(asks_last));
  fifo #(.DEPTH(ROOM + 1), .DATA_WIDTH(128), .RAM_STYLE("distributed")) buffer (
      .clk, .rst, .idat(rdata), .ivld(rvalid), .irdy(rready),
      .odat(beat), .ovld(beat_valid), .ordy(beat_ready), .count(), .maxcount());
  vpc #(.W(8), .N(BYTES), .PI(16), .PO(WORD_BYTES)) to_words (
      .clk, .rst, .idat(beat), .ivld(beat_valid), .irdy(beat_ready), .odat, .ovld, .ordy);

  always_ff @(posedge clk) begin
    if (asks) {araddr, arlen} <= {address, 8'(beats - 1)};
    if (rst) begin
      arvalid <= 0;
      room <= ROOM;
    end else begin
      arvalid <= asks || (arvalid && !arready);
      room <= room - (asks ? beats : 0) + (beat_valid && beat_ready);
    end
  end
endmodule
