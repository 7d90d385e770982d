// A sliding window over padded frames, a word at a time. It keeps PIXELS pixels in a ring, starts
// a window once all of it is there, and frees what the next one does not need once it is read.
module ay_window #(
    parameter int WIDTH = 8,
    parameter int WORDS = 1,  // in a pixel
    parameter int ROWS = 4,
    parameter int COLUMNS = 4,
    parameter int KERNEL = 3,
    parameter int STRIDE = 1,
    parameter int DILATION = 1,
    parameter bit DEPTHWISE = 0,  // each word's taps in turn, not each tap's words
    parameter int PIXELS = 16,
    parameter int FIRST_BANK = PIXELS * WORDS,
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
  localparam int SPAN = (KERNEL - 1) * DILATION + 1, REACH = (SPAN - 1) * COLUMNS + SPAN;
  localparam int OUT_ROWS = (ROWS - SPAN) / STRIDE + 1, OUT_COLUMNS = (COLUMNS - SPAN) / STRIDE + 1;
  // The pixels from a window's start to the next one's: in a row, at its end and at the frame's.
  localparam int TO_ROW = STRIDE * (COLUMNS - OUT_COLUMNS + 1);
  localparam int TO_FRAME = ROWS * COLUMNS - STRIDE * ((OUT_ROWS - 1) * COLUMNS + OUT_COLUMNS - 1);
  // A window's three loops, the innermost first: their counts, and their steps in words.
  localparam int ACROSS = DILATION * WORDS, DOWN = ACROSS * COLUMNS;
  localparam int INNER = DEPTHWISE ? KERNEL : WORDS, INNER_STEP = DEPTHWISE ? ACROSS : 1;
  localparam int MIDDLE_STEP = DEPTHWISE ? DOWN : ACROSS;
  localparam int OUTER = DEPTHWISE ? WORDS : KERNEL, OUTER_STEP = DEPTHWISE ? 1 : DOWN;
  localparam int INNER_BACK = (INNER - 1) * INNER_STEP;
  localparam int MIDDLE_BACK = INNER_BACK + (KERNEL - 1) * MIDDLE_STEP, WINDOW_BACK = REACH * WORDS - 1;
  localparam int DEPTH = PIXELS * WORDS, BITS = $clog2(DEPTH), COUNT_BITS = $clog2(PIXELS + TO_FRAME) + 1;
  localparam int STAGES = STYLE == "ultra" ? 3 : STYLE == "block" ? 2 : 1;

  typedef enum logic [2:0] {NEXT_INNER, NEXT_MIDDLE, NEXT_OUTER, NEXT_COLUMN = 4, NEXT_ROW, NEXT_FRAME} move_t;

  function automatic logic [BITS:0] in_ring(int words, int less);
    return (BITS + 1)'((words % DEPTH + DEPTH) % DEPTH - less);
  endfunction

  function automatic logic [BITS:0] words_moved(move_t move, int less);
    case (move)
      NEXT_INNER: return in_ring(INNER_STEP, less);
      NEXT_MIDDLE: return in_ring(MIDDLE_STEP - INNER_BACK, less);
      NEXT_OUTER: return in_ring(OUTER_STEP - MIDDLE_BACK, less);
      NEXT_COLUMN: return in_ring(STRIDE * WORDS - WINDOW_BACK, less);
      NEXT_ROW: return in_ring(TO_ROW * WORDS - WINDOW_BACK, less);
      default: return in_ring(TO_FRAME * WORDS - WINDOW_BACK, less);
    endcase
  endfunction

  // A choice among constants, so that no adder precedes the counter's own.
  function automatic logic [COUNT_BITS-1:0] pixels_less(move_t move, int more);
    case (move)
      NEXT_COLUMN: return COUNT_BITS'(more - STRIDE);
      NEXT_ROW: return COUNT_BITS'(more - TO_ROW);
      NEXT_FRAME: return COUNT_BITS'(more - TO_FRAME);
      default: return COUNT_BITS'(more);
    endcase
  endfunction

  // Pixels, counted so that the signs tell whether there is room, and whether a window is whole.
  logic [COUNT_BITS-1:0] over, ahead;
  logic [BITS-1:0] write_at, read_at;
  logic [STAGES:0] valid;
  logic last_word, wrote_pixel, begun, last_inner, last_middle, last_outer, last_column, last_row;
  move_t to_next, claimed, move, freed;

  assign {irdy, ovld} = {over[COUNT_BITS-1], valid[STAGES]};
  wire write = ivld && irdy;
  wire advance = ordy || !ovld;
  wire step = advance && (begun || !ahead[COUNT_BITS-1]);
  wire read = advance && valid[0];
  wire ends_window = last_inner && last_middle && last_outer;
  assign to_next = !last_column ? NEXT_COLUMN : !last_row ? NEXT_ROW : NEXT_FRAME;
  assign claimed = step && !begun ? to_next : NEXT_INNER;
  wire [BITS:0] further = read_at + words_moved(move, 0), wrapped = read_at + words_moved(move, DEPTH);

  ay_counter #(WORDS) words (.clk, .rst, .step(write), .value(), .last(last_word));
  ay_counter #(DEPTH) writes (.clk, .rst, .step(write), .value(write_at), .last());
  ay_counter #(INNER) inner (.clk, .rst, .step, .value(), .last(last_inner));
  ay_counter #(KERNEL) middle (.clk, .rst, .step(step && last_inner), .value(), .last(last_middle));
  ay_counter #(OUTER) outer (.clk, .rst, .step(step && last_inner && last_middle), .value(), .last(last_outer));
  ay_counter #(OUT_COLUMNS) column (.clk, .rst, .step(step && ends_window), .value(), .last(last_column));
  ay_counter #(OUT_ROWS) row (.clk, .rst, .step(step && ends_window && last_column), .value(), .last(last_row));
  ay_ram #(WIDTH, DEPTH, FIRST_BANK, STYLE, STAGES) ring (.advance({STAGES{advance}}), .*);

  always_ff @(posedge clk) begin
    if (advance) move <= !last_inner ? NEXT_INNER : !last_middle ? NEXT_MIDDLE : !last_outer ? NEXT_OUTER : to_next;
    if (rst) begin
      {valid, begun, wrote_pixel, read_at} <= 0;
      freed <= NEXT_INNER;
      over <= COUNT_BITS'(-PIXELS);
      ahead <= COUNT_BITS'(-REACH);
    end else begin
      if (advance) valid <= {valid[STAGES-1:0], step};
      if (step) begun <= !ends_window;
      if (read) read_at <= wrapped[BITS] ? further[BITS-1:0] : wrapped[BITS-1:0];
      freed <= read ? move : NEXT_INNER;
      wrote_pixel <= write && last_word;
      over <= over + (write && last_word ? pixels_less(freed, 1) : pixels_less(freed, 0));
      ahead <= ahead + (wrote_pixel ? pixels_less(claimed, 1) : pixels_less(claimed, 0));
    end
  end
endmodule
