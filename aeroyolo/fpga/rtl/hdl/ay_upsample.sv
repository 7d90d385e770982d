// Nearest-neighbour by 2. It holds one row, and frees each word as it reads it for the fourth time.
module ay_upsample #(
    parameter int WIDTH = 7,
    parameter int WORDS = 4,  // in a pixel
    parameter int COLUMNS = 4,  // of the input
    parameter STYLE = "distributed"
) (
    input logic clk, rst,
    input logic [WIDTH-1:0] idat,
    input logic ivld,
    output logic irdy,
    output logic [WIDTH-1:0] odat,
    output logic ovld,
    input logic ordy
);
  localparam int DEPTH = WORDS * COLUMNS;
  localparam int BITS = DEPTH > 1 ? $clog2(DEPTH) : 1;
  logic [BITS-1:0] write_at, read_at;
  logic has_unread, pixel_again, row_again, last_word, last_column;

  wire write = ivld && irdy;
  wire advance = ordy || !ovld;
  wire fresh = !pixel_again && !row_again;
  wire read = advance && (!fresh || has_unread);
  wire pixel_ends = read && last_word;
  wire column_ends = pixel_ends && pixel_again;
  ay_level #(DEPTH) held (.clk, .rst, .up(write), .down(read && pixel_again && row_again), .has_room(irdy), .has_any());
  ay_level #(DEPTH) unread (.clk, .rst, .up(write), .down(read && fresh), .has_room(), .has_any(has_unread));
  ay_counter #(DEPTH) writes (.clk, .rst, .step(write), .value(write_at), .last());
  ay_counter #(WORDS) word (.clk, .rst, .step(read), .value(), .last(last_word));
  ay_counter #(COLUMNS) column (.clk, .rst, .step(column_ends), .value(), .last(last_column));
  ay_ram #(.WIDTH(WIDTH), .ROWS(DEPTH), .STYLE(STYLE)) row (.*);

  always_ff @(posedge clk)
    if (rst) {ovld, read_at, pixel_again, row_again} <= 0;
    else begin
      if (advance) ovld <= read;
      if (pixel_ends) pixel_again <= !pixel_again;
      if (column_ends && last_column) begin
        row_again <= !row_again;
        read_at <= 0;
      end else if (read) read_at <= read_at + (last_word && !pixel_again ? BITS'(1 - WORDS) : BITS'(1));
    end
endmodule
