// The lane-by-lane maximum of each TAPS words. It follows a depthwise sliding window.
module ay_pool #(
    parameter int LANES = 1,
    parameter int BITS = 7,
    parameter bit SIGNED = 0,
    parameter int TAPS = 25
) (
    input logic clk, rst,
    input logic [LANES-1:0][BITS-1:0] idat,
    input logic ivld,
    output logic irdy,
    output logic [LANES-1:0][BITS-1:0] odat,
    output logic ovld,
    input logic ordy
);
  localparam bit [BITS-1:0] SIGN = {SIGNED, (BITS - 1)'(0)};  // flipped, it orders words as unsigned
  logic first, last;
  assign irdy = ordy || !ovld;
  wire take = ivld && irdy;
  ay_counter #(TAPS) tap (.clk, .rst, .step(take), .value(), .last);

  always_ff @(posedge clk) begin
    if (take)
      for (int i = 0; i < LANES; i++)
        if (first || (idat[i] ^ SIGN) > (odat[i] ^ SIGN)) odat[i] <= idat[i];
    if (rst) begin
      first <= 1;
      ovld <= 0;
    end else if (irdy) begin
      if (ivld) first <= last;
      ovld <= ivld && last;
    end
  end
endmodule
