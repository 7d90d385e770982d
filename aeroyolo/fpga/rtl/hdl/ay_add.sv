// The lane-by-lane sum of two streams.
module ay_add #(
    parameter int LANES = 1,
    parameter int A_BITS = 8,
    parameter bit A_SIGNED = 1,
    parameter int B_BITS = 8,
    parameter bit B_SIGNED = 1,
    parameter int SUM_BITS = 9
) (
    input logic clk, rst,
    input logic [LANES*(A_BITS+B_BITS)-1:0] idat,  // A in the low bits
    input logic [1:0] ivld,
    output logic [1:0] irdy,
    output logic [LANES-1:0][SUM_BITS-1:0] odat,
    output logic ovld,
    input logic ordy
);
  logic [LANES-1:0][A_BITS-1:0] a;
  logic [LANES-1:0][B_BITS-1:0] b;
  assign {b, a} = idat;
  wire advance = ordy || !ovld;
  assign irdy = {advance && ivld[0], advance && ivld[1]};

  always_ff @(posedge clk) begin
    if (advance)
      for (int i = 0; i < LANES; i++)
        odat[i] <= $signed({A_SIGNED && a[i][A_BITS-1], a[i]})
                 + $signed({B_SIGNED && b[i][B_BITS-1], b[i]});
    if (rst) ovld <= 0;
    else if (advance) ovld <= &ivld;
  end
endmodule
