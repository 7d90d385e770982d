// How full a store of SIZE words is, as two flags that come straight from registers.
module ay_level #(
    parameter int SIZE = 2
) (
    input logic clk, rst, up, down,
    output logic has_room, has_any
);
  localparam int BITS = $clog2(SIZE + 1);
  logic [BITS-1:0] count;
  always_ff @(posedge clk)
    if (rst) begin
      count <= 0;
      {has_room, has_any} <= 2'b10;
    end else if (up != down) begin
      count <= count + (down ? {BITS{1'b1}} : BITS'(1));
      has_room <= down || count != BITS'(SIZE - 1);
      has_any <= up || count != BITS'(1);
    end
endmodule
