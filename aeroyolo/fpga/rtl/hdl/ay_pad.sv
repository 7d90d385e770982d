// Puts a border of PADDING pixels of VALUE around each frame.
module ay_pad #(
    parameter int LANES = 1,
    parameter int BITS = 8,
    parameter int WORDS = 1,  // in a pixel
    parameter int ROWS = 4,
    parameter int COLUMNS = 4,
    parameter int PADDING = 1,
    parameter int VALUE = 0
) (
    input logic clk, rst,
    input logic [LANES*BITS-1:0] idat,
    input logic ivld,
    output logic irdy,
    output logic [LANES*BITS-1:0] odat,
    output logic ovld,
    input logic ordy
);
  localparam int LINE = (COLUMNS + 2 * PADDING) * WORDS, LINES = ROWS + 2 * PADDING;
  logic [$clog2(LINE)-1:0] word;
  logic [$clog2(LINES)-1:0] line;
  logic ends_line, in_rows, in_image;
  wire advance = ordy || !ovld;
  wire step = advance && (ivld || !in_image);
  assign irdy = advance && in_image;
  ay_counter #(LINE) words (.clk, .rst, .step, .value(word), .last(ends_line));
  ay_counter #(LINES) lines (.clk, .rst, .step(step && ends_line), .value(line), .last());

  always_ff @(posedge clk) begin
    if (advance) odat <= in_image ? idat : {LANES{BITS'(VALUE)}};
    if (rst) {ovld, in_rows, in_image} <= 0;
    else begin
      if (advance) ovld <= step;
      if (step) in_image <= in_image ? word != (PADDING + COLUMNS) * WORDS - 1 : in_rows && word == PADDING * WORDS - 1;
      if (step && ends_line) in_rows <= in_rows ? line != PADDING + ROWS - 1 : line == PADDING - 1;
    end
  end
endmodule
