// The bursts that carry frames of BEATS beats: 16 beats each, and fewer at a frame's end.
// Each burst has a cell of 256 bytes, in a ring of `slots` times CELLS cells.
module ay_bursts #(
    parameter int BEATS = 16,
    parameter int CELLS = 1
) (
    input logic clk, rst, step,
    input logic [63:0] base,
    input logic [7:0] slots,
    output logic [63:0] address,
    output logic [4:0] beats,
    output logic ends_frame
);
  localparam int BURSTS = (BEATS + 15) / 16;
  logic ends_slot;
  logic [7:0] slot;
  logic [55:0] next_cell;
  ay_counter #(BURSTS) bursts (.clk, .rst, .step, .value(), .last(ends_frame));
  ay_counter #(CELLS) cells (.clk, .rst, .step, .value(), .last(ends_slot));
  assign beats = ends_frame ? 5'(BEATS - 16 * (BURSTS - 1)) : 5'd16;
  assign address = {next_cell, 8'd0};

  always_ff @(posedge clk)
    if (rst || (step && ends_slot && slot == slots)) begin
      next_cell <= base[63:8];
      slot <= 1;
    end else if (step) begin
      next_cell <= next_cell + 1;
      slot <= slot + ends_slot;
    end
endmodule
