// Gives out a row's PACK words in turn, from where they lie. A frame of WORDS ends its row early.
module ay_scatter #(
    parameter int WIDTH = 8,
    parameter int PACK = 2,
    parameter int WORDS = PACK
) (
    input logic clk, rst,
    input logic [PACK*WIDTH-1:0] idat,
    input logic ivld,
    output logic irdy,
    output logic [WIDTH-1:0] odat,
    output logic ovld,
    input logic ordy
);
  localparam int BITS = PACK > 1 ? $clog2(PACK) : 1;
  logic [BITS-1:0] place;
  logic last_place, ends_frame;
  wire give = ivld && ordy;
  wire ends_row = last_place || (WORDS % PACK != 0 && ends_frame);
  wire restart = rst || (give && ends_row);
  assign {ovld, irdy} = {ivld, ordy && ends_row};
  ay_counter #(WORDS) words (.clk, .rst, .step(give), .value(), .last(ends_frame));
  ay_counter #(PACK) places (.clk, .rst(restart), .step(give), .value(place), .last(last_place));
  ay_select #(WIDTH, PACK) select (
      .clk, .next_choice(restart ? BITS'(0) : give ? place + 1'b1 : place), .words(idat), .word(odat));
endmodule
