// A sliding window over padded frames that takes a pixel a cycle, and gives all taps in one word.
module ay_whole_window #(
    parameter int WIDTH = 21,  // of a pixel
    parameter int ROWS = 4,
    parameter int COLUMNS = 4,
    parameter int KERNEL = 3,
    parameter int STRIDE = 1,
    parameter int DILATION = 1,
    parameter STYLE = "distributed"
) (
    input logic clk, rst,
    input logic [WIDTH-1:0] idat,
    input logic ivld,
    output logic irdy,
    output logic [KERNEL-1:0][KERNEL*WIDTH-1:0] odat,
    output logic ovld,
    input logic ordy
);
  localparam int SPAN = (KERNEL - 1) * DILATION + 1, LINE = COLUMNS * DILATION;

  // Whether each incoming pixel is a window's last.
  logic [$clog2(COLUMNS)-1:0] x;
  logic [$clog2(ROWS)-1:0] y;
  logic [(STRIDE > 1 ? $clog2(STRIDE) : 1)-1:0] x_phase, y_phase;
  logic last_x, last_y, x_begun, y_begun;
  wire take = ivld && irdy, ends_row = take && last_x, ends_frame = ends_row && last_y;
  ay_counter #(COLUMNS) xs (.clk, .rst, .step(take), .value(x), .last(last_x));
  ay_counter #(ROWS) ys (.clk, .rst, .step(ends_row), .value(y), .last(last_y));
  ay_counter #(STRIDE) x_phases (.clk, .rst(!x_begun), .step(take), .value(x_phase), .last());
  ay_counter #(STRIDE) y_phases (.clk, .rst(!y_begun), .step(ends_row), .value(y_phase), .last());
  always_ff @(posedge clk) begin
    x_begun <= !rst && !ends_row && (x_begun || (take && x == SPAN - 2));
    y_begun <= !rst && !ends_frame && (y_begun || (ends_row && y == SPAN - 2));
  end

  logic [KERNEL-1:0][WIDTH-1:0] column;  // the pixel and those above it, the highest first
  logic valid, completes;
  // One for each row of taps and one for the memory, all the same, so that no enable is wide.
  (* keep = "true" *) logic [KERNEL:0] whole, offered;
  wire [KERNEL:0] loads = whole & (~offered | {(KERNEL + 1) {ordy}});
  wire [KERNEL:0] free = ~whole | loads, shifts = free & {(KERNEL + 1) {valid}};
  assign ovld = offered[KERNEL];
  ay_skid #(WIDTH + 1) skid (
      .idat({x_begun && y_begun && x_phase == 0 && y_phase == 0, idat}),
      .odat({completes, column[KERNEL-1]}), .ovld(valid), .ordy(free[KERNEL]), .*);
  always_ff @(posedge clk)
    if (rst) {whole, offered} <= 0;
    else begin
      whole <= ~free | (shifts & {(KERNEL + 1) {completes}});
      offered <= loads | (offered & ~{(KERNEL + 1) {ordy}});
    end

  logic [$clog2(LINE)-1:0] write_at, read_at;
  ay_counter #(LINE) reads (.clk, .rst, .step(shifts[KERNEL]), .value(read_at), .last());
  always_ff @(posedge clk)
    if (rst) write_at <= LINE - 1;
    else if (shifts[KERNEL]) write_at <= read_at;
  ay_ram #(.WIDTH((KERNEL - 1) * WIDTH), .ROWS(LINE), .STYLE(STYLE)) lines (
      .write(shifts[KERNEL]), .advance(shifts[KERNEL]), .idat(column[KERNEL-1:1]), .odat(column[KERNEL-2:0]), .*);

  for (genvar i = 0; i < KERNEL; i++) begin : rows
    (* shreg_extract = "no" *) logic [SPAN-1:0][WIDTH-1:0] pixels;
    logic [KERNEL-1:0][WIDTH-1:0] taps;
    always_ff @(posedge clk) begin
      if (shifts[i]) pixels <= {column[i], pixels[SPAN-1:1]};
      if (loads[i]) for (int j = 0; j < KERNEL; j++) taps[j] <= pixels[j*DILATION];
    end
    assign odat[i] = taps;
  end
endmodule
