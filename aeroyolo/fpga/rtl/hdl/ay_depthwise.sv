// For each lane, the sum of TAPS products with a stream of weights: one DSP a lane.
module ay_depthwise #(
    parameter int LANES = 1,
    parameter int TAPS = 9,
    parameter int BITS = 7,
    parameter bit SIGNED = 0,
    parameter int WEIGHT_BITS = 8,
    parameter int SUM_BITS = 20
) (
    input logic clk, rst,
    input logic [LANES*(BITS+WEIGHT_BITS)-1:0] idat,  // the weights in the high bits
    input logic [1:0] ivld,
    output logic [1:0] irdy,
    output logic [LANES-1:0][SUM_BITS-1:0] odat,
    output logic ovld,
    input logic ordy
);
  logic [LANES-1:0][BITS-1:0] values;
  logic [LANES-1:0][WEIGHT_BITS-1:0] weights;
  assign {weights, values} = idat;
  wire advance = ordy || !ovld;
  assign irdy = {advance && ivld[0], advance && ivld[1]};

  logic last, product_valid, product_last, first;
  ay_counter #(TAPS) tap (.clk, .rst, .step(advance && &ivld), .value(), .last);

  always_ff @(posedge clk)
    if (rst) begin
      product_valid <= 0;
      first <= 1;
      ovld <= 0;
    end else if (advance) begin
      product_valid <= &ivld;
      product_last <= last;
      if (product_valid) first <= product_last;
      ovld <= product_valid && product_last;
    end

  for (genvar i = 0; i < LANES; i++) begin : lanes
    (* use_dsp = "yes" *) logic signed [SUM_BITS-1:0] product, sum;
    always_ff @(posedge clk)
      if (advance) begin
        product <= $signed({SIGNED && values[i][BITS-1], values[i]}) * $signed(weights[i]);
        if (product_valid) sum <= (first ? 0 : sum) + product;
      end
    assign odat[i] = sum;
  end
endmodule
