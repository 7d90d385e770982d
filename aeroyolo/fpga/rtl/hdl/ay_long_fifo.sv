// A FIFO that fills its blocks: PACK words lie side by side, in a chain of FINN's FIFOs, one for
// each power of two in BLOCKS. A word leaves only once its row is whole or its frame has ended.
module ay_long_fifo #(
    parameter int WIDTH = 7,
    parameter int WORDS = 16,  // in a frame
    parameter int PACK = 10,
    parameter int BLOCKS = 1,  // deep
    parameter STYLE = "block"
) (
    input logic clk, rst,
    input logic [WIDTH-1:0] idat,
    input logic ivld,
    output logic irdy,
    output logic [WIDTH-1:0] odat,
    output logic ovld,
    input logic ordy
);
  localparam int LINKS = $clog2(BLOCKS + 1);
  localparam int ROWS = STYLE == "ultra" ? 4096 : 512;
  localparam int OUTSIDE = STYLE == "ultra" ? 17 : 1;  // what FINN's FIFO holds beside its memory
  wire [PACK*WIDTH-1:0] row[LINKS+1];
  wire valid[LINKS+1], ready[LINKS+1];

  vpc #(.W(WIDTH), .N(WORDS), .PI(1), .PO(PACK)) to_rows (
      .clk, .rst, .idat, .ivld, .irdy, .odat(row[0]), .ovld(valid[0]), .ordy(ready[0]));
  for (genvar i = 0; i < LINKS; i++) begin : links
    if (BLOCKS[i]) begin : present
      fifo #(.DEPTH((ROWS << i) + OUTSIDE), .DATA_WIDTH(PACK * WIDTH), .RAM_STYLE(STYLE)) link (
          .clk, .rst, .idat(row[i]), .ivld(valid[i]), .irdy(ready[i]),
          .odat(row[i+1]), .ovld(valid[i+1]), .ordy(ready[i+1]), .count(), .maxcount());
    end else begin : absent
      assign {row[i+1], valid[i+1], ready[i]} = {row[i], valid[i], ready[i+1]};
    end
  end
  vpc #(.W(WIDTH), .N(WORDS), .PI(PACK), .PO(1)) to_words (
      .clk, .rst, .idat(row[LINKS]), .ivld(valid[LINKS]), .irdy(ready[LINKS]), .odat, .ovld, .ordy);
endmodule
