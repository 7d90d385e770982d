// Puts PACK words side by side, the first in the low bits. A frame of WORDS ends its row early.
module ay_gather #(
    parameter int WIDTH = 8,
    parameter int PACK = 2,
    parameter int WORDS = PACK
) (
    input logic clk, rst,
    input logic [WIDTH-1:0] idat,
    input logic ivld,
    output logic irdy,
    output logic [PACK-1:0][WIDTH-1:0] odat,
    output logic ovld,
    input logic ordy
);
  if (PACK == 1) begin : single
    assign {odat, ovld, irdy} = {idat, ivld, ordy};
  end else begin : several
    logic [PACK-1:0] place;  // one bit is set
    logic ends_frame;
    assign irdy = ordy || !ovld;
    wire take = ivld && irdy;
    wire ends_row = place[PACK-1] || (WORDS % PACK != 0 && ends_frame);
    ay_counter #(WORDS) words (.clk, .rst, .step(take), .value(), .last(ends_frame));

    always_ff @(posedge clk) begin
      // Only the first word can come while a row waits.
      if (place[0] && irdy) odat[0] <= idat;
      for (int i = 1; i < PACK; i++) if (place[i]) odat[i] <= idat;
      if (rst || (take && ends_row)) place <= 1;
      else if (take) place <= place << 1;
      ovld <= !rst && (irdy ? ivld && ends_row : 1'b1);
    end
  end
endmodule
