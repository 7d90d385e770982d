// Two small layers' weights in one URAM, each streamed through a port of its own. The host loads
// them as rows of 72 bits: A's, padded to half of the URAM, and then B's.
module ay_weight_pair #(
    parameter int A_WIDTH = 8, A_ROWS = 2, A_PACK = 1,
    parameter int B_WIDTH = 8, B_ROWS = 2, B_PACK = 1
) (
    input logic clk, rst,
    input logic [33:0] load_in,
    output logic [33:0] load_out,
    output logic [A_WIDTH+B_WIDTH-1:0] odat,  // A in the low bits
    output logic [1:0] ovld,
    input logic [1:0] ordy
);
  localparam int HALF = 2048;
  (* ram_style = "ultra" *) logic [71:0] rows[2*HALF];
  logic [(A_ROWS > 1 ? $clog2(A_ROWS) : 1)-1:0] a_at;
  logic [(B_ROWS > 1 ? $clog2(B_ROWS) : 1)-1:0] b_at;
  logic [$clog2(HALF+B_ROWS)-1:0] write_at;
  logic [71:0] row, a_fetched, b_fetched;
  logic write, a_fetch, b_fetch;

  ay_row_loader #(72, HALF + B_ROWS) loader (.address(write_at), .*);
  ay_row_reader #(A_WIDTH, A_ROWS, A_PACK) a (
      .clk, .rst, .fetch(a_fetch), .address(a_at), .fetched(a_fetched[A_PACK*A_WIDTH-1:0]),
      .odat(odat[0+:A_WIDTH]), .ovld(ovld[0]), .ordy(ordy[0]));
  ay_row_reader #(B_WIDTH, B_ROWS, B_PACK) b (
      .clk, .rst, .fetch(b_fetch), .address(b_at), .fetched(b_fetched[B_PACK*B_WIDTH-1:0]),
      .odat(odat[A_WIDTH+:B_WIDTH]), .ovld(ovld[1]), .ordy(ordy[1]));

  // In reset, when the host writes, a reader fetches in every cycle.
  wire [11:0] first_at = write ? 12'(write_at) : 12'(a_at);
  always_ff @(posedge clk) begin
    if (a_fetch) begin
      if (write) rows[first_at] <= row;
      else a_fetched <= rows[first_at];
    end
    if (b_fetch) b_fetched <= rows[{1'b1, 11'(b_at)}];
  end
endmodule
