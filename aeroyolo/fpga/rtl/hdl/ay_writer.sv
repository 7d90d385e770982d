// Writes a stream's frames of WORDS words to memory. A burst starts once all of it is at hand.
module ay_writer #(
    parameter int WORD_BYTES = 1,
    parameter int WORDS = 16,
    parameter int CELLS = 1
) (
    input logic clk, rst,
    input logic [63:0] base,
    input logic [7:0] slots,
    input logic allowed,  // the next burst's cell is free
    output logic starts,  // a burst now
    output logic stored, stored_last,  // a burst is in memory, and that one ends its frame
    output logic refused,
    output logic awvalid,
    input logic awready,
    output logic [63:0] awaddr,
    output logic [7:0] awlen,
    output logic wvalid,
    input logic wready,
    output logic [127:0] wdata,
    output logic wlast,
    input logic bvalid,
    input logic [1:0] bresp,
    input logic [8*WORD_BYTES-1:0] idat,
    input logic ivld,
    output logic irdy
);
  localparam int BYTES = WORD_BYTES * WORDS, BEATS = (BYTES + 15) / 16;
  logic [63:0] address;
  logic [4:0] beats;
  logic [6:0] unclaimed, claimed;  // beats in the buffer, before and after their burst starts
  logic [127:0] beat;
  logic beat_valid, beat_ready, buffered, ends_frame, ends_burst;
  assign starts = allowed && !awvalid && unclaimed >= beats;
  assign wvalid = buffered && claimed != 0;
  assign wlast = ends_frame || ends_burst;
  assign stored = bvalid;
  assign refused = bvalid && bresp[1];
  wire sent = wvalid && wready;

  vpc #(.W(8), .N(BYTES), .PI(WORD_BYTES), .PO(16)) to_beats (
      .clk, .rst, .idat, .ivld, .irdy, .odat(beat), .ovld(beat_valid), .ordy(beat_ready));
  fifo #(.DEPTH(65), .DATA_WIDTH(128), .RAM_STYLE("distributed")) buffer (
      .clk, .rst, .idat(beat), .ivld(beat_valid), .irdy(beat_ready),
      .odat(wdata), .ovld(buffered), .ordy(sent), .count(), .maxcount());
  ay_bursts #(BEATS, CELLS) bursts (
      .clk, .rst, .step(starts), .base, .slots, .address, .beats, .ends_frame());
  ay_counter #(BEATS) in_frame (.clk, .rst, .step(sent), .value(), .last(ends_frame));
  ay_counter #(16) in_burst (
      .clk, .rst(rst || (sent && ends_frame)), .step(sent), .value(), .last(ends_burst));
  ay_counter #((BEATS + 15) / 16) replies (.clk, .rst, .step(stored), .value(), .last(stored_last));

  always_ff @(posedge clk) begin
    if (starts) {awaddr, awlen} <= {address, 8'(beats - 1)};
    if (rst) {awvalid, unclaimed, claimed} <= 0;
    else begin
      awvalid <= starts || (awvalid && !awready);
      unclaimed <= unclaimed + (beat_valid && beat_ready) - (starts ? beats : 0);
      claimed <= claimed + (starts ? beats : 0) - sent;
    end
  end
endmodule
