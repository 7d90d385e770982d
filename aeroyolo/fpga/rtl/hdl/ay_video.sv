// Frames from AXI4-Stream video, as AMD's UG934 has it: TUSER on a frame's first pixel, TLAST on
// each line's last, and {red, blue, green}. Every frame that begins comes out whole: what a line or
// a frame lacks is grey, and what it has too much is left out.
module ay_video #(
    parameter int ROWS = 4,
    parameter int COLUMNS = 4,
    parameter bit [7:0] GREY = 114
) (
    input logic clk, rst,
    input logic [23:0] tdata,
    input logic tuser, tlast, tvalid,
    output logic tready,
    input logic allowed,  // the next frame's results have a slot; without one the frame is dropped
    output logic asked_frame, mended, dropped,  // once for each such frame
    output logic [23:0] odat,  // red in the low bits
    output logic ovld,
    input logic ordy
);
  logic [7:0] red, green, blue;
  logic valid, starts, ends, has_room, last_column, last_row;
  logic in_frame, first, filling, skipping, faulty;
  wire cut_short = valid && starts && !first;  // the next frame is here already
  wire fills = filling || cut_short;
  wire gives = in_frame && (fills || (valid && !skipping));
  wire step = gives && has_room, ends_line = step && last_column, ends_frame = ends_line && last_row;
  wire begins = !in_frame && valid && starts && allowed;
  wire ready = in_frame ? !fills && (skipping || has_room) : !begins;
  wire fault = fills || ends != last_column;

  ay_skid #(26) entry (
      .idat({tuser, tlast, tdata}), .ivld(tvalid), .irdy(tready),
      .odat({starts, ends, red, blue, green}), .ovld(valid), .ordy(ready), .*);
  ay_skid #(24) exit (.idat(fills ? {3{GREY}} : {blue, green, red}), .ivld(gives), .irdy(has_room), .*);
  ay_counter #(COLUMNS) columns (.clk, .rst, .step, .value(), .last(last_column));
  ay_counter #(ROWS) rows (.clk, .rst, .step(ends_line), .value(), .last(last_row));

  always_ff @(posedge clk) begin
    in_frame <= !rst && (begins || (in_frame && !ends_frame));
    asked_frame <= !rst && begins;
    dropped <= !rst && !in_frame && valid && starts && !allowed;
    mended <= !rst && ends_frame && (faulty || fault);
    if (!in_frame) {first, filling, skipping, faulty} <= 4'b1000;
    else if (step) begin
      first <= 0;
      filling <= !last_column && (fills || ends);
      skipping <= last_column && !fills && !ends;
      faulty <= faulty || fault;
    end else if (valid && ends && !fills) skipping <= 0;
  end
endmodule
